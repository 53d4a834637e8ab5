"""Decides every setting that is `AUTO`, and says why. It reads no file and no clock."""

import math
from collections.abc import Iterator

import numpy as np

from mixmatch_jax.config.config import Config
from mixmatch_jax.config.papers import BENCHMARKS
from mixmatch_jax.config.presets import PRESETS, names_presets_data, preset_settings, with_preset_values
from mixmatch_jax.config.time_budget import Hardware, Timing, fit_length, size_network
from mixmatch_jax.data import UNLABELED, Dataset
from mixmatch_jax.settings import Choice, Default, Settings, settings_of

_LAST_SIDE = 8  # Stages are added until the feature maps are about this wide.
_MANY_EXAMPLES = 20_000
_EVALUATIONS = 10
_EPOCHS = 20
_LONGEST = 12  # Times the preset's length.
_FINE_TUNING_SHARE = 0.1
_HEAD_SHARE = 8 / 15  # Of the preset's lengths.
_NARROWEST_EMBEDDING = 32  # In fewer dimensions, a vector's length is too much of it to lose.
_NEIGHBORS = 20
_FOLDS = 4
_EVEN = 1.25  # The largest class over the smallest.


def resolve(
    config: Config, dataset: Dataset, hardware: Hardware, stored: Settings | None = None, timing: Timing | None = None
) -> Config:
    """Returns the configuration that will be trained, with a reason for each value in its `choices`.

    Args:
        config: What was asked for.
        dataset: The data that it will train on.
        hardware: The devices that a time budget will be spent on.
        stored: What an earlier start chose, perhaps on other devices or in another release. The run keeps that.
        timing: How fast a trial went. A new timed run's length stays `AUTO` until that is known.
    """
    usual, auto, stored = with_preset_values(config), config.auto_settings, stored or {}
    if config.minutes and "steps" not in auto and config.steps != stored.get("steps"):
        return resolve(config.choose([Choice("minutes", 0.0, "the length is given in steps")]), dataset, hardware)

    # Of several rules for one setting, the last holds.
    rules = [Choice(name, usual.values[name], "the preset's") for name in auto]
    rules += [*_for_length(usual, dataset, auto), *_for_images(usual, dataset), *size_network(usual, hardware)]
    rules += [*_for_vectors(usual, dataset), *_for_pool(usual, dataset)]
    now = {choice.name: choice.value for choice in rules} if not config.minutes else {}
    rules += [Choice(name, value, "as when the run began") for name, value in stored.items() if now.get(name) != value]
    chosen = {choice.name: choice for choice in rules if choice.name in auto or choice.name in stored}
    if config.minutes and "steps" not in stored:
        chosen = {name: choice for name, choice in chosen.items() if name not in ("steps", "eval_every")}
        chosen |= {each.name: each for each in fit_length(config.choose(chosen.values()), timing)} if timing else {}
    changed = (choice for choice in chosen.values() if choice.value != config.values[choice.name])
    return config.choose([*_for_labels(config, dataset), *changed])


def _for_labels(config: Config, dataset: Dataset) -> Iterator[Choice]:
    """A preset's label count goes with its own data. Arrays have no name, so they are known by their sizes."""
    if not isinstance(config.labels, Default):
        return
    own, known = preset_settings(config.preset)["data"], int(np.sum(dataset.y_train != UNLABELED))
    sizes = dataset.x_train.shape[1:], len(dataset.class_names), len(dataset.y_train)
    if names_presets_data(config.preset, config.data) if config.data else BENCHMARKS[own].fits(*sizes):
        yield Choice("labels", config.labels, f"the preset's count for {own}. --labels all keeps all {known:,}")
    else:
        yield Choice("labels", None, f"all {known:,} are kept, as the preset's {config.labels:,} are for {own}")


