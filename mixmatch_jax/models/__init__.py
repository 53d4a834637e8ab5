"""Flax Linen networks. A model maps `(images, train: bool)` to logits."""

from mixmatch_jax.models.convolution import Conv, ConvolutionPath
from mixmatch_jax.models.wide_resnet import WideResNet

__all__ = ["Conv", "ConvolutionPath", "WideResNet"]
