import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from mixmatch_jax.core import guess_labels, sharpen


@given(st.lists(st.floats(1e-3, 1), min_size=4, max_size=4), st.floats(0.1, 4))
def test_sharpen_is_the_papers_formula(masses, temperature):
    probabilities = np.array(masses) / sum(masses)
    powers = probabilities ** (1 / temperature)
    np.testing.assert_allclose(sharpen(probabilities, temperature), powers / powers.sum(), atol=1e-5)


@pytest.mark.parametrize("temperature", [0.0, 1e-30, 1e-6, 1e-3])
def test_tiny_temperatures_give_the_argmax(temperature):
    probabilities = np.array([[0.3, 0.0, 0.7], [0.5, 0.5, 0.0], [1e-30, 1.0, 0.0]])
    np.testing.assert_allclose(sharpen(probabilities, temperature), [[0, 0, 1], [0.5, 0.5, 0], [0, 1, 0]], atol=1e-7)


@pytest.mark.parametrize("temperature", [0.0, 1e-6, 0.5, 2.0])
def test_gradients_are_finite_at_zero_probabilities(temperature):
    gradients = jax.grad(lambda p, t: sharpen(p, t)[0], (0, 1))(np.array([0.3, 0.0, 0.7]), temperature)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_sharpen_has_the_right_gradient():
    # d/da of a^2 / (a^2 + b^2) is 2ab^2 / (a^2 + b^2)^2.
    gradient = jax.grad(lambda p: sharpen(p, 0.5)[0])(np.array([0.25, 0.75]))
    assert gradient[0] == pytest.approx(2 * 0.25 * 0.75**2 / 0.625**2)


def test_guess_averages_probabilities_and_then_sharpens(rng):
    logits = rng.normal(size=(3, 5, 4))
    squares = softmax(logits, -1).mean(0) ** 2
    expected = squares / squares.sum(-1, keepdims=True)
    np.testing.assert_allclose(guess_labels({"head": logits})["head"], expected, atol=1e-6)
    np.testing.assert_allclose(jax.vmap(guess_labels)(logits[None])[0], expected, atol=1e-6)


def test_guess_has_no_gradient(rng):
    assert not jax.grad(lambda logits: guess_labels(logits)[0, 0])(rng.normal(size=(2, 3, 4))).any()


def test_guess_needs_a_view_axis():
    with pytest.raises(AssertionError, match="rank"):
        guess_labels(np.zeros((5, 4)))
