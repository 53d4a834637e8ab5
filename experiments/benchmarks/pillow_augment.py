"""RandAugment and Cutout with Pillow: the benchmark's peer, and what the tests compare each operation with."""

import random
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


def _affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


# Each takes an image and a strength from 0 to 1.
OPERATIONS: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "identity": lambda image, _: image,
    "autocontrast": lambda image, _: ImageOps.autocontrast(image),
    "equalize": lambda image, _: ImageOps.equalize(image),
    "brightness": lambda image, strength: ImageEnhance.Brightness(image).enhance(0.05 + 0.9 * strength),
    "color": lambda image, strength: ImageEnhance.Color(image).enhance(0.05 + 0.9 * strength),
    "contrast": lambda image, strength: ImageEnhance.Contrast(image).enhance(0.05 + 0.9 * strength),
    "sharpness": lambda image, strength: ImageEnhance.Sharpness(image).enhance(0.05 + 0.9 * strength),
    "posterize": lambda image, strength: ImageOps.posterize(image, int(4 + 4 * strength)),
    "solarize": lambda image, strength: ImageOps.solarize(image, 256 * strength),  # type: ignore[arg-type]
    "rotate": lambda image, strength: image.rotate(60 * strength - 30),
    "shear_x": lambda image, strength: _affine(image, 1, 0.6 * strength - 0.3, 0, 0, 1, 0),
    "shear_y": lambda image, strength: _affine(image, 1, 0, 0, 0.6 * strength - 0.3, 1, 0),
    "translate_x": lambda image, strength: _affine(image, 1, 0, (0.6 * strength - 0.3) * image.width, 0, 1, 0),
    "translate_y": lambda image, strength: _affine(image, 1, 0, 0, 0, 1, (0.6 * strength - 0.3) * image.height),
}


def cut_out(image: Image.Image, down: float, right: float, share: float) -> Image.Image:
    near, far = ([(right + reach) * image.width, (down + reach) * image.height] for reach in (-share / 2, share / 2))
    left, top, beyond_right, beyond_bottom = map(round, near + far)
    (painted := image.copy()).paste("#7f7f7f", (left, top, beyond_right, beyond_bottom))
    return painted


def as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def rand_augment(pixels: np.ndarray, operations: int, cutout: float) -> np.ndarray:
    image = as_image(pixels)
    for operation in random.choices(list(OPERATIONS.values()), k=operations):
        image = operation(image, random.random())
    return np.array(cut_out(image, random.random(), random.random(), cutout * random.random())).reshape(pixels.shape)
