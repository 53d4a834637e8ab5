"""The scikit-learn estimators. `TableEstimator` describes the settings that they share."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from mixmatch_jax.data import UNLABELED
from mixmatch_jax.errors import UserError
from mixmatch_jax.methods import Method, MixMatch, Mixup
from mixmatch_jax.tabular.base import TableEstimator
from mixmatch_jax.tabular.fitting import RegressionMixup

_RAMP_STEPS = 200


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class MixupClassifier(ClassifierMixin, TableEstimator):
    """An MLP trained with mixup, where inner validation finds that it helps."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, fitting=True)
        labels = _one_for_each_row(self, frame, y)
        labeled = ~self._is_unlabeled(labels)
        known = np.array(labels[labeled].tolist()) if labels.dtype == object else labels[labeled]
        check_classification_targets(known)
        targets = np.full(len(labels), UNLABELED)
        self.classes_, targets[labeled] = np.unique(known, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError(f"A classifier needs two classes, but the labelled rows have {len(self.classes_)} class.")
        self._fit(frame, targets, self.classes_.tolist(), sample_weight)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self._predict(X).argmax(1)
        return self.classes_[likeliest]

    def _is_unlabeled(self, labels: np.ndarray) -> np.ndarray:
        if (blank := pd.isna(labels)).any():
            raise UserError(
                f"y is NaN or blank in row {blank.argmax() + 1}. Drop such rows, or use MixMatchClassifier."
            )
        return np.asarray(blank)

    def _method(self, classes: int) -> Method:
        return Mixup()


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class MixMatchClassifier(MixupClassifier):
    """An MLP trained with MixMatch. A row whose `y` is -1, NaN or None is unlabelled.

    Args:
        unlabeled_weight: The weight of the unlabelled loss, for each class.
        temperature: How much guesses are sharpened.
        views: How many times each unlabelled row is guessed, under different dropout.
        alignment: How strongly the guesses' class shares are steered to the labels'.
    """

    alpha: float | Sequence[float] | Literal["auto"] = 0.75
    dropout: float = 0.1
    unlabeled_weight: float = 1.0
    temperature: float = 0.5
    views: int = 2
    alignment: float = 0.2

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy on the rows that have a label."""
        labels = column_or_1d(y)
        labeled = ~self._is_unlabeled(labels)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labeled]
        return float(np.average(self.predict(X)[labeled] == labels[labeled], weights=weights))

    def _is_unlabeled(self, labels: np.ndarray) -> np.ndarray:
        return np.asarray(pd.isna(labels) | pd.Series(labels).isin([UNLABELED, str(UNLABELED)]).to_numpy())

    def _method(self, classes: int) -> Method:
        weight, ramp = self.unlabeled_weight * classes, _RAMP_STEPS * self.batch_size
        return MixMatch(
            self.views, self.temperature, unlabeled_weight=weight, ramp_examples=ramp, alignment=self.alignment
        )


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class MixupRegressor(RegressorMixin, TableEstimator):
    """An MLP trained with mixup on squared error.

    Args:
        bandwidth: Mix rows whose targets are about this many standard deviations apart, as C-Mixup does (Yao et al.
            2022, arXiv:2210.05775). With None, any rows mix.
    """

    bandwidth: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, fitting=True)
        targets = check_array(_one_for_each_row(self, frame, y), ensure_2d=False, dtype=np.float64, input_name="y")
        self._fit(frame, targets, [], sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X)

    def _method(self, classes: int) -> Method:
        return RegressionMixup()

    def _label_bandwidth(self) -> float | None:
        if self.bandwidth is not None and not self.bandwidth > 0:
            raise UserError(f"bandwidth must be above 0, not {self.bandwidth}.")
        return self.bandwidth


def _one_for_each_row(estimator: TableEstimator, frame: pd.DataFrame, y: Any) -> np.ndarray:
    if y is None:
        raise UserError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    values = column_or_1d(y.astype(object) if isinstance(y, pd.Series) and y.hasnans else y, warn=True)
    check_consistent_length(frame, values)
    return np.asarray(values)
