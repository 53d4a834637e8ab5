"""One call of each kernel. They work on raw memory, so every array's type and shape is checked here first."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mixmatch_jax.models.cpu import library
from mixmatch_jax.models.cpu.plan import Geometry, Plan, make_plan


class Operands(NamedTuple):
    """Of `conv(leaky_relu(images * scale + offset), kernel)`."""

    images: Any
    scale: Any  # [groups, channels]
    offset: Any
    kernel: Any


class Terms(NamedTuple):
    """The outputs' gradient, as `values * scale + offset + addend`, which a kernel adds up as it reads them."""

    values: Any
    scale: Any  # [batch, features]
    offset: Any
    addend: Any = None


@functools.partial(jax.jit, static_argnums=(0, 1))
def forward(
    geometry: Geometry, slope: float, operands: Operands, bias: jax.Array, onto: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """Returns the convolution plus `bias` and `onto`, and each example's sums of it and of its square."""
    outputs = geometry.outputs
    _check(geometry, operands, (bias, outputs[3:]), (onto, outputs))
    plan = make_plan(geometry, len(operands.scale), backward=False)._replace(adds=onto is not None)
    arrays = *operands[:3], np.array([slope], np.float32), _as_matrices(plan, operands.kernel), bias, onto
    return _call("forward", plan, arrays, [outputs, (2, *outputs[::3])])


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def backward(geometry: Geometry, slope: float, wanted: tuple[bool, bool], operands: Operands, terms: Terms) -> Operands:
    """Returns the operands' gradients.

    `wanted` is for the first three operands, and for the kernel. A gradient that is not wanted is None.
    """
    images, affine, outputs = geometry.images, operands.scale.shape, geometry.outputs
    _check(geometry, operands, *zip(terms, (outputs, outputs[::3], outputs[::3], outputs), strict=True))
    plan = make_plan(geometry, len(operands.scale), backward=True)
    plan = plan._replace(adds=terms.addend is not None, to_images=wanted[0], to_kernel=wanted[1])
    weights = _as_matrices(plan, operands.kernel)
    arrays = *operands[:3], np.array([slope, 1], np.float32), weights.swapaxes(1, 2), *terms
    shapes = [images if plan.to_images else (0,), affine, affine, weights.shape if plan.to_kernel else (0,)]
    *of_images, of_weights = _call("backward", plan, arrays, shapes)
    of_kernel = of_weights[:, : plan.depth, : outputs[3]].reshape(geometry.kernel) if plan.to_kernel else None
    return Operands._make([*(of_images if plan.to_images else [None] * 3), of_kernel])


def _check(geometry: Geometry, operands: Operands, *others: tuple[jax.Array | None, tuple[int, ...]]) -> None:
    if not geometry.is_supported:
        raise ValueError(f"The tuned convolution cannot compute {geometry}.")
    affine = math.gcd(len(operands.scale), geometry.images[0]), geometry.images[3]  # The groups divide the batch.
    shapes = geometry.images, affine, affine, geometry.kernel
    for array, shape in (*zip(operands, shapes, strict=True), *others):
        if array is not None and (array.shape, array.dtype) != (shape, np.float32):
            raise ValueError(f"The tuned convolution needs float32{list(shape)}, not {jax.typeof(array)}.")


def _as_matrices(plan: Plan, kernel: jax.Array) -> jax.Array:
    matrices = kernel.reshape(-1, plan.depth, kernel.shape[3])
    return jnp.pad(matrices, [(0, 0), (0, plan.weight_rows - plan.depth), (0, plan.weight_columns - kernel.shape[3])])


def _call(handler: str, plan: Plan, arrays: tuple[Any, ...], shapes: list[tuple[int, ...]]) -> Any:
    words = np.array(jax.tree.leaves(plan), np.int64).view(np.int32)  # JAX would narrow 64-bit integers.
    like = jax.typeof(arrays[0])  # Under shard_map, the results vary between devices as the images do.
    results = [
        like.update(shape=shape, sharding=like.sharding.update(spec=jax.P()))
        for shape in ((plan.scratch.end,), *shapes)
    ]
    call = jax.ffi.ffi_call(library.target(handler), results, vmap_method="sequential")
    return tuple(call(words, *(np.zeros(0, np.float32) if array is None else array for array in arrays))[1:])
