"""Interleaving, which gives each forward pass the same blend of labelled and unlabelled examples.

The MixMatch paper does not mention it, but its program depends on it: the running batch-norm
statistics come from the first pass alone, which would otherwise hold only labelled examples.
"""

import chex
import jax
import numpy as np

from mixmatch_jax.core.labels import PyTree


@jax.jit
def interleave(batches: PyTree) -> PyTree:
    """Cuts each of n batches into n chunks, and swaps chunk i of batch 0 with chunk i of batch i.

    The last chunks take the remainder. Interleaving twice restores the order.

    Args:
        batches: A pytree of `[n, batch, ...]` arrays.

    >>> print(interleave(np.array([[0, 0, 0, 0], [1, 1, 1, 1], [2, 2, 2, 2]])))
    [[0 1 2 2]
     [1 0 1 1]
     [2 2 0 0]]
    """
    first = jax.tree.leaves(batches)[0]
    chex.assert_axis_dimension_gt(first, 1, 0)
    chex.assert_tree_shape_prefix(batches, first.shape[:2])
    count, size = first.shape[:2]

    chunk_sizes = size // count + (np.arange(count) >= count - size % count)
    chunk = np.repeat(np.arange(count), chunk_sizes)
    batch = np.arange(count)[:, None]
    source = np.select([batch == 0, batch == chunk], [chunk, 0], batch)
    return jax.tree.map(lambda leaf: leaf[source, np.arange(size)], batches)
