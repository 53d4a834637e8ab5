"""Moves between the whole batch, which every device holds, and the rows that this device runs.

Each function here gives the same values and gradients under `pmap` and under `shard_map`, with or
without `check_vma`.
"""

import jax
import jax.numpy as jnp
from jax import lax

from mixmatch_jax.core.labels import PyTree

AXIS = "devices"


def own_rows(passes: jax.Array) -> jax.Array:
    """`[passes, rows, ...]` -> `[passes, rows / devices, ...]`."""
    share = passes.shape[1] // lax.axis_size(AXIS)
    return lax.dynamic_slice_in_dim(_shared(passes), lax.axis_index(AXIS) * share, share, axis=1)


def all_rows(passes: jax.Array) -> jax.Array:
    """Undoes `own_rows`. A sum, unlike `all_gather`, is known to `shard_map` to be the same everywhere."""
    is_mine = jnp.arange(lax.axis_size(AXIS)) == lax.axis_index(AXIS)
    spread = jnp.where(is_mine.reshape(-1, *[1] * (passes.ndim - 1)), passes[:, None], 0)
    return total_over_devices(spread).reshape(len(passes), -1, *passes.shape[2:])


def total_over_devices(values: PyTree) -> PyTree:
    return lax.psum(values, AXIS)


def mean_over_devices(values: PyTree) -> PyTree:
    return lax.pmean(values, AXIS)


@jax.custom_vjp
def _shared(values: jax.Array) -> jax.Array:
    """The identity, but a gradient with respect to the inputs covers every device's rows."""
    return values


_shared.defvjp(lambda values: (values, None), lambda _, gradient: (mean_over_devices(gradient),))
