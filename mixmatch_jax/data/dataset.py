"""A data set in memory, and the checks that any source's arrays go through."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixmatch_jax.data.reading import Channels, PassedOver
from mixmatch_jax.data.units import Units
from mixmatch_jax.data.vocabulary import NO_LABEL
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import spelling

ARRAYS = ("x_train", "y_train", "x_test", "y_test")
UNLABELED = -1
MAX_CLASSES = 100_000
_MOST_COLOR_CHANNELS = 4
_LARGEST_VALUE = 1e38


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
    ranges: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)  # How deep image files were scaled.
    notes: tuple[str, ...] = ()  # What the user should know of how the data was read.
    passed_over: tuple[PassedOver, ...] = ()
    x_val: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0))  # Scored, and never trained on.
    y_val: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.int32))
    train_names: tuple[str, ...] = ()  # The training examples' files, if they came from any.

    @classmethod
    def from_arrays(
        cls,
        x_train: ArrayLike,
        y_train: ArrayLike,
        x_test: ArrayLike | None = None,
        y_test: ArrayLike | None = None,
        *,
        x_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        x_unlabeled: ArrayLike | None = None,
        more_labels: Mapping[int, object] | None = None,
        channels: Channels = None,
    ) -> "Dataset":
        """Checks arrays and brings them to one form. Without test data, the validation data is the test set.

        Inputs are `[count, width]` vectors, or images of `[count, height, width]`, channels-last or channels-first.
        `channels` says which, where their shape does not. Labels are `[count]` whole numbers or text, or one-hot;
        -1 or "unlabeled" marks an unlabelled example. The classes are the distinct training labels. `more_labels`
        adds to them or corrects them, by place in `x_train` followed by `x_unlabeled`.

        >>> Dataset.from_arrays(np.zeros((3, 8, 8)), [7, -1, 3]).y_train.tolist()
        [1, -1, 0]
        """
        inputs = as_inputs(x_train, "x_train", channels=channels)
        labels, shape = _as_labels(y_train, "y_train", len(inputs)), inputs.shape[1:]
        if x_unlabeled is not None:
            labels = np.append(labels, np.full(np.shape(x_unlabeled)[:1], UNLABELED).astype(labels.dtype.type))
        labels = _with_labels(labels, more_labels) if more_labels else labels
        names = tuple(name for name in map(str, np.unique(labels)) if name != str(UNLABELED))
        if not 2 <= len(names) <= MAX_CLASSES:
            raise UserError(f"y_train must hold 2 to {MAX_CLASSES:,} classes besides -1, but holds {len(names):,}.")
        labels = encode_labels(labels, names)

        def like_training(values: ArrayLike, name: str) -> np.ndarray:
            others = as_inputs(values, name, shape, channels)
            if not others.dtype == inputs.dtype == np.uint8:
                Units.of(inputs).check(others, name)
            return others

        def scored(x: ArrayLike | None, y: ArrayLike | None, split: str) -> tuple[np.ndarray, np.ndarray]:
            if (x is None) != (y is None):
                raise UserError(f"x_{split} and y_{split} go together: give both or neither.")
            x = inputs[:0] if x is None else like_training(x, f"x_{split}")
            y = labels[:0] if y is None else encode_labels(_as_labels(y, f"y_{split}", len(x)), names)
            if (y == UNLABELED).any():
                raise UserError(f"y_{split} holds -1. Every scored example needs a label: move the others to x_train.")
            return x, y

        test, validation, notes = scored(x_test, y_test, "test"), scored(x_val, y_val, "val"), ()
        if len(validation[1]) and not len(test[1]):
            test, validation = validation, test
            notes = ("There is no test data, so the validation data is the test set.",)  # type: ignore[assignment]
        if x_unlabeled is not None:
            inputs = np.concatenate([inputs, like_training(x_unlabeled, "x_unlabeled")])
        return cls(inputs, labels, *test, names, notes=notes, x_val=validation[0], y_val=validation[1])

    def fingerprint(self) -> str:
        """Returns a hash of the training and test data, which does not depend on where or how they were stored."""
        digest = hashlib.sha256()
        for array in (self.x_train, self.y_train, self.x_test, self.y_test):
            digest.update(json.dumps([array.shape, array.dtype.name]).encode())
            digest.update(np.ascontiguousarray(array).reshape(-1).data)
        return digest.hexdigest()


def as_inputs(
    values: ArrayLike, name: str, example_shape: tuple[int, ...] | None = None, channels: Channels = None
) -> np.ndarray:
    """Returns uint8 or float32 examples, with images as `[count, height, width, channels]`."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} must hold numbers, not {array.dtype.name}.")
    if not 2 <= array.ndim <= 4 or 0 in array.shape[1:]:
        raise UserError(f"{name} must be [count, height, width, channels], but its shape is {array.shape}.")
    given_shape = array.shape
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and _has_channels_first(array.shape[1:], name, example_shape, channels):
        array = array.transpose(0, 2, 3, 1)
    if example_shape not in (None, array.shape[1:]):
        raise UserError(f"{name} has shape {given_shape}, but a training example has shape {example_shape}.")

    if array.dtype != np.uint8:
        finite = np.isfinite(array).all(tuple(range(1, array.ndim)))
        if not finite.all():
            raise UserError(f"{name} holds NaN or infinite values, first in example {finite.argmin()}.")
        if array.dtype == np.float64:  # Its least value often marks no data, and would be infinite in float32.
            array = array.clip(-_LARGEST_VALUE, _LARGEST_VALUE, np.empty(array.shape, np.float32))
        array = array.astype(np.float32, copy=False)
    return np.ascontiguousarray(array)


