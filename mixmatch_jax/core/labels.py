"""Integer labels and probabilities, as one kind of target."""

from typing import Any

import jax
import jax.numpy as jnp

PyTree = Any


def is_integer_labels(targets: jax.Array, batch_rank: int = 1) -> bool:
    """Says whether `targets` holds one class index an example, as opposed to numbers that can be averaged."""
    return not jnp.issubdtype(targets.dtype, jnp.inexact) and targets.ndim == batch_rank


def one_hot(labels: jax.Array, num_classes: int) -> jax.Array:
    """Encodes labels. One out of range gives NaN, since compiled code cannot raise and zeros would hide it."""
    labels = labels.astype(jnp.int32)
    in_range = (labels >= 0) & (labels < num_classes)
    return jnp.where(in_range[..., None], jax.nn.one_hot(labels, num_classes), jnp.nan)


def at_least_float32(array: jax.Array) -> jax.Array:
    """Widens half precision, in which softmax and logarithms lose too much."""
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))
