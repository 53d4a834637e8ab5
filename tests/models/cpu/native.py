"""Calls the kernels without XLA, on buffers between guard values, and computes what they should give."""

import ctypes
import unittest.mock

import jax
import numpy as np

from mixmatch_jax.models.cpu import calls, library

GUARD = 64


class Guarded:
    """Its surroundings are NaN, which shows in the results if it is read, and which nothing may overwrite."""

    def __init__(self, shape, values=np.nan, dtype=np.float32):
        self.memory = np.full(int(np.prod(shape)) + 2 * GUARD, 0x7FC12345, np.uint32)
        self.array = self.memory[GUARD:-GUARD].view(dtype).reshape(shape)
        self.array[...] = values

    def is_intact(self):
        return (np.r_[self.memory[:GUARD], self.memory[-GUARD:]] == 0x7FC12345).all()


def call_handler(name, arguments, results, edit=lambda frame, buffers: None):
    """Lays out a call frame as jaxlib's c_api.h does."""
    buffers = np.int64([[48, 0, 11, array.ctypes.data, 0, 0] for array in (*arguments, *results)])
    pointers = np.int64([row.ctypes.data for row in buffers])
    lists = (
        [40, 0, len(arguments), 0, pointers.ctypes.data],
        [40, 0, len(results), 0, pointers[len(arguments) :].ctypes.data],
    )
    frame = np.int64([176, 0, 0, 0, 3, *lists[0], *lists[1], *[0] * 7])
    edit(frame, buffers)
    assert not ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library.machine_code()[name])(frame.ctypes.data)


def guarded_ffi_call(target, shapes, **_):
    def call(*arrays):
        arguments = [Guarded(np.shape(array), array, array.dtype) for array in arrays]
        results = [Guarded(shape.shape) for shape in shapes]
        call_handler(
            target.removeprefix("mixmatch_"), [each.array for each in arguments], [each.array for each in results]
        )
        assert all(each.is_intact() for each in (*arguments, *results))
        assert all(
            each.array.tobytes() == np.asarray(was).tobytes() for each, was in zip(arguments, arrays, strict=True)
        )
        return [each.array for each in results]

    return call


def by_the_kernels(geometry, slope, operands, bias, onto, terms, wanted):
    def as_matrices(plan, kernel):  # In NumPy, so that a new shape compiles nothing.
        matrices = kernel.reshape(-1, plan.depth, kernel.shape[3])
        return np.pad(
            matrices, [(0, 0), (0, plan.weight_rows - plan.depth), (0, plan.weight_columns - kernel.shape[3])]
        )

    library.target("forward")
    with (
        unittest.mock.patch("jax.ffi.ffi_call", guarded_ffi_call),
        unittest.mock.patch.object(calls, "_as_matrices", as_matrices),
    ):
        outputs = calls.forward.__wrapped__(geometry, slope, operands, bias, onto)
        return *outputs, *calls.backward.__wrapped__(geometry, slope, wanted, operands, terms)


def by_xla(geometry, slope, operands, bias, onto, terms, wanted):
    def layer(images, scale, offset, kernel):
        scale, offset = (each.repeat(len(images) // len(each), 0)[:, None, None] for each in (scale, offset))
        activated, layouts = jax.nn.leaky_relu(images * scale + offset, slope), ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            activated, kernel, geometry.strides, geometry.margins, dimension_numbers=layouts
        )

    def run(operands, gradient):
        outputs, pull_back = jax.vjp(layer, *operands)
        return outputs, pull_back(gradient)

    gradient = terms[0] * terms[1][:, None, None] + terms[2][:, None, None] + (0 if terms[3] is None else terms[3])
    outputs, gradients = jax.device_get(jax.jit(run)(operands, gradient))
    outputs = outputs + bias + (0 if onto is None else onto)
    kept = (
        each if is_wanted else None for each, is_wanted in zip(gradients, [wanted[0]] * 3 + [wanted[1]], strict=True)
    )
    return outputs, np.stack([outputs.sum((1, 2)), (outputs**2).sum((1, 2))]), *kept
