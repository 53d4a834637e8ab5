"""The network for examples that are vectors: pretrained features, and tables."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike


class Perceptron(nn.Module):
    """Dropout on the inputs stands in for augmentation, which vectors otherwise lack."""

    num_outputs: int
    width: int = 256
    depth: int = 1  # Hidden layers.
    dropout: float = 0.0
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, inputs: jax.Array, train: bool) -> jax.Array:
        x = nn.Dropout(self.dropout, deterministic=not train)(jax.lax.collapse(inputs, 1))
        for _ in range(self.depth):
            x = nn.relu(nn.Dense(self.width, dtype=self.dtype)(x))
        return nn.Dense(self.num_outputs, kernel_init=nn.initializers.zeros)(x)
