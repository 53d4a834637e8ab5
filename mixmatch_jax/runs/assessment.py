"""assessment.npz: what cross-validation over the labels made of each held-out one."""

from typing import NamedTuple

import numpy as np
from etils import epath

from mixmatch_jax.models.confidence import Calibration
from mixmatch_jax.runs.artifacts import read_arrays, write_arrays
from mixmatch_jax.support.error_rate import ErrorRate


class Assessment(NamedTuple):
    """Each label is predicted by the whole recipe, trained without it."""

    step: np.ndarray
    kept_share: np.ndarray  # Of the labels, in a fold's training.
    labels: np.ndarray  # These four have an entry for each held-out example.
    predictions: np.ndarray
    support: np.ndarray  # The linear model's, for the prediction.
    baseline: np.ndarray  # The predictions of logistic regression on the labels alone.
    suspects: np.ndarray  # Places in those of the labels that are most likely wrong, the likeliest first.
    names: np.ndarray  # These two have an entry for each suspect.
    inputs: np.ndarray

    def calibration(self, classes: int) -> Calibration:
        return Calibration.fit(self.support, self.predictions == self.labels, classes)

    def recalls(self, predictions: np.ndarray) -> dict[int, tuple[int, int]]:
        """Returns, for each class that was held out, how many of how many examples were recognised."""
        counts, right = np.bincount(self.labels), np.bincount(self.labels, predictions == self.labels)
        return {int(label): (int(right[label]), int(counts[label])) for label in np.flatnonzero(counts)}

    def balanced_error(self, predictions: np.ndarray) -> ErrorRate:
        """Returns the mean of the classes' errors, among as many examples as would give it the same variance."""
        right, counts = np.transpose(list(self.recalls(predictions).values()))
        return ErrorRate.from_percent(
            100 * float(1 - np.mean(right / counts)), round(len(counts) / np.mean(1 / counts))
        )

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's. The run has more labels than a fold, so the low end falls in proportion to them."""
        from scipy.stats import beta  # Slow to import.

        wrong, count = self.balanced_error(self.predictions)
        low = beta.ppf(0.025, wrong, count - wrong + 1) if wrong > 0 else 0
        high = beta.ppf(0.975, wrong + 1, count - wrong) if wrong < count else 1
        return 100 * float(low * self.kept_share), 100 * float(high)

    @classmethod
    def read(cls, workdir: epath.Path, step: int) -> "Assessment | None":
        """Returns the one that was made at this step, if there is one."""
        arrays = read_arrays(workdir / "assessment.npz")
        return cls(**arrays) if arrays and arrays["step"] == step else None

    def write(self, workdir: epath.Path) -> None:
        write_arrays(workdir / "assessment.npz", **self._asdict())
