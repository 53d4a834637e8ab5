"""The share of examples that a classifier gets wrong."""

from typing import NamedTuple

import numpy as np


class ErrorRate(NamedTuple):
    """So many mistakes among so many examples."""

    mistakes: int
    examples: int

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray) -> "ErrorRate":
        """Counts the `[count, classes]` predictions whose likeliest class is not their label."""
        return cls(int((probabilities.argmax(-1) != labels).sum()), len(labels))

    @property
    def percent(self) -> float:
        return 100 * self.mistakes / self.examples
