"""Moves between the whole batch, which every device holds, and the shard that this device runs.

Each function here gives the same values and gradients under `pmap` and under `shard_map`, with or
without `check_vma`.
"""

import jax
import jax.numpy as jnp
from jax import lax

from mixmatch_jax.core.labels import PyTree

AXIS = "devices"


def local_shard(passes: jax.Array) -> jax.Array:
    """`[passes, batch, ...]` -> `[passes, batch / devices, ...]`."""
    share = passes.shape[1] // lax.axis_size(AXIS)
    return lax.dynamic_slice_in_dim(_shared(passes), lax.axis_index(AXIS) * share, share, axis=1)


def gather_shards(passes: jax.Array) -> jax.Array:
    """Undoes `local_shard`. A sum, unlike `all_gather`, is known to `shard_map` to be the same everywhere."""
    is_mine = jnp.arange(lax.axis_size(AXIS)) == lax.axis_index(AXIS)
    spread = jnp.where(is_mine.reshape(-1, *[1] * (passes.ndim - 1)), passes[:, None], 0)
    return total_over_devices(spread).reshape(len(passes), -1, *passes.shape[2:])


def total_over_devices(values: PyTree) -> PyTree:
    """Sums each leaf over all devices."""
    return lax.psum(values, AXIS)


def mean_over_devices(values: PyTree) -> PyTree:
    """Averages each leaf over all devices."""
    return lax.pmean(values, AXIS)


@jax.custom_vjp
def _shared(values: jax.Array) -> jax.Array:
    """The identity, but a gradient with respect to the inputs covers every device's shard."""
    return values


_shared.defvjp(lambda values: (values, None), lambda _, gradient: (mean_over_devices(gradient),))
