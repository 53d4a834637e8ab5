"""Finds the pictures that two sets share, even if one was saved again in another format or size."""

import collections
import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

Pairs = list[tuple[int, int]]

_GRID = 4
_CLOSEST_LOOK = 256
_CANDIDATES = 3
# In grey levels: the root mean square gap of two thumbnails and of two pictures, and the largest gap in any 2x2 patch.
_THUMBNAIL_GAP, _PICTURE_GAP, _PATCH_GAP = 2.0, 5.0, 16.0
# A patch's gap over the picture's. Saving again blurs all over, and a new object is in one place.
_MOST_CONCENTRATED = 7
_VALUES_AT_ONCE = 2**24


def find_near_duplicates(
    images: np.ndarray,
    codings: Sequence[Hashable],
    others: np.ndarray,
    other_codings: Sequence[Hashable],
    enlarged: Callable[[int, int], list[np.ndarray]],
) -> Pairs:
    """Returns pairs of indices into `images` and `others`, which are uint8 images of one shape.

    Two files of the same size and coding are one picture only if every pixel agrees, so a fixed camera's frames all
    stay. Others are one picture if they differ no more than saving again explains, and in no one place, even as
    `enlarged` reads the two again.
    """
    if not len(images) or not len(others):
        return []
    by_digest = collections.defaultdict(list)
    for index, digest in enumerate(digests(others).tolist()):
        by_digest[digest].append(index)
    pairs = {
        (index, by_digest[digest][0]) for index, digest in enumerate(digests(images).tolist()) if digest in by_digest
    }
    distinct = [alike[0] for alike in by_digest.values()]
    if len({*codings, *other_codings}) > 1:
        for index, place in _similar_thumbnails(_thumbnails(images), _thumbnails(others)[distinct]):
            other = distinct[place]
            is_alike = codings[index] != other_codings[other] and _is_saved_again(images[index], others[other])
            if is_alike and _is_saved_again(*enlarged(index, other)):
                pairs.add((index, other))
    # Of several equal pictures in `others`, each is paired once, which keeps the pairs as few as the files.
    partner = {other: index for index, other in pairs}
    pairs |= {(partner[first], other) for first, *rest in by_digest.values() if first in partner for other in rest}
    return sorted(pairs)


def closer_look(shape: Sequence[int], *sizes: tuple[int, int]) -> tuple[int, ...]:
    """Returns a shape that shows smaller objects, but is still at most half of each file's size, to blur its noise."""
    factor = min(_CLOSEST_LOOK / max(shape[:2]), *(size[axis] / shape[axis] / 2 for size in sizes for axis in (0, 1)))
    return *(round(side * max(factor, 1)) for side in shape[:2]), shape[2]


def digests(images: Iterable[np.ndarray]) -> np.ndarray:
    """Returns a 64-bit hash of each image's pixels."""
    return np.array([int.from_bytes(hashlib.sha256(image.tobytes()).digest()[:8]) for image in images], np.uint64)


def _similar_thumbnails(thumbnails: np.ndarray, others: np.ndarray) -> Iterable[tuple[int, int]]:
    from scipy.spatial import KDTree  # Slow to import.

    limit = _THUMBNAIL_GAP * thumbnails.shape[1] ** 0.5
    _, nearest = KDTree(others).query(thumbnails, _CANDIDATES, eps=1, distance_upper_bound=2 * limit, workers=-1)
    return [(index, nearest[index, rank]) for index, rank in np.argwhere(nearest < len(others)).tolist()]


def _is_saved_again(image: np.ndarray, other: np.ndarray) -> bool:
    gaps = image.astype(np.float32) - other
    if min(gaps.shape[:2]) > 1:
        gaps = (gaps[1:, 1:] + gaps[1:, :-1] + gaps[:-1, 1:] + gaps[:-1, :-1]) / 4
    grey = np.abs(gaps.mean(2))
    overall, largest = np.sqrt(np.square(grey).mean()), grey.max()
    hues_agree = np.sqrt(np.square(gaps).mean()) <= 2 * _PICTURE_GAP  # JPEG keeps colours less well than brightness.
    return bool(hues_agree and overall <= _PICTURE_GAP and largest <= min(_PATCH_GAP, _MOST_CONCENTRATED * overall + 1))


def _thumbnails(images: np.ndarray) -> np.ndarray:
    """Returns each image's mean brightness over a grid."""
    rows, columns = (np.unique(np.arange(_GRID) * size // _GRID) for size in images.shape[1:3])
    areas = np.outer(np.diff(rows, append=images.shape[1]), np.diff(columns, append=images.shape[2]))
    parts = np.array_split(images, min(-(-images.size // _VALUES_AT_ONCE), len(images)))
    sums = (np.add.reduceat(np.add.reduceat(part, rows, 1, np.uint32), columns, 2).mean(3) for part in parts)
    return np.concatenate([(total / areas).reshape(len(total), -1) for total in sums])
