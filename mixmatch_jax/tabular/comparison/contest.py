"""Does mixup help on this table? Every contender gets the same folds, and a final test block decides nothing."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mixmatch_jax.tabular.comparison.baselines import Baselines, for_all_classes
from mixmatch_jax.tabular.estimators import MixMatchClassifier, MixupClassifier, MixupRegressor
from mixmatch_jax.tabular.examples import Examples, Split
from mixmatch_jax.tabular.features.roles import Roles
from mixmatch_jax.tabular.scores import MOST_BLOCKS

CONSTANT, LINEAR, BOOSTING, MLP, MIXUP, MIXMATCH = "constant", "linear", "boosting", "MLP", "mixup", "MixMatch"
_FEWEST_ROWS_TO_RANK = 3


class Scored(NamedTuple):
    """Predictions for rows that their models were not trained on."""

    rows: np.ndarray
    folds: np.ndarray  # From 1.
    blocks: np.ndarray  # Groups of rows that can be taken for independent of each other.
    predictions: dict[str, np.ndarray]  # By contender.
    alphas: list[float | None]  # What mixup chose in each fold, or None where it had no choice.
    dates: np.ndarray | None = None  # Of each row, in a panel.


@dataclasses.dataclass(frozen=True)
class Contest:
    """Fits every contender on each fold."""

    examples: Examples
    roles: Roles
    settings: dict[str, Any]  # For the estimators.
    with_mixmatch: bool = False

    @property
    def contenders(self) -> list[str]:
        return [CONSTANT, LINEAR, BOOSTING, MLP, MIXUP, *[MIXMATCH] * self.with_mixmatch]

    def run(self, folds: list[Split], after_each_fit: Callable[[], Any] = lambda: None) -> Scored:
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.contenders}
        alphas: list[float | None] = []
        for train, test in folds:
            for name, predictions in self._fit_all(self.examples.take(train), self.examples.frame.iloc[test], alphas):
                parts[name].append(predictions)
                after_each_fit()
        rows = np.concatenate([test for _, test in folds])
        numbers = np.repeat(np.arange(len(folds)) + 1, [len(test) for _, test in folds])
        predictions_by_name = {name: np.concatenate(some) for name, some in parts.items()}
        dates = self.examples.timeline.row_dates[rows] if self.examples.timeline else rows
        is_panel = len(rows) >= _FEWEST_ROWS_TO_RANK * len(np.unique(dates))
        return Scored(rows, numbers, self._blocks(rows), predictions_by_name, alphas, dates if is_panel else None)

    def fit_network(self, name: str, train: Examples, **settings: Any) -> Any:
        """Returns the fitted estimator of `MLP`, `MIXUP` or `MIXMATCH`."""
        train = train if name == MIXMATCH else train.take(np.flatnonzero(train.is_labeled))
        kind = MixMatchClassifier if name == MIXMATCH else MixupClassifier if train.classes else MixupRegressor
        settings |= self.settings | ({"alpha": 0} if name == MLP else {})
        groups = np.arange(len(train.targets)) if train.groups is None else train.groups
        return kind(**settings).fit(train.frame, train.targets, groups=groups)

    def _fit_all(self, train: Examples, test: pd.DataFrame, alphas: list[Any]) -> Iterator[tuple[str, np.ndarray]]:
        labeled = train.take(np.flatnonzero(train.is_labeled))
        baselines = Baselines(labeled, test, self.roles, self.settings.get("embargo", 0))
        yield CONSTANT, baselines.constant()
        yield LINEAR, baselines.linear()
        yield BOOSTING, baselines.boosting()

        mixup = self.fit_network(MIXUP, train)
        alphas.append(mixup.alpha_ if len(mixup.validation_losses_) > 1 else None)
        for name in self.contenders[self.contenders.index(MLP) :]:
            # If mixup chose not to mix, it has just fitted the plain MLP, bit for bit.
            model = (
                mixup if name == MIXUP or (name == MLP and not mixup.alpha_) else self.fit_network(name, train)
            ).model_
            predictions = model.predict_encoded(model.encoding.transform(test))
            yield name, for_all_classes(predictions, model.classes, train.classes)

    def _blocks(self, rows: np.ndarray) -> np.ndarray:
        if not (timeline := self.examples.timeline):
            groups, places = np.unique(
                rows if self.examples.groups is None else self.examples.groups[rows], return_inverse=True
            )
            return np.asarray(np.random.default_rng(0).permutation(len(groups))[places] % MOST_BLOCKS)
        dates, places = np.unique(timeline.row_dates[rows], return_inverse=True)
        # With blocks of one horizon, most labels would still overlap the next block's.
        count = np.clip(len(dates) // max(2 * timeline.horizon_in_dates, 1), 1, MOST_BLOCKS)
        return np.asarray(places * count // len(dates))
