"""Named recipes, each a few overrides of `Config`."""

import dataclasses
from pathlib import PurePath
from typing import Any, NamedTuple

from mixmatch_jax.config import Config
from mixmatch_jax.data.sources import is_folder
from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.large_batches import for_larger_batch
from mixmatch_jax.methods import Method, find_method, method_name
from mixmatch_jax.sizing import SIZED_SETTINGS
from mixmatch_jax.suiting import OPEN_SETTINGS

Settings = dict[str, Any]


class Preset(NamedTuple):
    settings: Settings
    by_method: dict[str, Settings]  # Further overrides, of the configuration or of the method.
    method: str = "mixmatch"
    left_open: tuple[str, ...] = ()  # The settings that `train` suits to the data or to the budget.

    def but(self, by_method: dict[str, Settings] | None = None, **settings: Any) -> "Preset":
        changes = by_method or {}
        merged = {name: self.by_method.get(name, {}) | changes.get(name, {}) for name in self.by_method | changes}
        return Preset(self.settings | settings, merged, self.method, self.left_open)


_FIXMATCH_OPTIMIZER = dict(optimizer="nesterov", learning_rate=0.03, weight_decay=5e-4, schedule="cosine")
# The methods' own defaults are their published CIFAR-10 settings.
_CIFAR10 = Preset(
    dict(data="cifar10", labels=250, validation=1),
    dict(
        mean_teacher=dict(weight_decay=0.2),
        vat=dict(probe=1e-6),
        mixup=dict(alpha=0.5, per_example=True, keep_dominant=True, weight_decay=0.002),
        fixmatch=_FIXMATCH_OPTIMIZER,
        freematch=_FIXMATCH_OPTIMIZER,
    ),
)
_LARGE = _CIFAR10.but(filters=135, weight_decay=0.04, labels=4000)
_SVHN = _CIFAR10.but(
    dict(
        mixmatch=dict(unlabeled_weight=250),
        pi_model=dict(unlabeled_weight=5, weight_decay=0.2),
        mean_teacher=dict(unlabeled_weight=150, weight_decay=0.02),
        pseudo_label=dict(unlabeled_weight=2),
        ssl_mixup=dict(alpha=0.25),
        ict=dict(unlabeled_weight=20, alpha=0.5),
    ),
    data="svhn_cropped",
    flip=False,
)
_MIXUP = Preset(
    dict(data="cifar10", network="preact_resnet", filters=64, stages=4, blocks=2, scaling="standard", border="zero")
    | dict(optimizer="sgd", learning_rate=0.1, schedule="stepped", weight_decay=1e-4, ema_decay=0, batch_size=128)
    | dict(steps=200 * 391, eval_every=391, log_every=391, median_of=10),  # An epoch is 391 steps.
    {},
    method="mixup",
)
# Minutes on two cores. VAT's radius keeps CIFAR-10's change for each pixel.
_SMALL = Preset(dict(filters=16, blocks=1, batch_size=32, learning_rate=0.01, log_every=50), {})
# Supervised training gets the same network and augmentation, with a batch that costs about as much.
_FAST = Preset(
    dict(data="cifar10", labels=250, minutes=10, steps=5000, batch_size=56, shift=3, operations=2, cutout=0.4)
    | dict(network="whitened", filters=64, stages=2, blocks=2, log_every=100, eval_every=500, median_of=1)
    | dict(optimizer="muon", learning_rate=0.02, weight_decay=0.05, schedule="linear", warm_up_steps=20)
    | dict(ema_decay=0.97),
    dict(supervised=dict(batch_size=128, strong_labeled=True, weight_decay=0.1)),
    method="fast_mixmatch",
    left_open=SIZED_SETTINGS,
)

