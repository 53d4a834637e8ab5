"""Named recipes, each a few overrides of `Config`."""

import dataclasses
from typing import Any, NamedTuple

from mixmatch_jax.config import Config
from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.methods import METHODS, Method, method_name


class Preset(NamedTuple):
    settings: dict[str, Any]
    by_method: dict[str, dict[str, Any]]  # Further overrides, of the configuration or of the method.


PRESETS = {
    "digits": Preset(
        dict(data="digits", labels=40, shift=1, flip=False, filters=16, stages=2, blocks=1, batch_size=32)
        | dict(steps=1500, learning_rate=0.01, log_every=50, eval_every=50),
        {"mixmatch": dict(unlabeled_weight=25, ramp_examples=16_000)},
    ),
    "cifar10": Preset(dict(data="cifar10", labels=250, validation=1), {}),
}


def configure(preset: str = "digits", *, method: str | Method | type[Method] = "mixmatch", **overrides: Any) -> Config:
    """Returns a preset's configuration for a method, with any setting of either overridden.

    A preset's label count goes with its data: on other data every label is kept, unless `labels` is given.

    >>> config = configure("cifar10", labels=4000, temperature=0.25)
    >>> config.labels, config.method.temperature
    (4000, 0.25)
    """
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    if isinstance(method, str) and method not in METHODS:
        raise unknown_name("method", method, METHODS)
    settings, by_method = PRESETS[preset]
    kind = METHODS[method] if isinstance(method, str) else method
    chosen = kind() if isinstance(kind, type) else kind
    method_fields = {field.name for field in dataclasses.fields(chosen)}
    config_fields = {field.name for field in dataclasses.fields(Config)}
    if shared := method_fields & config_fields:
        raise UserError(f"{method_name(chosen)} must rename its field {min(shared)}, which every run already has.")
    for name in overrides.keys() - config_fields - method_fields:
        raise unknown_name(f"setting for {method_name(chosen)}:", name, sorted(config_fields | method_fields))

    settings = settings | by_method.get(method_name(chosen), {})
    if chosen is method:  # An instance already has its settings.
        settings = {name: value for name, value in settings.items() if name not in method_fields}
    if overrides.get("data", settings["data"]) != settings["data"]:
        settings["labels"] = None
    settings |= overrides
    method_settings = {name: settings.pop(name) for name in method_fields & settings.keys()}
    return Config(method=dataclasses.replace(chosen, **method_settings), **settings)
