"""Files on disk or in a bucket. A bucket has no folders, locks or appends, but writes each object atomically."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fsspec.config
from etils import epath
from etils.epath import gpath

from mixmatch_jax.errors import UserError


def as_path(path: epath.PathLike) -> epath.Path:
    """Returns the path that a user's `~/folder` or `gs://bucket/folder` names."""
    if is_remote(path):
        if not os.fspath(path).startswith("gs://"):
            raise UserError(f"Cannot open {path}. Give a local path or one that starts with gs://.")
        # epath prefers TensorFlow to gcsfs, which would load it beside JAX, and settles that on any path's first use.
        os.environ["EPATH_USE_TF"] = "0"
        gpath._is_tf_installed.cache_clear()
        # gcsfs would otherwise keep a listing for good, and so miss the checkpoints that others write or delete.
        fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return epath.Path(path).expanduser()


def is_remote(path: epath.PathLike) -> bool:
    """True for an address such as `gs://bucket/folder`."""
    return "://" in os.fspath(path)


def absolute(path: epath.PathLike) -> epath.Path:
    """Returns one spelling of a path, with its links resolved."""
    return as_path(path) if is_remote(path) else as_path(path).resolve()


def names_in(folder: epath.Path) -> list[str]:
    """Lists a folder, in no order."""
    return [child.name for child in folder.iterdir()] if is_remote(folder) else os.listdir(folder)  # Far lighter.


def make_folder(path: epath.Path) -> None:
    """Makes a folder and its parents, where there are folders."""
    if not is_remote(path):  # There it would create a missing bucket.
        path.mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def replacing(path: epath.Path) -> Iterator[Path]:
    """Yields a local file to write, which then becomes `path`. A reader, or a crash, sees the old file or the new."""
    if is_remote(path):
        with tempfile.TemporaryDirectory() as scratch:
            yield (staged := Path(scratch, path.name))
            epath.Path(staged).copy(path, overwrite=True)
        return
    staged = Path(path.with_name(f".{path.name}.{os.getpid()}.partial"))  # Tasks of one table share its report.
    try:
        yield staged
        with staged.open("rb+") as file:
            os.fsync(file)  # A preempted machine loses whatever has not reached its disk.
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def refuse_foreign(path: epath.Path, signature: bytes) -> None:
    """Refuses to replace a file, unless it is empty or its start matches the pattern that marks it as ours."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Choose another --out.")
    if path.exists():
        with path.open("rb") as file:
            start: Any = file.read(2000)
        if start.strip() and not re.match(signature, start, re.DOTALL):
            raise UserError(f"{path} exists, and may hold your own work. Remove it, or choose another --out.")


def write_atomically(path: epath.Path, contents: str | bytes) -> None:
    """Writes a whole file, as `replacing` does."""
    with replacing(path) as staged:
        staged.write_bytes(contents.encode() if isinstance(contents, str) else contents)


@contextlib.contextmanager
def writable_on_disk(folder: epath.Path) -> Iterator[Path]:
    """Yields a place for a library that can only write `folder` to a disk. For a bucket, it is then uploaded."""
    if not is_remote(folder):
        yield Path(folder).absolute()
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield (staged := Path(scratch, folder.name))
        _copy_tree(epath.Path(staged), folder)


@contextlib.contextmanager
def readable_on_disk(folder: epath.Path) -> Iterator[Path]:
    """Yields `folder` for a library that can only read a disk. From a bucket, it is downloaded first."""
    if not is_remote(folder):
        yield Path(folder).absolute()
        return
    with tempfile.TemporaryDirectory() as scratch:
        _copy_tree(folder, epath.Path(scratch))
        yield Path(scratch)


def _copy_tree(source: epath.Path, target: epath.Path) -> None:
    make_folder(target)
    for child in source.iterdir():
        if child.is_dir():
            _copy_tree(child, target / child.name)
        else:
            with child.open("rb") as reader, (target / child.name).open("wb") as writer:
                shutil.copyfileobj(reader, writer)


class GrowingFile:
    """A log that starts empty, or at `contents`. On disk it grows at once, and in a bucket at each `sync`."""

    def __init__(self, path: epath.Path, contents: bytes = b"") -> None:
        self._path, self._parts = path, [contents]
        write_atomically(path, contents)

    def write(self, part: bytes) -> None:
        if is_remote(self._path):
            self._parts.append(part)
        else:
            with self._path.open("ab") as file:
                file.write(part)  # type: ignore[arg-type]

    def sync(self) -> None:
        """Returns once everything written so far would survive the loss of this machine."""
        if is_remote(self._path):
            self._path.write_bytes(b"".join(self._parts))
        else:
            with Path(self._path).open("rb+") as file:
                os.fsync(file)
