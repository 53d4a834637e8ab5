"""Flax Linen networks. A model maps `(images, train: bool)` to logits."""

from mixmatch_jax.models.convolution import Conv, ConvolutionPath
from mixmatch_jax.models.perceptron import Perceptron
from mixmatch_jax.models.preact_resnet import PreActResNet
from mixmatch_jax.models.whitened_net import WhitenedNet
from mixmatch_jax.models.wide_resnet import WideResNet

NETWORKS = {"wide_resnet": WideResNet, "preact_resnet": PreActResNet, "whitened": WhitenedNet}

__all__ = ["NETWORKS", "Conv", "ConvolutionPath", "Perceptron", "PreActResNet", "WhitenedNet", "WideResNet"]
