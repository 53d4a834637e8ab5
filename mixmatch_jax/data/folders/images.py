"""Many image files at once: their shape, their range of values, and reading them on every core."""

import collections
import contextlib
import io
import itertools
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import joblib
import numpy as np
from PIL import ExifTags, Image

from mixmatch_jax.data.folders.pixels import Picture, Ranges, as_pixels, decode
from mixmatch_jax.data.units import SAMPLED_VALUES, Units
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.walking import read_bytes

Outcome = TypeVar("Outcome")

# HEIC is listed so that a phone's photos are refused by name, not passed over.
_SUFFIXES: tuple[str, ...] = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif")
_SUFFIXES += (".tif", ".tiff", ".gif", ".bmp", ".jp2", ".pbm", ".pgm", ".ppm")
_FILES_PER_TASK = 16
_TINY_FILE_BYTES = 8192
_SAMPLED_FILES = 200
_MOST_ELONGATED = 4
_FEWEST_LEVELS = 2


class Decoded(NamedTuple):
    """One file's pixels, with what is known of the file."""

    pixels: np.ndarray
    checksum: int
    coding: tuple[tuple[int, int], str]  # Its size and `Picture.coding`.
    remark: str  # What was done to it that the user should know, if anything.
    doubt: str  # Why it seems to be in other units, if it does.


def is_image(name: str) -> bool:
    """Goes by the file's extension."""
    return name.lower().endswith(_SUFFIXES)


def read_images(paths: Iterable[str], shape: Sequence[int], ranges: Ranges) -> Iterator[Decoded | UserError]:
    """Yields each file as uint8 pixels of `[height, width, 1 or 3]`, or else its error."""

    def read(path: str) -> Decoded:
        with _named(path):
            picture = decode(contents := read_bytes(path), max(shape[:2]))
            pixels = as_pixels(picture, shape, ranges)
        doubt = _doubt_of_units(picture, pixels, ranges, path) if picture.depth and ranges else ""
        remark = "Only the first frame was read" if picture.frames > 1 else ""
        remark = "Deep pixels were scaled by their own values" if picture.depth and not ranges else remark
        remark = "The values lie far outside the training range, or fill little of it," if doubt else remark
        return Decoded(pixels, zlib.crc32(contents), (picture.size, picture.coding), remark, doubt)

    return _map_files(read, paths)


def refuse_other_units(files: Sequence[Decoded]) -> None:
    """Stops if most files seem to be in other units. A few may just be dark or bright."""
    if 2 * len(doubts := [each.doubt for each in files if each.doubt]) > len(files):
        raise UserError(doubts[0])


def shape_and_ranges(
    paths: Sequence[str], largest_side: int
) -> tuple[tuple[int, int, int], dict[str, Units], list[str]]:
    """Returns the shape that training images are brought to, the range of any deep ones, and notes on that."""
    sampled = [
        each for each in _map_files(_measure, paths[:: -(-len(paths) // _SAMPLED_FILES)]) if isinstance(each, _Measures)
    ]
    heights, widths = np.array([each.size for each in sampled] or [(largest_side, largest_side)], float).T
    side = min(np.median(np.sqrt(heights * widths)), largest_side)
    # A mixture of portraits and landscapes gives a square.
    stretch = np.sqrt(np.exp(np.log(heights / widths).mean()).clip(1 / _MOST_ELONGATED, _MOST_ELONGATED))
    shape = max(round(side * stretch), 1), max(round(side / stretch), 1), 3

    by_depth, ranges, notes = collections.defaultdict(list), {}, []
    if any(each.depth for each in sampled):
        for each in _map_files(lambda path: _measure(path, SAMPLED_VALUES // len(paths)), paths):
            if isinstance(each, _Measures) and each.depth and len(each.values):
                by_depth[each.depth].append(each.values)
    for depth, some in by_depth.items():
        values = np.concatenate(some)
        low, high, _ = ranges[depth] = Units.of_values(values, np.array(list(map(np.ptp, some))))
        wild = [f"{value:g}" for value in (values.min(), values.max()) if not low <= value <= high]
        notes.append(
            f"The pixels of {len(some):,} deep images were scaled from their range of {low:g} to {high:g}."
            + f" Values as far out as {' and '.join(wild)} are taken for no data, and clipped." * bool(wild)
        )
    return shape, ranges, notes


def as_png(pixels: np.ndarray) -> bytes:
    """Encodes uint8 `[height, width, channels]` pixels."""
    Image.fromarray(pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def _doubt_of_units(picture: Picture, pixels: np.ndarray, ranges: Ranges, path: str) -> str:
    units = Units(*ranges.get(picture.depth or "") or next(iter(ranges.values())))
    # The faintest training images are no measure of one that scaling has flattened, as it may be one of them.
    is_flattened = np.ptp(pixels) <= _FEWEST_LEVELS
    try:
        (units._replace(faintest=np.inf) if is_flattened else units).check(picture.colors[None], path)
    except UserError as error:
        return str(error)
    return ""


class _Measures(NamedTuple):
    size: tuple[int, int]
    depth: str | None
    values: np.ndarray  # Of a deep image: some of its distinct values, and both extremes.


def _measure(path: str, count: int = 0) -> _Measures:
    with _named(path):
        if (contents := read_bytes(path)).startswith(b"\xff\xd8"):  # A JPEG is never deep, so its header says all.
            image = Image.open(io.BytesIO(contents), formats=["JPEG"])
            is_sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return _Measures(image.size if is_sideways else image.size[::-1], None, np.empty(0))
        picture = decode(contents, 1)
    values = np.unique(picture.colors).astype(np.float64) if picture.depth and count else np.empty(0)
    values = values[np.isfinite(values)]
    return _Measures(picture.size, picture.depth, np.append(values[:: len(values) // (count + 1) + 1], values[-1:]))


def _map_files(job: Callable[[str], Outcome], paths: Iterable[str]) -> Iterator[Outcome | UserError]:
    """Works on every core, in order and only a little ahead. A file that cannot be read yields its error."""

    def on_each(some: list[str]) -> list[Outcome | UserError]:
        results: list[Outcome | UserError] = []
        for path in some:
            try:
                results.append(job(path))
            except UserError as error:
                results.append(UserError(str(error)))  # Without the traceback, which holds on to the file.
        return results

    remaining, workers = iter(paths), joblib.cpu_count()
    ahead: collections.deque[Callable[[], list[Outcome | UserError]]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        while some := list(itertools.islice(remaining, _FILES_PER_TASK)):
            # Reading a tiny file is mostly Python, so threads that share such work take twice as long as one.
            is_tiny = os.path.isfile(some[0]) and os.path.getsize(some[0]) < _TINY_FILE_BYTES
            ahead.append(on_each(some).copy if is_tiny else pool.submit(on_each, some).result)
            if len(ahead) > 2 * workers:
                yield from ahead.popleft()()
        for results in ahead:
            yield from results()


@contextlib.contextmanager
def _named(path: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise UserError(f"{path} is over the limit of {limit:,} pixels. Shrink it.") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{path} is not an image in a known format. Save it as JPEG or PNG, or remove it.") from None
    except Exception as error:  # The decoders raise many kinds.
        raise UserError(f"{path} cannot be read ({error}). Replace or remove it.") from None
