"""What the three estimators share: their settings, and choosing alpha and the length on inner validation."""

import dataclasses
import math
import numbers
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from mixmatch_jax.errors import UserError
from mixmatch_jax.methods import Method
from mixmatch_jax.settings import checked_settings, setting, settings_of
from mixmatch_jax.tabular.examples import FEWEST_TO_VALIDATE, Examples
from mixmatch_jax.tabular.features.encoding import Encoding
from mixmatch_jax.tabular.features.roles import Roles, as_frame, assign_roles, names_in
from mixmatch_jax.tabular.fitting import Fitting, Recipe
from mixmatch_jax.tabular.model import TableModel, TableNetwork
from mixmatch_jax.tabular.pairing import PairingRule
from mixmatch_jax.tabular.scores import row_losses
from mixmatch_jax.tabular.timeline import Span, Timeline

Column = str | int
Estimator = TypeVar("Estimator")

ALPHA_HELP = 'Of Beta(alpha, alpha). 0 is no mixing. Validation chooses among 0 and a list, or for "auto" 0.2 and 1.'

_AUTO_ALPHAS = (0.0, 0.2, 1.0)
_WITHOUT_VALIDATION = (5, 200)  # Epochs or steps, whichever is more.
_LONGEST = (100, 10_000)  # Likewise.
_FEWEST_STEPS_BETWEEN_CHECKS = 8
_PATIENCE_STEPS = 200
_PATIENCE_EPOCHS = (2, 100)  # The least and the most.
_LEAST_GAIN = 1e-4  # In log-loss, or in squared error over the targets' variance.
_WIDE = 256


class _Prepared(NamedTuple):
    """Training rows, with the preprocessing that was fitted on them alone."""

    start: Callable[[float], Fitting]  # Takes alpha.
    untrained: TableModel
    steps_per_epoch: float


@dataclass_transform(eq_default=False, kw_only_default=True)
def estimator(kind: type[Estimator]) -> type[Estimator]:
    """Makes an estimator's settings its scikit-learn parameters, and lists them in its docstring."""
    kind = dataclasses.dataclass(eq=False, repr=False, kw_only=True)(kind)
    arguments = "".join(f"\n        {spec.name}: {spec.help}" for spec in settings_of(kind))
    kind.__doc__ = f"{kind.__doc__}\n\n    Args:{arguments}"
    return kind


