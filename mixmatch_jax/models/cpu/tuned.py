"""Convolution for the CPU, where XLA's own is slow: the kernels as a function that `jax.grad` takes, to any order."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from mixmatch_jax.models.cpu import calls
from mixmatch_jax.models.cpu.calls import Operands, Terms
from mixmatch_jax.models.cpu.plan import Geometry
from mixmatch_jax.models.layers.activation import Activated, raw_array, value_of
from mixmatch_jax.models.layers.normalization import Affine, Summed

Wanted = tuple[bool, bool]


def takes(geometry: Geometry, kernel: jax.Array) -> bool:
    """False for what the kernels cannot compute, or only with less precision than was asked for."""
    return geometry.is_supported and kernel.dtype in (jnp.float32, jnp.bfloat16, jnp.float16)


@functools.partial(jax.jit, static_argnums=0)
def convolve(
    geometry: Geometry,
    inputs: jax.Array | Activated,
    kernel: jax.Array,
    bias: jax.Array | None = None,
    onto: jax.Array | None = None,
) -> Summed:
    """Convolves in float32, and adds `bias`, which gets no gradient, and `onto`."""
    images = raw_array(inputs)
    affine, slope = (inputs.affine, inputs.slope) if isinstance(inputs, Activated) else (_identity(images), 1.0)
    bias = jnp.zeros(kernel.shape[3], jnp.float32) if bias is None else jax.lax.stop_gradient(bias)
    # Under shard_map, the sum marks every argument as varying between devices, as its gradient will.
    varying = jnp.zeros_like(images, jnp.float32, shape=())
    arguments = jax.tree.map(lambda array: array + varying, (Operands(images, *affine, kernel), bias, onto))
    outputs, sums = _layer(geometry, slope, *arguments)
    return Summed(outputs.astype(images.dtype), sums)


def _identity(images: jax.Array) -> Affine:
    return Affine(*(jnp.full_like(images, value, jnp.float32, images.shape[::3]) for value in (1, 0)))


_layer = jax.custom_vjp(calls.forward, nondiff_argnums=(0, 1))


def _layer_forward(geometry: Geometry, slope: float, operands: Any, bias: Any, onto: Any) -> Any:
    values = custom_vjp_primal_tree_values((operands, bias, onto))
    results = _layer(geometry, slope, *values)
    wanted = any(each.perturbed for each in operands[:3]), operands.kernel.perturbed, onto is not None
    # An empty array's shape carries these. The residuals' structure could not: under jit, all uses share the latest.
    return results, (values[0], results[0], jnp.zeros((0, *map(int, wanted))))


def _layer_backward(geometry: Geometry, slope: float, saved: Any, gradients: Any) -> Any:
    operands, outputs, flags = saved
    to_images, to_kernel, adds = map(bool, flags.shape[1:])
    of_outputs, of_sums = map(_as_array, gradients)
    terms = Terms(outputs, 2 * of_sums[1], of_sums[0], of_outputs)
    if isinstance(gradients[1], SymbolicZero):
        terms = Terms(of_outputs, *_identity(outputs))
    elif adds:  # The total is `onto`'s gradient too, so it has to be in memory.
        terms = Terms(_total(terms), *_identity(outputs))
    return _gradients(geometry, slope, (to_images, to_kernel), operands, terms), None, terms.values if adds else None


_layer.defvjp(_layer_forward, _layer_backward, symbolic_zeros=True)


def _total(terms: Terms) -> jax.Array:
    values, scale, offset, addend = terms
    return Affine(scale, offset)(values) + (0 if addend is None else addend)


def _as_array(gradient: Any) -> jax.Array:
    return jnp.zeros(gradient.shape, gradient.dtype) if isinstance(gradient, SymbolicZero) else gradient


_gradients = jax.custom_vjp(calls.backward, nondiff_argnums=(0, 1, 2))


def _gradients_forward(geometry: Geometry, slope: float, wanted: Wanted, operands: Any, terms: Any) -> Any:
    values = custom_vjp_primal_tree_values((operands, terms))
    return _gradients(geometry, slope, wanted, *values), values


def _gradients_backward(geometry: Geometry, slope: float, wanted: Wanted, saved: Any, directions: Any) -> Any:
    """The gradients' product with `directions` is the outputs' gradient's product with their change along them."""

    def product(operands: Operands, terms: Terms) -> jax.Array:
        def activate(images: jax.Array, *affine: jax.Array) -> jax.Array:
            return value_of(Activated(images, Affine(*affine), slope))

        change = jnp.zeros_like(terms.values)
        if wanted[0]:
            _, moved = jax.jvp(activate, operands[:3], tuple(map(_as_array, directions[:3])))
            change += convolve(geometry, moved, operands.kernel).values
        if wanted[1]:
            change += convolve(geometry, activate(*operands[:3]), _as_array(directions.kernel)).values
        return (_total(terms) * change).sum()

    return jax.grad(product, (0, 1))(*saved)


_gradients.defvjp(_gradients_forward, _gradients_backward, symbolic_zeros=True)
