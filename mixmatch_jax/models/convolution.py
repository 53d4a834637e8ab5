"""The one convolution layer, with a plain path for accelerators and a tuned one for the CPU."""

from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from mixmatch_jax.models import winograd

ConvolutionPath = Literal["auto", "plain", "tuned"]
Padding = Any  # "SAME", "VALID", or a (before, after) pair for each of the two axes.

_FEWEST_WINOGRAD_CHANNELS = 4  # With fewer, the transforms cost more than they save.


def resolve_path(path: ConvolutionPath, platform: str) -> ConvolutionPath:
    """Turns "auto" into the faster path for a platform."""
    if path != "auto":
        return path
    return "tuned" if platform == "cpu" else "plain"


class Conv(nn.Module):
    """A square convolution with SAME padding. Both paths hold the same parameters, and agree to rounding.

    The tuned path has no forward-mode derivative: for `jax.jvp`, choose the plain one.
    """

    features: int
    size: int = 3
    stride: int = 1
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
    path: ConvolutionPath = "auto"

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        shape = (self.size, self.size, images.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape).astype(images.dtype)
        tuned = resolve_path(self.path, jax.default_backend()) == "tuned" and not self.is_initializing()
        outputs = (tuned_convolution if tuned else plain_convolution)(images, kernel, (self.stride,) * 2, "SAME")
        if self.use_bias:
            # Batch norm follows every convolution here and cancels its bias, so the true gradient is zero.
            # Computing it would cost a pass over the activations, and hand Adam rounding noise to amplify.
            bias = lax.stop_gradient(self.param("bias", nn.initializers.zeros, (self.features,)))
            outputs += bias.astype(images.dtype)
        return outputs


def plain_convolution(images: jax.Array, kernel: jax.Array, strides: tuple[int, int], padding: Padding) -> jax.Array:
    """Convolves NHWC images with an HWIO kernel by XLA's own operation."""
    return lax.conv_general_dilated(images, kernel, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def tuned_convolution(images: jax.Array, kernel: jax.Array, strides: tuple[int, int], padding: Padding) -> jax.Array:
    """Gives the same result without XLA's convolution, whose gradient crawls inside a loop on the CPU."""
    window = kernel.shape[:2]
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(images.shape[1:3], window, strides, padding)
    keeps_size = window == (3, 3) and strides == (1, 1) and all(tuple(pair) == (1, 1) for pair in padding)
    if keeps_size and images.shape[-1] >= _FEWEST_WINOGRAD_CHANNELS:
        return winograd.convolve(images, kernel)
    padded = jnp.pad(images, ((0, 0), *padding, (0, 0)))
    height, width = (padded.shape[1 + axis] - window[axis] + 1 for axis in range(2))
    patches = [
        lax.slice(padded, (0, y, x, 0), (len(padded), y + height, x + width, padded.shape[3]), (1, *strides, 1))
        for y in range(window[0])
        for x in range(window[1])
    ]
    return jnp.concatenate(patches, -1) @ kernel.reshape(-1, kernel.shape[-1])
