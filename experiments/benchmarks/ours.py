"""This package's side of each benchmark, through what users call. Each function returns the `Work` to time."""

import os
import shutil
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from experiments.benchmarks import inputs
from experiments.benchmarks.inputs import Shape
from experiments.benchmarks.race import Work
from mixmatch_jax import Dataset, configure, load, mixup, set_up, train
from mixmatch_jax.data import Scaling, open_source
from mixmatch_jax.models.dinov2 import Backbone
from mixmatch_jax.support.cache import cache_dir
from mixmatch_jax.training.frozen_features import FeatureExtractor
from mixmatch_jax.training.trainer import Trainer


class OwnNetwork(nn.Module):
    """Stock layers, as a user would write them."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        for width in (32, 64, 128):
            for _ in range(2):
                x = nn.relu(nn.BatchNorm(not train)(nn.Conv(width, (3, 3), use_bias=False)(x)))
            x = nn.max_pool(x, (2, 2), (2, 2))
        return nn.Dense(10)(x.mean((1, 2)))


def step(
    settings: dict[str, Any], shape: Shape, classes: int, device: str, own: bool = False, xla_flags: str = ""
) -> Work:
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {xla_flags}".strip()
    jax.config.update("jax_platforms", device)
    set_up(config := configure(**settings, devices=None if device == "cpu" else 1))
    trainer = Trainer(
        config, Dataset.from_arrays(*inputs.images(2000, shape, classes)), model=OwnNetwork() if own else None
    )
    state = trainer.initial_state()

    def take_steps(count: int) -> None:
        nonlocal state
        state, metrics = trainer.advance(state, count)
        if not np.isfinite(metrics["loss"]).all():
            raise ArithmeticError("The loss is not finite, so the timing means nothing.")

    return take_steps


def evaluation(settings: dict[str, Any], shape: Shape, count: int) -> Work:
    set_up(config := configure(**settings))
    trainer = Trainer(config, Dataset.from_arrays(*inputs.images(2000, shape)))
    variables, examples = trainer.initial_state().weights.ema_variables, inputs.images(count, shape)[0]
    return lambda times: [trainer.predictor.probabilities(variables, examples) for _ in range(times)]


def prediction(settings: dict[str, Any], shape: Shape, count: int, size: tuple[int, int], suffix: str) -> Work:
    set_up(config := configure(**settings, method="supervised", steps=1, labels=None))
    train(config, cache_dir() / "run", data=Dataset.from_arrays(*inputs.images(64, shape)), quiet=True)
    run, paths = load(cache_dir() / "run"), sorted(inputs.image_folder(count, size, suffix).glob("*/*"))
    return lambda times: [run.predict_files(paths) for _ in range(times)]


def loading(side: int, count: int, size: tuple[int, int], suffix: str) -> Work:
    folder = str(inputs.image_folder(count, size, suffix))

    def open_afresh() -> None:
        shutil.rmtree(cache_dir() / "folders", ignore_errors=True)
        open_source(folder, image_size=side, hold_out=0, quiet=True)

    return lambda times: [open_afresh() for _ in range(times)]  # type: ignore[func-returns-value]


def features(name: str, count: int) -> Work:
    set_up()
    images, _ = inputs.images(count, (224, 224, 3))
    encoder = FeatureExtractor(Backbone.load(name, images.shape[1:], 224), Scaling.fit(images, "range"))
    return lambda times: [encoder.compute(images) for _ in range(times)]


def mixing(batch: int, shape: Shape) -> Work:
    images, labels = inputs.images(batch, shape)
    rows, keys = jax.device_put((np.float32(images), labels)), list(jax.random.split(jax.random.key(0), 64))

    def mix(times: int) -> None:
        for number in range(times):
            jax.block_until_ready(mixup(keys[number % len(keys)], *rows, alpha=1.0, num_classes=10))

    return mix


def table_fit(estimator: str, rows: int, width: int, layers: int, batch: int, epochs: int) -> Work:
    from mixmatch_jax import tabular

    features, values = inputs.table(rows)
    targets = values if estimator == "MixupRegressor" else values > 0
    model = getattr(tabular, estimator)(
        alpha=0.2, epochs=epochs, hidden_width=width, hidden_layers=layers, batch_size=batch
    )
    return lambda _: model.fit(features, targets)
