"""Pillow's changes of tone and colour, on one `[height, width, channels]` image of whole float32 levels, 0 to 255."""

import itertools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

_LUMA = (19595, 38470, 7471)  # ITU-R 601, in 65,536ths, as Pillow has it.


def autocontrast(image: jax.Array) -> jax.Array:
    """Stretches each channel over all levels."""
    darkest, brightest = image.min((0, 1)), image.max((0, 1))
    stretched = jnp.floor((image - darkest) * 255 / jnp.maximum(brightest - darkest, 1))
    return jnp.where(brightest > darkest, stretched, image)


def equalize(image: jax.Array) -> jax.Array:
    """Flattens each channel's histogram."""
    levels, channels = image.astype(jnp.int32), jnp.arange(image.shape[-1])
    counts = jnp.zeros((256, len(channels)), jnp.int32).at[levels, channels].add(1, mode="promise_in_bounds")
    darker = counts.cumsum(0) - counts
    per_level = darker[levels.max((0, 1)), channels] // 255  # The brightest pixels are left out.
    table = jnp.minimum((darker + per_level // 2) // jnp.maximum(per_level, 1), 255)
    return jnp.where(per_level > 0, table.at[levels, channels].get(mode="promise_in_bounds"), image)


def posterize(image: jax.Array, bits: ArrayLike) -> jax.Array:
    """Keeps the highest bits of each level. A fraction of a bit is dropped."""
    dropped = 8 - jnp.int32(bits)
    return (image.astype(jnp.int32) >> dropped << dropped).astype(image.dtype)


def solarize(image: jax.Array, threshold: ArrayLike) -> jax.Array:
    """Inverts the levels from the threshold up."""
    return jnp.where(image < threshold, image, 255 - image)


def brightness(image: jax.Array, factor: ArrayLike) -> jax.Array:
    """0 gives black. Here and below, a factor of 1 changes nothing."""
    return _blend(0, image, factor)


def color(image: jax.Array, factor: ArrayLike) -> jax.Array:
    """0 gives the image in grey."""
    return _blend(_grey(image), image, factor)


def contrast(image: jax.Array, factor: ArrayLike) -> jax.Array:
    """0 gives its mean grey."""
    return _blend(_round(_grey(image).mean()), image, factor)


def sharpness(image: jax.Array, factor: ArrayLike) -> jax.Array:
    """0 gives a blur of all but the outermost pixels."""
    height, width, _ = image.shape
    if min(height, width) < 3:
        return image
    around = sum(image[y : height - 2 + y, x : width - 2 + x] for y, x in itertools.product(range(3), repeat=2))
    return _blend(image.at[1:-1, 1:-1].set(_round((around + 4 * image[1:-1, 1:-1]) / 13)), image, factor)


def _grey(image: jax.Array) -> jax.Array:
    channels = image.shape[-1]
    weights = [share / 2**16 for share in _LUMA] if channels == 3 else [1 / channels] * channels
    return _round(sum(weight * image[..., at : at + 1] for at, weight in enumerate(weights)))


def _blend(extreme: ArrayLike, image: jax.Array, factor: ArrayLike) -> jax.Array:
    return jnp.floor(extreme + factor * (image - extreme)).clip(0, 255)


def _round(levels: ArrayLike) -> jax.Array:
    return jnp.floor(levels + 0.5)
