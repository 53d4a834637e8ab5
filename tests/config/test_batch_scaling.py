import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixmatch_jax import configure
from mixmatch_jax.training.optimizers import build_optimizer
from mixmatch_jax.training.trainer import Trainer
from tests.helpers import Perceptron, flat, small_config


@given(st.sampled_from(["cifar10", "cifar100", "mixup_cifar10"]), st.integers(129, 8192))
def test_everything_moves_as_fast_for_each_example(preset, batch_size):
    def for_each_example(config):
        paces = config.learning_rate * config.weight_decay, np.log(config.ema_decay or 1), config.statistics_pace
        return [pace / config.batch_size for pace in paces]

    recipe, large = configure(preset), configure(preset, batch_size=batch_size)
    assert for_each_example(large) == pytest.approx(for_each_example(recipe))
    assert 0 <= large.steps * batch_size - recipe.steps * recipe.batch_size < batch_size
    assert large.method == recipe.method


def test_given_settings_and_smaller_batches_are_left_alone():
    assert configure("cifar10", batch_size=1024, learning_rate=0.002).learning_rate == 0.002
    assert configure("cifar10", batch_size=32).identity() == configure("cifar10").identity() | {"batch_size": 32}


def test_sgd_warms_up_to_its_larger_rate():
    config = configure("mixup_cifar10", batch_size=1024, weight_decay=0)
    optimizer, one = build_optimizer(config), np.float32(1)
    assert (config.learning_rate, config.warm_up_steps) == (0.8, 244)
    assert optimizer.update(one, optimizer.init(one), one)[0] == pytest.approx(-0.8 / 244)


@pytest.mark.slow
def test_the_pace_reaches_batch_norm(digits):
    def moved(pace):
        trainer = Trainer(small_config(statistics_pace=pace, warm_up_averages=False), digits, model=Perceptron())
        state, _ = trainer.advance(trainer.initial_state(), 1)
        return flat(state.weights.statistics["batch_stats"]["BatchNorm_0"]["mean"])

    np.testing.assert_allclose(moved(100), moved(1) * (1 - 0.999**100) / 0.001, rtol=1e-3)
