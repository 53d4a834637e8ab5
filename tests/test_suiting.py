import dataclasses

import numpy as np
import pytest

from mixmatch_jax import Dataset, UserError, configure
from mixmatch_jax.suiting import suit_to_data
from mixmatch_jax.training.trainer import Trainer
from tests.helpers import Perceptron, small_config


def images(count=100, side=32, channels=3, classes=10):
    one = np.random.default_rng(0).integers(0, 256, (side, side, channels), np.uint8)
    inputs = np.broadcast_to(one, (count, *one.shape))
    return Dataset(inputs, np.arange(count) % classes, inputs[:0], np.arange(0), tuple(map(str, range(classes))))


def test_the_default_preset_follows_the_source(tmp_path):
    presets = [configure(**given).preset for given in ({}, dict(data=tmp_path), dict(data="a.npz"), dict(data="a.csv"))]
    assert presets == ["digits", "pretrained", "scratch", "pretrained"]


def test_settings_follow_the_data():
    small = suit_to_data(configure("scratch"), images(side=8, channels=1, classes=2))
    large = suit_to_data(configure("scratch"), images(count=30_000, side=64, classes=100))
    assert [(config.stages, config.blocks, config.shift, config.flip) for config in (small, large)] == [
        (2, 1, 1, False),
        (4, 2, 6, True),
    ]
    assert large.steps > 10 * small.steps
    assert large.method.unlabeled_weight > small.method.unlabeled_weight


def test_what_the_user_sets_stays():
    config = dataclasses.replace(configure("scratch", shift=4, unlabeled_weight=25), steps=7)
    suited = suit_to_data(config, images(classes=3))
    assert (suited.shift, suited.method.unlabeled_weight, suited.steps) == (4, 25, 7)
    assert suit_to_data(configure("cifar10"), images()) == configure("cifar10")


def test_a_larger_batch_sees_as_many_examples():
    usual, large = (suit_to_data(configure("pretrained", batch_size=size), images()) for size in (64, 256))
    assert (large.steps * 4, large.method) == (usual.steps, usual.method)


def test_a_suited_run_can_be_extended():
    short, long = (suit_to_data(configure("scratch", **steps), images()) for steps in ({}, dict(steps=9000)))
    assert short.identity() == long.identity()


def test_a_class_of_one_example_is_drawn_more_often():
    dataset = Dataset.from_arrays(np.zeros((101, 8, 8)), [0] * 100 + [1])
    trainer = Trainer(small_config(labels=None, balance=0.5), dataset, model=Perceptron(classes=2))
    assert np.bincount(dataset.y_train[trainer.pools.labeled]).tolist() == [100, 10]


def test_frozen_features_cannot_be_augmented():
    with pytest.raises(UserError, match="need --fine_tune"):
        configure("pretrained", flip=True)
