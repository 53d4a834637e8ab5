"""A Linen model, with the way that it is run on one platform."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mixmatch_jax.config import Config
from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.distributed.collectives import gather_shards, local_shard
from mixmatch_jax.methods import Output
from mixmatch_jax.models import NETWORKS, Perceptron, prepare_kernels, run_tuned
from mixmatch_jax.models.dinov2 import Backbone
from mixmatch_jax.models.vision_transformer import FineTuned
from mixmatch_jax.training.global_layers import GlobalLayers

Variables = dict[str, PyTree]


@dataclasses.dataclass(frozen=True)
class Classifier:
    """It maps scaled `[batch, ...]` inputs to float32 `[batch, classes]` logits."""

    model: nn.Module
    tuned: bool = False  # Whether its convolutions take the tuned CPU path.
    float32: bool = True

    @classmethod
    def build(
        cls,
        config: Config,
        num_classes: int,
        platform: str,
        model: nn.Module | None = None,
        backbone: Backbone | None = None,
    ) -> "Classifier":
        """Settles precision and the convolution path, and builds the network unless one is given."""
        tuned = platform == "cpu" and config.convolution != "plain"
        float32_by_default = platform == "cpu" or config.method.needs_float32
        float32 = float32_by_default if config.precision == "auto" else config.precision == "float32"
        dtype = jnp.float32 if float32 else jnp.bfloat16
        if model is None and config.network == "perceptron":
            model = Perceptron(num_classes, config.filters, config.blocks, config.dropout, dtype)
        elif model is None:
            model = NETWORKS[config.network](num_classes, config.filters, config.stages, config.blocks, dtype)
            if tuned:
                prepare_kernels()
        if backbone and config.fine_tune:
            model = FineTuned(backbone.model.clone(dtype=dtype), model)
        return cls(model, tuned, float32)

    def initialize(self, key: jax.Array, example_shape: tuple[int, ...]) -> Variables:
        return dict(self.model.init(key, jnp.zeros((1, *example_shape)), train=False))

    def infer(self, variables: Variables, inputs: jax.Array) -> jax.Array:
        """Returns logits in inference mode."""
        return jnp.asarray(self._apply(variables, inputs, train=False), jnp.float32)

    def train_passes(
        self, variables: Variables, passes: jax.Array, key: jax.Array, adjust_decay: Callable[[float], jax.Array]
    ) -> Output:
        """Runs this device's shard of `[passes, batch, ...]` as one batch, and returns every example's logits."""
        example_numbers = local_shard(jnp.arange(passes.shape[0] * passes.shape[1]).reshape(passes.shape[:2]))
        inputs = local_shard(passes).reshape(-1, *passes.shape[2:])
        statistics = [collection for collection in variables if collection != "params"]
        with nn.intercept_methods(GlobalLayers(example_numbers, adjust_decay)):
            logits, updated = self._apply(variables, inputs, train=True, mutable=statistics, rngs=key)
        return Output(gather_shards(logits.astype(jnp.float32).reshape(*example_numbers.shape, -1)), dict(updated))

    def _apply(self, variables: Variables, inputs: jax.Array, **options: Any) -> Any:
        apply = functools.partial(self.model.apply, variables, inputs, **options)
        # Accelerators otherwise round float32 operands to 10 or 7 bits.
        with jax.default_matmul_precision("highest") if self.float32 else contextlib.nullcontext():
            return run_tuned(apply) if self.tuned else apply()

    def trace(self, variables: Any, example_shape: tuple[int, ...]) -> Any:
        """Returns the jaxpr of inference on one example."""
        return jax.make_jaxpr(self.infer)(variables, jnp.zeros((1, *example_shape)))
