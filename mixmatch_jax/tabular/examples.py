"""Rows to learn from, and the ways to hold some of them out."""

import dataclasses
import math

import numpy as np
import pandas as pd

from mixmatch_jax.data import UNLABELED
from mixmatch_jax.tabular.timeline import Span, Timeline

Split = tuple[np.ndarray, np.ndarray]  # The rows to train on, and those to score.

FEW_LABELS = 30
_FEW_IN_A_CLASS = 8
_FEWEST_TO_VALIDATE = 4
_SPLITS_OF_A_FEW = 3
_ENOUGH_VALIDATION_ROWS = 100
_MOST_VALIDATION_ROWS = 20_000
_MOST_SPLITS = 4
_MOST_BLOCKS = 10


@dataclasses.dataclass(frozen=True)
class Examples:
    """A table's rows, with their targets, weights and times."""

    frame: pd.DataFrame
    targets: np.ndarray  # Numbers to predict, or positions among the classes with -1 where unlabelled.
    classes: int  # 0 for regression.
    weights: np.ndarray | None = None
    timeline: Timeline | None = None
    groups: np.ndarray | None = None  # Rows with the same number are never parted.

    @property
    def is_labeled(self) -> np.ndarray:
        return self.targets != UNLABELED if self.classes else ~np.isnan(self.targets)

    @property
    def has_few_labels(self) -> bool:
        """So few that validation can judge alpha and the confidence, but would choose the length at random."""
        return bool(self.is_labeled.sum() < max(FEW_LABELS, _FEW_IN_A_CLASS * self.classes))

    def take(self, rows: np.ndarray) -> "Examples":
        weights, groups = (None if each is None else each[rows] for each in (self.weights, self.groups))
        timeline = self.timeline and self.timeline.take(rows)
        return Examples(self.frame.iloc[rows], self.targets[rows], self.classes, weights, timeline, groups)

    def dealt(self, generator: np.random.Generator) -> np.ndarray:
        """Returns a labelled row of each group, so that every n-th is a random sample with the classes' shares."""
        rows = generator.permutation(np.flatnonzero(self.is_labeled))
        if self.groups is not None:
            rows = generator.permutation(rows[np.unique(self.groups[rows], return_index=True)[1]])
        return rows[np.argsort(self.targets[rows], kind="stable")] if self.classes else rows

    def with_their_groups(self, rows: np.ndarray) -> np.ndarray:
        """Returns the rows in order, with every other row of their groups."""
        return np.sort(rows) if self.groups is None else np.flatnonzero(np.isin(self.groups, self.groups[rows]))

    def validation_splits(self, share: float, embargo: Span, seed: int, spread: bool = False) -> list[Split]:
        """Returns training and validation rows: several pairs if one would be a noisy judge, none if rows are too few.

        In time, validation is the last dates, and training, unlabelled rows included, is what is settled before them.
        With `spread`, it is blocks of dates from the whole period, purged on both sides.
        """
        labeled = self.is_labeled
        if labeled.sum() < _FEWEST_TO_VALIDATE:
            return []
        if self.timeline:
            train, held = self.timeline.holding_out(labeled, share, embargo, _MOST_BLOCKS if spread else 1)
            return [(train, held)] if labeled[train].sum() >= min(FEW_LABELS, labeled.sum()) / 2 else []
        dealt = self.dealt(np.random.default_rng(seed))
        are_few = self.has_few_labels or len(dealt) < FEW_LABELS
        stride = _SPLITS_OF_A_FEW if are_few else max(1 / share, labeled.sum() / _MOST_VALIDATION_ROWS)
        count = min(math.ceil(_ENOUGH_VALIDATION_ROWS * stride / len(dealt)), _MOST_SPLITS, int(stride))
        if self.classes:  # A class's only row is needed for training.
            dealt = dealt[np.bincount(self.targets[dealt])[self.targets[dealt]] > 1]
        held_out = (self.with_their_groups(dealt[np.arange(n, len(dealt), stride).astype(int)]) for n in range(count))
        return [(np.setdiff1d(np.arange(len(labeled)), held), held[labeled[held]]) for held in held_out if len(held)]
