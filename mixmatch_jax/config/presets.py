"""Named recipes, and `configure`.

A value comes from the last of these that has one: `Config`'s default, the preset's base, the preset, the method's
own `recipes` for those two, the rescaling for a larger batch, and the caller.
"""

import dataclasses
from pathlib import PurePath
from typing import Any, NamedTuple

from mixmatch_jax.config.batch_scaling import scale_to_batch
from mixmatch_jax.config.config import Config
from mixmatch_jax.data.sources import is_folder, is_vectors
from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.methods import Method, find_method
from mixmatch_jax.settings import AUTO, Default, Settings, settings_of

FROM_DATA = ("steps", "eval_every", "shift", "flip", "stages", "blocks")
FOR_VECTORS = ("scaling", "neighbors", "folds")
FROM_BUDGET = ("filters", "stages", "batch_size")


class Preset(NamedTuple):
    """Overrides of `Config`. The values of its `auto` settings are where the rules of `resolve` start from."""

    settings: Settings
    base: str | None = None
    method: str = "mixmatch"
    auto: tuple[str, ...] = ()


_SMALL = dict(filters=16, blocks=1, batch_size=32, learning_rate=0.01, steps=1500, log_every=50)  # Minutes on a CPU.
_OWN_DATA = dict(data="digits", steps=1500, balance=0.5, log_every=50, median_of=1)

PRESETS = {
    "digits": Preset(
        _SMALL | dict(data="digits", labels=40, shift=1, flip=False, stages=2, eval_every=50, median_of=5)
    ),
    "pretrained": Preset(
        _OWN_DATA
        | dict(backbone="facebook/dinov2-small", image_size=224, shift=0, flip=False, scaling="standard")
        | dict(network="perceptron", filters=256, blocks=1, dropout=0.2, learning_rate=0.001),
        auto=FROM_DATA + FOR_VECTORS,
    ),
    "embeddings": Preset(dict(backbone=""), "pretrained", auto=FROM_DATA + FOR_VECTORS),
    "scratch": Preset(_SMALL | _OWN_DATA, auto=FROM_DATA),
    "fashion_mnist": Preset(_SMALL | dict(data="fashion_mnist", labels=250, shift=2, eval_every=250, median_of=3)),
    "cifar10": Preset(dict(data="cifar10", labels=250, validation=1)),
    "cifar10_fast": Preset(
        dict(data="cifar10", labels=250, minutes=10, steps=5000, batch_size=56, shift=3, operations=2, cutout=0.4)
        | dict(network="whitened", filters=64, stages=2, blocks=2, log_every=100, eval_every=500, median_of=1)
        | dict(optimizer="muon", learning_rate=0.02, weight_decay=0.05, schedule="linear", warm_up_steps=20)
        | dict(ema_decay=0.97),
        method="fast_mixmatch",
        auto=FROM_BUDGET,
    ),
    "cifar10_fixmatch": Preset({}, "cifar10", method="fixmatch"),
    "cifar10_freematch": Preset({}, "cifar10", method="freematch"),
    "cifar10_large": Preset(dict(filters=135, weight_decay=0.04, labels=4000), "cifar10"),
    "cifar10_ablation": Preset(dict(split_seed=3), "cifar10"),
    "cifar100": Preset(dict(data="cifar100", labels=10_000), "cifar10_large"),
    "svhn": Preset(dict(data="svhn_cropped", flip=False), "cifar10"),
    "svhn_extra": Preset(dict(data="svhn_cropped+extra"), "svhn"),
    "stl10": Preset(dict(data="stl10", labels=1000, stages=4, shift=12), "cifar10"),
    "mixup_cifar10": Preset(
        dict(data="cifar10", network="preact_resnet", filters=64, stages=4, blocks=2, scaling="standard", border="zero")
        | dict(optimizer="sgd", learning_rate=0.1, schedule="stepped", weight_decay=1e-4, ema_decay=0, batch_size=128)
        | dict(steps=200 * 391, eval_every=391, log_every=391, median_of=10),  # An epoch is 391 steps.
        method="mixup",
    ),
    "mixup_cifar100": Preset(dict(data="cifar100"), "mixup_cifar10", method="mixup"),
}


