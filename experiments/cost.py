"""Counts the arithmetic of a run without its data, by tracing one step."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from mixmatch_jax import Config
from mixmatch_jax.config.papers import Benchmark
from mixmatch_jax.distributed.collectives import AXIS
from mixmatch_jax.methods import Batch
from mixmatch_jax.training.classifier import Classifier
from mixmatch_jax.training.update import Learner


def run_flops(config: Config, data: Benchmark) -> float:
    """Returns the floating-point operations of training, by direct convolution."""
    same_step = dataclasses.replace(config, labels=None, split_seed=0, corrupt_labels=0, convolution="plain")
    return config.steps * _step_flops(same_step, data)


@functools.cache
def _step_flops(config: Config, data: Benchmark) -> float:
    classifier = Classifier.build(config, data.classes, "cpu")
    learner = Learner.build(config, classifier)
    key, size = jax.random.key(0), config.batch_size
    state = jax.eval_shape(lambda: learner.initial_state(classifier.initialize(key, data.example_shape), data.classes))
    shapes = (
        (size, *data.example_shape),
        (size, data.classes),
        (config.method.unlabeled_views, size * config.method.unlabeled_ratio, *data.example_shape),
    )
    batch = Batch(*(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes))  # type: ignore[arg-type]
    on_one_device = jax.vmap(learner.update, in_axes=None, axis_name=AXIS, axis_size=1)
    lowered: Any = jax.jit(on_one_device).lower(state, batch, jax.eval_shape(lambda: learner.draw(key, size)))
    return float(lowered.cost_analysis()["flops"])
