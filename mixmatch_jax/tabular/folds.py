"""The folds of a table. In time, their training labels cannot see into the test block."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from mixmatch_jax.errors import UserError
from mixmatch_jax.tabular.examples import Examples, Split
from mixmatch_jax.tabular.features.frames import as_frame
from mixmatch_jax.tabular.timeline import Span, Timeline

_FEWEST_ROWS_IN_A_FOLD = 4


class PurgedWalkForward(BaseCrossValidator):
    """Tests on the last `n_splits` blocks of whole dates in turn, and trains on the rows that are settled before each.

    Rows may come in any order, and a date may have any number of them.

    Args:
        n_splits: The number of test blocks.
        time: The column that says when a row is observed.
        label_end: The column that says when its label is settled. A row where it is blank is never trained on,
            unless its `y` is blank too.
        horizon: In place of `label_end`, how long every label runs: a count of the table's dates, or a duration.
        embargo: A further gap before each test block, in the same units.
        test_dates: The dates in each block. By default the blocks and the first training period are equally long.

    >>> frame = pd.DataFrame({"day": range(9)})
    >>> for train, test in PurgedWalkForward(2, time="day", horizon=1).split(frame):
    ...     print(train, test)
    [0 1] [3 4 5]
    [0 1 2 3 4] [6 7 8]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        time: str | int,
        label_end: str | int | None = None,
        horizon: Span | None = None,
        embargo: Span = 0,
        test_dates: int | None = None,
    ) -> None:
        self.n_splits, self.time, self.label_end = n_splits, time, label_end
        self.horizon, self.embargo, self.test_dates = horizon, embargo, test_dates

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yields the positions of each fold's training and test rows. Every fold is checked before the first."""
        unlabeled = pd.isna(np.asarray(y)) if np.ndim(y) == 1 else False
        timeline = Timeline.of(as_frame(X), self.time, self.label_end, self.horizon, unlabeled)
        return iter(walk_forward(timeline, self.n_splits, self.embargo, self.test_dates))


def walk_forward(timeline: Timeline, count: int, embargo: Span, test_dates: int | None = None) -> list[Split]:
    """Returns the folds that `PurgedWalkForward` describes."""
    dates, row_dates = timeline.dates, timeline.row_dates
    if count < 1:
        raise UserError(f"There must be at least 1 split, not {count}.")
    length = len(dates) // (count + 1) if test_dates is None else test_dates
    if length < 1 or count * length >= len(dates):
        raise UserError(f"{len(dates):,} dates are too few for {count} test blocks with a training period before them.")
    folds = []
    for number, block in enumerate(dates[-count * length :].reshape(count, length), 1):
        if not len(train := timeline.settled_before(block[0], embargo)):
            raise UserError(
                f"Fold {number} has no training rows: no label ends before its test block, less the embargo. "
                "Use fewer splits, or a shorter horizon or embargo."
            )
        folds.append((train, np.flatnonzero((row_dates >= block[0]) & (row_dates <= block[-1]))))
    return folds


def make_folds(examples: Examples, count: int, embargo: Span, seed: int) -> tuple[list[Split], Split]:
    """Returns the folds, and the final one, on whose training rows all the others lie."""
    labeled = examples.is_labeled
    if labeled.sum() < _FEWEST_ROWS_IN_A_FOLD * (count + 1):
        raise UserError(
            f"{labeled.sum():,} labelled rows are too few for {count} folds and a final test. Lower --folds."
        )
    if examples.timeline:
        # The last rows often have no label yet, and would leave the final block empty.
        dated = np.flatnonzero(examples.timeline.row_dates <= examples.timeline.row_dates[labeled].max())
        settled, final = (dated[rows] for rows in walk_forward(examples.timeline.take(dated), count + 1, embargo)[-1])
        within = walk_forward(examples.timeline.take(settled), count, embargo)
        folds = [(settled[train], settled[test]) for train, test in within] + [(settled, final)]
    else:
        dealt = examples.dealt(np.random.default_rng(seed))
        final, *tests = (examples.with_their_groups(dealt[start :: count + 1]) for start in range(count + 1))
        rest = np.setdiff1d(np.arange(len(labeled)), final)
        folds = [(np.setdiff1d(rest, test), test) for test in tests] + [(rest, final)]
    folds = [(train, test[labeled[test]]) for train, test in folds]
    for number, (train, test) in enumerate(folds, 1):
        if not len(test) or len(np.unique(examples.targets[train][labeled[train]])) < 2:
            raise UserError(f"Fold {number} has no label to test on, or only one value to train on. Lower --folds.")
    return folds[:-1], folds[-1]
