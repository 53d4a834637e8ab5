"""Logistic regression on smoothed vectors. It never trains on its own guesses, so it stays unsure of strangers."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from mixmatch_jax.models.smoothing import Smoother

# Each label's weight against the penalty, for vectors at a root mean square distance of 1 from their mean. It does
# what scikit-learn's C does, which its release 1.10 deprecates.
_WEIGHT = 70.0
_NEVER = -30.0  # The logit of a class that has no label.


class LinearModel(NamedTuple):
    """Maps scaled `[count, width]` vectors, of NumPy or JAX, to `[count, classes]` logits."""

    smoother: Smoother  # Its values have been multiplied by the kernel.
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, smoother: Smoother, smoothed: np.ndarray, labels: np.ndarray, classes: int) -> "LinearModel":
        """`smoothed` is what the smoother makes of the labelled vectors."""
        from sklearn.exceptions import ConvergenceWarning  # Slow to import.
        from sklearn.linear_model import LogisticRegression

        center = smoothed.mean(0)
        spread = float(np.linalg.norm(smoothed - center)) / len(smoothed) ** 0.5 or 1.0
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Stopping early only regularises.
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = LogisticRegression().fit((smoothed - center) / spread, labels, np.full(len(labels), _WEIGHT))
        known = fitted.classes_[-len(fitted.coef_) :]  # Of two classes, only the second has weights.
        kernel, bias = np.zeros((len(center), classes), np.float32), np.full(classes, _NEVER, np.float32)
        kernel[:, known], bias[fitted.classes_] = fitted.coef_.T / spread, 0
        bias[known] = fitted.intercept_ - center @ kernel[:, known]
        return cls(smoother._replace(values=smoother.values @ kernel), kernel, bias)

    def __call__(self, vectors: Any) -> Any:
        return self.smoother(vectors, vectors @ self.kernel) + self.bias

    def as_arrays(self) -> dict[str, Any]:
        return self.smoother._asdict() | {"kernel": self.kernel, "bias": self.bias}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "LinearModel":
        fields: list[Any] = [arrays[name] if arrays[name].ndim else arrays[name].item() for name in Smoother._fields]
        return cls(Smoother(*fields), arrays["kernel"], arrays["bias"])
