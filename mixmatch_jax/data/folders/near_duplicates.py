"""Finds the pictures that two sets share, even if one was saved again in another format or size."""

import hashlib
from collections.abc import Iterable

import numpy as np

_GRID = 8
_LARGEST_GAP = 3.0  # Root mean square over the thumbnails, in grey levels.
_RIVAL = 50
_SHARE_OF_RIVALS_GAP = 0.25
_VALUES_AT_ONCE = 2**24


def find_near_duplicates(images: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns `[pairs, 2]` indices into `images` and `others`, which are uint8 images of one shape.

    A copy is the same pixel for pixel, or is both near and far nearer than the fiftieth nearest image. The second
    condition spares data in which all pictures look alike, such as parts on a conveyor.
    """
    if not len(images) or not len(others):
        return np.empty((0, 2), int)
    small, other_small = _thumbnails(images), _thumbnails(others)
    norms, limit = np.square(small).sum(1), _LARGEST_GAP**2 * small.shape[1]
    pairs, rank = [], min(_RIVAL, len(images)) - 1
    at_once = max(_VALUES_AT_ONCE // len(images), 1)
    for start in range(0, len(others), at_once):
        part = other_small[start : start + at_once]
        gaps = np.square(part).sum(1, keepdims=True) + norms - 2 * part @ small.T  # Exact: all are whole numbers.
        for row in np.flatnonzero(gaps.min(1) <= limit):
            rival = np.partition(gaps[row], rank)[rank]
            near = np.flatnonzero(gaps[row] < min(limit, rival * _SHARE_OF_RIVALS_GAP**2))
            same = [i for i in np.flatnonzero(gaps[row] == 0) if np.array_equal(images[i], others[start + row])]
            pairs += [(index, start + row) for index in {*near, *same}]
    return np.array(pairs, int).reshape(-1, 2)


def _thumbnails(images: np.ndarray) -> np.ndarray:
    """Returns each image's mean colours over a grid, as whole numbers about zero."""
    rows, columns = (np.unique(np.arange(_GRID) * size // _GRID) for size in images.shape[1:3])
    areas = np.outer(np.diff(rows, append=images.shape[1]), np.diff(columns, append=images.shape[2]))[..., None]
    parts = np.array_split(images, min(-(-images.size // _VALUES_AT_ONCE), len(images)))
    sums = (np.add.reduceat(np.add.reduceat(part, rows, 1, np.uint32), columns, 2) for part in parts)
    return np.concatenate([np.float32(np.round(total / areas) - 128).reshape(len(total), -1) for total in sums])


def digests(images: Iterable[np.ndarray]) -> np.ndarray:
    """Returns a 64-bit hash of each image's pixels."""
    return np.array([int.from_bytes(hashlib.sha256(image.tobytes()).digest()[:8]) for image in images], np.uint64)
