"""Sends a model's convolutions down the tuned path, without changing the model or its parameters."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jax import lax

from mixmatch_jax.models.cpu import tuned
from mixmatch_jax.models.cpu.plan import Geometry
from mixmatch_jax.models.layers.activation import raw_array
from mixmatch_jax.models.layers.convolution import Convolve


def tune_convolutions(call: Callable[..., Any], args: Any, kwargs: Any, context: nn.module.InterceptorContext) -> Any:
    """An interceptor for `flax.linen.intercept_methods`, on the CPU. It takes our layers, and anyone's `nn.Conv`."""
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
