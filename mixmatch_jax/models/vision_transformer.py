"""DINOv2's vision transformer (Oquab et al. 2023, arXiv:2304.07193). The defaults give ViT-S/14 at 224x224."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


class VisionTransformer(nn.Module):
    """Maps grey or colour images of any size, scaled to [-1, 1], to their class token."""

    width: int = 384
    depth: int = 12
    heads: int = 6
    hidden: int = 1536
    patch: int = 14
    grid: tuple[int, int] = (16, 16)  # Images are resized to this many patches.
    epsilon: float = 1e-6
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        batch, (rows, columns), patch = images.shape[0], self.grid, self.patch
        resized = jax.image.resize(images, (batch, rows * patch, columns * patch, images.shape[3]), "cubic")
        pixels = ((resized.clip(-1, 1) + 1) / 2 - jnp.array(_IMAGENET_MEAN)) / jnp.array(_IMAGENET_DEVIATION)
        patches = (
            pixels.reshape(batch, rows, patch, columns, patch * 3).swapaxes(2, 3).reshape(batch, rows * columns, -1)
        )
        class_token = self.param("class_token", nn.initializers.zeros, (1, 1, self.width))
        x = jnp.concatenate([jnp.tile(class_token, (batch, 1, 1)), nn.Dense(self.width, name="patches")(patches)], 1)
        x += self.param("positions", nn.initializers.normal(0.02), (1 + rows * columns, self.width))
        for number in range(self.depth):
            block = Block(self.heads, self.hidden, self.epsilon, self.dtype, name=f"block_{number}")
            x = block(x, outputs=1 if number == self.depth - 1 else x.shape[1])
        return nn.LayerNorm(self.epsilon, name="norm")(x[:, 0])


class Block(nn.Module):
    """Attention and an MLP on `[batch, tokens, width]`, each behind layer norm."""

    heads: int
    hidden: int
    epsilon: float
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, outputs: int) -> jax.Array:
        """Returns only the first `outputs` tokens, which spares the last block most of its work."""
        batch, _, width = x.shape
        dense, norm = functools.partial(nn.Dense, dtype=self.dtype), functools.partial(nn.LayerNorm, self.epsilon)

        def by_head(name: str, tokens: jax.Array) -> jax.Array:
            return dense(width, name=name)(tokens).reshape(*tokens.shape[:2], self.heads, -1).swapaxes(1, 2)

        normed = norm(name="norm1")(x)
        query, key, value = by_head("query", normed[:, :outputs]), by_head("key", normed), by_head("value", normed)
        scores = (query * query.shape[-1] ** -0.5) @ key.swapaxes(2, 3)
        attended = jax.nn.softmax(scores.astype(jnp.float32)).astype(value.dtype) @ value
        attended = dense(width, name="output")(attended.swapaxes(1, 2).reshape(batch, outputs, width))
        x = x[:, :outputs] + attended * self.param("scale1", nn.initializers.ones, (width,))
        hidden = nn.gelu(dense(self.hidden, name="fc1")(norm(name="norm2")(x)), approximate=False)
        return x + dense(width, name="fc2")(hidden) * self.param("scale2", nn.initializers.ones, (width,))


class FineTuned(nn.Module):
    """A head on a transformer that trains with it."""

    backbone: VisionTransformer
    head: nn.Module

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        standardize = nn.BatchNorm(not train, momentum=0.9, use_bias=False, use_scale=False)
        return self.head(standardize(self.backbone(images)), train=train)
