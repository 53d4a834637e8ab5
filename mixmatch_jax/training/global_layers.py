"""Batch norm and dropout for several passes that run as one batch, spread over devices.

Models use Flax's stock layers. While training, `GlobalLayers` stands in for them, so that each pass is
normalised over its own examples on all devices, and an example's dropout mask does not depend on its device.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mixmatch_jax.distributed.collectives import total_over_devices
from mixmatch_jax.errors import UserError
from mixmatch_jax.models.layers.normalization import Affine, DeferredBatchNorm, Summed, fit_to_batch


@dataclasses.dataclass(frozen=True)
class GlobalLayers:
    """An interceptor for `flax.linen.intercept_methods`."""

    example_numbers: jax.Array  # [passes, shard]: each example's place among all those of all passes.
    adjust_decay: Callable[[float], jax.Array]  # Turns a layer's momentum into this step's.

    def __call__(self, call: Callable[..., Any], args: Any, kwargs: Any, context: nn.module.InterceptorContext) -> Any:
        layer = context.module
        if context.method_name == "__call__" and isinstance(layer, nn.BatchNorm):
            return self._batch_norm(layer, call, *args, **kwargs)
        if context.method_name == "__call__" and isinstance(layer, nn.Dropout):
            return self._dropout(layer, call, *args, **kwargs)
        return call(*args, **kwargs)

    def _batch_norm(
        self,
        layer: nn.BatchNorm,
        call: Callable[..., jax.Array],
        x: Any,
        use_running_average: bool | None = None,
        **options: Any,
    ) -> jax.Array | Affine:
        if nn.merge_param("use_running_average", layer.use_running_average, use_running_average):
            return call(x, use_running_average, **options)
        summed = x if isinstance(x, Summed) else Summed.of(x)
        x = summed.values
        if options.get("mask") is not None or layer.axis not in (-1, x.ndim - 1) or len(x) % self.example_numbers.size:
            raise UserError("BatchNorm must see the batch first and the features last, without a mask.")
        decay = self.adjust_decay(layer.momentum)
        affine = fit_to_batch(layer, summed, decay, len(self.example_numbers), total_over_devices)
        if isinstance(layer, DeferredBatchNorm):
            return affine
        return affine(x).astype(layer.dtype or jnp.promote_types(x.dtype, layer.param_dtype))

    def _dropout(
        self,
        layer: nn.Dropout,
        call: Callable[..., jax.Array],
        inputs: jax.Array,
        deterministic: bool | None = None,
        rng: jax.Array | None = None,
    ) -> jax.Array:
        inactive = nn.merge_param("deterministic", layer.deterministic, deterministic) or not layer.rate
        if inactive or 0 in layer.broadcast_dims or len(inputs) % self.example_numbers.size:
            return call(inputs, deterministic, rng)
        key = layer.make_rng(layer.rng_collection) if rng is None else rng
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, self.example_numbers.ravel())
        by_example = inputs.reshape(self.example_numbers.size, -1, *inputs.shape[1:])
        return jax.vmap(lambda one, own_key: call(one, deterministic, own_key))(by_example, keys).reshape(inputs.shape)
