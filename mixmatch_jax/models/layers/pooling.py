"""Max pooling in elementwise steps. XLA's own, and its gradient, are slow on the CPU."""

import functools

import jax
import jax.numpy as jnp


def max_pool(x: jax.Array) -> jax.Array:
    """Halves the sides of `[batch, height, width, channels]`, rounding up.

    >>> print(max_pool(jnp.arange(6.0).reshape(1, 2, 3, 1)).ravel())
    [4. 5.]
    """
    x = jnp.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)], constant_values=-jnp.inf)
    batch, height, width, channels = x.shape
    return _largest(x.reshape(batch, height // 2, 2, width // 2, 2, channels))


def _corners(windows: jax.Array) -> list[jax.Array]:
    return [windows[:, :, y, :, x] for y in range(2) for x in range(2)]


@jax.custom_jvp
def _largest(windows: jax.Array) -> jax.Array:
    return functools.reduce(jnp.maximum, _corners(windows))


@_largest.defjvp
def _follow_the_first_largest(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    largest, corners = _largest(*primals), _corners(*primals)
    place = jnp.where(corners[0] == largest, 0, jnp.where(corners[1] == largest, 1, 3 - (corners[2] == largest)))
    chosen = place[:, :, None, :, None] == jnp.arange(4).reshape(2, 1, 2, 1)
    return largest, jnp.where(chosen, tangents[0], 0).sum((2, 4))
