"""TFDS data sets, decoded once and kept as arrays.

Decoding runs in a child process that sees no GPU, so TensorFlow is never loaded beside JAX.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from mixmatch_jax.data.dataset import ARRAYS, Dataset
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.cache import cache_dir, cached


def open_tfds(name: str) -> Dataset:
    """Returns a TFDS set from the cache, preparing and decoding it first if it is not there."""
    return cached(cache_folder(name), lambda folder: _decode_in_child_process(name, folder), _read)


def cache_folder(name: str) -> Path:
    """Returns where a set's decoded arrays are kept."""
    return cache_dir() / "datasets" / name.replace("/", "--").replace(":", "--")


def _read(folder: Path) -> Dataset:
    x_train, y_train, x_test, y_test = (np.load(folder / f"{array}.npy", mmap_mode="r") for array in ARRAYS)
    details = json.loads((folder / "details.json").read_text(encoding="utf-8"))
    return Dataset(x_train, y_train, x_test, y_test, tuple(details["class_names"]), tuple(map(tuple, details["folds"])))


def _decode_in_child_process(name: str, folder: Path) -> None:
    quiet_and_off_the_gpu = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "3"}
    command = [sys.executable, "-m", "mixmatch_jax.data.tfds.decode", name, str(folder)]
    status = subprocess.run(command, env=os.environ | quiet_and_off_the_gpu, check=False).returncode
    if (message := folder / "error.txt").exists():
        raise UserError(message.read_text(encoding="utf-8"))
    if status:
        raise UserError(f"TFDS failed to provide {name} (exit status {status}). Its own output is above.")
