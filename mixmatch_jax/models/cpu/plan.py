"""Works out, from a convolution's shapes, every size and offset that its kernels use. All of them count floats.

The kernels take an image a *strip* at a time: one row of tiles. By Winograd's F(4x4, 3x3) (Lavin and Gray 2016,
arXiv:1509.09308) a tile is 4x4 outputs, and costs 36 small products in place of 144. By direct convolution it is one
output, and one product with its patch. The tiles of a *chunk* of strips are the rows of those matrix products.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from jax import lax

from mixmatch_jax.models.cpu.processor import LANES, aligned

Pair = tuple[int, int]

_FEWEST_WINOGRAD_CHANNELS = 8  # With fewer, the transforms cost more than they save.
_KERNEL_TRANSFORM_COST = 200  # In multiplications for each pair of channels.


class Geometry(NamedTuple):
    """What makes one convolution differ from another, but for its numbers."""

    images: tuple[int, int, int, int]  # batch, height, width, channels
    kernel: tuple[int, int, int, int]  # height, width, in, out
    strides: Pair
    margins: tuple[Pair, Pair]

    @classmethod
    def of(cls, images: Any, kernel: Any, strides: Sequence[int], padding: str | Sequence[Pair]) -> "Geometry":
        """Takes the arguments of `lax.conv_general_dilated`, for NHWC images and an HWIO kernel."""
        if isinstance(padding, str):
            padding = lax.padtype_to_pads(images.shape[1:3], kernel.shape[:2], strides, padding)
        (top, bottom), (left, right), (down, across) = (map(int, pair) for pair in (*padding, strides))
        return cls(images.shape, kernel.shape, (down, across), ((top, bottom), (left, right)))

    @property
    def is_supported(self) -> bool:
        """Nothing may be empty, cropped or grouped, and no size symbolic."""
        sizes = (*self.images, *self.kernel, *self.strides)
        if len(sizes) != 10 or not all(isinstance(size, int) and size > 0 for size in sizes):
            return False
        return self.images[3] == self.kernel[2] and min(self.outputs) > 0 and min(map(min, self.margins)) >= 0

    @property
    def outputs(self) -> tuple[int, int, int, int]:
        axes = zip(self.images[1:3], self.kernel[:2], self.strides, self.margins, strict=True)
        height, width = ((size + sum(margin) - window) // stride + 1 for size, window, stride, margin in axes)
        return self.images[0], height, width, self.kernel[3]


class Side(NamedTuple):
    """The images or the outputs, and the strip that holds some of their rows, with margins and in whole vectors."""

    height: int
    width: int
    channels: int
    group: int  # So many examples in a row share a scale and an offset.
    top: int  # The margins
    left: int
    pixel: int  # From one of the strip's pixels to the next
    line: int  # From one of its rows to the next
    rows: int
    advance: int  # Rows from one strip to the next
    strips: int  # In an image
    pitch: int  # From one tile's row of a matrix to the next
    plane: int  # From one product's matrix to the next


class Scratch(NamedTuple):
    """Where each part of the working memory starts."""

    image_strip: int
    output_strip: int
    gradient_strip: int
    image_tiles: int
    output_tiles: int
    weights: int
    weight_gradients: int
    end: int


class Plan(NamedTuple):
    """The kernels' first argument."""

    image: Side
    output: Side
    scratch: Scratch
    batch: int
    window_height: int
    window_width: int
    stride: int  # Along the width
    winograd: int
    depth: int  # The values in a tile's row of the images' matrix
    weight_rows: int  # The kernel is `[9 or 1, weight_rows, weight_columns]`.
    weight_columns: int
    tiles: int  # In a strip
    chunk: int  # Strips
    adds: int = 0  # Whether the argument `addend` counts.
    to_images: int = 0  # Which gradients are wanted.
    to_kernel: int = 0


def make_plan(geometry: Geometry, groups: int, backward: bool) -> Plan:
    (batch, _, _, channels), (window_height, window_width, _, features), strides, margins = geometry
    _, out_height, out_width, _ = geometry.outputs
    winograd = _winograd_pays(geometry)
    tile, planes, depth = (4, 36, channels) if winograd else (1, 1, window_height * window_width * channels)
    strips, tiles = -(-out_height // tile), -(-out_width // tile)
    rows, columns = aligned(depth), aligned(features)

    # A chunk stays in the cache, unless the weights do not: then it is long enough to be worth reading them for.
    wanted = (32 if rows * columns <= 64 * 64 else 64) if winograd else max(2**15 // (rows + columns), 64)
    chunk = min(max(wanted // tiles, 1), batch * strips)

    def side(shape: tuple[int, ...], window: Pair, steps: Pair, corner: Pair, group: int, pitch: int) -> Side:
        pixel, (_, height, width, channels) = aligned(shape[3]), shape
        line = pixel * max(corner[1] + width, (tiles * tile - 1) * steps[1] + window[1])
        strip = dict(pixel=pixel, line=line, rows=(tile - 1) * steps[0] + window[0], advance=tile * steps[0])
        plane = aligned(chunk * tiles) * pitch + LANES  # The odd vector keeps planes out of each other's cache sets.
        return Side(height, width, channels, group, *corner, **strip, strips=strips, pitch=pitch, plane=plane)

    # Patches are copied in whole vectors, of which the last may run past its row.
    pitch, corner = rows if winograd else rows + LANES, (margins[0][0], margins[1][0])
    image = side(geometry.images, geometry.kernel[:2], strides, corner, batch // groups, pitch)
    output = side(geometry.outputs, window=(1, 1), steps=(1, 1), corner=(0, 0), group=1, pitch=columns)

    sizes = (
        image.rows * image.line,
        output.rows * output.line,
        (image.rows + image.advance) * image.line * backward,
        planes * image.plane,
        planes * output.plane,
        36 * (rows * columns + LANES) * winograd,
        36 * (rows * columns + LANES) * winograd * backward,
    )
    scratch = Scratch(*itertools.accumulate(sizes, initial=0))
    window = dict(window_height=window_height, window_width=window_width, stride=strides[1])
    products = dict(winograd=winograd, depth=depth, weight_rows=rows, weight_columns=columns, tiles=tiles, chunk=chunk)
    return Plan(image, output, scratch, batch, **window, **products)


def _winograd_pays(geometry: Geometry) -> bool:
    batch, height, width, _ = geometry.outputs
    if (geometry.kernel[:2], geometry.strides) != ((3, 3), (1, 1)) or geometry.kernel[2] < _FEWEST_WINOGRAD_CHANNELS:
        return False
    return 36 * batch * -(-height // 4) * -(-width // 4) + _KERNEL_TRANSFORM_COST < 9 * batch * height * width
