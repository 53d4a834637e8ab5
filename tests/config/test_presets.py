import dataclasses
from typing import ClassVar

import jax
import numpy as np
import pytest

from mixmatch_jax import UserError, configure
from mixmatch_jax.config import Config
from mixmatch_jax.config.papers import BENCHMARKS
from mixmatch_jax.config.presets import PRESETS
from mixmatch_jax.config.resolve import resolve
from mixmatch_jax.config.time_budget import Hardware
from mixmatch_jax.data.corruption import corrupt
from mixmatch_jax.methods import METHODS, MixMatch, Supervised
from mixmatch_jax.settings import AUTO
from mixmatch_jax.training.classifier import Classifier
from mixmatch_jax.training.optimizers import build_optimizer


def resnet18_size():
    size, width_in = 3 * 9 * 64 + 2 * 64, 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        size += 2 * width_in + 9 * width_in * width + 2 * width + 9 * width * width
        size += width_in * width if width != width_in else 0
        width_in = width
    return size + 512 * 10 + 10


@pytest.mark.parametrize(
    ("preset", "size"),
    [("cifar10", 1_469_642), ("cifar10_large", 25_985_290), ("stl10", 5_933_770), ("mixup_cifar10", resnet18_size())],
)
def test_parameter_counts(preset, size):
    config = configure(preset)
    classifier, shape = Classifier.build(config, 10, "cpu"), BENCHMARKS[config.data].example_shape
    variables = jax.eval_shape(lambda: classifier.initialize(jax.random.key(0), shape))
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == size


@pytest.mark.parametrize(
    ("preset", "method", "expected"),
    [
        ("cifar10", "mixmatch", dict(alpha=0.75, unlabeled_weight=75, weight_decay=0.02, ramp_examples=2**20)),
        ("cifar100", "mixmatch", dict(unlabeled_weight=150, weight_decay=0.04, filters=135, labels=10_000)),
        ("svhn", "mixmatch", dict(alpha=0.75, unlabeled_weight=250, flip=False)),
        ("svhn_extra", "mixmatch", dict(alpha=0.25, unlabeled_weight=250, weight_decay=0.02, flip=False)),
        ("stl10", "mixmatch", dict(unlabeled_weight=50, shift=12)),
        ("cifar10", "mean_teacher", dict(unlabeled_weight=50, weight_decay=0.2)),
        ("svhn", "mean_teacher", dict(unlabeled_weight=150, weight_decay=0.02)),
        ("svhn_extra", "mean_teacher", dict(unlabeled_weight=180, weight_decay=0.02)),
        ("svhn_extra", "pi_model", dict(unlabeled_weight=5, weight_decay=0.2)),
        ("cifar10_fixmatch", None, dict(unlabeled_ratio=7, threshold=0.95, operations=3, cutout=0.5, steps=2**20)),
        ("cifar10_freematch", None, dict(threshold_decay=0.999, fairness_weight=0.001, learning_rate=0.03)),
        ("cifar100", "fixmatch", dict(weight_decay=0.001, optimizer="nesterov")),
        ("cifar100", "freematch", dict(weight_decay=0.001, threshold_cap=1)),
        ("svhn", "freematch", dict(weight_decay=0.0005, threshold_cap=0.95)),
        ("mixup_cifar10", None, dict(alpha=1, per_example=False, keep_dominant=False, labels=None, ema_decay=0)),
    ],
)
def test_published_settings(preset, method, expected):
    config = configure(preset, method=method)
    settings = vars(config) | vars(config.method)
    assert {name: settings[name] for name in expected} == expected


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_takes_every_method_and_survives_json(preset):
    for method in METHODS:
        config = configure(preset, method=method)
        assert Config.from_json(config.to_json()) == config


@pytest.mark.parametrize("preset", PRESETS)
def test_an_unchanged_subclass_is_configured_as_its_parent(preset):
    for kind in METHODS.values():
        parent, child = (configure(preset, method=each, batch_size=256) for each in (kind, type("Mine", (kind,), {})))
        assert child.to_json() == parent.to_json() | {"method": "Mine"}