def configure(
    preset: str | None = None, *, method: str | Method | type[Method] | None = None, **overrides: Any
) -> Config:
    """Returns a preset's configuration for a method, with any setting of either overridden.

    Args:
        preset: A name in `PRESETS`. Without one, a folder as `data` takes `pretrained`, a file of vectors
            `embeddings`, other data `scratch`, and no data `digits`.
        method: A name, `FILE.py:CLASS` or a class, which takes its recipe for the preset. An instance keeps its fields.
        **overrides: Any setting of `Config` or of the method. A `batch_size` above the preset's rescales the
            others. On other `data` than the preset's, every label is kept unless `labels` is given.

    >>> config = configure("cifar10", method="mean_teacher", labels=4000, ramp_fraction=0.2)
    >>> config.labels, config.weight_decay, config.method
    (4000, 0.2, MeanTeacher(unlabeled_weight=50.0, ramp_fraction=0.2))
    >>> configure("scratch").steps
    AUTO
    """
    overrides = {name: int(value) if isinstance(value, Default) else value for name, value in overrides.items()}
    preset = preset or default_preset(overrides.get("data"))
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    if overrides.get("steps", AUTO) != AUTO and overrides.get("minutes"):
        raise UserError("Give the run's length as --steps or as --minutes, not both.")
    method = method or PRESETS[preset].method
    kind = find_method(method) if isinstance(method, str) else method
    recipe = _recipe(preset, kind() if isinstance(kind, type) else kind, overrides)

    auto = list(PRESETS[preset].auto)
    own = (spec for spec in settings_of(recipe.method) if spec.auto and PRESETS[preset].auto)
    auto += [spec.name for spec in own if "steps" in PRESETS[preset].auto or spec.scales_with == "even_pool"]
    values: Settings = {name: Default(getattr(recipe, name)) for name in ("steps", "eval_every")}
    values |= dict.fromkeys(auto, AUTO)
    if overrides.get("steps", AUTO) == AUTO:
        values["minutes"] = PRESETS[preset].settings.get("minutes", 0)
    if recipe.labels:
        values["labels"] = (
            Default(recipe.labels) if names_presets_data(preset, overrides.get("data", recipe.data)) else None
        )
    if isinstance(kind, Method):
        values |= {field.name: getattr(kind, field.name) for field in dataclasses.fields(kind)}
    return recipe.replace(**values | overrides)


def default_preset(source: Any) -> str:
    """Returns the preset for data that comes without one."""
    if source in (None, "digits"):
        return "digits"
    return "pretrained" if is_folder(str(source)) else "embeddings" if is_vectors(str(source)) else "scratch"


def preset_settings(preset: str) -> Settings:
    """Returns a preset's overrides of `Config`, with those of its bases."""
    return {name: value for ancestor in _lineage(preset) for name, value in PRESETS[ancestor].settings.items()}


def names_presets_data(preset: str, source: Any) -> bool:
    """A file named after the preset's TFDS set, such as cifar10.npz, counts as that set."""
    own = preset_settings(preset)["data"]
    return bool(source == own or (own != "digits" and PurePath(source).stem.lower() == own))


def with_preset_values(config: Config) -> Config:
    """Returns `config` with its preset's own value for each setting that is `AUTO`."""
    if not config.auto_settings:
        return config
    usual = _recipe(config.preset, config.method, config.values).values
    usual |= {name: int(value) for name, value in usual.items() if isinstance(value, Default)}
    return config.replace(**{name: usual[name] for name in config.auto_settings})


def _recipe(preset: str, method: Method, given: Settings) -> Config:
    """Returns the preset for a method, at the given batch size. Its length is in steps, and nothing is `AUTO`."""
    settings = preset_settings(preset)
    settings |= {each.name: each.default for each in dataclasses.fields(method) if getattr(method, each.name) is AUTO}
    recipe = Config(preset=preset, method=method).replace(**settings | method.recipe(_lineage(preset)) | {"minutes": 0})
    batch_size = Config(batch_size=given.get("batch_size", 1)).batch_size
    if batch_size is AUTO or batch_size <= recipe.batch_size:
        return recipe
    return recipe.choose(scale_to_batch(recipe, batch_size, given.get("optimizer", recipe.optimizer)))


def _lineage(preset: str) -> list[str]:
    base = PRESETS[preset].base
    return [*(_lineage(base) if base else []), preset]
