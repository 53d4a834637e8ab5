"""The wide ResNet of the MixMatch paper. The defaults give WRN-28-2."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from mixmatch_jax.models.layers.activation import Activated, value_of
from mixmatch_jax.models.layers.convolution import Conv
from mixmatch_jax.models.layers.normalization import DeferredBatchNorm, Summed


class WideResNet(nn.Module):
    """Layers are numbered in order of use, as in the authors' checkpoints."""

    num_classes: int
    filters: int = 32
    stages: int = 3
    blocks: int = 4
    dtype: DTypeLike = jnp.float32  # Of the activations. Parameters, statistics and logits are float32.

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        def activate(x: Summed) -> Activated:
            return Activated(x.values, DeferredBatchNorm(not train, momentum=0.999, epsilon=1e-3)(x), slope=0.1)

        x = Conv(16)(images.astype(self.dtype))
        for stage in range(self.stages):
            width = self.filters * 2**stage
            for block in range(self.blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                activated = activate(x)
                hidden = Conv(width, stride=stride)(activated)
                last_conv = Conv(width)  # Numbered before the shortcut's.
                shortcut = activated if stage == block == 0 else x.values
                if x.values.shape[-1] != width:
                    shortcut = Conv(width, size=1, stride=stride)(shortcut).values
                x = last_conv(activate(hidden), onto=value_of(shortcut))
        features = value_of(activate(x)).mean((1, 2), dtype=jnp.float32)
        return nn.Dense(self.num_classes, kernel_init=nn.initializers.glorot_normal())(features)
