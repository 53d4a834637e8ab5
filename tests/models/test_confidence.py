import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from mixmatch_jax.models.confidence import Calibration, calibrated, vote
from mixmatch_jax.models.linear import LinearModel
from mixmatch_jax.models.smoothing import Smoother


@given(st.integers(2, 100), st.sampled_from([0, 0.1, 3, 300]), st.sampled_from([0, 0.1, 3, 300]), st.floats(-3, 3))
def test_calibrating_gives_probabilities_that_keep_the_votes_class(classes, sureness, linear_sureness, offset):
    rng, calibration = np.random.default_rng(0), Calibration(1.2, offset)
    network = np.float32(softmax(sureness * rng.normal(size=(50, classes)), 1))
    logits = np.float32(linear_sureness * rng.normal(size=(50, classes)))
    (mean, support), found = vote(network, logits), calibrated(network, logits, calibration)
    np.testing.assert_allclose(found.sum(1), 1, atol=1e-4)
    np.testing.assert_allclose(found.max(1), calibration.confidence(support, classes), rtol=1e-5)
    assert found.min() >= -1e-7
    assert (found.argmax(1) == mean.argmax(1)).all()


def test_many_labels_set_the_calibration_and_a_few_hardly_move_it(rng):
    support = rng.normal(0, 2, 5000)
    right = rng.random(5000) < 0.1 + 0.9 * expit(0.5 * support - 1)
    assert Calibration.fit(support, right, 10) == pytest.approx((0.5, -1), abs=0.12)
    assert Calibration.fit(np.full(8, 3.0), np.ones(8, bool), 2) == pytest.approx(Calibration(), abs=0.1)


def test_smoothing_is_two_rounds_over_the_nearest_others_even_far_from_the_origin(rng):
    pool = np.float32(rng.normal(size=(60, 5)) + 1000)
    smoother, expected = Smoother.fit(pool, 7), np.float64(pool)
    distances = np.square(expected[:, None] - expected).sum(2) + np.diag(np.full(60, np.inf))
    weights = softmax(np.where(distances <= np.sort(distances)[:, 6:7], -distances / smoother.bandwidth, -np.inf), 1)
    for _ in range(2):
        expected = 0.3 * expected + 0.7 * weights @ expected
    np.testing.assert_allclose(smoother(pool, pool), expected, atol=2e-3)
    np.testing.assert_allclose(jax.jit(smoother.__call__)(pool, pool), expected, atol=2e-3)


@pytest.mark.parametrize(
    "pool", [np.ones((30, 4)), np.eye(2), np.repeat(np.eye(3), 40, 0)], ids=["same", "two", "copies"]
)
def test_a_degenerate_pool_gives_finite_logits(pool):
    pool = np.float32(pool)
    smoother = Smoother.fit(pool, 20)
    logits = LinearModel.fit(smoother, smoother(pool, pool)[[0, -1]], np.array([0, 2]), 3)(pool)
    assert np.isfinite(logits).all()
    assert len(np.unique(pool, axis=0)) == 1 or logits[[0, -1]].argmax(1).tolist() == [0, 2]
