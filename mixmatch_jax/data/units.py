"""The range that a training set's values lie in, and whether other inputs are in the same units."""

import itertools
from typing import NamedTuple

import numpy as np

from mixmatch_jax.errors import UserError

SAMPLED_VALUES = 2**21
_WILD_SPANS = 3
_TRIMMED_SHARE = 0.001


class Units(NamedTuple):
    """A robust range. It goes by distinct values, so a no-data value is one outlier, however often it occurs."""

    low: float
    high: float
    faintest: float = 0.0  # Hardly any training example has a smaller span than this.

    @classmethod
    def of_values(cls, values: np.ndarray, spans: np.ndarray) -> "Units":
        """Takes a sample of the values, with the extremes, and the span of each sampled example.

        >>> Units.of_values(np.array([-9999, 0, 1, 2, 3, 4, 4]), np.array([4]))
        Units(low=0.0, high=4.0, faintest=4.0)
        """
        distinct = np.unique(values[np.isfinite(values)]).astype(np.float64)
        distinct = _without_isolated_ends(distinct)
        if len(distinct) >= 5:
            trimmed = max(int(_TRIMMED_SHARE * len(distinct)), 1)
            low, high = distinct[trimmed], distinct[-1 - trimmed]
            distinct = distinct[np.abs(distinct - (low + high) / 2) <= (_WILD_SPANS + 0.5) * (high - low)]
        low, high = map(float, distinct[[0, -1]]) if len(distinct) else (0.0, 1.0)
        return cls(low, high, min(float(np.quantile(spans, 0.01, method="lower")), high - low))

    @classmethod
    def of(cls, inputs: np.ndarray) -> "Units":
        """Takes `[count, ...]` training inputs. 8-bit pixels run from 0 to 255. A vector's every value counts."""
        if inputs.dtype == np.uint8:
            return cls(0.0, 255.0, float(np.quantile(np.ptp(_sample(inputs), axis=1), 0.01, method="lower")))
        flat = inputs.reshape(len(inputs), -1)
        lowest, highest = flat.min(1), flat.max(1)
        units = cls.of_values(np.concatenate([_sample(inputs).ravel(), lowest, highest]), highest - lowest)
        return units if inputs.ndim == 4 else units._replace(low=float(lowest.min()), high=float(highest.max()))

    def check(self, inputs: np.ndarray, name: str) -> None:
        """Refuses `[count, ...]` inputs that are plainly in other units.

        Either over a quarter of their distinct values lie well outside the range, or all of them together span less
        than an eighth of it, and less than a quarter of what even a faint training example does.
        """
        distinct, span = np.unique(_sample(inputs)).astype(np.float64), self.high - self.low
        if len(distinct := distinct[np.isfinite(distinct)]) < 2 or not span:  # A blank has no units.
            return
        outside = np.abs(distinct - (self.low + self.high) / 2) > 0.75 * span
        if outside.mean() > 0.25 or np.ptp(distinct) < min(span / 8, self.faintest / 4):
            raise UserError(
                f"The values in {name} run from {distinct[0]:.4g} to {distinct[-1]:.4g}, but the training values from "
                f"{self.low:.4g} to {self.high:.4g}. Store both in the same units."
            )


def _without_isolated_ends(distinct: np.ndarray) -> np.ndarray:
    """Leaves out up to three values at each end that lie beyond a wide gap. The fewer the others, the wider."""
    for below, above in sorted(itertools.product(range(4), repeat=2), key=sum, reverse=True):
        inner = distinct[below : max(len(distinct) - above, 0)]
        if len(inner) >= 3:
            low, high = float(inner[0]), float(inner[-1])  # These overflow without a warning.
            gaps = [low - float(distinct[below - 1])] if below else []
            gaps += [float(distinct[-above]) - high] if above else []
            spans = 0.5 if len(inner) >= 100 else _WILD_SPANS if len(inner) >= 10 else 100
            if all(gap > spans * (high - low) for gap in gaps):
                return inner
    return distinct


def _sample(inputs: np.ndarray) -> np.ndarray:
    """Returns evenly spaced examples, each flattened."""
    some = inputs[:: max(inputs.size // SAMPLED_VALUES, 1)]
    return some.reshape(len(some), int(np.prod(inputs.shape[1:])))
