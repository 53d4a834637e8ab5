"""Where decoded data sets and compiled programs are kept. Everything there can be deleted."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """Returns `$MIXMATCH_CACHE`, or else `mixmatch_jax` in the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MIXMATCH_CACHE") or user_cache / "mixmatch_jax").absolute()
