"""A data set in memory, and the checks that any source's arrays go through."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixmatch_jax.errors import UserError

ARRAYS = ("x_train", "y_train", "x_test", "y_test")
UNLABELED = -1
MAX_CLASSES = 100_000
_MOST_COLOR_CHANNELS = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Examples, with labels that index `class_names` or are -1. Build one with `from_arrays`."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray  # Empty if there is no test data.
    y_test: np.ndarray
    class_names: tuple[str, ...]
    folds: tuple[tuple[int, ...], ...] = ()  # Labelled sets that the data's makers prescribe.
    test_names: tuple[str, ...] = ()  # The test examples' files, if they came from any.
    whites: dict[str, float] = dataclasses.field(default_factory=dict)  # How deep image files were scaled.
    notes: tuple[str, ...] = ()  # What the user should know of how the data was read.

    @classmethod
    def from_arrays(
        cls,
        x_train: ArrayLike,
        y_train: ArrayLike,
        x_test: ArrayLike | None = None,
        y_test: ArrayLike | None = None,
    ) -> "Dataset":
        """Checks arrays and brings them to one form.

        Images may be `[count, height, width]`, channels-last or channels-first. Labels may be whole numbers,
        text or one-hot rows; -1 marks an unlabelled example. The classes are the distinct training labels.

        >>> Dataset.from_arrays(np.zeros((3, 8, 8)), [7, -1, 3]).y_train.tolist()
        [1, -1, 0]
        """
        if (x_test is None) != (y_test is None):
            raise UserError("x_test and y_test go together: give both or neither.")
        train_inputs = as_inputs(x_train, "x_train")
        train_labels = _as_labels(y_train, "y_train", len(train_inputs))
        test_inputs = train_inputs[:0] if x_test is None else as_inputs(x_test, "x_test", train_inputs.shape[1:])
        test_labels = train_labels[:0] if y_test is None else _as_labels(y_test, "y_test", len(test_inputs))

        names = tuple(name for name in map(str, np.unique(train_labels)) if name != str(UNLABELED))
        if not 2 <= len(names) <= MAX_CLASSES:
            raise UserError(f"y_train must hold 2 to {MAX_CLASSES:,} classes besides -1, but holds {len(names):,}.")
        if str(UNLABELED) in test_labels.astype(str):
            raise UserError("y_test holds -1. Every test example needs a label: move the others to x_train.")
        y_train, y_test = encode_labels(train_labels, names), encode_labels(test_labels, names)
        return cls(train_inputs, y_train, test_inputs, y_test, names)

    def fingerprint(self) -> str:
        """Returns a hash of the contents, which does not depend on where or how they were stored."""
        digest = hashlib.sha256()
        for array in (self.x_train, self.y_train, self.x_test, self.y_test):
            digest.update(json.dumps([array.shape, array.dtype.name]).encode())
            digest.update(np.ascontiguousarray(array).reshape(-1).data)
        return digest.hexdigest()


def as_inputs(values: ArrayLike, name: str, example_shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Returns uint8 or float32 examples, with images as `[count, height, width, channels]`."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} must hold numbers, not {array.dtype.name}.")
    if not 2 <= array.ndim <= 4 or 0 in array.shape[1:]:
        raise UserError(f"{name} must be [count, height, width, channels], but its shape is {array.shape}.")
    given_shape = array.shape
    if array.shape[1:] != example_shape:
        if array.ndim == 3:
            array = array[..., None]
        elif array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > _MOST_COLOR_CHANNELS:
            array = array.transpose(0, 2, 3, 1)
    if example_shape not in (None, array.shape[1:]):
        raise UserError(f"{name} has shape {given_shape}, but a training example has shape {example_shape}.")

    if array.dtype != np.uint8:
        array = array.astype(np.float32, copy=False)
        finite = np.isfinite(array).all(tuple(range(1, array.ndim)))
        if not finite.all():
            raise UserError(f"{name} holds NaN or infinite values, first in example {finite.argmin()}.")
    return np.ascontiguousarray(array)


def encode_labels(labels: np.ndarray, class_names: tuple[str, ...]) -> np.ndarray:
    """Returns each label's position in `class_names`, and -1 for -1."""
    positions = {name: position for position, name in enumerate(class_names)} | {str(UNLABELED): UNLABELED}
    distinct, inverse = np.unique(labels, return_inverse=True)
    for name in map(str, distinct):
        if name not in positions:
            raise UserError(f"The test data has the class {name!r}, which no labelled training example has.")
    return np.array([positions[str(label)] for label in distinct], np.int32)[inverse]


def _as_labels(values: Any, name: str, count: int) -> np.ndarray:
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.shape != (count,):
        raise UserError(f"{name} must hold one label for each of {count:,} examples, but its shape is {labels.shape}.")
    if labels.dtype.kind not in "biuf":
        labels = np.strings.strip(labels.astype(str))
        if (blank := np.isin(labels, ("", "None", "nan"))).any():
            raise UserError(f"{name} is blank for example {blank.argmax()}. Mark unlabelled examples with -1.")
        return labels
    invalid = ~np.isfinite(labels) | (labels != np.round(labels)) | (labels < UNLABELED)
    if labels.dtype.kind == "u" and count:
        # -1 stored in an unsigned array wraps round, and would silently become one more class.
        largest = np.iinfo(labels.dtype).max
        if (labels == largest).any() and not (labels == largest - 1).any():
            raise UserError(f"{name} holds {largest}, which is what -1 becomes in {labels.dtype}. Save it as int64.")
    if invalid.any():
        raise UserError(
            f"{name} holds {labels[invalid][0]} for example {invalid.argmax()}. "
            "Labels are whole numbers from 0, or text, with -1 for unlabelled examples."
        )
    return labels.astype(np.int64)
