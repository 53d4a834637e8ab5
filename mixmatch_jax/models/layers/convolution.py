"""The networks' convolution. It is XLA's own, unless the model is run by `run_tuned`."""

from typing import Literal

import flax.linen as nn
import jax
from jax import lax

from mixmatch_jax.models.layers.activation import Activated, raw_array, value_of
from mixmatch_jax.models.layers.normalization import Summed

ConvolutionPath = Literal["auto", "plain", "tuned"]


class Conv(nn.Module):
    """A square convolution that keeps the size but for its stride, for use in front of batch norm."""

    features: int
    size: int = 3
    stride: int = 1
    centered: bool = False  # Pad both sides alike, as PyTorch does. SAME padding pads the far side more.
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.variance_scaling(2.0, "fan_out", "normal")

    @nn.compact
    def __call__(self, inputs: jax.Array | Activated, onto: jax.Array | None = None) -> Summed:
        """Returns the convolution, plus `onto` if given, which saves the tuned path a pass over memory."""
        like = raw_array(inputs)
        shape = (self.size, self.size, like.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape).astype(like.dtype)
        margin = (self.size // 2, self.size // 2)
        bias = None
        if self.use_bias:
            # Batch norm cancels the bias, so its true gradient is zero. Computing that would cost a pass
            # over the activations, and hand Adam rounding noise to amplify.
            bias = lax.stop_gradient(self.param("bias", nn.initializers.zeros, (self.features,))).astype(like.dtype)
        return Convolve(self.stride, (margin, margin) if self.centered else "SAME")(inputs, kernel, bias, onto)


class Convolve(nn.Module):
    """Convolves `[batch, height, width, in]` with a given `[size, size, in, out]` kernel."""

    stride: int = 1
    padding: str | tuple[tuple[int, int], tuple[int, int]] = "SAME"

    def __call__(
        self,
        inputs: jax.Array | Activated,
        kernel: jax.Array,
        bias: jax.Array | None = None,
        onto: jax.Array | None = None,
    ) -> Summed:
        strides, layouts = (self.stride, self.stride), ("NHWC", "HWIO", "NHWC")
        outputs = lax.conv_general_dilated(value_of(inputs), kernel, strides, self.padding, dimension_numbers=layouts)
        return Summed.of(sum((term for term in (bias, onto) if term is not None), start=outputs))
