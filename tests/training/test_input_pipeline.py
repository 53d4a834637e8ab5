import jax
import numpy as np
import pytest

from mixmatch_jax import Dataset
from mixmatch_jax.training.trainer import Trainer
from tests.helpers import Perceptron, small_config


def first_batch(dataset, **settings):
    """Returns the labelled rows and each view, with the examples that they were made from."""
    config = small_config(method="fixmatch", unlabeled_ratio=3, shift=0, **settings)
    trainer = Trainer(config, dataset, model=Perceptron())

    def make(_, pools):
        sampled = trainer.train_step.pipeline.draw(jax.random.key(0), np.int32(0), pools)
        return trainer.train_step.pipeline.batch(pools, sampled), sampled

    batch, sampled = jax.device_get(trainer.devices.run_everywhere(make)(np.float32(0), trainer.pools))
    sources = [
        trainer.scaling(dataset.x_train[rows]) for rows in (sampled.labeled, sampled.unlabeled, sampled.unlabeled)
    ]
    return [batch.labeled, *batch.unlabeled], sources


def are_changed(parts, sources):
    return [not np.allclose(part, source, atol=1e-6) for part, source in zip(parts, sources, strict=True)]


@pytest.mark.parametrize("strong_labeled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_only_strong_rows_are_distorted_and_each_comes_from_its_own_example(digits, strong_labeled):
    parts, sources = first_batch(digits, operations=0, strong_labeled=strong_labeled, devices=2)
    assert [len(part) for part in parts] == [16, 48, 48]
    assert are_changed(parts, sources) == [strong_labeled, False, True]
    for part, source in zip(parts, sources, strict=True):
        assert np.all((np.abs(part - source) < 0.01) | (np.abs(part) < 0.01))  # Its source, or Cutout's grey.


def test_rows_that_are_not_images_are_left_alone(digits):
    table = Dataset.from_arrays(digits.x_train.reshape(-1, 64), digits.y_train)
    assert not any(are_changed(*first_batch(table)))