@estimator
class TableEstimator(BaseEstimator):
    """What the estimators share. Columns are given by name, or by position.

    Attributes:
        model_: The `TableModel`, which `save` writes without pickle.
        alpha_: The alpha that was used.
        epochs_: The epochs that were taken.
        validation_losses_: Each candidate alpha's best loss on inner validation. For regression, as a share of
            the targets' variance.
        roles_: What each column was taken for.
    """

    alpha: float | Sequence[float] | Literal["auto"] = setting("auto", ALPHA_HELP)
    epochs: int | None = setting(None, "Passes over the labelled rows. With None, validation chooses.", at_least=1)
    hidden_width: int = setting(128, "The units in each hidden layer.", at_least=1, at_most=2**14)
    hidden_layers: int = setting(2, "How many there are.", at_least=1, at_most=100)
    dropout: float = setting(0.0, "The share of the inputs that are dropped.", at_least=0, at_most=0.99)
    batch_size: int = setting(128, "Labelled rows a step. An odd size is rounded up.", at_least=2, at_most=2**16)
    learning_rate: float = setting(0.002, "Adam's. Beyond 256 inputs it falls with their square root.", above=0)
    weight_decay: float = setting(0.02, "Kernels shrink by this times the learning rate.", at_least=0)
    numeric: Sequence[Column] = setting((), "Columns that are numbers, however they look.", metavar="COLUMN")
    categorical: Sequence[Column] = setting((), "Columns that are categories, however they look.", metavar="COLUMN")
    ignore: Sequence[Column] = setting((), "Columns that are not features.", metavar="COLUMN")
    derived: Mapping[str, str] | None = setting(None, 'Formulas to compute after mixing: {"pe": "price / earnings"}.')
    whole_categories: bool = setting(True, "Take each category from one parent. With False, they interpolate.")
    group: Column | None = setting(None, "Mix only rows that agree in this column.", metavar="COLUMN")
    window: Span | None = setting(None, "Mix only rows that are less than this far apart in time.", metavar="SPAN")
    time: Column | None = setting(None, "When a row is observed. Validation then walks forward.", metavar="COLUMN")
    label_end: Column | None = setting(None, "When a row's label is settled.", metavar="COLUMN")
    horizon: Span | None = setting(None, "In place of label_end, how long every label runs.", metavar="SPAN")
    embargo: Span = setting(0, "A further gap before the rows that are scored.", metavar="SPAN")
    validation_fraction: float = setting(0.15, "The share of labels for inner validation.", at_least=0.01, at_most=0.5)
    random_state: int | np.random.RandomState | None = setting(0, "Seeds everything.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _method(self, classes: int) -> Method:
        raise NotImplementedError

    def _fit(self, frame: pd.DataFrame, targets: np.ndarray, classes: list[Any], sample_weight: Any) -> None:
        alphas, seed = self._checked_alphas(), int(check_random_state(self.random_state).randint(2**31))
        examples = self._examples(frame, targets, len(classes), sample_weight)
        times = names_in(frame, self.time) + names_in(frame, self.label_end)
        ignore = names_in(frame, self.ignore) + times
        roles = assign_roles(
            examples.frame, numeric=self.numeric, categorical=self.categorical, ignore=ignore, derived=self.derived
        )
        if roles.ignored:
            reasons = ", ".join(f"{name} ({reason})" for name, reason in roles.ignored.items())
            warnings.warn(
                f"Not used as features: {reasons}. Name them in ignore, numeric or categorical.", stacklevel=3
            )

        trials: dict[float, tuple[float, float]] = {}
        choosing = self.epochs is None or len(alphas) > 1
        if choosing and (splits := examples.validation_splits(self.validation_fraction, self.embargo, seed)):
            inner = [
                (self._prepare(examples.take(train), roles, classes, seed), examples.take(held))
                for train, held in splits
            ]
            trials = {alpha: self._validate(inner, alpha) for alpha in alphas}
        elif choosing and examples.is_labeled.sum() >= FEWEST_TO_VALIDATE:
            warnings.warn(
                f"Purging left a fit no inner validation, so it took alpha {alphas[0]:g} untried.", stacklevel=3
            )
        prepared = self._prepare(examples, roles, classes, seed)
        alpha = min(trials, key=trials.__getitem__, default=alphas[0])
        unvalidated = max(_WITHOUT_VALIDATION[0], _WITHOUT_VALIDATION[1] / prepared.steps_per_epoch)
        epochs = self.epochs or (trials[alpha][1] if trials else unvalidated)
        fitting = prepared.start(alpha)
        fitting.advance(math.ceil(epochs * prepared.steps_per_epoch))
        self.model_ = dataclasses.replace(prepared.untrained, params=fitting.params)
        self.alpha_, self.epochs_, self.roles_ = alpha, epochs, roles
        self.validation_losses_ = {alpha: loss for alpha, (loss, _) in trials.items()}

    def _validate(self, splits: list[tuple[_Prepared, Examples]], alpha: float) -> tuple[float, float]:
        """Returns the best mean loss on the held-out rows, and the epochs after which it came."""
        runs = [
            (each.start(alpha), each.untrained, each.untrained.encoding.transform(held.frame), held)
            for each, held in splits
        ]
        first, steps_per_epoch = runs[0][0], splits[0][0].steps_per_epoch

        def loss_after(steps: float) -> tuple[float, int]:
            losses = []
            for fitting, untrained, rows, held in runs:
                fitting.advance(math.ceil(steps))
                predictions = dataclasses.replace(untrained, params=fitting.params).predict_encoded(rows)
                losses.append(
                    np.average(row_losses(held.targets, predictions), weights=held.weights) / untrained.target_spread**2
                )
            return float(np.mean(losses)), first.steps

        if self.epochs:
            return loss_after(self.epochs * steps_per_epoch)[0], self.epochs
        best, longest = loss_after(1), max(_LONGEST[0] * steps_per_epoch, _LONGEST[1])
        patience = max(
            min(_PATIENCE_STEPS, _PATIENCE_EPOCHS[1] * steps_per_epoch), _PATIENCE_EPOCHS[0] * steps_per_epoch
        )
        while first.steps < min(longest, 1.5 * best[1] + patience):
            trial = loss_after(max(_FEWEST_STEPS_BETWEEN_CHECKS, first.steps / 6))
            best = trial if trial[0] < best[0] - _LEAST_GAIN else best
        return best[0], best[1] / steps_per_epoch

    def _prepare(self, examples: Examples, roles: Roles, classes: list[Any], seed: int) -> _Prepared:
        encoding = Encoding.fit(examples.frame, roles, examples.weights)
        untrained, rows = TableModel(encoding, {}, classes), encoding.transform(examples.frame)
        if not classes:
            center = float(np.average(examples.targets, weights=examples.weights))
            spread = float(np.average(np.square(examples.targets - center), weights=examples.weights)) ** 0.5 or 1.0
            untrained = TableModel(encoding, {}, classes, center, spread)
            examples = dataclasses.replace(examples, targets=(examples.targets - center) / spread)
        network = TableNetwork(encoding.layout, len(classes) or 1, self.hidden_width, self.hidden_layers, self.dropout)
        batch_size, method = self.batch_size + self.batch_size % 2, self._method(len(classes))
        # Adam moves every weight by about the rate, so a wide table's units would move far in one step.
        rate = self.learning_rate * min(_WIDE / encoding.layout.features, 1) ** 0.5
        recipe = Recipe(network, method, batch_size, rate, self.weight_decay, self.whole_categories)
        bandwidth = getattr(self, "bandwidth", None)
        rule = PairingRule(
            None if self.group is None else pd.factorize(examples.frame[names_in(examples.frame, self.group)[0]])[0],
            examples.timeline.in_windows(self.window) if examples.timeline and self.window is not None else None,
            examples.targets / bandwidth if bandwidth else None,
        )
        steps_per_epoch = int(examples.is_labeled.sum()) / batch_size
        return _Prepared(
            lambda alpha: Fitting(recipe, encoding, rows, examples, rule, alpha, seed), untrained, steps_per_epoch
        )

    def _examples(self, frame: pd.DataFrame, targets: np.ndarray, classes: int, sample_weight: Any) -> Examples:
        examples = Examples(frame, targets, classes)
        if self.time is not None:
            timeline = Timeline.of(frame, self.time, self.label_end, self.horizon, ~examples.is_labeled)
            examples = dataclasses.replace(examples, timeline=timeline)
        elif given := [name for name in ("label_end", "horizon", "window") if getattr(self, name) is not None]:
            raise UserError(f"{given[0]} needs the column of times: give time too.")
        if sample_weight is None:
            return examples
        weights = _check_sample_weight(sample_weight, np.empty((len(frame), 0)), ensure_non_negative=True)
        if not weights[examples.is_labeled].any():
            raise UserError("Every labelled row has a sample weight of zero.")
        return dataclasses.replace(examples, weights=weights).take(np.flatnonzero(weights))

    def _checked_alphas(self) -> list[float]:
        checked_settings(self)
        given: Any = _AUTO_ALPHAS if isinstance(self.alpha, str) and self.alpha == "auto" else self.alpha
        alphas = [0.0, *given] if np.ndim(given) else [given]
        if not all(isinstance(alpha, numbers.Real) and 0 <= float(alpha) < math.inf for alpha in alphas):
            raise UserError(f'alpha must be "auto", a number from 0, or a list of such, not {self.alpha!r}.')
        return sorted(set(map(float, alphas)))

    def _frame(self, X: Any, *, fitting: bool) -> pd.DataFrame:
        """At prediction, a DataFrame needs only the columns that the model reads."""
        if not isinstance(X, pd.DataFrame):
            X = np.array(X, object) if isinstance(X, list) and np.asarray(X).dtype.kind == "U" else X
            names = getattr(X, "columns", None)  # Such as those of Polars.
            array = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
            X = array if names is None else pd.DataFrame(array, columns=list(names))
        if fitting or not (isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=fitting, skip_check_array=True)
        frame = as_frame(X)
        if fitting:
            self._columns = list(frame.columns)
        elif not (isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")):
            frame = frame.set_axis(self._columns, axis=1)
        return frame

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.model_.predict(self._frame(X, fitting=False))
