"""Convolution for XLA's CPU backend, whose own is slow, and whose own gradient crawls inside a loop.

Images are taken a few at a time, so that everything between the input and the output stays in the cache.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from mixmatch_jax.models.cpu import winograd
from mixmatch_jax.models.cpu.chunking import map_rows
from mixmatch_jax.models.layers.activation import Activated, raw_array, value_of

Pair = tuple[int, int]

_FEWEST_WINOGRAD_CHANNELS = 4  # With fewer, the transforms cost more than they save.
_FEWEST_WINOGRAD_TILES = 8  # With fewer, so does that of the kernel.
_PATCH_VALUES_PER_CHUNK = 2**17


@functools.partial(jax.jit, static_argnames=("strides", "padding"))
def convolve(
    inputs: jax.Array | Activated,
    kernel: jax.Array,
    bias: jax.Array | None,
    strides: Pair,
    padding: str | tuple[Pair, Pair],
    onto: jax.Array | None = None,
) -> jax.Array:
    """Convolves `[batch, height, width, in]` inputs with a `[height, width, in, out]` kernel, and adds `onto`."""
    batch, height, width, channels = raw_array(inputs).shape
    window = kernel.shape[:2]
    margins = tuple(
        lax.padtype_to_pads((height, width), window, strides, padding) if isinstance(padding, str) else padding
    )
    tiles_per_image = winograd.tiles_along(height) * winograd.tiles_along(width)
    pays = channels >= _FEWEST_WINOGRAD_CHANNELS and batch * tiles_per_image >= _FEWEST_WINOGRAD_TILES
    convolve_chunk: Callable[[jax.Array, Any], jax.Array]
    weights: Any = kernel
    if pays and (window, strides, margins) == ((3, 3), (1, 1), ((1, 1), (1, 1))):
        convolve_chunk, weights = winograd.convolve, winograd.transform(kernel)
        tiles = min(max(8192 // channels, 128), 256)  # The fastest counts measured, at 32 to 128 channels.
        chunk_size = tiles // tiles_per_image
    else:
        convolve_chunk = functools.partial(_multiply_patches, strides=strides, margins=margins)
        patch_values = height * width * channels * window[0] * window[1]
        chunk_size = _PATCH_VALUES_PER_CHUNK * strides[0] * strides[1] // patch_values

    @jax.jit
    def run_chunk(parameters: tuple[Any, jax.Array | None], chunk: jax.Array | Activated) -> jax.Array:
        weights, bias = parameters
        outputs = convolve_chunk(value_of(chunk), weights)
        return outputs if bias is None else outputs + bias

    return map_rows(run_chunk, (weights, bias), inputs, about=chunk_size, onto=onto)


def _multiply_patches(images: jax.Array, kernel: jax.Array, strides: Pair, margins: tuple[Pair, ...]) -> jax.Array:
    padded = lax.optimization_barrier(jnp.pad(images, ((0, 0), *margins, (0, 0))))
    height, width = padded.shape[1] - kernel.shape[0] + 1, padded.shape[2] - kernel.shape[1] + 1
    patches = [
        lax.slice(padded, (0, y, x, 0), (len(padded), y + height, x + width, padded.shape[3]), (1, *strides, 1))
        for y in range(kernel.shape[0])
        for x in range(kernel.shape[1])
    ]
    weights = kernel.reshape(-1, kernel.shape[-1])
    rows = jnp.concatenate(patches, -1).reshape(len(images), -1, len(weights))
    if len(weights) < rows.shape[1]:  # As a product for each image, a small kernel's gradient needs no transposing.
        weights = jnp.broadcast_to(weights, (len(rows), *weights.shape))
    outputs = rows @ weights
    return outputs.reshape(*patches[0].shape[:3], -1)
