"""Flax Linen networks. Each maps `[batch, height, width, channels]` images to `[batch, classes]` logits."""

from mixmatch_jax.models.cpu.library import prepare_kernels
from mixmatch_jax.models.cpu.stand_ins import run_tuned
from mixmatch_jax.models.layers.convolution import ConvolutionPath
from mixmatch_jax.models.perceptron import Perceptron
from mixmatch_jax.models.preact_resnet import PreActResNet
from mixmatch_jax.models.whitened_net import WhitenedNet
from mixmatch_jax.models.wide_resnet import WideResNet

NETWORKS = {"wide_resnet": WideResNet, "preact_resnet": PreActResNet, "whitened": WhitenedNet}

__all__ = ["NETWORKS", "ConvolutionPath", "Perceptron", "PreActResNet", "WhitenedNet", "WideResNet"]
__all__ += ["prepare_kernels", "run_tuned"]
