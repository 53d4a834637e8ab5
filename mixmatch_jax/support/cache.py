"""Where decoded data sets, features and compiled programs are kept. Everything there can be deleted."""

import atexit
import errno
import functools
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import filelock

from mixmatch_jax.errors import UserError, warn
from mixmatch_jax.support.checksums import file_checksums

Contents = TypeVar("Contents")


def cache_dir() -> Path:
    """Returns `$MIXMATCH_CACHE`, or else `mixmatch_jax` in the user's cache folder, or else a temporary folder."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return _writable(Path(os.environ.get("MIXMATCH_CACHE") or Path(user_cache, "mixmatch_jax")).absolute())


def cached(
    folder: Path, build: Callable[[Path], None], read: Callable[[Path], Contents], version: str = ""
) -> Contents:
    """Reads `folder`. If it is missing, damaged or of another `version`, one process builds it while others wait."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    record, staged = Path(f"{folder}.checksums"), Path(f"{folder}.partial")

    def describe() -> bytes:
        return json.dumps([version, file_checksums(folder)]).encode()

    with filelock.FileLock(f"{folder}.lock"):
        if record.exists() and record.read_bytes() == describe():
            return read(folder)
        for leftover in (folder, staged):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            staged.mkdir()
            build(staged)
            staged.rename(folder)
            record.write_bytes(describe())
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise UserError(f"The disk of {cache_dir()} is full. Free some space, or set MIXMATCH_CACHE.") from None
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        return read(folder)


@functools.cache
def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        warn(f"Cannot write to {folder} ({error.strerror}), so the cache is temporary. To keep it, set MIXMATCH_CACHE.")
        atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp(prefix="mixmatch-")), ignore_errors=True)
    return folder