def _has_channels_first(shape: tuple[int, ...], name: str, wanted: tuple[int, ...] | None, channels: Channels) -> bool:
    """Channels are at the end that has as few as a colour image, or that leaves a square."""
    first, middle, last = shape
    if wanted:
        return (middle, last, first) == wanted and (shape != wanted or channels == "first")
    if channels:
        return channels == "first"
    may_be_first = middle == last or (first in (1, 3) and last > _MOST_COLOR_CHANNELS)
    if may_be_first == (first == middle or last <= _MOST_COLOR_CHANNELS):
        raise UserError(
            f"{name} may hold {middle}x{last} images of {first} channels, or {first}x{middle} images of {last}. Give "
            "--channels first or --channels last."
        )
    return may_be_first


def encode_labels(labels: np.ndarray, class_names: tuple[str, ...]) -> np.ndarray:
    """Returns each label's position in `class_names`, and -1 for -1 unless a class has that name."""
    positions = {str(UNLABELED): UNLABELED} | {name: position for position, name in enumerate(class_names)}
    distinct, inverse = np.unique(labels, return_inverse=True)
    for name in map(str, distinct):
        if name not in positions:
            raise UserError(f"The test data has the class {name!r}, which no labelled training example has.")
    return np.array([positions[str(label)] for label in distinct], np.int32)[inverse]


def _with_labels(labels: np.ndarray, added: Mapping[int, object]) -> np.ndarray:
    """A label in another spelling of a known class is that class. Whole numbers stay numbers, and keep their order."""
    if outside := [place for place in added if not 0 <= place < len(labels)]:
        raise UserError(f"more_labels has the place {outside[0]}, but there are {len(labels):,} training examples.")
    names, changed = list(map(str, np.unique(labels))), labels.astype(object)
    known = {str(int(name)): name for name in names if name.isdecimal()}  # A spreadsheet saves 007 as 7.
    known |= dict.fromkeys(NO_LABEL, str(UNLABELED)) | {spelling(name): name for name in names}
    for place, label in added.items():
        key = spelling(text := str(label).strip())
        changed[place] = known.setdefault(key, key if key.isdecimal() else text)
    are_numbers = labels.dtype.kind == "i" and all(name.removeprefix("-").isdecimal() for name in known.values())
    return changed.astype(np.int64 if are_numbers else str)


def _as_labels(values: Any, name: str, count: int) -> np.ndarray:
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) > 1).any():
        raise UserError(f"{name} gives example {np.argmax(labels.sum(1) > 1)} several tags, but it takes one label.")
    if labels.shape != (count,):
        raise UserError(f"{name} must hold one label for each of {count:,} examples, but its shape is {labels.shape}.")
    if labels.dtype.kind not in "biuf":
        labels = np.strings.strip(
            np.strings.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels.astype(str)
        )
        if (blank := np.isin(labels, ("", "None", "nan", "NaN"))).any():
            raise UserError(f"{name} is blank for example {blank.argmax()}. Mark unlabelled examples with -1.")
        return np.where(np.isin(np.strings.lower(labels), ("unlabeled", "unlabelled", "-1.0")), str(UNLABELED), labels)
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
