"""Image files as people have them, read into RGB arrays of one shape."""

import collections
import contextlib
import io
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
from etils import epath
from PIL import ExifTags, Image, ImageOps

from mixmatch_jax.errors import UserError

# HEIC is listed so that a phone's photos are refused by name, not passed over.
SUFFIXES = (".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm")
SUFFIXES += (".png", ".ppm", ".tif", ".tiff", ".webp")  # type: ignore[assignment]
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "PPM", "JPEG2000", "AVIF")  # None starts another program.
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_FILES_PER_TASK = 16
_TINY_FILE_BYTES = 8192
_SAMPLED_FOR_SHAPE = 200
_MOST_ELONGATED = 4

Whites = dict[str, float]  # The value of white in deep grey images: of integers under "I", of floats under "F".


def is_image(name: str) -> bool:
    """Goes by the file's extension."""
    return name.lower().endswith(SUFFIXES)


def read_image(path: epath.Path, shape: Sequence[int], whites: Whites | None = None) -> np.ndarray:
    """Returns uint8 pixels of `[height, width, 1 or 3]`: upright, on white, and cropped about the centre to fit."""
    height, width, channels = shape
    with _opened(path) as image:
        image.draft(None, (2 * max(height, width),) * 2)  # A large JPEG decodes several times faster when shrunk.
        ImageOps.exif_transpose(image, in_place=True)
        # Pillow copies an image even where nothing changes, and that counts for a tiny one.
        if image.mode != (mode := "L" if channels == 1 else "RGB") or image.has_transparency_data:
            image = _on_white(_to_eight_bits(image, whites or {})).convert(mode)
        if image.size != (width, height):
            image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
        return np.asarray(image).reshape(shape)


def read_images(paths: Iterable[epath.Path], shape: Sequence[int], whites: Whites) -> Iterator[np.ndarray | UserError]:
    """Reads on every core, in order and only a little ahead. A file that cannot be read yields its error."""

    def read_some(some: list[epath.Path]) -> list[np.ndarray | UserError]:
        results: list[np.ndarray | UserError] = []
        with one_at_a_time if _is_tiny(some[0]) else contextlib.nullcontext():
            for path in some:
                try:
                    results.append(read_image(path, shape, whites))
                except UserError as error:
                    results.append(UserError(str(error)))  # Without the traceback, which holds on to the file.
        return results

    remaining, workers, one_at_a_time = iter(paths), joblib.cpu_count(), threading.Lock()
    with ThreadPoolExecutor(workers) as pool:
        tasks = (
            pool.submit(read_some, some) for some in iter(lambda: [*itertools.islice(remaining, _FILES_PER_TASK)], [])
        )
        ahead = collections.deque(itertools.islice(tasks, 2 * workers))
        while ahead:
            ahead.extend(itertools.islice(tasks, 1))
            yield from ahead.popleft().result()


def _is_tiny(path: epath.Path) -> bool:
    """Reading such a file is mostly Python, so threads that share the work take twice as long as one."""
    return os.path.isfile(path) and os.path.getsize(path) < _TINY_FILE_BYTES


def typical_shape(paths: Sequence[epath.Path], largest_side: int) -> tuple[int, int, int]:
    """Returns the images' median size and proportions, shrunk to at most the area of a square of that side."""
    sizes = []
    for path in paths[:: -(-len(paths) // _SAMPLED_FOR_SHAPE)]:
        with contextlib.suppress(UserError), _opened(path) as image:
            sideways = image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
            sizes.append(image.size if sideways else image.size[::-1])
    heights, widths = np.array(sizes or [(largest_side, largest_side)], float).T
    side = min(np.median(np.sqrt(heights * widths)), largest_side)
    # A mixture of portraits and landscapes gives a square.
    stretch = np.sqrt(np.exp(np.log(heights / widths).mean()).clip(1 / _MOST_ELONGATED, _MOST_ELONGATED))
    return max(round(side * stretch), 1), max(round(side / stretch), 1), 3


def white_levels(paths: Sequence[epath.Path]) -> Whites:
    """Deep files do not say how many of their bits are in use, so the brightest of a data set decides for all."""

    def levels_in(some: Sequence[epath.Path]) -> Whites:
        whites: Whites = {}
        for path in some:
            with contextlib.suppress(UserError), _opened(path) as image:
                if (kind := image.mode[0]) in "IF":
                    whites[kind] = max(whites.get(kind, 0), _least_white(image))
        return whites

    return levels_in(paths[:: -(-len(paths) // _SAMPLED_FOR_SHAPE)]) and levels_in(paths)


@contextlib.contextmanager
def _opened(path: epath.Path) -> Iterator[Image.Image]:
    try:
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:  # type: ignore[arg-type]
            yield image
    except Image.DecompressionBombError:
        raise UserError(
            f"{path} is over the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels. Shrink it."
        ) from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{path} is not an image in a known format. Save it as JPEG or PNG, or remove it.") from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise UserError(f"{path} cannot be read ({error}). Replace or remove it.") from None


def _to_eight_bits(image: Image.Image, whites: Whites) -> Image.Image:
    """Pillow would clip deep grey images at 255."""
    if image.mode[0] not in "IF":
        return image
    white = whites.get(image.mode[0]) or _least_white(image)
    return Image.fromarray(
        np.round(np.nan_to_num(np.asarray(image, np.float32)).clip(0, white) * (255 / white)).astype(np.uint8)
    )


def _least_white(image: Image.Image) -> float:
    brightest = float(np.nan_to_num(np.asarray(image, np.float32), posinf=0).max())
    if image.mode == "F" and brightest < 2:  # Filters overshoot 1 a little.
        return 1
    return next((white for white in (255, 4095, 65535) if brightest <= white), brightest)


def _on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def as_png(pixels: np.ndarray) -> bytes:
    """Encodes uint8 `[height, width, channels]` pixels."""
    Image.fromarray(pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()
