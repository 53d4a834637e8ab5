"""Joins a network's prediction with a linear model's. It runs on NumPy's arrays and on JAX's.

The class is the likeliest by their geometric mean. A network that has trained on its own guesses is as sure of
strangers as of anything, so the confidence comes from the linear model's *support*: its log-odds for that class.
"""

from typing import Any, NamedTuple

import numpy as np

_TINY = 1e-30
_LARGEST_LOG_ODDS = 9.0
_PRIOR_DEVIATIONS = (0.2, 0.5)  # A few labels cannot tell much, so the calibration stays near its defaults.


class Calibration(NamedTuple):
    """Platt's scaling of the support, to a confidence between chance and 1."""

    slope: float = 1.0
    offset: float = 0.7

    @classmethod
    def fit(cls, support: np.ndarray, right: np.ndarray, classes: int) -> "Calibration":
        """Returns the likeliest, given which predictions for held-out labels were right."""
        from scipy.optimize import minimize  # Slow to import.

        def surprise(values: np.ndarray) -> float:
            confidence = cls(*values).confidence(support.astype(np.float64), classes)
            prior = np.square((values - cls()) / _PRIOR_DEVIATIONS).sum() / 2
            return float(prior - np.log(np.where(right, confidence, 1 - confidence)).sum())

        return cls(*minimize(surprise, np.array(cls()), bounds=[(0.1, None), (None, None)]).x.tolist())

    def confidence(self, support: Any, classes: int) -> Any:
        xp, log_odds = support.__array_namespace__(), self.slope * support + self.offset
        # The squashing keeps the order, and keeps the confidence clear of chance and of 1 in float32.
        return 1 / classes + (1 - 1 / classes) / (
            1 + xp.exp(-_LARGEST_LOG_ODDS * xp.tanh(log_odds / _LARGEST_LOG_ODDS))
        )


def vote(probabilities: Any, linear_logits: Any) -> tuple[Any, Any]:
    """Returns the two models' geometric mean, and the linear model's support for its likeliest class."""
    xp = probabilities.__array_namespace__()
    linear = xp.exp(linear_logits - linear_logits.max(1, keepdims=True))
    mean = xp.sqrt(probabilities + _TINY) * xp.sqrt(linear + _TINY)
    chosen = _is_largest(mean)
    support = xp.log((linear * chosen).sum(1) + _TINY) - xp.log((linear * ~chosen).sum(1) + _TINY)
    return mean / mean.sum(1, keepdims=True), support


def calibrated(probabilities: Any, linear_logits: Any, calibration: Calibration) -> Any:
    """Returns the vote, sharpened or flattened until its likeliest class has the confidence."""
    xp, classes = probabilities.__array_namespace__(), probabilities.shape[1]
    mean, support = vote(probabilities, linear_logits)
    chosen, confidence, largest = (
        _is_largest(mean),
        calibration.confidence(support, classes)[:, None],
        mean.max(1)[:, None],
    )
    rest = xp.where(chosen, 0, mean).sum(1, keepdims=True)
    sharpened = mean * (1 - confidence) / xp.maximum(rest, _TINY)
    flattened = 1 / classes + (mean - 1 / classes) * (confidence - 1 / classes) / xp.maximum(
        largest - 1 / classes, _TINY
    )
    return xp.where(chosen, confidence, xp.where(confidence > largest, sharpened, flattened))


def _is_largest(values: Any) -> Any:
    return values.argmax(1)[:, None] == np.arange(values.shape[1])
