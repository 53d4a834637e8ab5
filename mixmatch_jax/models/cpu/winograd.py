"""Stride-1 3x3 convolution by Winograd's F(4x4, 3x3), tuned for XLA's CPU backend.

Lavin and Gray 2016, arXiv:1509.09308. A 4x4 tile of output is `A' [(G g G') * (B' d B)] A`, for the kernel g
and the 6x6 tile d of input around it: 36 multiplications in place of 144. Over channels and tiles those
become 36 matrix products.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Saved = tuple[jax.Array, "Weights"]

_TILE = 4
_INPUT_TRANSFORM = np.array(  # B'
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24  # G
_OUTPUT_TRANSFORM = np.array(  # A'
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_BOTH_KERNEL_AXES = np.kron(_KERNEL_TRANSFORM, _KERNEL_TRANSFORM)


class Weights(NamedTuple):
    """A kernel in the transformed domain: `[36, in, out]`, and mirrored, `[36, out, in]`."""

    forward: jax.Array
    mirrored: jax.Array


def transform(kernel: jax.Array) -> Weights:
    """Prepares a `[3, 3, in, out]` kernel for `convolve`."""
    return Weights(_transform_kernel(lax.stop_gradient(kernel)), _transform_kernel(kernel[::-1, ::-1].swapaxes(2, 3)))


@jax.custom_vjp
def convolve(images: jax.Array, weights: Weights) -> jax.Array:
    """Convolves NHWC images, with SAME padding."""
    return _untile(_overlapping_tiles(images) @ weights.forward, images.shape)


def _forward(images: jax.Array, weights: Weights) -> tuple[jax.Array, Saved]:
    return convolve(images, weights), (images, weights)


def _backward(saved: Saved, output_gradient: jax.Array) -> tuple[jax.Array, Weights]:
    # The images' gradient is the output's gradient convolved with the mirrored kernel. That is bilinear,
    # so the kernel's gradient falls out of the same tiles, and reaches the kernel through its mirror image.
    images, weights = saved
    tiles = _overlapping_tiles(output_gradient)
    of_weights = Weights(jnp.zeros_like(weights.forward), jnp.einsum("pto,pti->poi", tiles, _disjoint_tiles(images)))
    return _untile(tiles @ weights.mirrored, images.shape), of_weights


convolve.defvjp(_forward, _backward)


def _transform_kernel(kernel: jax.Array) -> jax.Array:
    """`[3, 3, in, out]` -> `[36, in, out]`."""
    return (_BOTH_KERNEL_AXES.astype(kernel.dtype) @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])


def _overlapping_tiles(images: jax.Array) -> jax.Array:
    """Applies B' to the 6x6 neighbourhood of every tile: `[36, tiles, channels]`."""
    return _transform_tiles(_INPUT_TRANSFORM, images, border=1)


def _disjoint_tiles(images: jax.Array) -> jax.Array:
    """Applies A to every tile, as the transpose of `_untile`: `[36, tiles, channels]`."""
    return _transform_tiles(_OUTPUT_TRANSFORM.T, images, border=0)


def _transform_tiles(matrix: np.ndarray, images: jax.Array, border: int) -> jax.Array:
    height, width = (_TILE * tiles_along(size) for size in images.shape[1:3])
    margins = (border, border + height - images.shape[1]), (border, border + width - images.shape[2])
    padded = lax.optimization_barrier(jnp.pad(images, ((0, 0), *margins, (0, 0))))
    offsets = range(matrix.shape[1])
    along_width = _combine(matrix, [padded[:, :, i : i + width : _TILE] for i in offsets])
    along_both = _combine(matrix, [along_width[:, :, i : i + height : _TILE] for i in offsets])
    return along_both.reshape(36, -1, images.shape[-1])


def _untile(products: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Applies A' to `[36, tiles, channels]`, and lays the tiles out as images of the size in `shape`."""
    batch, height, width, _ = shape
    rows, columns = tiles_along(height), tiles_along(width)
    tiles = products.reshape(6, 6, batch, rows, columns, -1)
    for _ in range(2):
        tiles = _combine(_OUTPUT_TRANSFORM, [tiles[:, i] for i in range(6)])
    images = tiles.transpose(2, 3, 0, 4, 1, 5).reshape(batch, rows * _TILE, columns * _TILE, -1)
    return images[:, :height, :width]


def _combine(matrix: np.ndarray, parts: Sequence[jax.Array]) -> jax.Array:
    """Returns `matrix @ stack(parts)` as plain sums, which skip the zeros and beat a product this thin."""
    rows = [_weighted_sum(row, parts) for row in matrix]
    # Without the barrier XLA fuses consecutive transforms, and recomputes the first for each use.
    return lax.optimization_barrier(jnp.stack(rows))


def _weighted_sum(factors: np.ndarray, parts: Sequence[jax.Array]) -> jax.Array:
    """Multiplies once for each size of factor, and never by 1."""
    terms = []
    for size in sorted({*np.abs(factors)} - {0}):
        added, taken = (
            [part for factor, part in zip(factors, parts, strict=True) if factor == each] for each in (size, -size)
        )
        if added:
            total, factor = functools.reduce(lax.sub, taken, functools.reduce(lax.add, added)), size
        else:
            total, factor = functools.reduce(lax.add, taken), -size
        terms.append(total if factor == 1 else lax.mul(total, np.asarray(factor, total.dtype)))
    return functools.reduce(lax.add, terms)


def tiles_along(size: int) -> int:
    return -(-size // _TILE)
