"""FixMatch's strong augmentation: RandAugment (Cubuk et al. 2020, arXiv:1909.13719) at random strengths, and Cutout."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import lax

from mixmatch_jax.augment import geometry, tone


@dataclasses.dataclass(frozen=True)
class Operation:
    """A change to one `[height, width, channels]` image, at a strength from 0 to 1."""

    function: Callable[..., jax.Array]
    bounds: tuple[float, float] | None = None  # Of its argument, if it takes one.

    def __call__(self, image: jax.Array, strength: jax.Array) -> jax.Array:
        if self.bounds is None:
            return self.function(image)
        low, high = self.bounds
        return self.function(image, low + (high - low) * strength)


OPERATIONS = {
    "identity": Operation(lambda image: image),
    "autocontrast": Operation(tone.autocontrast),
    "equalize": Operation(tone.equalize),
    "brightness": Operation(tone.brightness, (0.05, 0.95)),
    "color": Operation(tone.color, (0.05, 0.95)),
    "contrast": Operation(tone.contrast, (0.05, 0.95)),
    "sharpness": Operation(tone.sharpness, (0.05, 0.95)),
    "posterize": Operation(tone.posterize, (4, 8)),
    "solarize": Operation(tone.solarize, (0, 256)),
    "rotate": Operation(geometry.rotate, (-30, 30)),
    "shear_x": Operation(geometry.shear_x, (-0.3, 0.3)),
    "shear_y": Operation(geometry.shear_y, (-0.3, 0.3)),
    "translate_x": Operation(geometry.translate_x, (-0.3, 0.3)),
    "translate_y": Operation(geometry.translate_y, (-0.3, 0.3)),
}


class Distortions(NamedTuple):
    """How each image is changed."""

    choices: jax.Array  # [batch, operations]: places in `OPERATIONS`.
    strengths: jax.Array  # [batch, operations], from 0 to 1.
    box_centers: jax.Array  # [batch, 2]
    box_sizes: jax.Array  # [batch]


@dataclasses.dataclass(frozen=True)
class RandAugment:
    """Applies so many random operations, and greys out a box of up to the share `cutout` of each side.

    Images may have any type and number of channels. They are rounded to 256 levels from `black` to `white`, and
    come back as float32 in their own units.

    >>> augment, images = RandAugment(), jnp.zeros((4, 8, 8, 3), jnp.uint8)
    >>> augment.apply(images, augment.draw(jax.random.key(0), 4)).shape
    (4, 8, 8, 3)
    """

    operations: int = 3
    cutout: float = 0.5
    black: float = 0.0
    white: float = 255.0

    def draw(self, key: jax.Array, count: int) -> Distortions:
        shares = jax.random.uniform(key, (count, 2 * self.operations + 3))
        choices, strengths, box = jnp.split(shares, [self.operations, 2 * self.operations], axis=1)
        return Distortions(jnp.int32(choices * len(OPERATIONS)), strengths, box[:, :2], self.cutout * box[:, 2])

    def apply(self, images: jax.Array, distortions: Distortions) -> jax.Array:
        chex.assert_rank(images, 4)
        per_level = (self.white - self.black) / 255
        levels = jnp.round((images.astype(jnp.float32) - self.black) / per_level).clip(0, 255)
        # A CPU can branch for each image. An accelerator does better to compute every operation for all of them.
        one_by_one, all_at_once = functools.partial(lax.map, _distort), jax.vmap(_distort)
        levels = lax.platform_dependent((levels, distortions), cpu=one_by_one, default=all_at_once)
        return self.black + per_level * levels


def _distort(example: tuple[jax.Array, Distortions]) -> jax.Array:
    def operate(image: jax.Array, drawn: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        choice, strength = drawn
        return lax.switch(choice, list(OPERATIONS.values()), image, strength), None

    image, distortions = example
    image, _ = lax.scan(operate, image, (distortions.choices, distortions.strengths))
    return geometry.cut_out(image, distortions.box_centers, distortions.box_sizes)
