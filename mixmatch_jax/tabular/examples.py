"""Rows to learn from, and the ways to hold some of them out."""

import dataclasses
import math

import numpy as np
import pandas as pd

from mixmatch_jax.data import UNLABELED
from mixmatch_jax.tabular.timeline import Span, Timeline

FEWEST_TO_VALIDATE = 30
_ENOUGH_VALIDATION_ROWS = 100
_MOST_VALIDATION_ROWS = 20_000
_MOST_SPLITS = 4


@dataclasses.dataclass(frozen=True)
class Examples:
    """A table's rows, with their targets, weights and times."""

    frame: pd.DataFrame
    targets: np.ndarray  # Numbers to predict, or positions among the classes with -1 where unlabelled.
    classes: int  # 0 for regression.
    weights: np.ndarray | None = None
    timeline: Timeline | None = None

    @property
    def is_labeled(self) -> np.ndarray:
        return self.targets != UNLABELED if self.classes else ~np.isnan(self.targets)

    def take(self, rows: np.ndarray) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        timeline = self.timeline and self.timeline.take(rows)
        return Examples(self.frame.iloc[rows], self.targets[rows], self.classes, weights, timeline)

    def dealt(self, generator: np.random.Generator) -> np.ndarray:
        """Returns the labelled rows in an order in which every n-th is a random sample with the classes' shares."""
        rows = generator.permutation(np.flatnonzero(self.is_labeled))
        return rows[np.argsort(self.targets[rows], kind="stable")] if self.classes else rows

    def validation_splits(self, share: float, embargo: Span, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns training and validation rows: several pairs if one would be a noisy judge, none if rows are too few.

        In time, validation is the last dates, and training, unlabelled rows included, is what is settled before them.
        """
        labeled = self.is_labeled
        if labeled.sum() < FEWEST_TO_VALIDATE:
            return []
        if self.timeline:
            row_dates = self.timeline.row_dates
            start = float(np.quantile(row_dates[labeled], 1 - share, method="higher"))
            train, held = self.timeline.settled_before(start, embargo), np.flatnonzero(labeled & (row_dates >= start))
            return [(train, held)] if labeled[train].sum() >= FEWEST_TO_VALIDATE / 2 else []
        dealt = self.dealt(np.random.default_rng(seed))
        stride = max(1 / share, len(dealt) / _MOST_VALIDATION_ROWS)
        if self.classes:  # A class's only row is needed for training.
            dealt = dealt[np.bincount(self.targets[labeled])[self.targets[dealt]] > 1]
        count = min(math.ceil(_ENOUGH_VALIDATION_ROWS * stride / max(len(dealt), 1)), _MOST_SPLITS, int(stride))
        held_out = (np.sort(dealt[np.arange(start, len(dealt), stride).astype(int)]) for start in range(count))
        return [(np.setdiff1d(np.arange(len(labeled)), held), held) for held in held_out if len(held)]
