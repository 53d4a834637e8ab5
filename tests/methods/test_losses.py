"""Each method's loss and gradient against the same in float64 NumPy, written from the papers, on a linear model.

The references take the live weights apart from those that make the targets, so a target that leaked a
gradient would fail here too.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import rel_entr, softmax

from mixmatch_jax import methods
from mixmatch_jax.methods import Batch, Networks, Output, Progress

RNG = np.random.default_rng(0)
ROWS, FEATURES, CLASSES = 6, 16, 3
LIVE, EMA = RNG.normal(size=(2, FEATURES, CLASSES)) / 2
X, U0, U1 = RNG.normal(size=(3, ROWS, FEATURES))
Y = np.eye(CLASSES)[np.arange(ROWS) % CLASSES]
KEY = jax.random.key(0)


def predict(inputs, weights):
    return softmax(inputs @ weights, axis=1)


def xent(targets, probabilities):
    return -np.mean(np.sum(targets * np.log(probabilities), axis=1))


def blend(rows, pairing):
    return np.array([w * rows[i] + (1 - w) * rows[j] for i, (w, j) in enumerate(zip(*pairing, strict=True))])


def supervised(w, draws):
    return xent(Y, predict(X, w))


# A tenth of the run is done, so the baselines' ramp is at a quarter.
def pi_model(w, draws):
    return supervised(w, draws) + 20 / 4 * np.mean((predict(U1, w) - predict(U0, LIVE)) ** 2)


def mean_teacher(w, draws):
    return supervised(w, draws) + 50 / 4 * np.mean((predict(U1, w) - predict(U0, EMA)) ** 2)


def pseudo_label(w, draws):
    confident = [(row, guess.argmax()) for row, guess in enumerate(predict(U0, LIVE)) if guess.max() > 0.8]
    assert 0 < len(confident) < ROWS
    return supervised(w, draws) - sum(np.log(predict(U0, w)[pick]) for pick in confident) / ROWS / 4


def ict(w, draws):
    assert draws.partners.tolist() == [5, 4, 3, 2, 1, 0]
    gap = predict(blend(U0, draws), w) - blend(predict(U0, EMA), draws)
    return supervised(w, draws) + 1000 / 4 * np.mean(gap**2)


def ssl_mixup(w, draws):
    labeled = xent(blend(Y, draws[0]), predict(blend(X, draws[0]), w))
    return labeled + xent(blend(predict(U0, LIVE), draws[1]), predict(blend(U0, draws[1]), w))


def mixup(w, draws):
    (share, *_), partners = draws
    predictions = predict(share * X + (1 - share) * X[partners], w)
    return share * xent(Y, predictions) + (1 - share) * xent(Y[partners], predictions)


def smoothed_mixup(w, draws):
    return xent(0.7 * blend(Y, draws) + 0.1, predict(blend(X, draws), w))


def mixmatch(w, draws, guesser=LIVE, temperature=0.5):
    guess = ((predict(U0, guesser) + predict(U1, guesser)) / 2) ** (1 / temperature)
    guess /= guess.sum(1, keepdims=True)
    targets, predictions = blend(np.vstack([Y, guess, guess]), draws), predict(blend(np.vstack([X, U0, U1]), draws), w)
    return xent(targets[:ROWS], predictions[:ROWS]) + 75 / 2 * np.mean((targets[ROWS:] - predictions[ROWS:]) ** 2)


def vat(w, draws, xi=1e-6):
    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    teacher, noise = predict(U0, LIVE), np.float64(jax.random.normal(KEY, U0.shape))
    direction = (predict(U0 + xi * unit(noise), LIVE) - teacher) @ LIVE.T
    divergence = rel_entr(predict(U0 + 6 * unit(direction), w), teacher).sum(1).mean()
    return supervised(w, draws) + 0.3 / 4 * divergence + 0.06 * xent(predict(U0, w), predict(U0, w))


def fast_mixmatch(w, draws):
    guess = predict(U0, EMA) ** 2 / np.sum(predict(U0, EMA) ** 2, axis=1, keepdims=True)
    targets, predictions = blend(np.vstack([Y, guess]), draws), predict(blend(np.vstack([X, U1]), draws), w)
    return xent(targets[:ROWS], predictions[:ROWS]) + 1.5 / 6 * xent(targets[ROWS:], predictions[ROWS:])


def weak_to_strong(w, trusted):
    assert 0 < trusted.sum() < ROWS
    picked = predict(U1, w)[np.arange(ROWS), predict(U0, LIVE).argmax(1)]
    return supervised(w, None) - np.log(picked[trusted]).sum() / ROWS


def fixmatch(w, draws):
    return weak_to_strong(w, predict(U0, LIVE).max(1) >= 0.8)


def freematch(w, draws, cap=1):
    def averaged(value, before=1 / CLASSES):
        return 0.7 * before + 0.3 * value

    def histogram(probabilities):
        return np.bincount(probabilities.argmax(1), minlength=CLASSES) / len(probabilities)

    guess = predict(U0, LIVE)
    confidence, prediction, votes = (
        min(averaged(guess.max(1).mean(), 0.9), cap),
        averaged(guess.mean(0)),
        averaged(histogram(guess)),
    )
    trusted = guess.max(1) >= (confidence * prediction / prediction.max())[guess.argmax(1)]
    strong = predict(U1, w)[trusted]
    wanted = prediction / votes
    found = np.divide(strong.mean(0), histogram(strong), out=np.zeros(CLASSES), where=histogram(strong) > 0)
    return weak_to_strong(w, trusted) + 0.5 * np.sum(wanted / wanted.sum() * np.log(found / found.sum() + 1e-12))


CASES = [
    (methods.Supervised(), supervised),
    (methods.PiModel(), pi_model),
    (methods.MeanTeacher(), mean_teacher),
    (methods.PseudoLabel(threshold=0.8), pseudo_label),
    (methods.ICT(), ict),
    (methods.SSLMixup(), ssl_mixup),
    (methods.Mixup(), mixup),
    (methods.Mixup(per_example=True, label_smoothing=0.3), smoothed_mixup),
    (methods.VAT(), vat),
    (methods.VAT(probe=0.1), lambda w, draws: vat(w, draws, xi=0.1)),
    (methods.FastMixMatch(unlabeled_ratio=1), fast_mixmatch),
    (methods.FixMatch(unlabeled_ratio=1, threshold=0.8), fixmatch),
    (methods.FreeMatch(unlabeled_ratio=1, threshold_decay=0.7, fairness_weight=0.5), freematch),
    (methods.FreeMatch(1, 1, 0.7, 0.5, threshold_cap=0.7), lambda w, draws: freematch(w, draws, 0.7)),
    (methods.MixMatch(), mixmatch),
    (methods.MixMatch(guess_with_ema=True, temperature=1), lambda w, draws: mixmatch(w, draws, EMA, 1)),
]


def test_every_method_has_a_case():
    assert {type(method) for method, _ in CASES} == set(methods.METHODS.values())


@pytest.mark.parametrize(("method", "reference"), CASES, ids=[repr(method) for method, _ in CASES])
def test_loss_and_gradient(method, reference):
    draws, state = method.draw(KEY, ROWS), method.initial_state(CLASSES)
    if isinstance(method, methods.FreeMatch):
        assert state["confidence"] == pytest.approx(1 / CLASSES)
        state["confidence"] = 0.9  # From so low a start, every row would be trusted.

    def loss(weights):
        networks = Networks(*(lambda passes, w=w: Output(passes @ w, {}) for w in (weights, LIVE, EMA)))
        batch = Batch(jnp.asarray(X), jnp.asarray(Y), jnp.stack([U0, U1])[: method.unlabeled_views])
        return method.loss(networks, batch, draws, Progress(2.0**19, 0.1, state)).loss

    value, gradient = jax.jit(jax.value_and_grad(loss))(LIVE)
    host_draws = None if isinstance(method, methods.VAT) else jax.device_get(draws)
    assert value == pytest.approx(reference(LIVE, host_draws), rel=1e-4)
    expected = approx_fprime(LIVE.ravel(), lambda w: reference(w.reshape(LIVE.shape), host_draws), 1e-6)
    np.testing.assert_allclose(gradient.ravel(), expected, atol=2e-4 * np.abs(expected).max())
