"""Turns the value of `--data` into a data set."""

import re
import zipfile
import zlib

import numpy as np
from etils import epath

from mixmatch_jax.data.dataset import ARRAYS, Dataset
from mixmatch_jax.data.folders.decoding import open_folder
from mixmatch_jax.data.tfds.cache import open_tfds
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.storage import absolute, as_path, is_remote

_TFDS_NAME = re.compile(r"[A-Za-z]\w*(/[\w.-]+)?(:[\d.*]+)?(\+\w+)*(@[1-9]\d{0,3})?")
_BUILT_IN = ("digits", "cifar10", "cifar100", "fashion_mnist", "stl10", "svhn_cropped")  # The presets' own.
_DIGITS_TEST_SIZE = 500


def open_source(source: str, *, image_size: int = 64, hold_out: float = 0.2, quiet: bool = False) -> Dataset:
    """Opens "digits", an `.npz` file, a TFDS set by name, or with the options a folder or its label file."""
    if source == "digits":
        return _digits()
    if _is_npz(source):
        return _read_npz(as_path(source))
    if is_folder(source):
        if not as_path(source).exists():
            raise UserError(f"{source} does not exist.")
        return open_folder(absolute(source), image_size=image_size, hold_out=hold_out, quiet=quiet)
    if _TFDS_NAME.fullmatch(source):
        return open_tfds(source)
    raise UserError(
        f"Cannot use {source!r} as data. Give a folder, a .csv of labels, an .npz file, a TFDS name, or digits."
    )


def absolute_source(source: str) -> str:
    """Returns one spelling of a source, which can be opened from any current directory."""
    return str(absolute(source)) if _is_npz(source) or is_folder(source) else source


def is_folder(source: str) -> bool:
    """True for a folder of images, or its label file. One that has a built-in source's name is written `./name`."""
    if _is_npz(source) or source in ("", *_BUILT_IN):
        return False
    return is_remote(source) or source.lower().endswith(("/", ".csv", ".tsv")) or as_path(source).is_dir()


def _is_npz(source: str) -> bool:
    return source.lower().endswith(".npz")


def _digits() -> Dataset:
    """scikit-learn's 1,797 8x8 digits. They come with no test set, so a fixed 500 are set aside."""
    from sklearn.datasets import load_digits  # Slow to import.

    digits = load_digits()
    test, train = np.split(np.random.RandomState(0).permutation(len(digits.target)), [_DIGITS_TEST_SIZE])
    images = digits.images
    return Dataset.from_arrays(images[train], digits.target[train], images[test], digits.target[test])


def _read_npz(path: epath.Path) -> Dataset:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            found = archive.files
            arrays = {name.lower(): archive[name] for name in found if name.lower() in ARRAYS}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        if "allow_pickle" in str(error):
            raise UserError(
                f"{path} holds Python objects, which are unsafe to load. Save arrays of numbers or text, "
                "with all images the same size."
            ) from None
        raise UserError(f"{path} is not a readable .npz file ({error}). Save it again with numpy.savez.") from None
    if not {"x_train", "y_train"} <= arrays.keys():
        raise UserError(f"{path} must hold arrays named x_train and y_train, but holds: {', '.join(found)}.")
    try:
        return Dataset.from_arrays(**arrays)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
