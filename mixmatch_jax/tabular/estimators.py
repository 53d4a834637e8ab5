"""The scikit-learn estimators. `TableEstimator` describes the settings that they share."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from mixmatch_jax.data import UNLABELED
from mixmatch_jax.errors import UserError
from mixmatch_jax.methods import Method, MixMatch, Mixup
from mixmatch_jax.settings import setting
from mixmatch_jax.support.text import spelling
from mixmatch_jax.tabular.base import ALPHA_HELP, TableEstimator, estimator
from mixmatch_jax.tabular.fitting import RegressionMixup

_RAMP_STEPS = 200


@estimator
class MixupClassifier(ClassifierMixin, TableEstimator):
    """An MLP trained with mixup, where inner validation finds that it helps."""

    minus_one: Literal["class", "unlabeled"] | None = setting(None, "What a label of -1 is, where that is open.")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fits on `[rows, columns]`, an array or a DataFrame, and on `[rows]` labels, weights and entities."""
        frame = self._frame(X, fitting=True)
        labels = _one_for_each_row(self, frame, y)
        labeled = ~self._is_unlabeled(labels)
        known = np.array(labels[labeled].tolist()) if labels.dtype == object else labels[labeled]
        check_classification_targets(known)
        targets = np.full(len(labels), UNLABELED)
        self.classes_, targets[labeled] = np.unique(known, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError(f"A classifier needs two classes, but the labelled rows have {len(self.classes_)} class.")
        self._fit(self._examples(frame, targets, len(self.classes_), sample_weight, groups), self.classes_.tolist())
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns `[rows, classes]` probabilities, in the order of `classes_`."""
        return self._predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Returns each row's likeliest class."""
        likeliest = self._predict(X).argmax(1)
        return self.classes_[likeliest]

    def _is_unlabeled(self, labels: np.ndarray) -> np.ndarray:
        if (blank := pd.isna(labels)).any():
            raise UserError(
                f"y is NaN or blank in row {blank.argmax() + 1}. Drop such rows, or use MixMatchClassifier."
            )
        if self.minus_one == "unlabeled":
            raise UserError("Only MixMatchClassifier takes unlabelled rows.")
        if not self.minus_one and may_mark_unlabeled(labels):
            cure = 'Give minus_one="class", or if it marks unlabelled rows use MixMatchClassifier.'
            warnings.warn(f"The label -1 is taken for a class, beside 0 and 1. {cure}", stacklevel=3)
        return np.asarray(blank)

    def _method(self, classes: int, batch_size: int) -> Method:
        return Mixup()


@estimator
class MixMatchClassifier(MixupClassifier):
    """An MLP trained with MixMatch. A row whose `y` is NaN or None is unlabelled, or else one where it is -1."""

    alpha: float | Sequence[float] | Literal["auto"] = setting(0.75, ALPHA_HELP)
    unlabeled_weight: float = setting(2.0, "The weight of the unlabelled loss, for each class.", at_least=0)
    temperature: float = setting(0.5, "How much guesses are sharpened.", at_least=0)
    views: int = setting(2, "How many times each unlabelled row is guessed, under different dropout.", at_least=1)
    alignment: float = setting(0.1, "The strength of distribution alignment.", at_least=0)

    _usual_dropout: ClassVar = 0.1
    _small_tables_decay: ClassVar = 1.5  # The unlabelled rows regularise too.

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy on the rows that have a label."""
        labels = column_or_1d(y)
        labeled = ~(pd.isna(labels) | _is_minus_one(labels) & ~_is_minus_one(self.classes_).any())
        weights = None if sample_weight is None else np.asarray(sample_weight)[labeled]
        return float(np.average(self.predict(X)[labeled] == labels[labeled], weights=weights))

    def _is_unlabeled(self, labels: np.ndarray) -> np.ndarray:
        blank, marked = pd.isna(labels), _is_minus_one(labels)
        if not self.minus_one and blank.any() and marked.any():
            raise UserError('y has both blanks and -1, which may be a class. Give minus_one="class" or "unlabeled".')
        return np.asarray(blank if self.minus_one == "class" else blank | marked)

    def _method(self, classes: int, batch_size: int) -> Method:
        weight, ramp = self.unlabeled_weight * classes, _RAMP_STEPS * batch_size
        return MixMatch(
            self.views, self.temperature, unlabeled_weight=weight, ramp_examples=ramp, alignment=self.alignment
        )


@estimator
class MixupRegressor(RegressorMixin, TableEstimator):
    """An MLP trained with mixup on squared error. `bandwidth` makes it C-Mixup (Yao et al. 2022, arXiv:2210.05775)."""

    bandwidth: float | None = setting(None, "Mix rows whose targets are about this many deviations apart.", above=0)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fits on `[rows, columns]`, an array or a DataFrame, and on `[rows]` numbers, weights and entities."""
        frame = self._frame(X, fitting=True)
        targets = check_array(_one_for_each_row(self, frame, y), ensure_2d=False, dtype=np.float64, input_name="y")
        self._fit(self._examples(frame, targets, 0, sample_weight, groups), [])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Returns `[rows]` numbers."""
        return self._predict(X)

    def _method(self, classes: int, batch_size: int) -> Method:
        return RegressionMixup()


def may_mark_unlabeled(labels: Any) -> bool:
    """True if -1 occurs beside 0 and 1. Beside 1 alone it is plainly a class."""
    return {"-1", "0", "1"} <= {spelling(str(label)) for label in pd.unique(labels)}


def _is_minus_one(labels: np.ndarray) -> np.ndarray:
    return np.asarray(pd.Series(labels).isin([UNLABELED, str(UNLABELED)]))


def _one_for_each_row(model: TableEstimator, frame: pd.DataFrame, y: Any) -> np.ndarray:
    if y is None:
        raise UserError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    values = column_or_1d(y.astype(object) if isinstance(y, pd.Series) and y.hasnans else y, warn=True)
    check_consistent_length(frame, values)
    return np.asarray(values)
