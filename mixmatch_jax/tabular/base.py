"""What the three estimators share: their settings, and choosing alpha and the length on inner validation."""

import dataclasses
import functools
import math
import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from mixmatch_jax.errors import UserError
from mixmatch_jax.methods import Method
from mixmatch_jax.settings import checked_settings, setting, settings_of
from mixmatch_jax.tabular.examples import FEW_LABELS, Examples, Split
from mixmatch_jax.tabular.features.encoding import Encoding
from mixmatch_jax.tabular.features.frames import as_frame, column_of, is_frame, names_in
from mixmatch_jax.tabular.features.roles import Roles, assign_roles
from mixmatch_jax.tabular.fitting import Fitting, Recipe
from mixmatch_jax.tabular.model import TableModel, TableNetwork
from mixmatch_jax.tabular.pairing import PairingRule
from mixmatch_jax.tabular.remarks import Remark, remarks_on, without_wild_targets
from mixmatch_jax.tabular.structure import find_structure, refuse_dates
from mixmatch_jax.tabular.timeline import Span, Timeline
from mixmatch_jax.tabular.validation import Prepared, Trial, validate

Column = str | int
Estimator = TypeVar("Estimator")

ALPHA_HELP = 'Of Beta(alpha, alpha). 0 is no mixing. Validation chooses among 0 and a list, or for "auto" 0.2 and 1.'

_AUTO_ALPHAS = (0.0, 0.2, 1.0)
_WITHOUT_VALIDATION = (5, 200)  # Epochs or steps, whichever is more.
_WIDE = 256
_SMALL_TABLE = 200  # Labelled rows.