PRESETS = {
    "digits": _SMALL.but(
        dict(mixmatch=dict(unlabeled_weight=25, ramp_examples=16_000), vat=dict(radius=0.87)),
        **dict(data="digits", labels=40, shift=1, flip=False, stages=2, steps=1500, eval_every=50, median_of=5),
    ),
    # For a user's own data. The unlabelled weights are for ten classes. With no alignment, two
    # similar classes can collapse into one. With much, unlabelled data in other shares than the labels is misread.
    "pretrained": Preset(
        dict(
            data="digits",
            backbone="facebook/dinov2-small",
            steps=1500,
            image_size=224,
            shift=0,
            flip=False,
            scaling="standard",
            balance=0.5,
        )
        | dict(
            network="perceptron", filters=256, blocks=1, dropout=0.2, learning_rate=0.001, log_every=50, median_of=1
        ),
        dict(mixmatch=dict(unlabeled_weight=15, alignment=0.2, ramp_examples=32_000)),
        left_open=OPEN_SETTINGS,
    ),
    "scratch": _SMALL.but(
        dict(mixmatch=dict(unlabeled_weight=25, alignment=0.2, ramp_examples=16_000)),
        data="digits",
        steps=1500,
        balance=0.5,
        median_of=1,
    )._replace(left_open=OPEN_SETTINGS),
    "fashion_mnist": _SMALL.but(
        dict(mixmatch=dict(unlabeled_weight=25, ramp_examples=16_000), vat=dict(radius=3)),
        **dict(data="fashion_mnist", labels=250, shift=2, steps=1500, eval_every=250, median_of=3),
    ),
    "cifar10": _CIFAR10,
    "cifar10_fast": _FAST,
    "cifar10_fixmatch": _CIFAR10._replace(method="fixmatch"),
    "cifar10_freematch": _CIFAR10._replace(method="freematch"),
    "cifar10_large": _LARGE,
    "cifar10_ablation": _CIFAR10.but(dict(mixmatch=dict(unlabeled_weight=100, ramp_examples=2048 * 64)), split_seed=3),
    "cifar100": _LARGE.but(dict(mixmatch=dict(unlabeled_weight=150)), data="cifar100", labels=10_000),
    "svhn": _SVHN,
    "svhn_extra": _SVHN.but(
        dict(mixmatch=dict(alpha=0.25), mean_teacher=dict(unlabeled_weight=180)), data="svhn_cropped+extra"
    ),
    "stl10": _CIFAR10.but(dict(mixmatch=dict(unlabeled_weight=50)), data="stl10", labels=1000, stages=4, shift=12),
    "mixup_cifar10": _MIXUP,
    "mixup_cifar100": _MIXUP.but(data="cifar100"),
}


def configure(
    preset: str | None = None, *, method: str | Method | type[Method] | None = None, **overrides: Any
) -> Config:
    """Returns a preset's configuration for a method, with any setting of either overridden.

    Without a preset, a folder as `data` takes `pretrained`, other data `scratch`, and no data `digits`.
    A preset's label count goes with its data: on other data every label is kept, unless `labels` is given.
    A file named after the preset's TFDS set, such as cifar10.npz, counts as that data. A `batch_size` above
    the preset's rescales the settings that are not given, by the rule of `for_larger_batch`.

    >>> config = configure("cifar10", method="mean_teacher", labels=4000, ramp_fraction=0.2)
    >>> config.labels, config.weight_decay, config.method
    (4000, 0.2, MeanTeacher(unlabeled_weight=50.0, ramp_fraction=0.2))
    """
    preset = preset or default_preset(overrides.get("data"))
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    settings, by_method, default_method, openable = PRESETS[preset]
    method = method or default_method
    kind = find_method(method) if isinstance(method, str) else method
    chosen = kind() if isinstance(kind, type) else kind
    method_fields = {field.name for field in dataclasses.fields(chosen)}
    config_fields = {field.name for field in dataclasses.fields(Config)}
    if shared := method_fields & config_fields:
        raise UserError(f"{method_name(chosen)} must rename its field {min(shared)}, which every run already has.")
    for name in overrides.keys() - config_fields - method_fields:
        raise unknown_name(f"setting for {method_name(chosen)}:", name, sorted(config_fields | method_fields))

    settings = settings | by_method.get(method_name(chosen), {})
    if "steps" in overrides:
        if overrides.get("minutes"):
            raise UserError("Give the run's length as --steps or as --minutes, not both.")
        settings["minutes"] = 0
    source = (settings | overrides)["data"]
    is_a_copy = preset != "digits" and PurePath(source).stem.lower() == settings["data"]
    if source != settings["data"] and not is_a_copy:
        settings["labels"] = None
    recipe = Config(**{name: value for name, value in settings.items() if name in config_fields})
    if (batch_size := Config(batch_size=overrides.get("batch_size", 1)).batch_size) > recipe.batch_size:
        optimizer = overrides.get("optimizer", recipe.optimizer)
        settings |= for_larger_batch(dataclasses.replace(recipe, optimizer=optimizer, method=chosen), batch_size)
    if chosen is method:  # An instance already has its settings.
        settings = {name: value for name, value in settings.items() if name not in method_fields}
    settings |= overrides
    method_settings = {name: settings.pop(name) for name in method_fields & settings.keys()}
    config = Config(preset=preset, method=dataclasses.replace(chosen, **method_settings), **settings)
    given = overrides.keys() | (method_fields if chosen is method else set())
    if config.minutes:
        openable = tuple(dict.fromkeys([*openable, "steps", "eval_every"]))
    values = config.to_json() | config.to_json()["method_settings"]
    left_open = tuple((name, values[name]) for name in openable if name in values.keys() - given)
    return dataclasses.replace(config, open_settings=left_open)


def default_preset(source: Any) -> str:
    if source in (None, "digits"):
        return "digits"
    return "pretrained" if is_folder(str(source)) else "scratch"