def _for_length(usual: Config, dataset: Dataset, auto: list[str]) -> Iterator[Choice]:
    """The preset's own lengths are the shortest."""
    count, known = len(dataset.y_train), int(np.sum(dataset.y_train != UNLABELED))
    # A small network on vectors settles soon, however large the pool, and then only grows surer of its mistakes.
    is_head = "folds" in PRESETS.get(usual.preset, PRESETS["cifar10"]).auto and _are_vectors(usual, dataset)
    count = min(usual.labels or known, known) if is_head else count if usual.method.unlabeled_views else known
    share, classes = _FINE_TUNING_SHARE if usual.fine_tune else 1, len(dataset.class_names)

    def length(name: str, wanted: float, what: str) -> Choice:
        least = round(usual.values[name] * (_HEAD_SHARE if is_head else 1))
        reason = f"{what} of {count:,} {'labelled ' * is_head}examples, kept within {least:,} to {_LONGEST * least:,}"
        reason += ", and a tenth of that to fine-tune" * usual.fine_tune
        return Choice(name, math.ceil(np.clip(wanted, least, _LONGEST * least) * share), reason)

    yield (steps := length("steps", round(_EPOCHS * count / usual.batch_size, -1), f"{_EPOCHS} epochs"))
    periods = (steps.value if "steps" in auto else usual.steps) // _EVALUATIONS // usual.log_every
    yield Choice("eval_every", max(periods, 1) * usual.log_every, "about a tenth of the run")
    for spec in settings_of(usual.method):
        if spec.scales_with == "data":  # It ignores a given length, so that a run can be extended.
            yield length(spec.name, _EPOCHS * count / 3, f"a third of {_EPOCHS} epochs")
        elif spec.scales_with == "classes":
            weight = usual.values[spec.name]
            yield Choice(spec.name, weight * classes / 10, f"{weight:g} for 10 classes, and there are {classes:,}")


def _for_images(usual: Config, dataset: Dataset) -> Iterator[Choice]:
    if dataset.x_train.ndim != 4 or usual.frozen_backbone:
        return
    side, count = min(dataset.x_train.shape[1:3]), len(dataset.x_train)
    sample = dataset.x_train[:: -(-count // 100)]
    in_color = bool((sample != sample[..., :1]).any())
    yield Choice("shift", round(side / 10), f"a tenth of the images' side of {side}")
    yield Choice("flip", in_color, "the images are in colour" if in_color else "grey images are often writing or scans")
    if usual.network != "perceptron":
        yield Choice("blocks", 1 + (count >= _MANY_EXAMPLES), f"2 from {_MANY_EXAMPLES:,} images, and else 1")
    if usual.network not in ("perceptron", "whitened"):
        stages = int(np.clip(1 + round(math.log2(side / _LAST_SIDE)), 2, 5))
        yield Choice("stages", stages, f"2 to 5, for feature maps about {_LAST_SIDE} wide")


def _for_vectors(usual: Config, dataset: Dataset) -> Iterator[Choice]:
    if not _are_vectors(usual, dataset):
        return
    if usual.frozen_backbone or dataset.x_train.shape[1] >= _NARROWEST_EMBEDDING:
        yield Choice("scaling", "unit", "embeddings are compared by their direction")
    if usual.method.unlabeled_views:
        yield Choice("neighbors", _NEIGHBORS, "a linear model on smoothed vectors votes with the network")
    yield Choice("folds", _FOLDS, "to estimate the error and to calibrate the confidence")


def _for_pool(usual: Config, dataset: Dataset) -> Iterator[Choice]:
    """A benchmark hides labels that it has, so its pool's class shares are known. A real pool's are not."""
    sizes = np.bincount(dataset.y_train + 1, minlength=1 + len(dataset.class_names))
    is_even = not sizes[0] and sizes[1:].max() <= _EVEN * sizes[1:].min()
    for spec in (spec for spec in settings_of(usual.method) if spec.scales_with == "even_pool"):
        if is_even:
            yield Choice(spec.name, usual.values[spec.name], "every example's class is known, and the classes are even")
        else:
            yield Choice(spec.name, spec.type(0), "the pool may be skewed")


def _are_vectors(usual: Config, dataset: Dataset) -> bool:
    return usual.frozen_backbone or dataset.x_train.ndim == 2
