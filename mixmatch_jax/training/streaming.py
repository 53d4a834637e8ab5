"""Feeds the devices from the host, for a training set that they cannot hold."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np

from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.training.input_pipeline import Pools
from mixmatch_jax.training.train_step import TrainStep

WINDOW_BYTES = 2**27
_SHARE_OF_DEVICE_MEMORY = 1 / 3
_CPU_COPIES_BYTES = 2**31  # Each CPU device would hold its own copy.


def fits_on(devices: Devices, inputs: np.ndarray) -> bool:
    """Says whether every device can hold its own copy of the inputs."""
    if memory := devices.local[0].memory_stats():
        return bool(inputs.nbytes <= memory["bytes_limit"] * _SHARE_OF_DEVICE_MEMORY)
    return inputs.nbytes * len(devices.local) <= _CPU_COPIES_BYTES


class Windows:
    """A window holds the examples of one block of steps, in their order of use. The next is gathered meanwhile."""

    def __init__(
        self, inputs: np.ndarray, train_step: TrainStep, devices: Devices, pools: Pools, key: jax.Array
    ) -> None:
        self._inputs, self._devices = inputs, devices
        self._indices_of_block = functools.partial(jax.jit(train_step.indices_of_block), pools, key)
        self._gatherer = ThreadPoolExecutor(1)
        self._windows: dict[int, Future[jax.Array]] = {}

    def __getitem__(self, block: int) -> jax.Array:
        self._windows = {number: self._windows.get(number) or self._fetch(number) for number in (block, block + 1)}
        return self._windows[block].result()

    def _fetch(self, block: int) -> Future[jax.Array]:
        indices = np.asarray(self._indices_of_block(np.int32(block)))
        return self._gatherer.submit(lambda: self._devices.replicate(np.take(self._inputs, indices, axis=0)))