class _Suited(NamedTuple):
    """The settings that depend on how many labels there are."""

    batch_size: int
    weight_decay: float
    dropout: float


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
        trust_: The factor by which calibration scaled the outputs' distance from a constant guess.
        validation_losses_: Each candidate alpha's best loss on inner validation. For regression, as a share of
            the targets' variance.
        roles_: What each column was taken for.
    """

    alpha: float | Sequence[float] | Literal["auto"] = setting("auto", ALPHA_HELP)
    epochs: int | None = setting(None, "Passes over the labelled rows. With None, validation chooses.", at_least=1)
    hidden_width: int = setting(128, "The units in each hidden layer.", at_least=1, at_most=2**14)
    hidden_layers: int = setting(2, "How many there are.", at_least=1, at_most=100)
    dropout: float | None = setting(
        None, "The share of inputs dropped. By default more with few labels.", at_least=0, at_most=0.99
    )
    batch_size: int | None = setting(
        None, "Labelled rows a step: 128, or 32 in a small table.", at_least=2, at_most=2**16
    )
    learning_rate: float = setting(0.002, "Adam's. Beyond 256 inputs it falls with their square root.", above=0)
    weight_decay: float | None = setting(None, "Times the learning rate: 0.02, or more in a small table.", at_least=0)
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
    entity: Column | None = setting(None, "Rows that agree in this column are never parted.", metavar="COLUMN")
    independent_rows: bool = setting(False, "Rows may be shuffled, although the table has dates.")
    spread_validation: bool = setting(False, "In time, validate on blocks from the whole period, not on its end.")
    validation_fraction: float = setting(0.15, "The share of labels for inner validation.", at_least=0.01, at_most=0.5)
    random_state: int | np.random.RandomState | None = setting(0, "Seeds everything.")

    _usual_dropout: ClassVar = 0.0
    _small_tables_decay: ClassVar = 4.0
    __metadata_request__fit: ClassVar = {"groups": True}  # As scikit-learn's own consumers of groups ask for them.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _method(self, classes: int, batch_size: int) -> Method:
        raise NotImplementedError

    def _fit(self, examples: Examples, classes: list[Any]) -> None:
        alphas, seed = self._checked_alphas(), int(check_random_state(self.random_state).randint(2**31))
        examples, roles = self._with_roles(examples)
        prepare = functools.partial(
            self._prepare, roles=roles, classes=classes, seed=seed, suited=self._suited(examples)
        )
        prepared = prepare(examples)
        alphas = alphas if prepared.can_mix else alphas[:1]
        unvalidated = max(_WITHOUT_VALIDATION[0], _WITHOUT_VALIDATION[1] / prepared.steps_per_epoch)
        epochs = self.epochs or (unvalidated if examples.has_few_labels else None)

        trials: dict[float, Trial] = {}
        if self.epochs is None or len(alphas) > 1:
            splits = self._splits(examples, roles, seed)
            inner = [(prepare(examples.take(train)), examples.take(held)) for train, held in splits]
            trials = {alpha: validate(inner, alpha, epochs) for alpha in alphas} if inner else {}
            if not inner and examples.is_labeled.sum() >= FEW_LABELS:
                _warn(f"Purging left a fit no inner validation, so it took alpha {alphas[0]:g} untried.")
        alpha = min(trials, key=lambda alpha: trials[alpha].loss, default=alphas[0])
        _, epochs, trust = trials.get(alpha, Trial(math.nan, epochs or unvalidated, 1.0))
        fitting = prepared.start(alpha)
        fitting.advance(math.ceil(epochs * prepared.steps_per_epoch))
        self.model_ = dataclasses.replace(prepared.untrained, params=fitting.params).shrunk(trust, prepared.constant)
        self.alpha_, self.epochs_, self.trust_, self.roles_ = alpha, epochs, trust, roles
        self.validation_losses_ = {alpha: trial.loss for alpha, trial in trials.items()}

    def _suited(self, examples: Examples) -> _Suited:
        is_small, is_few = examples.is_labeled.sum() < _SMALL_TABLE, examples.has_few_labels
        batch_size = self.batch_size or (32 if is_small or is_few else 128)
        return _Suited(
            batch_size + batch_size % 2,
            (self._small_tables_decay if is_small else 0.02) if self.weight_decay is None else self.weight_decay,
            (0.3 if is_few else self._usual_dropout) if self.dropout is None else self.dropout,
        )

    def _with_roles(self, examples: Examples) -> tuple[Examples, Roles]:
        """Settles each column's role, leaves out wild targets, and warns of whatever the user may not expect."""
        keys = [each for each in (self.time, self.label_end, self.entity) if each is not None]
        ignore = names_in(examples.frame, self.ignore) + names_in(examples.frame, keys)
        roles = assign_roles(
            examples.frame, numeric=self.numeric, categorical=self.categorical, ignore=ignore, derived=self.derived
        )
        if roles.ignored:
            reasons = ", ".join(f"{name} ({reason})" for name, reason in roles.ignored.items())
            _warn(f"Not used as features: {reasons}. Name them in ignore, numeric or categorical.")
        examples, notes = without_wild_targets(examples)
        for note in notes + remarks_on(examples.frame, roles, self.categorical):
            _warn(note, Remark)
        return examples.take(np.flatnonzero(examples.is_labeled)) if notes else examples, roles

    def _splits(self, examples: Examples, roles: Roles, seed: int) -> list[Split]:
        if self.time is None:
            if not self.independent_rows:
                refuse_dates(examples.frame)
            found = find_structure(examples, roles, self.entity, fewest=2, insist=False)
            examples = dataclasses.replace(examples, groups=found.groups)
        return examples.validation_splits(self.validation_fraction, self.embargo, seed, self.spread_validation)

    def _prepare(self, examples: Examples, roles: Roles, classes: list[Any], seed: int, suited: _Suited) -> Prepared:
        encoding = Encoding.fit(examples.frame, roles, examples.weights)
        untrained, rows = TableModel(encoding, {}, classes), encoding.transform(examples.frame)
        if not classes:
            center = float(np.average(examples.targets, weights=examples.weights))
            spread = float(np.average(np.square(examples.targets - center), weights=examples.weights)) ** 0.5 or 1.0
            untrained = TableModel(encoding, {}, classes, center, spread)
            examples = dataclasses.replace(examples, targets=(examples.targets - center) / spread)
        network = TableNetwork(
            encoding.layout, len(classes) or 1, self.hidden_width, self.hidden_layers, suited.dropout
        )
        batch_size = suited.batch_size
        method = self._method(len(classes), batch_size)
        # Adam moves every weight by about the rate, so a wide table's units would move far in one step.
        rate = self.learning_rate * min(_WIDE / encoding.layout.features, 1) ** 0.5
        recipe = Recipe(network, method, batch_size, rate, suited.weight_decay, self.whole_categories)
        bandwidth = getattr(self, "bandwidth", None)
        rule = PairingRule(
            None if self.group is None else pd.factorize(column_of(examples.frame, self.group))[0],
            examples.timeline.in_windows(self.window) if examples.timeline and self.window is not None else None,
            examples.targets / bandwidth if bandwidth else None,
        )
        labeled = np.flatnonzero(examples.is_labeled)
        start = functools.partial(Fitting, recipe, encoding, rows, examples, rule, seed=seed)
        can_mix = rule.pair_off(labeled[len(labeled) % 2 :], np.random.default_rng(seed))[1].any() or rule.is_free
        return Prepared(start, untrained, len(labeled) / batch_size, _constant_outputs(examples), bool(can_mix))

    def _examples(
        self, frame: pd.DataFrame, targets: np.ndarray, classes: int, sample_weight: Any, groups: Any
    ) -> Examples:
        check_consistent_length(frame, groups)
        codes = None if groups is None else pd.factorize(column_or_1d(groups))[0]
        examples = Examples(frame, targets, classes, groups=codes)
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
        if not is_frame(X):
            X = np.array(X, object) if isinstance(X, list) and np.asarray(X).dtype.kind == "U" else X
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=self)
        if fitting or not (is_frame(X) and hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=fitting, skip_check_array=True)
        frame = as_frame(X)
        if fitting:
            self._columns = list(frame.columns)
        elif not (is_frame(X) and hasattr(self, "feature_names_in_")):
            frame = frame.set_axis(self._columns, axis=1)
        return frame

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.model_.predict(self._frame(X, fitting=False))


def _constant_outputs(examples: Examples) -> np.ndarray:
    """Returns the logarithms of the classes' shares, or for standardised numbers 0."""
    if not examples.classes:
        return np.zeros(1)
    labeled = examples.is_labeled
    weights = None if examples.weights is None else examples.weights[labeled] / examples.weights[labeled].mean()
    return np.log(np.bincount(examples.targets[labeled], weights, examples.classes) + 0.5)


def _warn(message: str, kind: type[Warning] = UserWarning) -> None:
    warnings.warn(message, kind, stacklevel=4)
