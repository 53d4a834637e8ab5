"""An `.npz` file as a data set."""

import contextlib
import dataclasses
import zipfile
import zlib
from typing import IO

import numpy as np
from etils import epath

from mixmatch_jax.data.array_labels import label_file_of, read_array_labels
from mixmatch_jax.data.dataset import Dataset
from mixmatch_jax.data.reading import Reading, passed_over
from mixmatch_jax.data.vocabulary import SPLITS, words_in
from mixmatch_jax.errors import UserError

_KINDS = dict.fromkeys(("x", "images", "inputs", "data"), "x") | dict.fromkeys(("y", "labels", "targets"), "y")
TRAINING_INPUTS = ("x_train", "x_unlabeled")
_SUFFIXES = dict(train="train", labeled="train", test="test", validation="val", unlabeled="unlabeled")


def argument_named_by(key: str) -> str | None:
    """Returns the argument of `Dataset.from_arrays` that an array's name stands for, if any.

    >>> argument_named_by("X_valid"), argument_named_by("train_labels"), argument_named_by("train_ids")
    ('x_val', 'y_train', None)
    """
    for kind, split in (words, words[::-1]) if len(words := words_in(key)) == 2 else ():
        if kind in _KINDS and SPLITS.get(split) in _SUFFIXES and (_KINDS[kind], SPLITS[split]) != ("y", "unlabeled"):
            return f"{_KINDS[kind]}_{_SUFFIXES[SPLITS[split]]}"
    return None


def read_npz(path: epath.Path, reading: Reading) -> Dataset:
    """Reads the arrays whose names give a split and a kind, and reports the others. Nothing is unpickled."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            keys: dict[str, str] = {}
            for key in (found := archive.files):
                if (argument := argument_named_by(key)) and keys.setdefault(argument, key) != key:
                    raise UserError(f"Both {keys[argument]} and {key} could be {argument}. Save only one of them.")
            if not {"x_train", "y_train"} <= keys.keys():
                raise UserError(f"It must hold arrays named x_train and y_train, but holds: {', '.join(found)}.")
            arrays = {name: archive[key] for name, key in keys.items()}
        sizes = {keys[name].lower(): len(np.atleast_1d(arrays[name])) for name in TRAINING_INPUTS if name in keys}
        more_labels = read_array_labels(path, sizes, reading)
        dataset = Dataset.from_arrays(**arrays, more_labels=more_labels, channels=reading.channels)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        if "allow_pickle" in str(error):
            cure = "Save arrays of numbers or text, with all images the same size."
            raise UserError(f"{path} holds Python objects, which are unsafe to load. {cure}") from None
        raise UserError(f"{path} is not a readable .npz file ({error}). Save it again with numpy.savez.") from None
    others = passed_over({"arrays of other names": [key for key in found if key not in keys.values()]})
    new = set(dataset.class_names) - set(
        np.delete(np.array([*dataset.class_names, ""])[dataset.y_train], list(more_labels))
    )
    note = f"Labels from {label_file_of(path).name}: {len(more_labels):,}."
    notes = [note + f" Only it has the classes {', '.join(sorted(new))}." * bool(new)] * bool(more_labels)
    names = tuple(f"{name}[{row}]" for name, size in sizes.items() for row in range(size))
    return dataclasses.replace(dataset, passed_over=tuple(others), notes=(*dataset.notes, *notes), train_names=names)


def holds_vectors(path: epath.Path) -> bool:
    """Goes by the header of the training array. A file that cannot be read gets its message when it is opened."""
    unreadable = OSError, ValueError, zipfile.BadZipFile, zlib.error, EOFError
    with contextlib.suppress(*unreadable), path.open("rb") as file, zipfile.ZipFile(file) as archive:  # type: ignore[call-overload]
        for name in archive.namelist():
            if argument_named_by(name.removesuffix(".npy")) == "x_train":
                return len(read_header(archive.open(name))[0]) == 2
    return False


def read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Returns the shape of a `.npy` stream, whether it is in Fortran's order, and its type."""
    is_first = np.lib.format.read_magic(member) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0)(member)
