"""Losses on arrays. Each takes pytrees of `[..., classes]` logits and gives a scalar for every leaf.

Targets are probabilities of the same shape, or integer labels without the last axis. No loss stops
the gradient of its targets: `guess_labels` does that, and so should a method that makes its own.
"""

from collections.abc import Callable

import chex
import jax
import optax

from mixmatch_jax.core.labels import PyTree, at_least_float32, is_integer_labels, one_hot


@jax.jit
def cross_entropy(logits: PyTree, targets: PyTree) -> PyTree:
    """Returns `-sum(targets * log_softmax(logits))`, averaged over examples.

    >>> import jax.numpy as jnp
    >>> print(f"{cross_entropy(jnp.zeros((1, 2)), jnp.array([1])):.4f}")
    0.6931
    """
    return _average(optax.softmax_cross_entropy, logits, targets)


@jax.jit
def squared_error(logits: PyTree, targets: PyTree) -> PyTree:
    """Returns `(softmax(logits) - targets) ** 2`, averaged over examples and over classes.

    >>> import jax.numpy as jnp
    >>> print(squared_error(jnp.zeros((1, 2)), jnp.array([[1.0, 0.0]])))
    0.25
    """
    return _average(lambda scores, wanted: (jax.nn.softmax(scores) - wanted) ** 2, logits, targets)


@jax.jit
def kl_divergence(logits: PyTree, other_logits: PyTree) -> PyTree:
    """Returns `KL(softmax(logits) || softmax(other_logits))`, averaged over examples.

    >>> import jax.numpy as jnp
    >>> print(f"{kl_divergence(jnp.array([[99.0, 0.0]]), jnp.zeros((1, 2))):.4f}")
    0.6931
    """

    def divergence(scores: jax.Array, others: jax.Array) -> jax.Array:
        return (jax.nn.softmax(scores) * (jax.nn.log_softmax(scores) - jax.nn.log_softmax(others))).sum(-1)

    return _average(divergence, logits, other_logits)


@jax.jit
def entropy(logits: PyTree) -> PyTree:
    """Returns the entropy of `softmax(logits)`, averaged over examples.

    >>> import jax.numpy as jnp
    >>> print(f"{entropy(jnp.zeros((1, 2))):.4f}")
    0.6931
    """
    return cross_entropy(logits, jax.tree.map(lambda leaf: jax.nn.softmax(at_least_float32(leaf)), logits))


def _average(loss: Callable[[jax.Array, jax.Array], jax.Array], logits: PyTree, targets: PyTree) -> PyTree:
    def average_leaf(scores: jax.Array, wanted: jax.Array) -> jax.Array:
        if is_integer_labels(wanted, batch_rank=scores.ndim - 1):
            wanted = one_hot(wanted, scores.shape[-1])
        chex.assert_equal_shape([scores, wanted])
        return loss(at_least_float32(scores), at_least_float32(wanted)).mean()

    return jax.tree.map(average_leaf, logits, targets)
