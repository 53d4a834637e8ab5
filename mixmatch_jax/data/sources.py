"""Turns the value of `--data` into a data set."""

import re
from typing import Any

import numpy as np

from mixmatch_jax.data.dataset import UNLABELED, Dataset
from mixmatch_jax.data.folders.decoding import open_folder
from mixmatch_jax.data.folders.listing import LABEL_FILES, list_images
from mixmatch_jax.data.folders.pixels import Ranges
from mixmatch_jax.data.folders.preview import preview_folder
from mixmatch_jax.data.npz import holds_vectors, read_npz
from mixmatch_jax.data.reading import Reading
from mixmatch_jax.data.tfds.cache import open_tfds
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.storage import absolute, as_path, is_remote

_TFDS_NAME = re.compile(r"[A-Za-z]\w*(/[\w.-]+)?(:[\d.*]+)?(\+\w+)*(@[1-9]\d{0,3})?")
_BUILT_IN = ("digits", "cifar10", "cifar100", "fashion_mnist", "stl10", "svhn_cropped")  # The presets' own.
_DIGITS_TEST_SIZE = 500


def open_source(
    source: str, *, quiet: bool = False, ranges: Ranges | None = None, preview: bool = False, **settings: Any
) -> Dataset:
    """Opens "digits", an `.npz` file, a folder or its label file, or a TFDS set by name.

    Args:
        source: What `--data` takes.
        quiet: Show no progress.
        ranges: The scale of a stored run's deep images, which it keeps.
        preview: Decode only a sample of a large folder, which is enough to summarise it.
        **settings: Any field of `Reading`.
    """
    reading = Reading(**settings)
    if source == "digits":
        return _digits()
    if _is_npz(source):
        return read_npz(as_path(source), reading)
    if is_folder(source):
        if not as_path(source).exists():
            raise UserError(f"{source} does not exist.")
        folder = absolute(source)
        return preview_folder(folder, reading) if preview else open_folder(folder, reading, ranges, quiet)
    if _TFDS_NAME.fullmatch(source):
        return open_tfds(source)
    raise UserError(
        f"Cannot use {source!r} as data. Give a folder, a label file, an .npz file, a TFDS name, or digits."
    )


def absolute_source(source: str) -> str:
    """Returns one spelling of a source, which can be opened from any current directory."""
    return str(absolute(source)) if _is_npz(source) or is_folder(source) else source


def is_folder(source: str) -> bool:
    """True for a folder of images, or its label file. One that has a built-in source's name is written `./name`."""
    if _is_npz(source) or source in ("", *_BUILT_IN):
        return False
    return is_remote(source) or source.lower().endswith(("/", *LABEL_FILES)) or as_path(source).is_dir()


def is_vectors(source: str) -> bool:
    """True for an `.npz` file of `[count, width]` examples."""
    return _is_npz(source) and holds_vectors(as_path(source))


def labeled_inputs(source: str, reading: Reading) -> set[str]:
    """Returns the full names of the files or rows that have a label in a source as it is now."""
    if is_folder(source):
        listing = list_images(absolute(source), reading)
        return {
            f"{listing.root}/{each.name}" for each in listing.train + listing.validation + listing.test if each.label
        }
    dataset = read_npz(path := absolute(source), reading) if _is_npz(source) else None
    return (
        {f"{path}:{dataset.train_names[at]}" for at in np.flatnonzero(dataset.y_train != UNLABELED)}
        if dataset
        else set()
    )


def _is_npz(source: str) -> bool:
    return source.lower().endswith(".npz")


def _digits() -> Dataset:
    """scikit-learn's 1,797 8x8 digits. They come with no test set, so a fixed 500 are set aside."""
    from sklearn.datasets import load_digits  # Slow to import.

    digits = load_digits()
    test, train = np.split(np.random.RandomState(0).permutation(len(digits.target)), [_DIGITS_TEST_SIZE])
    images = digits.images
    return Dataset.from_arrays(images[train], digits.target[train], images[test], digits.target[test])
