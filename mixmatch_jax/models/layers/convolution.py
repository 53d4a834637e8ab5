"""The one convolution layer, with a plain path for accelerators and a tuned one for the CPU."""

from typing import Literal

import flax.linen as nn
import jax
from jax import lax

from mixmatch_jax.models.cpu import tuned
from mixmatch_jax.models.layers.activation import Activated, raw_array, value_of

ConvolutionPath = Literal["auto", "plain", "tuned"]


def resolve_path(path: ConvolutionPath, platform: str) -> ConvolutionPath:
    """Turns "auto" into the faster path for a platform."""
    if path != "auto":
        return path
    return "tuned" if platform == "cpu" else "plain"


class Conv(nn.Module):
    """A square convolution that keeps the size but for its stride, for use in front of batch norm.

    Both paths hold the same parameters and agree to rounding. The tuned one has no forward-mode derivative.
    """

    features: int
    size: int = 3
    stride: int = 1
    centered: bool = False  # Pad both sides alike, as PyTorch does. SAME padding pads the far side more.
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
    path: ConvolutionPath = "auto"

    @nn.compact
    def __call__(self, inputs: jax.Array | Activated, onto: jax.Array | None = None) -> jax.Array:
        """Returns the convolution, plus `onto` if given, which saves the tuned path a pass over memory."""
        like = raw_array(inputs)
        shape = (self.size, self.size, like.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape).astype(like.dtype)
        margin = (self.size // 2, self.size // 2)
        padding = (margin, margin) if self.centered else "SAME"
        bias = None
        if self.use_bias:
            # Batch norm cancels the bias, so its true gradient is zero. Computing that would cost a pass
            # over the activations, and hand Adam rounding noise to amplify.
            bias = lax.stop_gradient(self.param("bias", nn.initializers.zeros, (self.features,))).astype(like.dtype)

        return convolve(
            inputs, kernel, self.stride, "plain" if self.is_initializing() else self.path, padding, bias, onto
        )


def convolve(
    inputs: jax.Array | Activated,
    kernel: jax.Array,
    stride: int,
    path: ConvolutionPath,
    padding: str | tuple[tuned.Pair, tuned.Pair] = "SAME",
    bias: jax.Array | None = None,
    onto: jax.Array | None = None,
) -> jax.Array:
    """Convolves `[batch, height, width, in]` with a `[size, size, in, out]` kernel, on either path."""
    strides, layouts = (stride, stride), ("NHWC", "HWIO", "NHWC")
    if resolve_path(path, jax.default_backend()) == "tuned":
        return tuned.convolve(inputs, kernel, bias, strides, padding, onto)
    outputs = lax.conv_general_dilated(value_of(inputs), kernel, strides, padding, dimension_numbers=layouts)
    return sum((term for term in (bias, onto) if term is not None), start=outputs)
