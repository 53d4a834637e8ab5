"""Moves rows between XLA's arrays and a strip. Only here are there edges, and channels short of a whole vector.

Whatever else is done to each value is done on the way: batch norm's map, the activation, the bias and the sums.
"""

from typing import Any

from mixmatch_jax.models.cpu.kernels.simd import kernel, leak, load, load_some, store, store_some, zeros
from mixmatch_jax.models.cpu.plan import Side
from mixmatch_jax.models.cpu.processor import LANES


@kernel
def clear(start: Any, count: int) -> None:
    whole = count - count % LANES
    for at in range(0, whole, LANES):
        store(start + at, zeros())
    store_some(start + whole, count - whole, zeros())


@kernel
def span(array: Any, side: Side, first: int, count: int) -> Any:
    """Returns about where so many strips lie in an array, as an address and a length."""
    size = side.height * side.width * side.channels // side.strips
    return array + first * size, count * size


@kernel
def read(strip: Any, side: Side, number: int, source: Any, addend: Any, adds: int) -> None:
    """Fills a strip with `leaky_relu(values * scale + offset) + addend`. The margins at its sides are left alone."""
    values, scales, offsets, slope = source
    example, width, channels = number // side.strips, side.width, side.channels
    for row in range(side.rows):
        y, line = (
            number % side.strips * side.advance + row - side.top,
            strip + (row * side.line + side.left * side.pixel),
        )
        if y < 0 or y >= side.height:
            for at in range(0, width * side.pixel, LANES):
                store(line + at, zeros())
            continue
        for channel in range(0, channels, LANES):
            count, own = channels - channel, example // side.group * channels + channel
            scale, offset = load_some(scales + own, count), load_some(offsets + own, count)
            for x in range(width):
                at = ((example * side.height + y) * width + x) * channels + channel
                value = load_some(values + at, count) * scale + offset
                value = leak(value, value, slope)
                store(line + (x * side.pixel + channel), value + load_some(addend + at, count) if adds else value)


@kernel
def write(strip: Any, side: Side, number: int, results: Any, bias: Any, addend: Any, adds: int) -> None:
    """Writes `strip + bias + addend`, and adds to each example's sums of those values and of their squares."""
    outputs, sums, squares = results
    example, top, width, channels = (
        number // side.strips,
        number % side.strips * side.advance,
        side.width,
        side.channels,
    )
    for row in range(min(side.rows, side.height - top)):
        for channel in range(0, channels, LANES):
            count, own = channels - channel, example * channels + channel
            offset, total, square = load_some(bias + channel, count), zeros(), zeros()
            for x in range(width):
                at = ((example * side.height + top + row) * width + x) * channels + channel
                value = load(strip + (row * side.line + x * side.pixel + channel)) + offset
                if adds:
                    value = value + load_some(addend + at, count)
                store_some(outputs + at, count, value)
                total, square = total + value, square + value * value
            store_some(sums + own, count, load_some(sums + own, count) + total)
            store_some(squares + own, count, load_some(squares + own, count) + square)


@kernel
def write_gradient(strip: Any, side: Side, number: int, source: Any, results: Any) -> None:
    """The gradient of `read`, for the rows that no later strip adds to. The others move up, to start the next one."""
    (values, scales, offsets, slope), (of_values, of_scales, of_offsets) = source, results
    example, top = number // side.strips, number % side.strips * side.advance - side.top
    width, channels, last = side.width, side.channels, (number + 1) % side.strips == 0
    for y in range(max(top, 0), side.height if last else min(top + side.advance, side.height)):
        line = strip + ((y - top) * side.line + side.left * side.pixel)
        for channel in range(0, channels, LANES):
            count, own = channels - channel, example // side.group * channels + channel
            scale, offset = load_some(scales + own, count), load_some(offsets + own, count)
            of_scale, of_offset = zeros(), zeros()
            for x in range(width):
                at = ((example * side.height + y) * width + x) * channels + channel
                value = load_some(values + at, count)
                gradient = leak(load(line + (x * side.pixel + channel)), value * scale + offset, slope)
                store_some(of_values + at, count, gradient * scale)
                of_scale, of_offset = of_scale + gradient * value, of_offset + gradient
            store_some(of_scales + own, count, load_some(of_scales + own, count) + of_scale)
            store_some(of_offsets + own, count, load_some(of_offsets + own, count) + of_offset)
    kept = 0 if last else (side.rows - side.advance) * side.line
    for at in range(0, side.rows * side.line, LANES):
        store(strip + at, load(strip + (at + side.advance * side.line)) if at < kept else zeros())
