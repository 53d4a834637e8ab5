"""TFDS data sets, decoded once and kept as arrays.

Decoding runs in a child process that sees no GPU, so TensorFlow is never loaded beside JAX.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock
import numpy as np

from mixmatch_jax.cache import cache_dir
from mixmatch_jax.data.dataset import Dataset
from mixmatch_jax.errors import UserError

ARRAYS = ("x_train", "y_train", "x_test", "y_test")


def open_tfds(name: str) -> Dataset:
    """Returns a TFDS set from the cache, preparing and decoding it first if it is not there."""
    folder = cache_folder(name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            _decode_in_child_process(name, folder)
    try:
        x_train, y_train, x_test, y_test = (np.load(folder / f"{array}.npy", mmap_mode="r") for array in ARRAYS)
        details = json.loads((folder / "details.json").read_text(encoding="utf-8"))
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"The cached copy of {name} is damaged ({error}). Delete {folder} to rebuild it.") from None
    return Dataset(x_train, y_train, x_test, y_test, tuple(details["class_names"]), tuple(map(tuple, details["folds"])))


def cache_folder(name: str) -> Path:
    return cache_dir() / "datasets" / name.replace("/", "--").replace(":", "--")


def _decode_in_child_process(name: str, folder: Path) -> None:
    quiet_and_off_the_gpu = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "3"}
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        staged = Path(scratch) / "arrays"
        command = [sys.executable, "-m", "mixmatch_jax.data.tfds_decode", name, str(staged)]
        status = subprocess.run(command, env=os.environ | quiet_and_off_the_gpu, check=False).returncode
        if (message := staged / "error.txt").exists():
            raise UserError(message.read_text(encoding="utf-8"))
        if status:
            raise UserError(f"TFDS failed to provide {name} (exit status {status}). Its own output is above.")
        staged.rename(folder)
