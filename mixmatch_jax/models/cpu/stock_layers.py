"""Sends the `nn.Conv` layers of anyone's model down the tuned path, without changing the model."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jax import lax

from mixmatch_jax.models.cpu import tuned

_LARGEST_WINDOW = 7  # The tuned path takes one slice for each position in the window.


def tune_convolutions(call: Callable[..., Any], args: Any, kwargs: Any, context: nn.module.InterceptorContext) -> Any:
    """An interceptor for `flax.linen.intercept_methods`."""
    layer = context.module
    stock = type(layer) is nn.Conv and layer.conv_general_dilated is None and layer.conv_general_dilated_cls is None
    if not stock or context.method_name != "__call__" or layer.is_initializing():
        return call(*args, **kwargs)
    tuned_layer = layer.clone(parent=None, conv_general_dilated=_convolve)  # type: ignore[call-arg]
    return tuned_layer.apply(layer.variables, *args, **kwargs)


def _convolve(images: jax.Array, kernel: jax.Array, strides: Any, padding: Any, **options: Any) -> jax.Array:
    ordinary = (
        images.ndim == 4
        and max(kernel.shape[:2]) <= _LARGEST_WINDOW
        and options["feature_group_count"] == 1
        and {*options["lhs_dilation"], *options["rhs_dilation"]} == {1}
    )
    if ordinary:
        padding = padding if isinstance(padding, str) else tuple(map(tuple, padding))
        return tuned.convolve(images, kernel, None, tuple(strides), padding)
    return lax.conv_general_dilated(images, kernel, strides, padding, **options)
