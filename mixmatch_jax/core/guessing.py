"""Label guessing and sharpening (Berthelot et al. 2019, arXiv:1905.02249, equations 6 and 7)."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mixmatch_jax.core.labels import PyTree, at_least_float32

# Already one-hot for any two distinct float32 probabilities, and its square is still representable.
_COLDEST = 1e-12


@jax.jit
def sharpen(probabilities: PyTree, temperature: ArrayLike = 0.5) -> PyTree:
    """Returns `p ** (1 / temperature)`, renormalised over the last axis of every leaf.

    Works in log space, so values and gradients stay finite at zero probabilities and tiny temperatures.
    Temperature 0 gives the limit: all the mass on the largest entries.

    >>> print(f"{sharpen(jnp.array([0.25, 0.75, 0.0]), temperature=0.5)[1]:.3f}")
    0.900
    >>> print(sharpen(jnp.array([0.49, 0.51]), temperature=0.0))
    [0. 1.]
    """
    chex.assert_rank(temperature, 0)

    def sharpen_leaf(leaf: jax.Array) -> jax.Array:
        chex.assert_axis_dimension_gt(leaf, -1, 0)
        possible = leaf != 0
        logs = jnp.log(jnp.where(possible, at_least_float32(leaf), 1.0))
        peak = jax.lax.stop_gradient(logs.max(-1, keepdims=True, where=possible, initial=-jnp.inf))
        # The peak is taken off before dividing, which would otherwise magnify its rounding error.
        cooled = jnp.where(possible, logs - peak, 0.0) / jnp.maximum(temperature, _COLDEST)
        return jax.nn.softmax(cooled, where=possible)

    return jax.tree.map(sharpen_leaf, probabilities)


@jax.jit
def guess_labels(logits: PyTree, temperature: ArrayLike = 0.5, class_weights: ArrayLike = 1.0) -> PyTree:
    """Averages the views' softmaxes and sharpens the average. No gradient flows through the guess.

    Args:
        logits: A pytree of `[views, batch, classes]` arrays.
        temperature: As in `sharpen`.
        class_weights: `[classes]` factors for the average, as in ReMixMatch's distribution alignment.

    Returns:
        The same pytree with `[batch, classes]` probabilities.

    >>> two_views = jnp.log(jnp.array([[[0.1, 0.9]], [[0.4, 0.6]]]))
    >>> print(f"{guess_labels(two_views, temperature=0.5)[0, 1]:.3f}")
    0.900
    """
    chex.assert_rank(jax.tree.leaves(logits), 3)
    average = jax.tree.map(lambda leaf: jax.nn.softmax(at_least_float32(leaf)).mean(0) * class_weights, logits)
    return jax.lax.stop_gradient(sharpen(average, temperature))
