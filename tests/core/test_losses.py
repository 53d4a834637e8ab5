import jax
import numpy as np
import pytest

from mixmatch_jax.core import cross_entropy, squared_error

LOGITS = np.log([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]])
TARGETS = np.array([[0.5, 0.5, 0.0], [0.0, 0.0, 1.0]])


def test_cross_entropy_by_hand():
    assert cross_entropy(LOGITS, TARGETS) == pytest.approx((1.5 * np.log(2) - np.log(0.8)) / 2)
    np.testing.assert_allclose(jax.grad(cross_entropy)(LOGITS, TARGETS), (np.exp(LOGITS) - TARGETS) / 2, atol=1e-7)


def test_squared_error_averages_over_classes_too():
    assert squared_error(LOGITS, TARGETS) == pytest.approx((2 * 0.25**2 + 2 * 0.1**2 + 0.2**2) / 6)


@pytest.mark.parametrize("loss", [cross_entropy, squared_error])
class TestEveryLoss:
    def test_integer_and_one_hot_labels_agree(self, loss):
        assert loss(LOGITS, np.array([1, 2])) == loss(LOGITS, np.eye(3)[[1, 2]])

    def test_on_pytrees_and_under_vmap(self, loss):
        assert loss({"a": LOGITS}, {"a": TARGETS}) == {"a": loss(LOGITS, TARGETS)}
        assert jax.vmap(loss)(LOGITS, TARGETS).mean() == pytest.approx(float(loss(LOGITS, TARGETS)))

    def test_huge_logits_stay_finite(self, loss):
        assert np.isfinite(jax.grad(loss)(LOGITS * 1e6, TARGETS)).all()

    def test_shapes_must_match(self, loss):
        with pytest.raises(AssertionError):
            loss(LOGITS, TARGETS[:1])
