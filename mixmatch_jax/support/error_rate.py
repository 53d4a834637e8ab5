"""The share of examples that a classifier gets wrong."""

from typing import NamedTuple

import numpy as np

_Z = 1.959964


class ErrorRate(NamedTuple):
    """So many mistakes among so many examples."""

    mistakes: float  # A median or a mean need not be whole.
    examples: int

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray) -> "ErrorRate":
        """Counts the `[count, classes]` predictions whose likeliest class is not their label."""
        return cls(int((probabilities.argmax(-1) != labels).sum()), len(labels))

    @classmethod
    def from_percent(cls, percent: float, examples: int) -> "ErrorRate":
        return cls(percent * examples / 100, examples)

    @property
    def percent(self) -> float:
        return 100 * self.mistakes / self.examples

    @property
    def fraction(self) -> str:
        return f"{self.mistakes:,.1f}".removesuffix(".0") + f" of {self.examples:,}"

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, in percent. It covers the choice of examples, not the luck of training."""
        share, prior = min(max(self.mistakes / self.examples, 0), 1), _Z**2 / self.examples
        half = (prior * share * (1 - share) + prior**2 / 4) ** 0.5
        return max(100 * (share + prior / 2 - half) / (1 + prior), 0), 100 * (share + prior / 2 + half) / (1 + prior)

    def __str__(self) -> str:
        """As it is printed everywhere.

        >>> print(ErrorRate(0, 6))
        0.00% (0 of 6, 95% interval 0.0 to 39.0%)
        """
        low, high = self.interval
        return f"{self.percent:.2f}% ({self.fraction}, 95% interval {low:.1f} to {high:.1f}%)"
