"""What must hold for every method, the example from outside the package included."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from mixmatch_jax import load, train
from mixmatch_jax.methods import METHODS, Batch, Networks, Output, Progress, find_method
from mixmatch_jax.training.trainer import Trainer
from tests.helpers import ROOT, Perceptron, flat, metric_lines, small_config

EXAMPLE = find_method(f"{ROOT}/examples/entropy_minimization.py:EntropyMinimization")
pytestmark = pytest.mark.parametrize("kind", [*METHODS.values(), EXAMPLE], ids=lambda kind: kind.__name__)
# The published weight of 1,000 is for runs that are 10,000 times longer.
GENTLER = {METHODS["ict"]: dict(unlabeled_weight=10), METHODS["pseudo_label"]: dict(threshold=0.3)}
# Cutout alone compiles in half the time. The slow test has all of RandAugment.
GENTLER |= {kind: dict(operations=0, unlabeled_ratio=2) for kind in METHODS.values() if kind().strong_views}


def configured(kind, **settings):
    return small_config(method=kind, steps=150, log_every=50, eval_every=50, **GENTLER.get(kind, {}) | settings)


def test_it_learns_and_resumes_exactly(kind, tmp_path, digits):
    run = functools.partial(train, configured(kind, checkpoint_seconds=0), data=digits, model=Perceptron(), quiet=True)
    assert run(tmp_path).test_error < 40
    whole, lines = load(tmp_path, model=Perceptron()), metric_lines(tmp_path)

    (tmp_path / "checkpoints/150").rename(tmp_path / "lost")
    assert 0 < load(tmp_path, model=Perceptron()).step < 150
    run(tmp_path)
    resumed = load(tmp_path, model=Perceptron())
    np.testing.assert_array_equal(*(flat((r.live_variables, r.ema_variables)) for r in (resumed, whole)))
    assert metric_lines(tmp_path) == lines


@pytest.mark.evidence
def test_it_agrees_on_one_and_two_devices(kind, digits):
    def late_steps(devices):  # Late, so that every ramp is over.
        trainer = Trainer(
            configured(kind, devices=devices, operations=3), digits, model=Perceptron(), optimizer=optax.sgd(0.05)
        )
        state, metrics = trainer.advance(trainer.initial_state()._replace(step=np.int32(1024)), 3)
        return flat((state.weights, metrics["loss"]))

    np.testing.assert_allclose(late_steps(2), late_steps(1), atol=2e-5)


def test_its_targets_get_no_gradient(kind, rng):
    """Guesses and mixed targets must not depend on the live weights, though the loss must."""
    method, weights = configured(kind).method, rng.normal(size=(5, 3)).astype(np.float32)
    labeled, views = rng.normal(size=(6, 5)), rng.normal(size=(method.unlabeled_views, 6 * method.unlabeled_ratio, 5))
    batch = Batch(jnp.asarray(labeled), jnp.eye(3)[np.arange(6) % 3], jnp.asarray(views))

    def outcome(live):
        def network(matrix):
            return lambda passes: Output(passes @ matrix, {})

        networks = Networks(network(live), network(weights), network(weights))
        return method.loss(
            networks, batch, method.draw(jax.random.key(0), 6), Progress(1e9, 1.0, method.initial_state(3))
        )

    def targets(live):
        result = outcome(live)
        return result.guess, result.mixed, jnp.zeros(())  # Some methods have neither.

    assert not flat(jax.jit(jax.jacrev(targets))(weights)).any()
    assert jax.jit(jax.grad(lambda live: outcome(live).loss))(weights).any()


def test_whatever_it_mixes_goes_through_the_batchs_mixer(kind):
    method, unlabeled = kind(), jnp.ones((kind().unlabeled_views, 6 * kind().unlabeled_ratio, 5))
    batch = Batch(jnp.ones((6, 5)), jnp.ones((6, 3)), unlabeled, mixer=lambda inputs, _: inputs + 7)
    networks = Networks(*[lambda passes: Output(passes[..., :3], {})] * 3)

    def mixed(key):
        return method.loss(networks, batch, method.draw(key, 6), Progress(0, 0, method.initial_state(3))).mixed

    outcome = jax.jit(mixed)(jax.random.key(0))
    assert (outcome is not None) == hasattr(method, "alpha")
    assert outcome is None or (outcome[0] == 8).all()
