"""Inner validation: how long to train, and how far to trust the network over a constant guess."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.fitting import Fitting
from mixmatch_jax.tabular.model import TableModel

_LONGEST = (100, 10_000)  # Epochs or steps, whichever is more.
_FEWEST_STEPS_BETWEEN_CHECKS = 8
_PATIENCE_STEPS = 200
_PATIENCE_EPOCHS = (2, 60)  # The least and the most.
_LEAST_GAIN = 1e-4  # In log-loss, or in squared error over the targets' variance.
_TRUSTS = np.geomspace(1 / 64, 2, 36)
_VALUES_TO_CALIBRATE = 2**15


class Prepared(NamedTuple):
    """Training rows, with the preprocessing that was fitted on them alone."""

    start: Callable[[float], Fitting]  # Takes alpha.
    untrained: TableModel
    steps_per_epoch: float
    constant: np.ndarray  # The outputs of the best constant guess.
    can_mix: bool  # False if the pairing rule leaves no pair.


class Trial(NamedTuple):
    """How one alpha did on the held-out rows."""

    loss: float
    epochs: float
    trust: float


def validate(splits: list[tuple[Prepared, Examples]], alpha: float, epochs: float | None) -> Trial:
    """Trains on each split, for `epochs` or else until the held-out loss stops falling."""
    runs = [(each.start(alpha), each, each.untrained.encoding.transform(held.frame)) for each, held in splits]
    first, steps_per_epoch = runs[0][0], splits[0][0].steps_per_epoch
    weights = np.concatenate([np.ones(len(h.targets)) if h.weights is None else h.weights for _, h in splits])
    constants = np.concatenate([np.tile(each.constant, (len(rows), 1)) for _, each, rows in runs])
    targets = np.concatenate(
        [
            held.targets
            if held.classes
            else (held.targets - each.untrained.target_center) / each.untrained.target_spread
            for each, held in splits
        ]
    )

    def trial_after(steps: float) -> tuple[float, int, np.ndarray]:
        parts = []
        for fitting, prepared, rows in runs:
            fitting.advance(math.ceil(steps))
            parts.append(dataclasses.replace(prepared.untrained, params=fitting.params).outputs(rows))
        outputs = np.concatenate(parts)
        return float(np.average(_losses(outputs, targets), weights=weights)), first.steps, outputs

    best, longest = (
        trial_after(epochs * steps_per_epoch if epochs else 1),
        max(_LONGEST[0] * steps_per_epoch, _LONGEST[1]),
    )
    patience = max(min(_PATIENCE_STEPS, _PATIENCE_EPOCHS[1] * steps_per_epoch), _PATIENCE_EPOCHS[0] * steps_per_epoch)
    while not epochs and first.steps < min(longest, 1.5 * best[1] + patience):
        trial = trial_after(max(_FEWEST_STEPS_BETWEEN_CHECKS, first.steps / 6))
        best = trial if trial[0] < best[0] - _LEAST_GAIN else best
    loss, trust = _calibrated(best[2], constants, targets, weights)
    return Trial(loss, epochs or best[1] / steps_per_epoch, trust)


def _calibrated(
    outputs: np.ndarray, constants: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Temperature scaling towards the constant. Returns the loss, and the factor on the outputs' distance from it.

    The factor is its posterior mean, since the best one on a few rows is often 0 or boundless.
    """
    some = slice(None, None, outputs.size // _VALUES_TO_CALIBRATE + 1)
    scaled = constants[some] + _TRUSTS[:, None, None] * (outputs - constants)[some]
    losses = np.average(_losses(scaled, targets[some]), 1, weights[some])
    surprise = losses if outputs.shape[1] > 1 else np.log(losses + _LEAST_GAIN) / 2  # Gaussian errors.
    trust = float(np.exp(softmax(-len(targets[some]) * surprise) @ np.log(_TRUSTS)))
    return float(np.average(_losses(constants + trust * (outputs - constants), targets), weights=weights)), trust


def _losses(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns the log-loss or the squared error of each of `[..., rows, outputs]`."""
    if outputs.shape[-1] == 1:
        return np.square(outputs[..., 0] - targets)
    return np.asarray(logsumexp(outputs, -1) - outputs[..., np.arange(len(targets)), targets])
