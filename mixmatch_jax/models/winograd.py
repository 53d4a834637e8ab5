"""Stride-1 3x3 convolution by Winograd's F(4x4, 3x3), tuned for XLA's CPU backend.

Lavin and Gray 2016, arXiv:1509.09308. A 4x4 tile of output is `A' [(G g G') * (B' d B)] A`, for the kernel g
and the 6x6 tile d of input around it: 36 multiplications in place of 144. Over channels and tiles those
become 36 matrix products.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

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
# Images are taken a few at a time, so that their tiles stay in the cache between the stages.
_TILES_PER_CHUNK = 128


@jax.custom_vjp
def convolve(images: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolves `[batch, height, width, in]` images with a `[3, 3, in, out]` kernel, with SAME padding."""
    return _forward(images, kernel)


@jax.jit
def _forward(images: jax.Array, kernel: jax.Array) -> jax.Array:
    weights = _transform_kernel(kernel)
    outputs = lax.map(lambda chunk: _untile(_overlapping_tiles(chunk) @ weights, chunk.shape), _chunks(images))
    return _unchunk(outputs, len(images))


@jax.jit
def _backward(inputs: tuple[jax.Array, jax.Array], output_gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    # The images' gradient is the output's gradient convolved with the mirrored kernel. That convolution
    # is bilinear, so the kernel's gradient falls out of the same transformed tiles.
    images, kernel = inputs
    weights, pull_back = jax.vjp(lambda k: _transform_kernel(k[::-1, ::-1].swapaxes(2, 3)), kernel)

    def add_chunk(total: jax.Array, chunks: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        image_chunk, gradient_chunk = chunks
        tiles = _overlapping_tiles(gradient_chunk)
        total += jnp.einsum("pto,pti->poi", tiles, _disjoint_tiles(image_chunk))
        return total, _untile(tiles @ weights, image_chunk.shape)

    total, image_gradient = lax.scan(add_chunk, jnp.zeros_like(weights), (_chunks(images), _chunks(output_gradient)))
    return _unchunk(image_gradient, len(images)), pull_back(total)[0]


convolve.defvjp(lambda images, kernel: (_forward(images, kernel), (images, kernel)), _backward)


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
    height, width = (_TILE * _tiles_along(size) for size in images.shape[1:3])
    margins = (border, border + height - images.shape[1]), (border, border + width - images.shape[2])
    padded = lax.optimization_barrier(jnp.pad(images, ((0, 0), *margins, (0, 0))))
    offsets = range(matrix.shape[1])
    along_width = _combine(matrix, [padded[:, :, i : i + width : _TILE] for i in offsets])
    along_both = _combine(matrix, [along_width[:, :, i : i + height : _TILE] for i in offsets])
    return along_both.reshape(36, -1, images.shape[-1])


def _untile(products: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Applies A' to `[36, tiles, channels]`, and lays the tiles out as images of the size in `shape`."""
    batch, height, width, _ = shape
    rows, columns = _tiles_along(height), _tiles_along(width)
    tiles = products.reshape(6, 6, batch, rows, columns, -1)
    for _ in range(2):
        tiles = _combine(_OUTPUT_TRANSFORM, [tiles[:, i] for i in range(6)])
    images = tiles.transpose(2, 3, 0, 4, 1, 5).reshape(batch, rows * _TILE, columns * _TILE, -1)
    return images[:, :height, :width]


def _combine(matrix: np.ndarray, parts: Sequence[jax.Array]) -> jax.Array:
    """Returns `matrix @ stack(parts)` as plain sums, which skip the zeros and beat a product this thin."""
    rows = [
        functools.reduce(jnp.add, [float(factor) * part for factor, part in zip(row, parts, strict=True) if factor])
        for row in matrix
    ]
    # Without the barrier XLA fuses consecutive transforms, and recomputes the first for each use.
    return lax.optimization_barrier(jnp.stack(rows))


def _tiles_along(size: int) -> int:
    return -(-size // _TILE)


def _chunks(images: jax.Array) -> jax.Array:
    batch, height, width, _ = images.shape
    most = max(1, _TILES_PER_CHUNK // (_tiles_along(height) * _tiles_along(width)))
    count = -(-batch // most)
    padded = jnp.pad(images, ((0, -batch % count), (0, 0), (0, 0), (0, 0)))
    return padded.reshape(count, -1, *images.shape[1:])


def _unchunk(chunks: jax.Array, batch: int) -> jax.Array:
    return chunks.reshape(-1, *chunks.shape[2:])[:batch]
