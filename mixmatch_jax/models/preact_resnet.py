"""The pre-activation ResNet of the mixup paper's program. The defaults give ResNet-18."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from mixmatch_jax.models.layers.activation import Activated, value_of
from mixmatch_jax.models.layers.convolution import Conv
from mixmatch_jax.models.layers.normalization import DeferredBatchNorm, Summed

_PYTORCH_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class PreActResNet(nn.Module):
    """As in that program, and unlike in He et al. 2016, every shortcut is activated and the head has no batch norm."""

    num_classes: int
    filters: int = 64
    stages: int = 4
    blocks: int = 2
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        conv = functools.partial(Conv, use_bias=False, kernel_init=_PYTORCH_INIT, centered=True)

        def activate(x: Summed) -> Activated:
            return Activated(x.values, DeferredBatchNorm(not train, momentum=0.9, epsilon=1e-5)(x), slope=0.0)

        x = Summed.of(value_of(activate(conv(self.filters)(images.astype(self.dtype)))))
        for stage in range(self.stages):
            width = self.filters * 2**stage
            for block in range(self.blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                activated = activate(x)
                shortcut = conv(width, size=1, stride=stride)(activated).values if stride > 1 else value_of(activated)
                x = conv(width)(activate(conv(width, stride=stride)(activated)), onto=shortcut)

        features = x.values.mean((1, 2), dtype=jnp.float32)
        bound = features.shape[-1] ** -0.5
        bias_init = functools.partial(jax.random.uniform, minval=-bound, maxval=bound)
        return nn.Dense(self.num_classes, kernel_init=_PYTORCH_INIT, bias_init=bias_init)(features)  # type: ignore[arg-type]
