"""The scores of a comparison, with their intervals, and what may be said of them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from mixmatch_jax.tabular.comparison.contest import BOOSTING, CONSTANT, LINEAR, MIXMATCH, MIXUP, MLP, Scored
from mixmatch_jax.tabular.scores import (
    FEWEST_BLOCKS,
    margins,
    rank_correlation_by_date,
    score,
    scores_without_each_block,
)

_WITHIN_DATES = "rank correlation within dates"


class Standings(NamedTuple):
    """Every contender's scores on the same rows."""

    scores: dict[str, dict[str, float]]  # By contender and score. The first score is the loss.
    without_each_block: dict[str, np.ndarray]

    @classmethod
    def of(cls, scored: Scored, targets: np.ndarray) -> "Standings":
        pairs = {name: (targets[scored.rows], values, scored.folds) for name, values in scored.predictions.items()}
        jackknife = {name: scores_without_each_block(*pair, scored.blocks) for name, pair in pairs.items()}
        scores = {name: score(*pair) for name, pair in pairs.items()}
        for name, (actual, values, _) in pairs.items():
            if scored.dates is not None and (values.ndim == 1 or values.shape[1] == 2):
                by_date = np.ma.masked_invalid(rank_correlation_by_date(actual, values, scored.dates))
                blocks = scored.blocks[np.unique(scored.dates, return_index=True)[1]]
                kept = [slice(None), *(blocks != block for block in np.unique(blocks)[: len(jackknife[name])])]
                scores[name][_WITHIN_DATES], *others = (
                    float(np.ma.filled(by_date[each].mean(), np.nan)) for each in kept
                )
                jackknife[name] = np.column_stack([jackknife[name], others])
        return cls(scores, jackknife)

    @property
    def has_intervals(self) -> bool:
        return bool(len(self.without_each_block[MLP]))

    def loss(self, name: str) -> float:
        return next(iter(self.scores[name].values()))

    def differences(self, name: str, other: str = MLP) -> dict[str, tuple[float, float]]:
        """Returns each score's difference, and half the width of its 95% interval."""
        both = self.without_each_block[name], self.without_each_block[other]
        halves = margins(*both) if self.has_intervals else [np.nan] * len(self.scores[name])
        return {
            key: (value - self.scores[other][key], float(half))
            for (key, value), half in zip(self.scores[name].items(), halves, strict=True)
        }

    def beats(self, name: str, other: str) -> bool:
        difference, half = next(iter(self.differences(name, other).values()))
        return difference + half < 0

    def as_text(self) -> str:
        def cell(name: str, key: str) -> str:
            difference, half = self.differences(name)[key]
            versus = f" ({difference:+.3g} +/- {half:.2g})" if name != MLP and np.isfinite(half) else ""
            return f"{self.scores[name][key]:.4g}{versus}"

        keys = list(self.scores[MLP])
        return tabulate(
            [[name, *(cell(name, key) for key in keys)] for name in self.scores], ["", *keys], disable_numparse=True
        )


def best_network(folds: Standings) -> str:
    """Returns the network with the lowest loss."""
    return min((name for name in folds.scores if name in (MLP, MIXUP, MIXMATCH)), key=folds.loss)


def verdict(folds: Standings, final: Standings, idle: Mapping[str, str]) -> list[str]:
    """A gain is claimed only over both the plain MLP and a constant guess, since on noise, timidity is a gain too.

    `idle` says why a method had nothing to work with.
    """
    if not folds.has_intervals:
        return [f"No verdict: the folds span fewer than {FEWEST_BLOCKS} groups, or blocks of twice the longest label."]
    sentences, loss = [f"No verdict on {name}: {why}." for name, why in idle.items()], next(iter(folds.scores[MLP]))
    with_signal = [
        name for name in folds.scores if folds.beats(name, CONSTANT) and final.loss(name) < final.loss(CONSTANT)
    ]
    for name in (name for name in (MIXUP, MIXMATCH) if name in folds.scores and name not in idle):
        if folds.beats(name, MLP) and name in with_signal:
            agrees = final.loss(name) < final.loss(MLP)
            claim, ending = ("helped", "and") if agrees else ("may have helped", "but not")
            sentences.append(
                f"{name} {claim}: its {loss} is below the plain MLP's on the folds, {ending} on the final test."
            )
        elif folds.beats(name, MLP):
            where = "the final test" if folds.beats(name, CONSTANT) else "the folds"
            sentences.append(
                f"{name} did not help: its {loss} is not clearly lower than a constant guess's on {where}."
            )
        else:
            why = "is higher than" if folds.beats(MLP, name) else "is not clearly lower than"
            sentences.append(f"{name} did not help: its {loss} {why} the plain MLP's.")
    if not with_signal:
        on_folds = any(folds.beats(name, CONSTANT) for name in folds.scores)
        sentences.append(f"In {loss}, no model clearly beats a constant guess{' on the final test' * on_folds}.")
    for name, title in ((LINEAR, "The linear model"), (BOOSTING, "Gradient boosting")):
        if name in with_signal and folds.beats(name, best_network(folds)):
            sentences.append(f"{title} beats every network here.")
        elif name in with_signal and folds.loss(name) < folds.loss(best_network(folds)):
            sentences.append(f"{title} has a lower {loss} than every network here, though not clearly.")
    return sentences
