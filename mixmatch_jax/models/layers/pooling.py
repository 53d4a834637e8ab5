"""Max pooling in elementwise steps. The gradient of XLA's own is ten times slower on the CPU."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Sizes = tuple[int, ...]


def halve(x: jax.Array) -> jax.Array:
    """Pools 2x2 windows of `[batch, height, width, channels]`, rounding the sides up.

    >>> print(halve(jnp.arange(6.0).reshape(1, 2, 3, 1)).ravel())
    [4. 5.]
    """
    return max_pool(x, (1, 2, 2, 1), (1, 2, 2, 1), ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)))


def max_pool(x: jax.Array, window: Sizes, strides: Sizes, padding: tuple[tuple[int, int], ...]) -> jax.Array:
    """As `lax.reduce_window` with `lax.max`, whose gradient also goes to the first of equal values."""
    return _largest(lax.pad(x, jnp.array(-jnp.inf, x.dtype), [(*pair, 0) for pair in padding]), window, strides)


def _places(x: jax.Array, window: Sizes, strides: Sizes) -> list[jax.Array]:
    """For each place in a window, the values that all windows have there."""
    ends = [size - reach + 1 for size, reach in zip(x.shape, window, strict=True)]
    starts = itertools.product(*map(range, window))
    return [lax.slice(x, start, list(map(sum, zip(start, ends, strict=True))), strides) for start in starts]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _largest(x: jax.Array, window: Sizes, strides: Sizes) -> jax.Array:
    return functools.reduce(jnp.maximum, _places(x, window, strides))


@_largest.defjvp
def _follow_the_first_largest(
    window: Sizes, strides: Sizes, primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    largest = _largest(*primals, window, strides)
    first = jnp.zeros_like(largest, jnp.int8)
    for place, values in reversed(list(enumerate(_places(*primals, window, strides)))):
        first = jnp.where(values == largest, jnp.int8(place), first)
    if window == strides:  # Without overlaps the gradient is a broadcast, which is quicker than a sum of paddings.
        covered = tangents[0][tuple(slice(count * size) for count, size in zip(largest.shape, window, strict=True))]
        windows = covered.reshape(np.stack([largest.shape, window], 1).ravel())
        outer, inner = range(0, windows.ndim, 2), range(1, windows.ndim, 2)
        places = np.expand_dims(np.arange(np.prod(window), dtype=np.int8).reshape(window), tuple(outer))
        return largest, jnp.where(jnp.expand_dims(first, inner) == places, windows, 0).sum(inner)
    changes = (jnp.where(first == place, each, 0) for place, each in enumerate(_places(*tangents, window, strides)))
    return largest, functools.reduce(jnp.add, changes)
