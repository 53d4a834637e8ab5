"""The wide ResNet of the MixMatch paper. The defaults give WRN-28-2."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from mixmatch_jax.models.layers.activation import Activated, value_of
from mixmatch_jax.models.layers.convolution import Conv, ConvolutionPath
from mixmatch_jax.models.layers.normalization import DeferredBatchNorm


class WideResNet(nn.Module):
    """Layers are numbered in order of use, as in the authors' checkpoints."""

    num_classes: int
    filters: int = 32
    stages: int = 3
    blocks: int = 4
    dtype: DTypeLike = jnp.float32  # Of the activations. Parameters, statistics and logits are float32.
    convolution: ConvolutionPath = "auto"

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        conv = functools.partial(Conv, path=self.convolution)

        def activate(x: jax.Array) -> Activated:
            return Activated(x, DeferredBatchNorm(not train, momentum=0.999, epsilon=1e-3)(x), slope=0.1)

        x = conv(16)(images.astype(self.dtype))
        for stage in range(self.stages):
            width = self.filters * 2**stage
            for block in range(self.blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                activated = activate(x)
                hidden = conv(width, stride=stride)(activated)
                last_conv = conv(width)  # Numbered before the shortcut's.
                shortcut = activated if stage == block == 0 else x
                if x.shape[-1] != width:
                    shortcut = conv(width, size=1, stride=stride)(shortcut)
                x = last_conv(activate(hidden), onto=value_of(shortcut))
        features = value_of(activate(x)).mean((1, 2), dtype=jnp.float32)
        return nn.Dense(self.num_classes, kernel_init=nn.initializers.glorot_normal())(features)
