"""A small network that learns quickly, after the CIFAR-10 speed records (Jordan 2024, arXiv:2404.00498)."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from mixmatch_jax.models.layers.activation import Activated, value_of
from mixmatch_jax.models.layers.convolution import Conv, Convolve
from mixmatch_jax.models.layers.normalization import DeferredBatchNorm, Summed
from mixmatch_jax.models.layers.pooling import halve

_PATCH = 3
_COMPONENTS = 16
_NOISE_VARIANCE = 2e-3  # Components fainter than this are not amplified fully.
_LAST_SIDE = 4


class WhitenedNet(nn.Module):
    """A fixed stem whitens patches. Each stage then convolves, halves the sides, and convolves `blocks - 1` times."""

    num_classes: int
    filters: int = 64
    stages: int = 2
    blocks: int = 2
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        conv = functools.partial(Conv, use_bias=False)

        def activate(x: Summed, learned: bool = True, epsilon: float = 1e-5) -> Activated:
            norm = DeferredBatchNorm(not train, momentum=0.9, epsilon=epsilon, use_scale=learned, use_bias=learned)
            return Activated(x.values, norm(x), slope=0.05)

        stride = max(round(min(images.shape[1:3]) / 2**self.stages / _LAST_SIDE), 1)
        if stride > _PATCH:  # Or the patches would pass over some pixels.
            images, stride = nn.avg_pool(images, (stride // 2,) * 2, (stride // 2,) * 2), 2
        kernel = _cosine_filters(images.shape[-1])
        both_signs = jnp.asarray(np.concatenate([kernel, -kernel], -1), self.dtype)  # So the activation loses nothing.
        x = Convolve(stride)(images.astype(self.dtype), both_signs)
        activated = activate(x, learned=False, epsilon=_NOISE_VARIANCE)
        for stage in range(self.stages):
            width = self.filters * 2**stage
            activated = activate(Summed.of(halve(conv(width)(activated).values)))
            for _ in range(self.blocks - 1):
                activated = activate(conv(width)(activated))
        return nn.Dense(self.num_classes)(value_of(activated).mean((1, 2), dtype=jnp.float32))


def _cosine_filters(channels: int) -> np.ndarray:
    """The smoothest terms of the cosine transform over a patch and its channels, as `[size, size, channels, terms]`.

    They are close to the principal components of natural images, so batch norm then whitens with no fitting.
    """
    down, across, hue = np.indices((_PATCH, _PATCH, channels)).reshape(3, -1)
    roughness = (1 + np.hypot(down, across)) * np.where(hue > 0, 2, 1)
    filters = np.einsum("ty,tx,tc->yxct", _cosines(_PATCH)[down], _cosines(_PATCH)[across], _cosines(channels)[hue])
    return filters[..., np.argsort(roughness, kind="stable")[:_COMPONENTS]]


def _cosines(size: int) -> np.ndarray:
    waves = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)
