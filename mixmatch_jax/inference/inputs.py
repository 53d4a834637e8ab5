"""Files, folders and `.npz` arrays as a stream of batches, so that memory does not grow with their size."""

import itertools
import math
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
from etils import epath

from mixmatch_jax.data.dataset import as_inputs
from mixmatch_jax.data.folders.images import is_image, read_images, refuse_other_units
from mixmatch_jax.data.npz import TRAINING_INPUTS, argument_named_by, read_header
from mixmatch_jax.errors import UserError
from mixmatch_jax.runs.manifest import DataSummary
from mixmatch_jax.support.storage import as_path
from mixmatch_jax.support.walking import is_hidden, walk

_VALUES_PER_BATCH = 2**22
_LARGEST_BATCH = 1024


class Named(NamedTuple):
    """A batch of inputs, each with its name."""

    names: list[str]
    inputs: np.ndarray
    errors: dict[str, UserError]  # Of the files that could not be read. They have no name or input.


def batches(
    sources: Sequence[str], data: DataSummary, array: str | None = None, to_label: bool = False
) -> Iterator[Named]:
    """Yields the inputs of image files, folders and `.npz` files, in order.

    `array` names the one to read. Without it, a file gives its only one, or else its test inputs. With none of those,
    or `to_label`, it gives its training inputs.
    """
    usual = TRAINING_INPUTS if to_label else ("x_test",)
    paths = list(map(as_path, sources))
    for path in paths:  # A mistake in the last should not come to light after hours on the first.
        if not path.exists():
            raise UserError(f"{path} does not exist.")
        if _is_array(path):
            for first in itertools.islice(_array_batches(path, array, usual, 1), 1):
                as_inputs(first.inputs, str(path), data.example_shape)
        elif next(_images_at(path), None) is None:
            raise UserError(f"{path} holds no images.")
    for is_array, alike in itertools.groupby(paths, _is_array):
        if is_array:
            for path in alike:
                yield from _array_batches(path, array, usual, _batch_size(data))
        else:
            yield from file_batches(itertools.chain.from_iterable(map(_images_at, alike)), data)


def file_batches(paths: Iterable[epath.PathLike], data: DataSummary) -> Iterator[Named]:
    """Yields image files in the shape that the run was trained on."""
    if not data.takes_image_files:
        raise UserError("This run was not trained on 8-bit grey or RGB images. Give it arrays like those it knows.")
    to_name, to_read = itertools.tee(map(os.fspath, paths))
    results = zip(to_name, read_images(to_read, data.example_shape, data.ranges or {}), strict=True)
    while some := list(itertools.islice(results, _batch_size(data))):
        refuse_other_units([each for _, each in some if not isinstance(each, UserError)])
        read = [(name, each.pixels) for name, each in some if not isinstance(each, UserError)]
        inputs = np.array([image for _, image in read], np.uint8).reshape(-1, *data.example_shape)
        yield Named([name for name, _ in read], inputs, {name: e for name, e in some if isinstance(e, UserError)})


def _is_array(path: epath.Path) -> bool:
    return path.suffix.lower() == ".npz"


def _images_at(path: epath.Path) -> Iterator[str]:
    root = os.fspath(path)
    inside = (f"{root}/{name}".removeprefix("./") for name in walk(path) if is_image(name) and not is_hidden(name))
    return inside if path.is_dir() else iter([root])


def _batch_size(data: DataSummary) -> int:
    return min(max(_VALUES_PER_BATCH // math.prod(data.example_shape), 16), _LARGEST_BATCH)


def _array_batches(path: epath.Path, wanted: str | None, usual: Sequence[str], size: int) -> Iterator[Named]:
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:  # type: ignore[call-overload]
            members = {member.removesuffix(".npy").lower(): member for member in archive.namelist()}
            found = [name for name in members if len(members) == 1 or argument_named_by(name) in usual]
            found = found or [name for name in members if argument_named_by(name) in TRAINING_INPUTS]
            for name in [wanted.lower()] if wanted else found or usual[:1]:
                if name not in members:
                    raise UserError(f"{path} has no array {name}. Choose one with --array: {', '.join(members)}.")
                with archive.open(members[name]) as member:
                    for number, part in enumerate(_parts(member, size)):
                        yield Named([f"{path}:{name}[{number * size + row}]" for row in range(len(part))], part, {})
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError(f"{path} is not a readable .npz file of numbers ({error}).") from None


def _parts(member: IO[bytes], size: int) -> Iterator[np.ndarray]:
    shape, fortran_order, dtype = read_header(member)
    if dtype.hasobject or not shape:
        raise ValueError("it holds Python objects or a single value")
    whole = np.frombuffer(member.read(), dtype).reshape(shape, order="F") if fortran_order else None
    for start in range(0, shape[0], size):
        part = (min(size, shape[0] - start), *shape[1:])
        if whole is None:
            yield np.frombuffer(member.read(math.prod(part) * dtype.itemsize), dtype).reshape(part)
        else:
            yield whole[start : start + size]
