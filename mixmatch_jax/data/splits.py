"""The MixMatch authors' labelled, validation and unlabelled splits, index for index."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixmatch_jax.data.dataset import UNLABELED, Dataset
from mixmatch_jax.errors import UserError


class Split(NamedTuple):
    """Ascending indices into the training set."""

    labeled: np.ndarray
    validation: np.ndarray
    unlabeled: np.ndarray


def make_split(dataset: Dataset, *, labels: int | None, validation: int = 0, seed: int = 1) -> Split:
    """Chooses `labels` examples to keep their label, then `validation` others to hold out.

    Both sets follow the class proportions. Seed 0 takes each class's first examples. Where the data
    prescribes folds of that size, as STL-10 does, the seed names the fold. With `labels=None`,
    every label outside the validation set is kept. If no example is left over to be unlabelled, the
    labelled ones serve as both.
    """
    classes = [np.flatnonzero(dataset.y_train == label) for label in range(len(dataset.class_names))]
    classes = [members for members in classes if len(members)]
    known = np.flatnonzero(dataset.y_train != UNLABELED)
    _check_sizes(labels, validation, len(known), len(classes))
    shares = np.array([len(members) for members in classes]) / max(map(len, classes))

    generator = np.random.RandomState(seed)
    shuffled = [generator.permutation(members) for members in classes] if seed else classes
    # Without a count, one example of each class is still kept back from the validation set.
    labeled = _take_in_proportion(shuffled, shares, labels or len(classes))
    if dataset.folds and labels == len(dataset.folds[0]):
        if seed >= len(dataset.folds):
            raise UserError(
                f"With {labels:,} labels, --split_seed names one of this data's folds, 0 to {len(dataset.folds) - 1}."
            )
        labeled = np.unique(dataset.folds[seed])
    rest = [members[~np.isin(members, labeled, kind="table")] for members in classes]
    held_out = _take_in_proportion(rest, shares, validation)
    if labels is None:
        labeled = np.setdiff1d(known, held_out)
    unlabeled = np.setdiff1d(np.arange(len(dataset.y_train)), np.concatenate([labeled, held_out]))
    return Split(labeled, held_out, unlabeled if len(unlabeled) else labeled)


def _take_in_proportion(classes: Sequence[np.ndarray], shares: np.ndarray, count: int) -> np.ndarray:
    """Takes `count` indices, each from the front of the class that is furthest behind its share."""
    sizes = np.array([len(members) for members in classes])
    taken = np.zeros_like(sizes)
    for _ in range(count):
        lag = shares - taken / max(taken.max(), 1)
        taken[np.argmax(np.where(taken < sizes, lag, -np.inf))] += 1
    return np.sort(np.concatenate([members[:n] for members, n in zip(classes, taken, strict=True)]))


def _check_sizes(labels: int | None, validation: int, known: int, classes: int) -> None:
    if labels is not None and labels < classes:
        raise UserError(f"--labels {labels} cannot cover {classes} classes. Ask for at least {classes}.")
    if (labels or classes) + validation > known:
        raise UserError(
            f"The data has {known:,} labelled examples, too few for {labels or classes:,} to train on and "
            f"{validation:,} to validate on. Lower --labels or --validation; --labels all keeps every label."
        )


def balanced(indices: np.ndarray, labels: np.ndarray, strength: float) -> np.ndarray:
    """Repeats the indices of rare classes. At strength 1, every class comes up about as often as the largest.

    >>> balanced(np.arange(5), np.array([0, 0, 0, 0, 1]), 0.5).tolist()
    [0, 1, 2, 3, 4, 4]
    """
    sizes = np.bincount(labels[indices])
    return np.repeat(indices, np.round((sizes.max() / sizes[labels[indices]]) ** strength).astype(int))
