import dataclasses
import json
import re

import numpy as np
import pytest

from mixmatch_jax import AUTO, Dataset, UserError, configure, train
from mixmatch_jax.config.resolve import resolve
from mixmatch_jax.config.time_budget import Hardware
from mixmatch_jax.methods import METHODS
from mixmatch_jax.training.trainer import Trainer
from tests.helpers import Perceptron, small_config


def images(count=100, side=32, channels=3, classes=10):
    one = np.random.default_rng(0).integers(0, 256, (side, side, channels), np.uint8)
    inputs = np.broadcast_to(one, (count, *one.shape))
    return Dataset(inputs, np.arange(count) % classes, inputs[:0], np.arange(0), tuple(map(str, range(classes))))


def resolved(config, dataset):
    return resolve(config, dataset, Hardware("cpu", 2))


def test_the_default_preset_follows_the_source(tmp_path):
    presets = [configure(**given).preset for given in ({}, dict(data=tmp_path), dict(data="a.npz"), dict(data="a.csv"))]
    assert presets == ["digits", "pretrained", "scratch", "pretrained"]


def test_settings_follow_the_data():
    small = resolved(configure("scratch"), images(side=8, channels=1, classes=2))
    large = resolved(configure("scratch"), images(count=30_000, side=64, classes=100))
    assert [(config.stages, config.blocks, config.shift, config.flip) for config in (small, large)] == [
        (2, 1, 1, False),
        (4, 2, 6, True),
    ]
    assert large.steps > 10 * small.steps
    assert large.method.unlabeled_weight > small.method.unlabeled_weight


def test_what_the_user_sets_stays():
    config = dataclasses.replace(configure("scratch", shift=4, unlabeled_weight=25), steps=7)
    chosen = resolved(config, images(classes=3))
    assert (chosen.shift, chosen.method.unlabeled_weight, chosen.steps) == (4, 25, 7)
    assert resolved(configure("cifar10"), images()) == configure("cifar10")


def test_a_value_that_equals_the_presets_still_counts_as_given():
    config = configure("scratch")
    assert config.steps is config.method.unlabeled_weight is AUTO
    chosen = resolved(config.replace(steps=1500, unlabeled_weight=25), images(count=30_000, classes=3))
    assert (chosen.steps, chosen.method.unlabeled_weight) == (1500, 25)
    assert not {"steps", "unlabeled_weight"} & {choice.name for choice in chosen.choices}


@pytest.mark.parametrize("preset", ["scratch", "pretrained"])
@pytest.mark.parametrize("method", METHODS)
def test_nothing_stays_auto_and_every_choice_has_its_reason(preset, method):
    config = configure(preset, method=method)
    chosen = resolved(config, images())
    assert not chosen.auto_settings
    assert {choice.name for choice in chosen.choices if choice.reason} == set(config.auto_settings)
    assert resolved(chosen, images()) == chosen


def test_a_run_prints_and_saves_what_it_chose_or_rescaled(tmp_path, digits, capsys):
    config = configure("scratch", steps=1, batch_size=64, ema_decay=0.9, devices=1)
    train(config, tmp_path, data=digits, model=Perceptron())
    printed = capsys.readouterr().err
    assert "  learning_rate = 0.01414: rescaled from 0.01 for a batch 2 times the preset's" in printed
    assert "  shift = 1: a tenth of the images' side of 8" in printed
    assert not re.search("  (ema_decay|steps) =", printed)
    assert "grey" in json.loads((tmp_path / "config.json").read_text())["choices"]["flip"]


def test_a_larger_batch_sees_as_many_examples():
    usual, large = (resolved(configure("pretrained", batch_size=size), images()) for size in (64, 256))
    assert (large.steps * 4, large.method) == (usual.steps, usual.method)


def test_a_resolved_run_can_be_extended():
    short, long = (resolved(configure("scratch", **steps), images()) for steps in ({}, dict(steps=9000)))
    assert short.identity() == long.identity()


def test_a_class_of_one_example_is_drawn_more_often():
    dataset = Dataset.from_arrays(np.zeros((101, 8, 8)), [0] * 100 + [1])
    trainer = Trainer(small_config(labels=None, balance=0.5), dataset, model=Perceptron(classes=2))
    assert np.bincount(dataset.y_train[trainer.pools.labeled]).tolist() == [100, 10]


def test_frozen_features_cannot_be_augmented():
    with pytest.raises(UserError, match="need --fine_tune"):
        configure("pretrained", flip=True)
