import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mixmatch_jax import UserError, configure
from mixmatch_jax.methods import Batch, FastMixMatch, MixMatch, Mixup, Networks, Output, Progress
from mixmatch_jax.training.classifier import Classifier

ROWS = 4


def mixed_by(method, batch, keys):
    def uninformed(passes):
        return Output(jnp.zeros((*passes.shape[:2], ROWS)), {})

    def mixed(key):
        return method.loss(Networks(*[uninformed] * 3), batch, method.draw(key, ROWS), Progress(0.0, 0.0, ())).mixed

    return jax.device_get(jax.jit(jax.vmap(mixed))(jax.random.split(jax.random.key(0), keys)))


@pytest.mark.parametrize(
    ("mixing", "views", "takes_from"),  # Rows and columns of takes_from: labelled, unlabelled.
    [
        ("all", 1, [[1, 1], [1, 1]]),
        ("all", 3, [[1, 1], [1, 1]]),
        ("separate", 2, [[1, 0], [0, 1]]),
        ("labeled", 2, [[1, 0], [0, 0]]),
        ("unlabeled", 2, [[0, 0], [0, 1]]),
        ("none", 2, [[0, 0], [0, 0]]),
    ],
)
def test_each_ablation_mixes_exactly_its_rows(mixing, views, takes_from):
    # With the identity as inputs, the mixed inputs say which row took from which.
    identity = jnp.eye((1 + views) * ROWS)
    batch = Batch(identity[:ROWS], jnp.eye(ROWS), identity[ROWS:].reshape(views, ROWS, -1))
    shares, targets = mixed_by(MixMatch(mixing=mixing, views=views), batch, keys=300)
    is_unlabeled = (np.arange(len(identity)) >= ROWS).astype(int)
    expected = np.array(takes_from)[is_unlabeled][:, is_unlabeled] + identity
    np.testing.assert_array_equal(shares.any(0), expected > 0)
    assert (shares.diagonal(axis1=1, axis2=2) >= 0.5).all()
    unmixed_targets = np.vstack([np.eye(ROWS), np.full((views * ROWS, ROWS), 1 / ROWS)])
    np.testing.assert_allclose(targets, shares @ unmixed_targets, atol=1e-6)


@pytest.mark.parametrize("per_example", [False, True])
def test_cutmix_pastes_whole_pixels_and_its_targets_count_them(per_example):
    images = jnp.broadcast_to(jnp.eye(ROWS)[:, None, None], (ROWS, 6, 9, ROWS))
    batch = Batch(images, jnp.eye(ROWS), images[:0])
    pasted, targets = mixed_by(Mixup(cutmix=True, per_example=per_example), batch, keys=50)
    assert set(np.unique(pasted)) == {0, 1}
    np.testing.assert_allclose(targets, pasted.mean((2, 3)), atol=1e-6)
    assert 0.6 < targets.diagonal(axis1=1, axis2=2).mean() < 0.9


def test_the_papers_vat_runs_in_float32_on_accelerators():
    assert Classifier.build(configure("cifar10", method="vat"), 10, "gpu").model.dtype == jnp.float32
    with pytest.raises(UserError, match="vat needs --precision float32"):
        configure("cifar10", method="vat", precision="bfloat16")


def test_alignment_scales_guesses_by_the_labels_shares_over_the_predictions():
    def network(passes):
        return Output(jnp.broadcast_to(jnp.log(jnp.array([0.8, 0.2])), (*passes.shape[:2], 2)), ())

    method, batch = (
        MixMatch(temperature=1, alignment=0.5),
        Batch(jnp.zeros((4, 1)), jnp.eye(2)[jnp.arange(4) % 2], jnp.zeros((2, 4, 1))),
    )
    settled = jnp.array([[0.5, 0.5], [0.8, 0.2]])
    outcome = method.loss(
        Networks(*[network] * 3), batch, method.draw(jax.random.key(0), 4), Progress(0.0, 0.0, settled)
    )
    np.testing.assert_allclose(outcome.guess[0], [2 / 3, 1 / 3], rtol=1e-5)
    np.testing.assert_allclose(outcome.state, settled, rtol=1e-5)


@pytest.mark.parametrize("kind", [MixMatch, FastMixMatch])
def test_among_labelled_examples_a_pool_of_one_class_is_not_split_by_batch_norm(kind, rng):
    def centered(passes):
        return Output(20 * (passes - passes.mean(1, keepdims=True)), ())

    def share_guessed_right(method):
        views = jnp.eye(2)[0] + rng.normal(0, 0.03, (2, 24 * method.unlabeled_ratio, 2))
        batch, draws = Batch(*[jnp.eye(2)[np.arange(24) % 2]] * 2, views), method.draw(jax.random.key(0), 24)
        outcome = method.loss(Networks(*[centered] * 3), batch, draws, Progress(0.0, 0.0, method.initial_state(2)))
        return (outcome.guess.argmax(1) == 0).mean()

    assert share_guessed_right(kind()) < 0.8 < 1 == share_guessed_right(kind(guess_alone=False))


def test_fast_alignment_brings_the_guesses_shares_to_the_labels(rng):
    method, logits = FastMixMatch(unlabeled_ratio=4), rng.normal(size=(32, 3)) + np.array([3, 0, -1])
    batch = Batch(jnp.zeros((8, 3)), jnp.eye(3)[np.array([0, 1, 1, 1, 1, 2, 2, 2])], jnp.stack([logits, logits]))
    networks = Networks(*[lambda passes: Output(passes, {})] * 3)

    def step(offsets, _):
        outcome = method.loss(networks, batch, method.draw(jax.random.key(0), 8), Progress(0, 0.5, offsets))
        return outcome.state, outcome.guess.mean(0)

    _, shares = jax.lax.scan(step, method.initial_state(3), length=300)
    assert shares[0, 0] > 0.8
    np.testing.assert_allclose(shares[-1], [1 / 8, 4 / 8, 3 / 8], atol=1e-3)
