"""Cells so far from their column's other values that they must not set its scale."""

import warnings

import numpy as np

_SAMPLED_ROWS = 1000
_FEWEST_DISTINCT = 5


def wild_cells(values: np.ndarray, spans: float = 10) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and columns of values over `spans` spans beyond the middle 96% of a column's distinct values.

    >>> wild_cells(np.array([[1.0], [2], [9999], [3], [4]]))
    (array([2]), array([0]))
    """
    if len(values) < _FEWEST_DISTINCT:
        return np.empty(0, int), np.empty(0, int)
    sample = np.sort(values[:: len(values) // _SAMPLED_ROWS + 1], axis=0)  # NaN sorts last.
    counts, places = np.isfinite(sample).sum(0), np.arange(values.shape[1])
    bulk = sample[counts // 4, places], sample[np.maximum(counts - 1 - counts // 4, 0), places]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column may be all blank.
        suspects = np.flatnonzero(np.nanmax(values, 0) - np.nanmin(values, 0) > spans * (bulk[1] - bulk[0]))
    found = [np.empty((2, 0), int)]
    for place in suspects:
        column = values[:, place]
        distinct = np.unique(column[np.isfinite(column)])
        if len(distinct) >= _FEWEST_DISTINCT:
            low, high = distinct[[trimmed := -(-len(distinct) // 50), -1 - trimmed]]
            rows = np.flatnonzero(np.abs(column - (low + high) / 2) > (spans + 0.5) * (high - low))
            found.append(np.stack([rows, np.full(len(rows), place)]))
    rows, columns = np.hstack(found)
    return rows, columns
