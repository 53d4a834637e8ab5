"""What XLA calls: `conv(leaky_relu(x * scale + offset)) + bias + addend`, its gradient, and a check of the layout."""

import numpy as np

from mixmatch_jax.models.cpu.kernels import strips, tiles
from mixmatch_jax.models.cpu.kernels.call_frame import (
    ARGUMENTS,
    RESULTS,
    buffer,
    holds_one_array,
    is_query,
    read_plan,
)
from mixmatch_jax.models.cpu.kernels.products import multiply
from mixmatch_jax.models.cpu.kernels.simd import load_one, load_some, store_some
from mixmatch_jax.models.cpu.processor import LANES

_NO, _YES = np.intp(0), np.intp(1)  # Numba would compile a function again for each literal.


def forward(frame: int) -> int:
    """(plan, x, scale, offset, slopes, kernel, bias, addend) -> (scratch, y, sums)."""
    if is_query(frame):
        return 0
    plan, scratch = read_plan(buffer(frame, ARGUMENTS, 0)), buffer(frame, RESULTS, 0)
    image, output, parts = plan.image, plan.output, plan.scratch
    slope = load_one(buffer(frame, ARGUMENTS, 4))
    source = buffer(frame, ARGUMENTS, 1), buffer(frame, ARGUMENTS, 2), buffer(frame, ARGUMENTS, 3), slope
    weights, bias, addend = buffer(frame, ARGUMENTS, 5), buffer(frame, ARGUMENTS, 6), buffer(frame, ARGUMENTS, 7)
    sums = buffer(frame, RESULTS, 2)
    results = buffer(frame, RESULTS, 1), sums, sums + plan.batch * output.channels
    image_strip, output_strip = scratch + parts.image_strip, scratch + parts.output_strip
    inputs, products = scratch + parts.image_tiles, scratch + parts.output_tiles

    strips.clear(scratch, parts.image_tiles)
    strips.clear(sums, 2 * plan.batch * output.channels)
    size, planes = plan.weight_rows * plan.weight_columns, 36 if plan.winograd else 1
    if plan.winograd:
        tiles.from_kernel(scratch + parts.weights, weights, size, _NO)
        weights = scratch + parts.weights

    for chunk in range(-(-plan.batch * image.strips // plan.chunk)):
        first = chunk * plan.chunk
        count = min(plan.chunk, plan.batch * image.strips - first)
        for n in range(count):
            strips.read(image_strip, image, first + n, source, addend, _NO)
            tiles.from_images(inputs + n * plan.tiles * image.pitch, image_strip, plan, _NO)
        ahead = (
            strips.span(source[0], image, first + count, count),
            strips.span(results[0], output, first, count),
            strips.span(addend, output, first, count * plan.adds),
        )
        left, right = (inputs, image.plane, image.pitch, _YES), (weights, size + LANES, plan.weight_columns)
        sizes = planes, count * plan.tiles, plan.depth, output.channels
        multiply((products, output.plane, output.pitch), left, right, sizes, _NO, ahead)
        for n in range(count):
            strip = products + n * plan.tiles * output.pitch
            if plan.winograd:
                tiles.to_outputs(strip, output_strip, plan, _NO)
                strip = output_strip
            strips.write(strip, output, first + n, results, bias, addend, plan.adds)
    return 0


def backward(frame: int) -> int:
    """(plan, x, scale, offset, slopes, kernel', y, y's scale, y's offset, addend) -> (scratch, and the gradients of
    x, scale, offset and kernel). The gradient of the output is `y * scale + offset + addend`.
    """
    if is_query(frame):
        return 0
    plan, scratch = read_plan(buffer(frame, ARGUMENTS, 0)), buffer(frame, RESULTS, 0)
    image, output, parts = plan.image, plan.output, plan.scratch
    slope, one = load_one(buffer(frame, ARGUMENTS, 4)), load_one(buffer(frame, ARGUMENTS, 4) + 1)
    source = buffer(frame, ARGUMENTS, 1), buffer(frame, ARGUMENTS, 2), buffer(frame, ARGUMENTS, 3), slope
    of_outputs = buffer(frame, ARGUMENTS, 6), buffer(frame, ARGUMENTS, 7), buffer(frame, ARGUMENTS, 8), one
    weights, addend, of_kernel = buffer(frame, ARGUMENTS, 5), buffer(frame, ARGUMENTS, 9), buffer(frame, RESULTS, 4)
    results = buffer(frame, RESULTS, 1), buffer(frame, RESULTS, 2), buffer(frame, RESULTS, 3)
    image_strip, output_strip = scratch + parts.image_strip, scratch + parts.output_strip
    inputs, products = scratch + parts.image_tiles, scratch + parts.output_tiles
    of_weights = scratch + parts.weight_gradients if plan.winograd else of_kernel

    strips.clear(scratch, parts.image_tiles)
    strips.clear(results[1], plan.batch // image.group * image.channels)
    strips.clear(results[2], plan.batch // image.group * image.channels)
    size, planes = plan.weight_rows * plan.weight_columns, 36 if plan.winograd else 1
    if plan.winograd and plan.to_images:
        tiles.from_kernel(scratch + parts.weights, weights, size, _NO)
        weights = scratch + parts.weights

    for chunk in range(-(-plan.batch * image.strips // plan.chunk)):
        first = chunk * plan.chunk
        count = min(plan.chunk, plan.batch * image.strips - first)
        for n in range(count):
            rows = products + n * plan.tiles * output.pitch
            strips.read(output_strip if plan.winograd else rows, output, first + n, of_outputs, addend, plan.adds)
            if plan.winograd:
                tiles.to_outputs(rows, output_strip, plan, _YES)
            if plan.to_kernel:
                strips.read(image_strip, image, first + n, source, addend, _NO)
                tiles.from_images(inputs + n * plan.tiles * image.pitch, image_strip, plan, _NO)
        next_images = strips.span(source[0], image, first + count, count)
        next_outputs = strips.span(of_outputs[0], output, first + count, count)
        next_addend = strips.span(addend, output, first + count, count * plan.adds)
        if plan.to_kernel:
            left, right = (inputs, image.plane, _YES, image.pitch), (products, output.plane, output.pitch)
            sizes, none = (planes, plan.depth, count * plan.tiles, output.channels), (addend, _NO)
            ahead = (next_images, none, none) if plan.to_images else (next_images, next_outputs, next_addend)
            multiply((of_weights, size + LANES, plan.weight_columns), left, right, sizes, first, ahead)
        if plan.to_images:
            left, right = (products, output.plane, output.pitch, _YES), (weights, size + LANES, plan.weight_rows)
            sizes = planes, count * plan.tiles, output.channels, plan.depth
            ahead = strips.span(results[0], image, first, count), next_outputs, next_addend
            multiply((inputs, image.plane, image.pitch), left, right, sizes, _NO, ahead)
        for n in range(count if plan.to_images else 0):
            tiles.from_images(inputs + n * plan.tiles * image.pitch, scratch + parts.gradient_strip, plan, _YES)
            strips.write_gradient(scratch + parts.gradient_strip, image, first + n, source, results)
    if plan.winograd and plan.to_kernel:
        tiles.from_kernel(of_weights, of_kernel, size, _YES)
    return 0


def double(frame: int) -> int:
    """Doubles one float, if the call frame is laid out as the other handlers expect."""
    if not is_query(frame) and holds_one_array(frame, np.intp(ARGUMENTS)) and holds_one_array(frame, np.intp(RESULTS)):
        value = load_some(buffer(frame, ARGUMENTS, 0), 1)
        store_some(buffer(frame, RESULTS, 0), 1, value + value)
    return 0
