"""The models that a network has to beat. Each is tuned on the kind of inner validation that the networks get."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from mixmatch_jax.tabular.estimators import MixupClassifier
from mixmatch_jax.tabular.examples import Examples, Split
from mixmatch_jax.tabular.features.encoding import Encoding
from mixmatch_jax.tabular.features.roles import Roles
from mixmatch_jax.tabular.model import squash
from mixmatch_jax.tabular.scores import row_losses
from mixmatch_jax.tabular.timeline import Span

_MOST_TREES = 500
_PENALTIES = (1.0, 0.01, 0.1, 10.0, 100.0, 1e3, 1e4)  # The first serves without validation.


class Baselines:
    """Each method fits on the labelled `train`, and returns its predictions for `test`, over all the classes."""

    def __init__(self, train: Examples, test: pd.DataFrame, roles: Roles, embargo: Span) -> None:
        encoding = Encoding.fit(train.frame, roles)
        self._layout, self._targets, self._classes = encoding.layout, train.targets, train.classes
        self._rows, self._test_rows = encoding.transform(train.frame), encoding.transform(test)
        self._splits: list[Split] = []
        for inner, held in train.validation_splits(MixupClassifier.validation_fraction, embargo, 0):
            known = held[np.isin(train.targets[held], train.targets[inner])] if train.classes else held
            self._splits += [(inner, known)] * bool(len(known) and len(np.unique(train.targets[inner])) > 1)

    def constant(self) -> np.ndarray:
        if not self._classes:
            return np.full(len(self._test_rows), self._targets.mean())
        shares = np.bincount(self._targets, minlength=self._classes) / len(self._targets)
        return np.tile(shares, (len(self._test_rows), 1))

    def linear(self) -> np.ndarray:
        """Logistic or ridge regression on the very inputs that the networks see."""
        rows, test_rows = (
            np.asarray(squash(self._layout.expand(each)[:, : self._layout.features]), np.float64)  # type: ignore[arg-type]
            for each in (self._rows, self._test_rows)
        )

        def predictions(penalty: float, train: Any, inputs: np.ndarray) -> np.ndarray:
            model = LogisticRegression(max_iter=200) if self._classes else Ridge(penalty)
            targets = self._targets[train]
            weights = np.full(len(targets), 1 / penalty) if self._classes else None  # As the deprecated C would.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return self._predict(model.fit(rows[train], targets, weights), inputs)

        def held_out_loss(penalty: float) -> float:
            parts = (row_losses(self._targets[b], predictions(penalty, a, rows[b])) for a, b in self._splits)
            return float(sum(part.sum() for part in parts))

        return predictions(min(_PENALTIES, key=held_out_loss), slice(None), test_rows)

    def boosting(self) -> np.ndarray:
        """scikit-learn's defaults, but for the number of trees."""
        used, targets = self._layout.numbers + len(self._layout.category_sizes), self._targets
        kind = HistGradientBoostingClassifier if self._classes else HistGradientBoostingRegressor
        model = kind(categorical_features=np.arange(used) >= self._layout.numbers, early_stopping=False, random_state=0)
        rows = self._rows[:, :used]
        for inner, held in self._splits[:1]:
            model.set_params(early_stopping=True, max_iter=_MOST_TREES)
            model.fit(rows[inner], targets[inner], X_val=rows[held], y_val=targets[held])
            model.set_params(early_stopping=False, max_iter=max(int(model.validation_score_.argmax()), 1))
        return self._predict(model.fit(rows, targets), self._test_rows[:, :used])

    def _predict(self, model: Any, inputs: np.ndarray) -> np.ndarray:
        if not self._classes:
            return np.asarray(model.predict(inputs))
        return for_all_classes(model.predict_proba(inputs), model.classes_, self._classes)


def for_all_classes(predictions: np.ndarray, seen: Any, classes: int) -> np.ndarray:
    """Gives no probability to the classes that a model has not `seen`."""
    if predictions.ndim == 1:
        return predictions
    widened = np.zeros((len(predictions), classes))
    widened[:, seen] = predictions
    return widened
