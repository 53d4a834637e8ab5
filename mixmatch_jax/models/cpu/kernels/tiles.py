"""Turns a strip into rows of the matrices that are multiplied, and back: Winograd's tiles, or plain patches."""

from typing import Any

from mixmatch_jax.models.cpu.kernels import transforms
from mixmatch_jax.models.cpu.kernels.simd import kernel, load, store
from mixmatch_jax.models.cpu.plan import Plan
from mixmatch_jax.models.cpu.processor import LANES


@kernel
def from_images(matrix: Any, strip: Any, plan: Plan, gradient: int) -> None:
    """With `gradient`, it goes the other way, and adds to the strip."""
    side = plan.image
    if plan.winograd:
        for tile in range(plan.tiles):
            for channel in range(0, side.channels, LANES):
                row, corner = matrix + (tile * side.pitch + channel), strip + (4 * tile * side.pixel + channel)
                if gradient:
                    transforms.to_input_gradient(corner, side.line, side.pixel, row, 6 * side.plane, side.plane)
                else:
                    transforms.of_input(row, 6 * side.plane, side.plane, corner, side.line, side.pixel)
        return
    for place in range(plan.window_height * plan.window_width):
        start = place // plan.window_width * side.line + place % plan.window_width * side.pixel
        for channel in range(0, side.channels, LANES):  # What runs over is overwritten by the next place.
            for tile in range(plan.tiles):
                row = matrix + (tile * side.pitch + place * side.channels + channel)
                pixel = strip + (start + tile * plan.stride * side.pixel + channel)
                if gradient:
                    store(pixel, load(pixel) + load(row))
                else:
                    store(row, load(pixel))


@kernel
def to_outputs(matrix: Any, strip: Any, plan: Plan, gradient: int) -> None:
    """With `gradient`, it goes the other way. This is for Winograd alone: the products of patches are the outputs."""
    side = plan.output
    for tile in range(plan.tiles):
        for channel in range(0, side.channels, LANES):
            row, corner = matrix + (tile * side.pitch + channel), strip + (4 * tile * side.pixel + channel)
            if gradient:
                transforms.of_output_gradient(row, 6 * side.plane, side.plane, corner, side.line, side.pixel)
            else:
                transforms.to_output(corner, side.line, side.pixel, row, 6 * side.plane, side.plane)


@kernel
def from_kernel(weights: Any, taps: Any, size: int, gradient: int) -> None:
    """Winograd's 36 matrices from the kernel's 9, each of `size` values. With `gradient`, it goes the other way."""
    for at in range(0, size, LANES):
        if gradient:
            transforms.to_kernel_gradient(taps + at, 3 * size, size, weights + at, 6 * (size + LANES), size + LANES)
        else:
            transforms.of_kernel(weights + at, 6 * (size + LANES), size + LANES, taps + at, 3 * size, size)
