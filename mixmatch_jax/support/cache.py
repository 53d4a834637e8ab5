"""Where decoded data sets and compiled programs are kept. Everything there can be deleted."""

import errno
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import filelock

from mixmatch_jax.errors import UserError

Contents = TypeVar("Contents")


def cache_dir() -> Path:
    """Returns `$MIXMATCH_CACHE`, or else `mixmatch_jax` in the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MIXMATCH_CACHE") or user_cache / "mixmatch_jax").absolute()


def cached(folder: Path, build: Callable[[Path], None], read: Callable[[Path], Contents]) -> Contents:
    """Reads `folder`. If it is missing or damaged, one process builds it first, while any others wait."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        try:
            return read(folder)
        except (FileNotFoundError, ValueError, EOFError):
            staged = folder.with_name(f"{folder.name}.partial")
        for leftover in (folder, staged):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            staged.mkdir()
            build(staged)
            for path in staged.iterdir():
                with path.open("rb+") as file:
                    os.fsync(file)
            staged.rename(folder)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise UserError(f"The disk of {cache_dir()} is full. Free some space, or set MIXMATCH_CACHE.") from None
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        return read(folder)