def test_a_subclass_keeps_its_own_defaults_and_adds_to_the_recipe():
    @dataclasses.dataclass(frozen=True)
    class Mine(METHODS["mixmatch"]):
        recipes: ClassVar = {"svhn": dict(learning_rate=0.5)}
        unlabeled_weight: float = 3.0

    config = configure("svhn_extra", method=Mine)
    assert (config.method.unlabeled_weight, config.method.alpha, config.learning_rate) == (3, 0.25, 0.5)


def test_every_recipe_names_a_preset():
    assert {preset for kind in METHODS.values() for preset in kind.recipes} <= PRESETS.keys()


def test_a_methods_field_may_not_shadow_the_runs():
    clashing = dataclasses.make_dataclass("Clashing", [("steps", int, 3)], bases=(Supervised,), frozen=True)
    with pytest.raises(UserError, match="rename its field steps"):
        configure(method=clashing)


def test_the_mixup_papers_sgd():
    optimizer = build_optimizer(configure("mixup_cifar10", steps=8))
    params = {"bias": np.float32(2)}
    state, velocity = optimizer.init(params), 0.0
    for rate in [0.1] * 4 + [0.01] * 2 + [0.001] * 2:
        updates, state = optimizer.update({"bias": np.float32(1e-3)}, state, params)
        velocity = 0.9 * velocity + 1e-3 + 1e-4 * 2
        assert updates["bias"] == pytest.approx(-rate * velocity, rel=1e-5)


def test_fixmatchs_sgd_has_nesterov_momentum_a_cosine_and_decay_on_kernels_alone():
    optimizer = build_optimizer(configure("cifar10_fixmatch"))
    params, gradient = {"kernel": np.float32(2), "bias": np.float32(2)}, {"kernel": 1e-3, "bias": 1e-3}
    state, velocity, pull = optimizer.init(params), 0.0, np.array([1e-3 + 5e-4 * 2, 1e-3])
    for step in range(4):
        updates, state = optimizer.update(gradient, state, params, total_steps=4)
        velocity = 0.9 * velocity + pull
        expected = -0.03 * np.cos(7 * np.pi * step / (16 * 4)) * (pull + 0.9 * velocity)
        np.testing.assert_allclose([updates["kernel"], updates["bias"]], expected, rtol=1e-5)


def test_a_larger_batch_speeds_up_freematchs_averages_and_a_short_run_leaves_its_warm_up():
    config = configure("cifar10_freematch", batch_size=128, steps=20)
    assert config.method.threshold_decay == pytest.approx(0.999**2)
    optimizer, one = build_optimizer(config), {"bias": np.float32(1)}
    assert optimizer.update(one, optimizer.init(one), one)[0]["bias"] == pytest.approx(-0.06 / 2 * 1.9)


def test_muon_evens_out_a_kernels_directions_and_leaves_the_rest_to_adam(rng):
    optimizer = build_optimizer(configure("cifar10_fast", steps=9, weight_decay=0, warm_up_steps=0, learning_rate=1))
    gradient = {"kernel": np.float32(rng.normal(size=(3, 3, 8, 4)) * [1, 2, 4, 8]), "bias": np.float32([1, -9])}
    updates, _ = jax.device_get(jax.jit(optimizer.update)(gradient, optimizer.init(gradient), gradient))
    assert np.linalg.cond(updates["kernel"].reshape(-1, 4)) < 2
    assert updates["bias"][0] < 0
    assert updates["bias"][0] == pytest.approx(-updates["bias"][1], rel=1e-3)


def test_corruption_touches_only_its_share_of_its_rows(digits):
    changed = corrupt(digits, np.arange(1000), share=0.5, seed=1) != digits.y_train
    assert not changed[1000:].any()
    assert 420 < changed.sum() < 480  # A tenth of the 500 draw their own class.
    assert not (corrupt(digits, np.arange(1000), share=0, seed=1) != digits.y_train).any()


def test_a_subclass_checks_numbers_and_never_auto():
    @dataclasses.dataclass(frozen=True)
    class Checked(MixMatch):
        def __post_init__(self):
            assert self.unlabeled_weight > 0

    assert configure("scratch", method=Checked).replace(temperature=0.4).method.unlabeled_weight is AUTO


def test_a_presets_number_is_the_users_own_once_it_is_passed(digits):
    assert resolve(configure("scratch", labels=configure("digits").labels), digits, Hardware("cpu", 1)).labels == 40
