"""Pillow's changes of shape, on one `[height, width, channels]` image. A pixel takes its nearest source, or black."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

GREY = 127


def rotate(image: jax.Array, degrees: ArrayLike) -> jax.Array:
    """Turns it anticlockwise about its centre."""
    (y, x), middle_y, middle_x = _centers(image), image.shape[0] / 2, image.shape[1] / 2
    y, x, cosine, sine = y - middle_y, x - middle_x, jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))
    return _sample(image, middle_y + cosine * y + sine * x, middle_x + cosine * x - sine * y)


def shear_x(image: jax.Array, slope: ArrayLike) -> jax.Array:
    """Slides each line of pixels sideways, by `slope` for each pixel down."""
    y, x = _centers(image)
    return _sample(image, y, x + slope * y)


def shear_y(image: jax.Array, slope: ArrayLike) -> jax.Array:
    """Slides each column of pixels up, by `slope` for each pixel across."""
    y, x = _centers(image)
    return _sample(image, y + slope * x, x)


def translate_x(image: jax.Array, share: ArrayLike) -> jax.Array:
    """Moves it left by a share of its width."""
    y, x = _centers(image)
    return _sample(image, y, x + share * image.shape[1])


def translate_y(image: jax.Array, share: ArrayLike) -> jax.Array:
    """Moves it up by a share of its height."""
    y, x = _centers(image)
    return _sample(image, y + share * image.shape[0], x)


def cut_out(image: jax.Array, center: jax.Array, share: ArrayLike) -> jax.Array:
    """Cutout (DeVries and Taylor 2017, arXiv:1708.04552): paints a box grey.

    Its `[down, right]` centre and its size are shares of the image's sides. It may reach over the edge.
    """
    (y, x), (height, width, _) = _centers(image), image.shape
    inside = (jnp.abs(y / height - center[0]) < share / 2) & (jnp.abs(x / width - center[1]) < share / 2)
    return jnp.where(inside[..., None], GREY, image)


def _centers(image: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jnp.arange(image.shape[0])[:, None] + 0.5, jnp.arange(image.shape[1]) + 0.5


def _sample(image: jax.Array, y: jax.Array, x: jax.Array) -> jax.Array:
    height, width, channels = image.shape
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    pixels = jnp.where(inside, y.astype(jnp.int32) * width + x.astype(jnp.int32), 0)
    return jnp.where(inside[..., None], image.reshape(-1, channels).at[pixels].get(mode="promise_in_bounds"), 0)
