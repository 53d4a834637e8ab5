"""Batch norm as a scale and an offset, which the next convolution can apply while it reads its input."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax


class Affine(NamedTuple):
    """`x * scale + offset`. The batch is cut into equal groups with one of each, as passes differ in statistics."""

    scale: jax.Array  # [groups, channels]
    offset: jax.Array

    def __call__(self, x: jax.Array) -> jax.Array:
        """Returns float32. Its gradient is summed over each example first, for the reason that `Summed.of` gives."""
        by_example = lax.optimization_barrier([jnp.repeat(each, len(x) // len(each), axis=0) for each in self])
        scale, offset = (jnp.expand_dims(each, range(1, x.ndim - 1)) for each in by_example)
        return x.astype(jnp.float32) * scale + offset


class Summed(NamedTuple):
    """An array, with the sums that batch norm needs. The tuned convolution finds them as it writes the array."""

    values: jax.Array
    sums: jax.Array  # [2, batch, channels]: of the values and of their squares, in float32

    @classmethod
    def of(cls, x: jax.Array) -> "Summed":
        """Sums over each example first: in one stage, a GPU has only a few sums to work on, and most of it idles."""
        wide, spatial_axes = x.astype(jnp.float32), range(1, x.ndim - 1)
        return cls(x, jnp.stack(lax.optimization_barrier((wide.sum(spatial_axes), jnp.square(wide).sum(spatial_axes)))))


class DeferredBatchNorm(nn.BatchNorm):
    """`nn.BatchNorm`, with the same variables, that returns its transform and leaves applying it to the caller."""

    def __call__(self, x: Summed, use_running_average: bool | None = None) -> Affine:  # type: ignore[override]
        if self.is_initializing():
            super().__call__(x.values, use_running_average)
        elif not nn.merge_param("use_running_average", self.use_running_average, use_running_average):
            return fit_to_batch(self, x, self.momentum)
        running = self.variables["batch_stats"]
        return _normalizing(self, running["mean"][None], running["var"][None])


def fit_to_batch(
    layer: nn.BatchNorm,
    summed: Summed,
    decay: float | jax.Array,
    groups: int = 1,
    total_over_devices: Callable[[Any], Any] = lambda sums: sums,
) -> Affine:
    """Normalises each group by its own statistics. The first group's move the layer's running statistics."""
    x, by_example = summed
    count = x.size // x.shape[-1] // groups * total_over_devices(1.0)
    mean, mean_square = total_over_devices(by_example.reshape(2, groups, -1, x.shape[-1]).sum(2)) / count
    variance = jnp.maximum(mean_square - jnp.square(mean), 0)

    # The authors' TensorFlow layer tracks the unbiased variance.
    for name, value in {"mean": mean[0], "var": variance[0] * count / max(count - 1, 1)}.items():
        running = layer.variables["batch_stats"][name]
        layer.put_variable("batch_stats", name, decay * running + (1 - decay) * lax.stop_gradient(value))
    return _normalizing(layer, mean, variance)


def _normalizing(layer: nn.BatchNorm, mean: jax.Array, variance: jax.Array) -> Affine:
    scale = lax.rsqrt(variance + layer.epsilon) * layer.get_variable("params", "scale", 1.0)
    return Affine(scale, layer.get_variable("params", "bias", 0.0) - mean * scale)
