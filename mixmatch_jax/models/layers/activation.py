"""A normalised and activated array that has not been computed yet."""

import flax.linen as nn
import jax
from flax import struct

from mixmatch_jax.models.layers.normalization import Affine


class Activated(struct.PyTreeNode):
    """Stands for `leaky_relu(affine(x), slope)`. The tuned convolution computes it piece by piece, in the cache."""

    x: jax.Array
    affine: Affine
    slope: float = struct.field(pytree_node=False)


def value_of(inputs: jax.Array | Activated) -> jax.Array:
    """Computes a deferred activation. A plain array is returned as it is."""
    if isinstance(inputs, Activated):
        return nn.leaky_relu(inputs.affine(inputs.x), inputs.slope).astype(inputs.x.dtype)
    return inputs


def raw_array(inputs: jax.Array | Activated) -> jax.Array:
    """Returns an array of the same shape and type as the value, at no cost."""
    return inputs.x if isinstance(inputs, Activated) else inputs
