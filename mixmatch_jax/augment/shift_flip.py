"""Pad, crop and flip, done as one gather."""

import dataclasses
from typing import Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp


class Moves(NamedTuple):
    """How each image is changed."""

    shifts: jax.Array  # [batch, 2]: the crop's offset from the centre, down and right.
    flips: jax.Array  # [batch]


@dataclasses.dataclass(frozen=True)
class ShiftFlip:
    """Pads by `shift` pixels, crops back to size at random, and mirrors half of the images.

    >>> image = jnp.arange(4).reshape(1, 1, 4, 1)
    >>> moves = Moves(shifts=jnp.array([[0, 1]]), flips=jnp.array([False]))
    >>> print(ShiftFlip(shift=1).apply(image, moves).ravel())
    [1 2 3 2]
    """

    shift: int = 4
    flip: bool = True
    border: Literal["reflect", "zero"] = "reflect"

    def draw(self, key: jax.Array, count: int) -> Moves:
        shift_key, flip_key = jax.random.split(key)
        shifts = jax.random.randint(shift_key, (count, 2), -self.shift, self.shift + 1)
        return Moves(shifts, jax.random.bernoulli(flip_key, 0.5 * self.flip, (count,)))

    def apply(self, images: jax.Array, moves: Moves) -> jax.Array:
        if not (self.shift or self.flip):
            return images
        chex.assert_rank(images, 4)
        count, height, width, _ = images.shape
        rows = jnp.arange(height) + moves.shifts[:, :1]
        columns = jnp.arange(width) + moves.shifts[:, 1:]
        columns = jnp.where(moves.flips[:, None], columns[:, ::-1], columns)
        rows, columns = rows[:, :, None], columns[:, None, :]
        source_rows, source_columns = _reflect(rows, height), _reflect(columns, width)
        pixels = (jnp.arange(count)[:, None, None] * height + source_rows) * width + source_columns
        moved = images.reshape(count * height * width, -1).at[pixels].get(mode="promise_in_bounds")
        if self.border == "zero":
            return moved * ((source_rows == rows) & (source_columns == columns))[..., None]
        return moved


def _reflect(positions: jax.Array, size: int) -> jax.Array:
    """Folds positions back into `range(size)`, as `numpy.pad(mode="reflect")` does."""
    last = size - 1
    return last - jnp.abs(positions % max(2 * last, 1) - last)
