"""Settings that the presets for a user's own data leave open until the data is known."""

import dataclasses
import math
from typing import Any

import numpy as np

from mixmatch_jax.config import Config
from mixmatch_jax.data import UNLABELED, Dataset
from mixmatch_jax.methods import MixMatch

OPEN_SETTINGS = ("steps", "eval_every", "shift", "flip", "stages", "blocks", "unlabeled_weight", "ramp_examples")
_LAST_SIDE = 8  # Stages are added until the feature maps are about this wide.
_MANY_EXAMPLES = 20_000
_EVALUATIONS = 10
_EPOCHS = 20
_LONGEST = 12  # Times the preset's length.
_FINE_TUNING_SHARE = 0.1


def open_names(config: Config) -> set[str]:
    """A setting that was given, or has been replaced since `configure`, is not open."""
    current = config.to_json() | config.to_json()["method_settings"]
    return {name for name, placeholder in config.open_settings if current.get(name) == placeholder}


def suit_to_data(config: Config, dataset: Dataset) -> Config:
    """Fills in the open settings."""
    if not (still_open := open_names(config)):
        return config
    labeled = int(np.sum(dataset.y_train != UNLABELED))
    examples = _EPOCHS * (len(dataset.y_train) if config.method.unlabeled_views else labeled)

    def length(wanted: float, fewest: int) -> int:
        """The preset's own value is the fewest, and has been rescaled for a larger batch."""
        return math.ceil(np.clip(wanted, fewest, _LONGEST * fewest) * (_FINE_TUNING_SHARE if config.fine_tune else 1))

    steps = length(round(examples / config.batch_size, -1), config.steps) if "steps" in still_open else config.steps
    settings: dict[str, Any] = {"steps": steps, "eval_every": _evaluation_period(config, steps)}
    settings |= _for_images(config, dataset)
    method = config.method
    if isinstance(method, MixMatch):
        # The unlabelled loss is a mean over classes. The ramp ignores a given length, so that a run can be extended.
        weight = method.unlabeled_weight * len(dataset.class_names) / 10
        suited: dict[str, Any] = {
            "unlabeled_weight": weight,
            "ramp_examples": length(examples / 3, method.ramp_examples),
        }
        method = dataclasses.replace(method, **{name: suited[name] for name in still_open & suited.keys()})
    settings = {name: settings[name] for name in still_open & settings.keys()}
    return dataclasses.replace(config, method=method, open_settings=(), **settings)


def _evaluation_period(config: Config, steps: int) -> int:
    return max(steps // _EVALUATIONS // config.log_every, 1) * config.log_every


def _for_images(config: Config, dataset: Dataset) -> dict[str, Any]:
    if dataset.x_train.ndim != 4 or (config.backbone and not config.fine_tune):
        return {}
    side = min(dataset.x_train.shape[1:3])
    sample = dataset.x_train[:: -(-len(dataset.x_train) // 100)]
    # Grey images are often writing or scans, whose mirror image is something else.
    augmentation = {"shift": round(side / 10), "flip": bool((sample != sample[..., :1]).any())}
    if config.network == "perceptron":
        return augmentation
    stages = int(np.clip(1 + round(math.log2(side / _LAST_SIDE)), 2, 5))
    return augmentation | {"stages": stages, "blocks": 1 if len(dataset.y_train) < _MANY_EXAMPLES else 2}
