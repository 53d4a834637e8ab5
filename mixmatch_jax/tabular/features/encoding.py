"""Preprocessing: fitted by scikit-learn on training rows, and kept as plain numbers so that it needs no pickle."""

import dataclasses
import re
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import folded
from mixmatch_jax.tabular.features.formulas import Formula
from mixmatch_jax.tabular.features.layout import FARTHEST, Layout
from mixmatch_jax.tabular.features.roles import Roles

_MOST_CATEGORIES = 127
_NUMBERS_STEP = 8  # Widths are rounded up, so that folds share one compiled program.


@dataclasses.dataclass(frozen=True)
class Encoding:
    """Turns a frame into float32 `[rows, width]`."""

    numbers: list[str]
    derived: dict[str, str]
    centers: list[float]  # Of the derived columns, then of the numbers.
    spreads: list[float]
    sometimes_missing: list[str]  # Each gets a column that says when.
    categories: dict[str, list[str]]  # Any other value, rare or new, has the code 0.
    fillers: dict[str, float]  # What stands in for a missing value in a formula.

    @classmethod
    def fit(cls, frame: pd.DataFrame, roles: Roles, weights: np.ndarray | None = None) -> "Encoding":
        sources = list(dict.fromkeys(name for text in roles.derived.values() for name in Formula(text).columns))
        fillers = dict(zip(sources, _fit_scaler(_numbers(frame, sources), weights)[0], strict=True))
        encoding = cls(roles.numbers, roles.derived, [], [], [], {}, fillers)
        values = encoding._raw_values(frame)[0]
        encoding._check_precision(frame, values)
        gaps = np.isnan(values[:, len(roles.derived) :]).any(0)
        centers, spreads = _fit_scaler(values, weights)
        return dataclasses.replace(
            encoding,
            centers=centers,
            spreads=spreads,
            sometimes_missing=[name for name, missing in zip(roles.numbers, gaps, strict=True) if missing],
            categories={name: _common_values(frame[name]) for name in roles.categories},
        )

    @property
    def columns(self) -> list[str]:
        """Those that a table must have."""
        return list(dict.fromkeys([*self.numbers, *self.fillers, *self.categories]))

    @property
    def layout(self) -> Layout:
        numbers = -(-(len(self.centers) + len(self.sometimes_missing)) // _NUMBERS_STEP) * _NUMBERS_STEP
        sizes = tuple(max(1 << len(values).bit_length(), 4) for values in self.categories.values())
        return Layout(numbers, sizes, tuple(self.fillers), tuple(map(Formula, self.derived.values())))

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """Returns float32 rows in the order that `Layout` describes."""
        present = set(frame.columns)
        if missing := [name for name in self.columns if name not in present]:
            raise UserError(f"The table lacks the column {missing[0]!r}, which the model was trained on.")
        (values, sources), layout = self._raw_values(frame), self.layout
        rows = np.zeros((len(frame), layout.stored_width), np.float32)
        values -= self.centers
        values /= self.spreads
        rows[:, : values.shape[1]] = np.nan_to_num(values.clip(-FARTHEST, FARTHEST, out=values), copy=False)
        flags = np.isnan(_numbers(frame, self.sometimes_missing))
        rows[:, values.shape[1] : values.shape[1] + flags.shape[1]] = flags
        for place, (name, known) in enumerate(self.categories.items(), layout.numbers):
            codes, spellings = _factorize(frame[name])
            rows[:, place] = (pd.Index(known).get_indexer(spellings) + 1)[codes]
        rows[:, layout.numbers + len(self.categories) :] = sources
        return rows

    def _check_precision(self, frame: pd.DataFrame, exact: np.ndarray) -> None:
        """The step computes formulas in float32, which cannot tell two timestamps a minute apart."""
        rounded = self._raw_values(frame, np.float32)[0] if self.derived else exact
        for name, ours, theirs in zip(self.derived, exact.T, rounded.T, strict=False):
            known = np.isfinite(ours + theirs)
            if (
                known.any()
                and np.abs(ours - theirs)[known].mean() > 0.01 * ours[known].std() + 1e-5 * np.abs(ours[known]).mean()
            ):
                raise UserError(f"The formula of {name} is lost in float32 rounding. Give it as a column of its own.")

    def _raw_values(self, frame: pd.DataFrame, precision: type = np.float64) -> tuple[np.ndarray, np.ndarray]:
        """Returns the derived columns beside the numbers, and the formulas' sources."""
        sources = _numbers(frame, list(self.fillers))
        sources = np.where(np.isnan(sources), list(self.fillers.values()), sources)
        by_name = dict(zip(self.fillers, sources.astype(precision).T, strict=True))
        with np.errstate(all="ignore"):
            derived = [Formula(text).evaluate(by_name, np) for text in self.derived.values()]
        finite = [np.where(np.isfinite(column), column, np.nan) for column in derived]
        numbers = _numbers(frame, self.numbers)
        return np.column_stack([*finite, numbers]) if derived else numbers, sources


def _numbers(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    """An infinite value counts as missing."""
    try:
        values = frame[names].to_numpy(np.float64, copy=True, na_value=np.nan)
    except (ValueError, TypeError) as error:
        name = next((name for name in names if not pd.api.types.is_numeric_dtype(frame[name])), names[0])
        raise UserError(f"The column {name!r} must hold numbers: {error}") from None
    values[np.isinf(values)] = np.nan
    return values


def _fit_scaler(values: np.ndarray, weights: np.ndarray | None) -> tuple[list[float], list[float]]:
    if not values.shape[1]:
        return [], []
    with np.errstate(invalid="ignore", divide="ignore"):  # A column may be all blank.
        scaler = StandardScaler().fit(values, sample_weight=weights)
    return np.nan_to_num(scaler.mean_).tolist(), np.nan_to_num(scaler.scale_, nan=1).tolist()


def _common_values(column: pd.Series) -> list[str]:
    codes, spellings = _factorize(column)
    distinct, merged = np.unique(spellings, return_inverse=True)
    encoder = OneHotEncoder(max_categories=_MOST_CATEGORIES + 1, min_frequency=2).fit(merged[codes, None])
    rare = encoder.infrequent_categories_[0]
    return distinct[np.setdiff1d(encoder.categories_[0], [] if rare is None else rare)].tolist()[:_MOST_CATEGORIES]


def _factorize(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Returns each row's place in a list of spellings, in which 1 is 1.0, case is ignored and blank is a value."""

    def spell(value: Any) -> str:
        return re.sub(r"^(-?\d+)\.0+$", r"\1", folded(str(value)))

    if column.dtype == object:  # Its values may not be hashable.
        column = column.map(spell, na_action="ignore")
    codes, values = pd.factorize(column)
    return codes, [*map(spell, values), ""]
