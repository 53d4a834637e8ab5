import dataclasses

import jax
import numpy as np
import pytest

from mixmatch_jax import UserError
from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.support.error_rate import ErrorRate
from mixmatch_jax.training.evaluation import BatchedMap, Predictor
from mixmatch_jax.training.optimizers import build_optimizer
from mixmatch_jax.training.trainer import Trainer
from tests.helpers import TINY_NETWORK, Perceptron, flat, small_config


def trained(digits, count, **settings):
    trainer = Trainer(small_config(**settings), digits, model=Perceptron())
    return trainer, *trainer.advance(trainer.initial_state(), count)


@pytest.fixture(scope="module")
def short_run(digits):
    return trained(digits, 200)


@pytest.mark.parametrize(("batch_size", "steps", "ramp_steps"), [(16, 20, 8), (32, 20, 4), (16, 5000, 8)])
def test_the_ramp_counts_examples_whatever_the_runs_length(digits, batch_size, steps, ramp_steps):
    *_, metrics = trained(digits, 10, batch_size=batch_size, steps=steps, ramp_examples=128, unlabeled_weight=8)
    np.testing.assert_allclose(metrics["unlabeled_weight"], np.minimum(np.arange(10) / ramp_steps, 1) * 8)


def test_a_short_run_reports_what_its_live_weights_have_learned(digits, short_run):
    trainer, state, _ = short_run
    live = ErrorRate.of(
        trainer.predictor.probabilities(state.weights.live_variables, digits.x_test), digits.y_test
    ).percent
    assert live < 30
    assert trainer.evaluate(state)["test_error"].percent < live + 3
    lagging, lagging_state, _ = trained(digits, 200, warm_up_averages=False)
    assert lagging.evaluate(lagging_state)["test_error"].percent > live + 10


def test_training_error_is_scored_on_clean_inputs(digits, short_run):
    trainer, state, _ = short_run
    rows = trainer.split.labeled
    logits = Perceptron().apply(state.weights.ema_variables, trainer.scaling(digits.x_train[rows]), train=False)
    assert trainer.evaluate(state)["labeled_error"].percent == pytest.approx(
        100 * np.mean(logits.argmax(1) != digits.y_train[rows])
    )


@pytest.mark.parametrize("devices", [1, 3, 8])
def test_evaluation_counts_each_example_once(digits, short_run, devices):
    trainer, state, _ = short_run
    variables = jax.device_get(state.weights.ema_variables)
    predictor = Predictor(trainer.learner.classifier, trainer.scaling, Devices(jax.devices()[:devices]))
    expected = jax.nn.softmax(Perceptron().apply(variables, trainer.scaling(digits.x_train), train=False))
    for count in (0, 1, 513, 1297):
        np.testing.assert_allclose(
            predictor.probabilities(variables, digits.x_train[:count]), expected[:count], atol=1e-5
        )


def test_a_short_last_batch_needs_no_second_program(digits):
    def rows_traced(*counts):
        traced = []
        mapper = BatchedMap(lambda _, rows: traced.append(len(rows)) or rows, Devices(jax.devices()[:2]))
        for count in counts:
            np.testing.assert_array_equal(mapper(0, digits.x_train[:count]), digits.x_train[:count].reshape(count, -1))
        return traced

    assert rows_traced(1297, 1, 700) == [512]
    assert rows_traced(1, 3, 1297, 2) == [1, 512]


def test_guessing_neither_reads_nor_changes_running_statistics(digits):
    trainer = Trainer(small_config(), digits, model=Perceptron())
    update = trainer.devices.run_everywhere(trainer.learner.update)
    pipeline, key = trainer.train_step.pipeline, jax.random.key(0)
    batch = jax.jit(lambda pools: pipeline.batch(pools, pipeline.draw(key, np.int32(0), pools)))(trainer.pools)
    unmixed = trainer.learner.draw(key, 16)
    unmixed = unmixed._replace(method=unmixed.method._replace(weights=np.ones(48)))
    _, outcome = update(trainer.initial_state(), batch, unmixed)

    state = trainer.initial_state()
    other_statistics = jax.tree.map(lambda leaf: leaf + 3, state.weights.statistics)
    _, other = update(state._replace(weights=state.weights._replace(statistics=other_statistics)), batch, unmixed)
    np.testing.assert_array_equal(other.guess, outcome.guess)

    # Interleaving keeps the first five rows of each view out of the pass that moves the statistics.
    _, other = update(trainer.initial_state(), batch._replace(unlabeled=batch.unlabeled.at[:, :5].set(0)), unmixed)
    assert np.abs(other.guess - outcome.guess).max() > 0.01
    np.testing.assert_array_equal(flat(other.statistics), flat(outcome.statistics))


def test_hidden_labels_never_reach_the_weights(digits, short_run):
    trainer, state, _ = short_run
    labels = np.full_like(digits.y_train, -1)
    labels[trainer.split.labeled] = digits.y_train[trainer.split.labeled]
    _, blind_state, _ = trained(dataclasses.replace(digits, y_train=labels), 200, labels=None)
    np.testing.assert_array_equal(flat(blind_state.weights), flat(state.weights))


def test_only_kernels_shrink():
    optimizer = build_optimizer(small_config(learning_rate=0.002, weight_decay=0.02))
    params = {"layer": {"kernel": np.float32(1), "bias": np.float32(1)}}
    updates, _ = optimizer.update(jax.tree.map(np.zeros_like, params), optimizer.init(params), params)
    assert updates == {"layer": {"kernel": pytest.approx(-4e-5), "bias": 0}}


@pytest.mark.slow
def test_bfloat16_agrees_with_float32_and_keeps_float32_state(digits):
    losses = {}
    for precision in ("float32", "bfloat16"):
        trainer = Trainer(small_config(precision=precision, convolution="plain", **TINY_NETWORK), digits)
        state, metrics = trainer.advance(trainer.initial_state(), 2)
        losses[precision] = metrics["loss"]
        assert {leaf.dtype for leaf in jax.tree.leaves(state.weights)} == {np.dtype("float32")}
    assert 0 < np.abs(losses["bfloat16"] / losses["float32"] - 1).max() < 0.02


def test_a_model_with_the_wrong_number_of_classes_is_refused(digits):
    with pytest.raises(UserError, match="must give 10 logits"):
        Trainer(small_config(), digits, model=Perceptron(classes=7))
