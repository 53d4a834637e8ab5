"""Who mixes with whom. Each epoch sorts the rows so that neighbours obey the rule, and pairs neighbours off.

So every row is used once an epoch, whatever the rule, and there is no table of all pairs.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

_FARTHEST_LABELS = 3  # Bandwidths


@dataclasses.dataclass(frozen=True)
class PairingRule:
    """A pair must meet every condition that is set. The arrays have a value for each row."""

    groups: np.ndarray | None = None  # Equal in a pair.
    windows: np.ndarray | None = None  # Times, in windows: less than 1 apart.
    labels: np.ndarray | None = None  # In bandwidths: about 1 apart, as under C-Mixup's Gaussian kernel.

    @property
    def is_free(self) -> bool:
        return self.groups is None and self.windows is None and self.labels is None

    def pair_off(self, rows: np.ndarray, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Takes an even number of shuffled rows. Returns `[pairs, 2]` of them, and whether each pair may mix."""
        allowed = np.ones(len(rows) // 2, bool)
        if self.is_free:
            return rows.reshape(-1, 2), allowed
        cells = [] if self.groups is None else [self.groups[rows]]
        if self.windows is not None:
            cells.append(np.floor(self.windows[rows] + generator.random()))
        # Two labels that are neighbours after this noise differ by a standard normal.
        jittered = [] if self.labels is None else [self.labels[rows] + generator.normal(0, 0.5**0.5, len(rows))]
        order = np.lexsort([*jittered, *cells]).reshape(-1, 2)[generator.permutation(len(allowed))]
        for cell in cells:
            allowed &= np.equal(*cell[order].T)
        if self.labels is not None:
            allowed &= np.abs(np.subtract(*self.labels[rows[order]].T)) <= _FARTHEST_LABELS
        return rows[order], allowed


def pair_batches(
    rows: np.ndarray, weights: np.ndarray | None, rule: PairingRule, size: int, generator: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Endlessly yields `size` rows, in which 2i and 2i + 1 are a pair, and whether each row may mix."""
    pairs, allowed = np.empty((0, 2), int), np.empty(0, bool)
    while True:
        epochs = [(pairs, allowed)]
        while pairs.size + (len(epochs) - 1) * len(rows) < size:
            shuffled = generator.permutation(_in_proportion(rows, weights, generator))
            epochs.append(rule.pair_off(np.append(shuffled, shuffled[: len(rows) % 2]), generator))
        if len(epochs) > 1:
            pairs, allowed = map(np.concatenate, zip(*epochs, strict=True))
        yield pairs[: size // 2].ravel(), allowed[: size // 2].repeat(2)
        pairs, allowed = pairs[size // 2 :], allowed[size // 2 :]


def _in_proportion(rows: np.ndarray, weights: np.ndarray | None, generator: np.random.Generator) -> np.ndarray:
    """Systematic resampling: each row comes up as often as its weight says, to within one."""
    if weights is None:
        return rows
    edges = np.cumsum(weights[rows])
    return rows[np.searchsorted(edges, (np.arange(len(rows)) + generator.random()) * edges[-1] / len(rows))]
