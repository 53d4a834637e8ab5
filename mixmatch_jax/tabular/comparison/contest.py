"""Does mixup help on this table? Every contender gets the same folds, and a final test block decides nothing."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from mixmatch_jax.tabular.estimators import MixMatchClassifier, MixupClassifier, MixupRegressor
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.features.encoding import Encoding
from mixmatch_jax.tabular.features.roles import Roles
from mixmatch_jax.tabular.folds import Fold
from mixmatch_jax.tabular.model import TableModel
from mixmatch_jax.tabular.scores import MOST_BLOCKS

CONSTANT, BOOSTING, MLP, MIXUP, MIXMATCH = "constant", "boosting", "MLP", "mixup", "MixMatch"
_MOST_TREES = 500


class Scored(NamedTuple):
    """Predictions for rows that their models were not trained on."""

    rows: np.ndarray
    folds: np.ndarray  # From 1.
    blocks: np.ndarray  # Groups of rows that can be taken for independent of each other.
    predictions: dict[str, np.ndarray]  # By contender.
    models: dict[str, TableModel]  # Of the last fold.
    alphas: list[float]  # What mixup chose in each fold.


def repeated_rows(examples: Examples, columns: list[str], folds: list[Fold]) -> int:
    """Returns how many test rows have the very features of a row that their model trains on."""
    hashes = pd.util.hash_pandas_object(examples.frame[columns], index=False).to_numpy()
    return sum(int(np.isin(hashes[test], hashes[train]).sum()) for train, test in folds)


@dataclasses.dataclass(frozen=True)
class Contest:
    """Fits every contender on each fold."""

    examples: Examples
    roles: Roles
    settings: dict[str, Any]  # For the estimators.

    @property
    def contenders(self) -> list[str]:
        has_blanks = self.examples.classes and not self.examples.is_labeled.all()
        return [CONSTANT, BOOSTING, MLP, MIXUP, *[MIXMATCH] * bool(has_blanks)]

    def run(self, folds: list[Fold], after_each_fit: Callable[[], Any] = lambda: None) -> Scored:
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.contenders}
        models, alphas = {}, []
        for train, test in folds:
            for name, predictions, estimator in self._fit_all(
                self.examples.take(train), self.examples.frame.iloc[test]
            ):
                parts[name].append(predictions)
                if estimator:
                    models[name] = estimator.model_
                    alphas += [estimator.alpha_] * (name == MIXUP)
                after_each_fit()
        rows = np.concatenate([test for _, test in folds])
        numbers = np.repeat(np.arange(len(folds)) + 1, [len(test) for _, test in folds])
        predictions_by_name = {name: np.concatenate(some) for name, some in parts.items()}
        return Scored(rows, numbers, self._blocks(rows), predictions_by_name, models, alphas)

    def _fit_all(self, train: Examples, test: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, Any]]:
        labeled = train.take(np.flatnonzero(train.is_labeled))
        if train.classes:
            shares = np.bincount(labeled.targets, minlength=train.classes) / len(labeled.targets)
            yield CONSTANT, np.tile(shares, (len(test), 1)), None
        else:
            yield CONSTANT, np.full(len(test), labeled.targets.mean()), None
        yield BOOSTING, self._boost(labeled, test), None

        kind = MixupClassifier if train.classes else MixupRegressor
        mixup = kind(**self.settings).fit(labeled.frame, labeled.targets)
        # If mixup chose not to mix, it has just fitted the plain MLP, bit for bit.
        plain = kind(**self.settings).set_params(alpha=0).fit(labeled.frame, labeled.targets) if mixup.alpha_ else mixup
        estimators = {MLP: plain, MIXUP: mixup}
        if MIXMATCH in self.contenders:
            estimators[MIXMATCH] = MixMatchClassifier(**self.settings).fit(train.frame, train.targets)
        for name, estimator in estimators.items():
            yield name, self._for_all_classes(estimator.model_.predict(test), estimator.model_.classes), estimator

    def _boost(self, train: Examples, test: pd.DataFrame) -> np.ndarray:
        """scikit-learn's defaults, with the number of trees chosen on the kind of validation that the MLP gets."""
        encoding = Encoding.fit(train.frame, self.roles)
        layout, rows, targets = encoding.layout, encoding.transform(train.frame), train.targets
        used = slice(layout.numbers + len(layout.category_sizes))
        kind = HistGradientBoostingClassifier if train.classes else HistGradientBoostingRegressor
        is_category = np.arange(used.stop) >= layout.numbers
        model = kind(categorical_features=is_category, early_stopping=False, random_state=0)
        if splits := train.validation_splits(MixupClassifier.validation_fraction, self.settings.get("embargo", 0), 0):
            inner, held = splits[0]
            held = held[np.isin(targets[held], targets[inner])] if train.classes else held
            if len(held) and len(np.unique(targets[inner])) > 1:
                model.set_params(early_stopping=True, max_iter=_MOST_TREES)
                model.fit(rows[inner, used], targets[inner], X_val=rows[held, used], y_val=targets[held])
                model.set_params(early_stopping=False, max_iter=max(int(model.validation_score_.argmax()), 1))
        model.fit(rows[:, used], targets)
        inputs = encoding.transform(test)[:, used]
        return (
            self._for_all_classes(model.predict_proba(inputs), model.classes_)
            if train.classes
            else model.predict(inputs)
        )

    def _for_all_classes(self, predictions: np.ndarray, classes: Any) -> np.ndarray:
        if predictions.ndim == 1:
            return predictions
        widened = np.zeros((len(predictions), self.examples.classes))
        widened[:, classes] = predictions
        return widened

    def _blocks(self, rows: np.ndarray) -> np.ndarray:
        if not (timeline := self.examples.timeline):
            return np.random.default_rng(0).permutation(len(rows)) % MOST_BLOCKS
        dates, places = np.unique(timeline.row_dates[rows], return_inverse=True)
        # With blocks of one horizon, most labels would still overlap the next block's.
        count = np.clip(len(dates) // max(2 * timeline.horizon_in_dates, 1), 1, MOST_BLOCKS)
        return np.asarray(places * count // len(dates))
