"""Sends a model's convolutions and max pooling down the tuned path, without changing the model or its parameters."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jax import lax
from jax.extend.core import Primitive

from mixmatch_jax.models.cpu import tuned
from mixmatch_jax.models.cpu.plan import Geometry
from mixmatch_jax.models.layers.activation import raw_array
from mixmatch_jax.models.layers.convolution import Convolve
from mixmatch_jax.models.layers.pooling import max_pool

_LARGEST_POOL = 25  # Values in a window. Each is a slice of its own.


def run_tuned(apply_model: Callable[[], Any]) -> Any:
    """Returns `apply_model()`, as the CPU computes it fastest. The result has no forward-mode derivative."""
    with nn.intercept_methods(_tune_convolutions):
        if jax.config.values["jax_disable_jit"]:  # Whoever is debugging wants values, not a trace.
            return apply_model()
        traced, shapes = jax.make_jaxpr(apply_model, return_shape=True)()
    # `nn.max_pool` is a function, which no interceptor sees, so it is replaced in the trace's outermost level.
    equations = [each.replace(primitive=_MAX_POOL) if _is_small_max_pool(each) else each for each in traced.eqns]
    results = jax.core.eval_jaxpr(traced.jaxpr.replace(eqns=equations), traced.consts)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _tune_convolutions(call: Callable[..., Any], args: Any, kwargs: Any, context: nn.module.InterceptorContext) -> Any:
    """An interceptor for our layers, and anyone's `nn.Conv`."""
    layer = context.module
    if context.method_name != "__call__" or not isinstance(layer, Convolve | nn.Conv) or layer.is_initializing():
        return call(*args, **kwargs)
    if isinstance(layer, Convolve):
        geometry = Geometry.of(raw_array(args[0]), args[1], (layer.stride, layer.stride), layer.padding)
        if tuned.takes(geometry, args[1]):
            return tuned.convolve(geometry, *args, **kwargs)
    elif type(layer) is nn.Conv and layer.conv_general_dilated is None and layer.conv_general_dilated_cls is None:
        tuned_layer = layer.clone(parent=None, conv_general_dilated=_convolve)  # type: ignore[call-arg]
        return tuned_layer.apply(layer.variables, *args, **kwargs)
    return call(*args, **kwargs)


def _convolve(images: jax.Array, kernel: jax.Array, strides: Any, padding: Any, **options: Any) -> jax.Array:
    if images.ndim == 4 and {*options["lhs_dilation"], *options["rhs_dilation"]} == {1}:
        geometry = Geometry.of(images, kernel, strides, padding)
        if tuned.takes(geometry, kernel):
            return tuned.convolve(geometry, images, kernel).values
    return lax.conv_general_dilated(images, kernel, strides, padding, **options)


def _is_small_max_pool(equation: Any) -> bool:
    if equation.primitive is not lax.reduce_window_max_p:
        return False
    options, result = equation.params, equation.outvars[0].aval
    dense = {*options["base_dilation"], *options["window_dilation"]} == {1}
    small = math.prod(options["window_dimensions"]) <= _LARGEST_POOL
    return dense and small and result.size > 0 and jax.dtypes.issubdtype(result.dtype, jax.numpy.floating)


class _MaxPool(Primitive):
    """`eval_jaxpr` calls each equation's `bind`, which here computes with other primitives."""

    def bind(self, *operands: Any, **options: Any) -> jax.Array:
        return max_pool(operands[0], options["window_dimensions"], options["window_strides"], options["padding"])


_MAX_POOL = _MaxPool("max_pool")
