"""The devices of a run. This is the only file that knows of `jax.pmap`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.errors import UserError
from mixmatch_jax.training.collectives import AXIS


class Devices:
    def __init__(self, devices: list[Any]) -> None:
        self.devices = devices
        self.platform: str = devices[0].platform

    @classmethod
    def for_batch(cls, batch_size: int, count: int | None = None) -> "Devices":
        """Takes the first `count` devices, or all of them, and checks that they can share a batch."""
        available = jax.devices()
        if count is None:
            on_cpu = available[0].platform == "cpu"
            count = largest_divisor(batch_size, len(available)) if on_cpu else len(available)
        if count > len(available):
            raise UserError(
                f"{count} devices were asked for, but JAX has {len(available)}. Lower --devices, or in Python "
                "on a CPU, call set_up before anything else."
            )
        if batch_size % count:
            below = batch_size // count * count
            sizes = " or ".join(str(size) for size in (below, below + count) if size)
            raise UserError(f"{count} devices cannot share a batch of {batch_size}. Use --batch_size {sizes}.")
        return cls(available[:count])

    def __len__(self) -> int:
        return len(self.devices)

    def __str__(self) -> str:
        return f"{len(self)} x {self.devices[0].device_kind}"

    def replicate(self, tree: PyTree) -> PyTree:
        """Puts a copy on every device. The arrays keep their shapes, with no device axis."""
        return jax.device_put(tree, NamedSharding(Mesh(np.array(self.devices), AXIS), PartitionSpec()))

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
        one_for_each = np.zeros(len(self), np.int32)  # pmap needs something to map over.
        return lambda donated, *others: mapped(one_for_each, donated, others)

    def share_rows(
        self, function: Callable[[PyTree, jax.Array], jax.Array]
    ) -> Callable[[PyTree, np.ndarray], jax.Array]:
        """Compiles `function(replicated, rows)` for rows given as `[devices, rows, ...]`."""
        return jax.pmap(function, AXIS, in_axes=(None, 0), devices=self.devices)


def largest_divisor(number: int, at_most: int) -> int:
    return max(divisor for divisor in range(1, max(at_most, 1) + 1) if number % divisor == 0)
