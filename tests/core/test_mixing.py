import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mixmatch_jax.core import draw_weights, mix, mixup

KEY = jax.random.key(0)


def test_worked_example():
    inputs, targets = mix((np.array([[0.0, 2], [2, 0]]), np.eye(2)), 0.25, np.array([1, 0]))
    np.testing.assert_array_equal(inputs[0], [1.5, 0.5])
    np.testing.assert_array_equal(targets[0], [0.25, 0.75])


@given(seed=st.integers(0, 2**31 - 1), alpha=st.floats(0.01, 16), per_example=st.booleans())
def test_inputs_and_targets_share_weights_and_partners(seed, alpha, per_example):
    inputs, targets = mixup(jax.random.key(seed), np.eye(9), np.eye(9), alpha=alpha, per_example=per_example)
    np.testing.assert_array_equal(inputs, targets)
    np.testing.assert_allclose(targets.sum(1), 1, atol=1e-6)
    assert (targets >= 0).all()


@pytest.mark.parametrize("alpha", [0.2, 0.75, 8.0])
def test_weights_follow_beta(alpha):
    beta = stats.beta(alpha, alpha)
    per_example = draw_weights(KEY, 4000, alpha=alpha, per_example=True)
    per_batch = jax.vmap(lambda key: draw_weights(key, 2, alpha=alpha))(jax.random.split(KEY, 4000))
    dominant = draw_weights(KEY, 4000, alpha=alpha, per_example=True, keep_dominant=True)
    np.testing.assert_array_equal(per_batch[:, 0], per_batch[:, 1])
    np.testing.assert_array_equal(dominant, np.maximum(per_example, 1 - per_example))
    # At alpha 0.2, float32 rounds 1.6% of the weights up to 1, which limits how close they can come.
    assert stats.kstest(per_example, beta.cdf).pvalue > 0.01
    assert stats.kstest(per_batch[:, 0], beta.cdf).pvalue > 0.01
    assert stats.kstest(per_example, stats.beta(alpha * 1.5, alpha * 1.5).cdf).pvalue < 0.01


@pytest.mark.parametrize("size", [1, 2, 3, 63])
def test_any_batch_size_and_any_pytree(size):
    rows = np.arange(size, dtype=np.float32)
    inputs = {
        "image": rows[:, None, None] * np.ones((2, 3)),
        "pair": (rows, rows.astype(np.uint8)[:, None, None, None].repeat(3, 3)),
    }
    inputs, targets = mixup(KEY, inputs, [rows], per_example=True)
    for leaf in jax.tree.leaves(inputs):
        np.testing.assert_allclose(leaf.reshape(size, -1)[:, -1], targets[0], rtol=1e-6)


def test_integer_and_one_hot_labels_agree():
    labels = np.array([2, 0, 1, 2])
    expected = mixup(KEY, np.eye(4), np.eye(3)[labels])
    np.testing.assert_array_equal(mixup(KEY, np.eye(4), labels, num_classes=3)[1], expected[1])


def test_labels_that_cannot_be_encoded_do_not_pass_silently():
    with pytest.raises(ValueError, match="num_classes"):
        mixup(KEY, np.eye(2), np.array([0, 1]))
    assert np.isnan(mixup(KEY, np.eye(2), np.array([0, 3]), num_classes=3)[1]).any()


@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
@pytest.mark.parametrize(("shape", "encoded"), [((4, 1), (4,)), ((4, 8, 8), (4, 8, 8)), ((4, 2, 10, 1), (4, 2, 10))])
def test_class_indices_of_any_shape_become_one_hot(rng, dtype, shape, encoded):
    labels = rng.choice([0, 9], shape).astype(dtype)
    _, targets = mixup(KEY, np.ones((4, 2)), {"deep": [labels], "number": np.arange(4.0)}, num_classes=10)
    expected = mixup(KEY, np.ones((4, 2)), np.eye(10)[labels.reshape(encoded)])[1]
    np.testing.assert_array_equal(targets["deep"][0], expected)


@pytest.mark.parametrize(
    ("inputs", "targets", "num_classes", "cure"),
    [
        (np.ones(2), np.int32([[0], [2]]), None, "need num_classes"),
        (np.ones(2), np.int32([[0, 1, 2], [2, 1, 0]]), 3, r"indices as targets\[\.\.\., None\]"),
        (np.ones(2), np.float32([0, 2]), 3, "Pass labels as integers"),
        ({"image": np.ones(2), "mask": np.int32([0, 2])}, np.ones(2), None, "mask.*move them to the targets"),
        ({"image": np.ones(2), "mask": np.ones((2, 8, 8), np.uint8)}, np.ones(2), None, "mask.*to the targets"),
    ],
)
def test_what_may_be_class_indices_is_never_averaged(inputs, targets, num_classes, cure):
    with pytest.raises(ValueError, match=cure):
        mixup(KEY, inputs, targets, num_classes=num_classes)


def test_leaves_must_share_the_batch():
    with pytest.raises(AssertionError, match="shape prefix"):
        mixup(KEY, np.zeros((4, 2)), np.zeros((3, 2)))


def test_alpha_zero_turns_mixing_off():
    np.testing.assert_array_equal(mixup(KEY, np.eye(4), np.eye(3)[[2, 0, 1, 2]], alpha=0.0)[0], np.eye(4))


def test_half_precision_stays_half_precision():
    assert mix(jnp.ones((2, 3), jnp.bfloat16), 0.3, np.array([1, 0])).dtype == jnp.bfloat16


def test_under_vmap_and_grad():
    keys, inputs = jax.random.split(KEY, 3), np.eye(9)
    mapped = jax.vmap(lambda key: mixup(key, inputs, inputs)[0])(keys)
    np.testing.assert_allclose(mapped[1], mixup(keys[1], inputs, inputs)[0], atol=1e-6)
    # Mixing is linear, and mixing the identity gives its matrix.
    gradient = jax.grad(lambda x: mixup(keys[1], x, inputs)[0][0, 0])(inputs)
    np.testing.assert_allclose(gradient[:, 0], mapped[1][0], atol=1e-6)
