"""The devices of a run. This is the only file that knows of `jax.pmap`."""

import ctypes
import platform
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.distributed.collectives import AXIS
from mixmatch_jax.errors import UserError


class Devices:
    """Those of all hosts. `local` has this host's."""

    def __init__(self, devices: list[Any]) -> None:
        self.devices = devices
        self.local = [device for device in devices if device.process_index == jax.process_index()]
        self.platform: str = devices[0].platform

    @classmethod
    def for_batch(cls, batch_size: int, count: int | None = None) -> "Devices":
        """Takes `count` devices, or all, the same number from each host, and checks that they can share a batch."""
        by_host = [jax.local_devices(host) for host in range(jax.process_count())]
        hosts, on_each = len(by_host), min(map(len, by_host))
        if count is None:
            on_cpu = by_host[0][0].platform == "cpu"
            count = hosts * (largest_divisor(batch_size // hosts, on_each) if on_cpu else on_each)
        if count % hosts:
            raise UserError(f"--devices counts over all {hosts} hosts, so it must be a multiple of {hosts}.")
        if count > hosts * on_each:
            raise UserError(
                f"{count} devices were asked for, but JAX has {hosts * on_each}. Lower --devices, or in Python "
                "on a CPU, call set_up before anything else."
            )
        if batch_size % count:
            below = batch_size // count * count
            sizes = " or ".join(str(size) for size in (below, below + count) if size)
            raise UserError(f"{count} devices cannot share a batch of {batch_size}. Use --batch_size {sizes}.")
        return cls([device for devices in by_host for device in devices[: count // hosts]])

    def __len__(self) -> int:
        return len(self.devices)

    def __str__(self) -> str:
        hosts = len(self) // len(self.local)
        return f"{len(self)} x {self.devices[0].device_kind}" + (f" on {hosts} hosts" if hosts > 1 else "")

    def replicate(self, tree: PyTree) -> PyTree:
        """Puts a copy on each of this host's devices. The arrays keep their shapes, with no device axis."""
        return jax.device_put(tree, NamedSharding(Mesh(np.array(self.local), AXIS), PartitionSpec()))

    def run_everywhere(self, function: Callable[..., PyTree]) -> Callable[..., PyTree]:
        """Compiles a function whose arguments and results are replicated. The first argument is donated."""
        mapped = jax.pmap(
            lambda _, donated, others: function(donated, *others),
            AXIS,
            in_axes=(0, None, None),
            out_axes=None,
            devices=self.devices,
            donate_argnums=1,
        )
        one_for_each = np.zeros(len(self.local), np.int32)  # pmap needs something to map over.
        compiled = False

        def run(donated: PyTree, *others: PyTree) -> PyTree:
            nonlocal compiled
            if not compiled:  # Apart from the first call, so that its memory does not come on top of the compiler's.
                self._check_memory(mapped.lower(one_for_each, donated, others).compile())
                _release_freed_memory()
                compiled = True
            return mapped(one_for_each, donated, others)

        return run

    def _check_memory(self, compiled: Any) -> None:
        """Linux grants any allocation, and kills the process without a word once it is used."""
        if self.platform == "cpu" and (analysis := compiled.memory_analysis()):
            needed, there = analysis.temp_size_in_bytes * len(self.local), psutil.virtual_memory().total
            if needed > there:
                raise MemoryError(f"a step needs {needed / 2**30:,.0f} GiB, and this machine has {there / 2**30:,.0f}")

    def map_locally(self, function: Callable[[PyTree, PyTree], jax.Array]) -> Callable[[PyTree, PyTree], jax.Array]:
        """Compiles `function(replicated, shard)` for this host alone, with the shards given as `[devices, ...]`."""
        return jax.pmap(function, AXIS, in_axes=(None, 0), devices=self.local)


def largest_divisor(number: int, at_most: int) -> int:
    """Returns the largest divisor of `number` within a limit, which is 1 at least."""
    return max(divisor for divisor in range(1, max(at_most, 1) + 1) if number % divisor == 0)


def _release_freed_memory() -> None:
    """glibc keeps what the compiler has freed, about a gigabyte for the paper's step, until it is asked for it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
