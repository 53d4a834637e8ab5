"""Reads an image file as a run does. It needs only NumPy, Pillow, imagecodecs and tifffile.

An export holds a copy of this file, so it imports nothing of its package.
"""

import io
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps

Ranges = Mapping[str, Sequence[float]]  # Black and white in deep images: of integers under "I", of floats under "F".

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "PPM", "JPEG2000", "AVIF")  # None starts another program.
_LOSSLESS = ("PNG", "TIFF", "BMP", "PPM")
_PNG, _TIFF = b"\x89PNG\r\n\x1a\n", (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_EXTRAS = (b"eXIf", b"tRNS", b"acTL", b"tEXt", b"zTXt", b"iTXt")  # These may turn, mask or animate a picture.
_NEARLY_WHITE = 224


class Picture(NamedTuple):
    """A decoded file."""

    pixels: Any  # A Pillow image, or `[height, width, 1 to 4]` values of any depth with alpha last. Both are upright.
    size: tuple[int, int]  # The upright height and width in the file.
    coding: str = "lossless"  # Files with the same size and coding that differ at all show different pictures.
    frames: int = 1

    @property
    def depth(self) -> str | None:
        """The key in `Ranges`, or None for 8 bits."""
        if not isinstance(self.pixels, np.ndarray) or self.pixels.dtype == np.uint8:
            return None
        return "F" if self.pixels.dtype.kind == "f" else "I"

    @property
    def colors(self) -> np.ndarray:
        """The values of an array, without alpha."""
        return np.asarray(self.pixels[..., : 1 if self.pixels.shape[2] < 3 else 3])


def read_image(path: str | Path, details: Mapping[str, Any]) -> np.ndarray:
    """Returns uint8 `[height, width, channels]` pixels for an exported model. `details` is its model.json."""
    shape = details["image_shape"]
    return as_pixels(decode(Path(path).read_bytes(), max(shape[:2])), shape, details["ranges"])


def decode(contents: bytes, side: int) -> Picture:
    """Decodes a file whole. A large JPEG is shrunk on the way, to no less than twice `side`, which is far quicker."""
    if contents.startswith(_PNG):
        width, height, bits, color_type = struct.unpack(">IIBB", contents[16:26])
        _check_size(height * width)
        plain = bits == 8 and color_type in (0, 2) and not any(extra in contents for extra in _PNG_EXTRAS)
        if plain or bits == 16:  # Pillow would keep only 8 bits of each colour, and is slow to open a tiny file.
            exif = Image.open(io.BytesIO(contents)).getexif() if not plain and b"eXIf" in contents else Image.Exif()
            return _from_array(imagecodecs.png_decode(contents), exif.get(ExifTags.Base.Orientation, 1))
    if contents.startswith(_TIFF) and (deep := _decode_deep_tiff(contents)):
        return deep
    image: Any = Image.open(io.BytesIO(contents), formats=_FORMATS)
    if image.format == "JPEG2000" and (whole := imagecodecs.jpeg2k_decode(contents)).itemsize > 1:
        return _from_array(whole, 1)
    coding = "lossless" if image.format in _LOSSLESS else f"{image.format} {getattr(image, 'quantization', '')}"
    (width, height), frames = image.size, 1 + (image.format != "MPO" and getattr(image, "is_animated", False))
    image.draft(None, (2 * side, 2 * side))
    drafted = image.size
    ImageOps.exif_transpose(image, in_place=True)
    size = (height, width) if image.size == drafted else (width, height)
    return Picture(np.asarray(image)[..., None] if image.mode[0] in "IF" else image, size, coding, frames)


def as_pixels(picture: Picture, shape: Sequence[int], ranges: Ranges) -> np.ndarray:
    """Returns uint8 pixels of `[height, width, 1 or 3]`, on a ground that shows them and cropped about the centre."""
    height, width, channels = shape
    image = _to_eight_bits(picture, ranges) if picture.depth else picture.pixels
    if isinstance(image, np.ndarray):
        if image.shape[:2] == (height, width) and image.shape[2] in (1, channels):
            return image if image.shape[2] == channels else image.repeat(channels, 2)
        image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    image = _on_a_ground(image) if image.has_transparency_data else image
    if image.mode != (mode := "L" if channels == 1 else "RGB"):  # Pillow would copy it even if nothing changes.
        image = image.convert(mode)
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(shape)


def _decode_deep_tiff(contents: bytes) -> Picture | None:
    """Pillow keeps only 8 bits of each colour, and cannot open signed or floating-point colours."""
    with tifffile.TiffFile(io.BytesIO(contents)) as file:
        page = file.pages.first
        _check_size(page.imagelength * page.imagewidth)
        is_rgbx = page.dtype == np.uint8 and page.photometric == tifffile.PHOTOMETRIC.RGB and page.samplesperpixel == 4
        colors = page.samplesperpixel - (is_rgbx or page.extrasamples[-1:] in ((1,), (2,)))  # Those two mark alpha.
        if colors not in (1, 3) and not (page.photometric == tifffile.PHOTOMETRIC.SEPARATED and page.dtype == np.uint8):
            raise _too_many_bands(colors)
        if page.dtype in (np.uint8, np.bool_) and page.planarconfig == 1 and not (colors == 3 and page.photometric < 2):
            return None
        pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
        if page.samplesperpixel > colors and pixels[..., -1].max() not in (0, 255, _opaque(pixels)):
            raise _too_many_bands(colors + 1)  # Writers mark a fourth band as alpha unasked.
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
            pixels = (2**page.bitspersample - 1) - pixels
        return _from_array(pixels, page.tags.valueof("Orientation", 1), 1 + bool(file.pages.is_multipage))


def _too_many_bands(count: int) -> ValueError:
    return ValueError(f"it has {count} bands, where a picture has 1 or 3. Save such images in an .npz file")


def _opaque(pixels: np.ndarray) -> int:
    return 1 if pixels.dtype.kind in "fb" else int(np.iinfo(pixels.dtype).max)


def _from_array(pixels: np.ndarray, orientation: int, frames: int = 1) -> Picture:
    """Turns an array upright by EXIF's orientation, from 1 to 8."""
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    pixels = pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    return Picture(pixels, (pixels.shape[0], pixels.shape[1]), frames=frames)


def _check_size(pixels: int) -> None:
    if Image.MAX_IMAGE_PIXELS and pixels > 2 * Image.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError


def _to_eight_bits(picture: Picture, ranges: Ranges) -> np.ndarray:
    colors, alpha = picture.colors.astype(np.float64), picture.pixels[..., picture.colors.shape[2] :]
    black, white, *_ = ranges.get(picture.depth or "") or next(iter(ranges.values()), None) or _own_range(colors)
    levels = (np.nan_to_num(colors, nan=black).clip(black, white) - black) * (255 / (white - black or 1))
    opacity = alpha * (1.0 if alpha.max(initial=0) == 255 else 255 / _opaque(alpha))
    return np.round(np.concatenate([levels, opacity.clip(0, 255)], 2)).astype(np.uint8)


def _own_range(colors: np.ndarray) -> tuple[float, float]:
    """For a run that trained on no deep image: the least of 0 to 1, or of 8, 12 and 16 bits, that this one fits."""
    finite = np.nan_to_num(colors, posinf=0, neginf=0)
    darkest, brightest = float(finite.min()), float(finite.max())
    if darkest < -0.25 * abs(brightest):
        return darkest, brightest
    if brightest < 2 and (finite % 1).any():  # Filters overshoot 1 a little.
        return 0, 1
    return 0, next((white for white in (255, 4095, 65535) if brightest <= white), brightest)


def _on_a_ground(image: Image.Image) -> Image.Image:
    """The ground is white, or black for a picture that is nearly all white. If nothing is opaque, alpha is ignored."""
    image = image.convert("RGBA")
    opacity = np.asarray(image.getchannel("A"))
    if not opacity.any():
        return image.convert("RGB")
    is_white = np.asarray(image.convert("L")) >= _NEARLY_WHITE
    ground = "black" if opacity[is_white].sum() > 0.9 * opacity.sum() else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
