"""Preprocessing: fitted by scikit-learn on training rows, and kept as plain numbers so that it needs no pickle."""

import dataclasses
import re
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import MISSING, folded
from mixmatch_jax.tabular.features.formulas import Formula
from mixmatch_jax.tabular.features.frames import as_numbers
from mixmatch_jax.tabular.features.layout import FARTHEST, Layout
from mixmatch_jax.tabular.features.outliers import wild_cells
from mixmatch_jax.tabular.features.roles import Roles

_MOST_CATEGORIES = 127
_SAMPLED_ROWS = 1000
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
    # What `columns_out_of_place` compares a new table with. Format 1 has neither.
    magnitudes: list[list[float]] = dataclasses.field(default_factory=list)  # Of each number: small, and large.
    rare_shares: dict[str, float] = dataclasses.field(default_factory=dict)  # Of rows with the code 0.

    @classmethod
    def fit(cls, frame: pd.DataFrame, roles: Roles, weights: np.ndarray | None = None) -> "Encoding":
        sources = list(dict.fromkeys(name for text in roles.derived.values() for name in Formula(text).columns))
        fillers = dict(zip(sources, _fit_scaler(as_numbers(frame, sources), weights)[0], strict=True))
        encoding = cls(roles.numbers, roles.derived, [], [], [], {}, fillers)
        values = encoding._raw_values(frame)[0]
        encoding._check_precision(frame, values)
        gaps = np.isnan(values[:, len(roles.derived) :]).any(0)
        centers, spreads = _fit_scaler(values, weights)
        common = {name: _common_values(frame[name]) for name in roles.categories}
        return dataclasses.replace(
            encoding,
            centers=centers,
            spreads=spreads,
            sometimes_missing=[name for name, missing in zip(roles.numbers, gaps, strict=True) if missing],
            categories={name: known for name, (known, _) in common.items()},
            magnitudes=np.nan_to_num(magnitudes(values[:, len(roles.derived) :], [0.05, 0.95])[0]).T.tolist(),
            rare_shares={name: share for name, (_, share) in common.items()},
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
        flags = np.isnan(as_numbers(frame, self.sometimes_missing))
        rows[:, values.shape[1] : values.shape[1] + flags.shape[1]] = flags
        for place, name in enumerate(self.categories, layout.numbers):
            rows[:, place] = self.codes(name, frame[name])
        rows[:, layout.numbers + len(self.categories) :] = sources
        return rows

    def codes(self, name: str, column: pd.Series) -> np.ndarray:
        """Returns each value's place among the known categories, from 1. A text such as NA may stand for a blank."""
        codes, spellings = _factorize(column)
        known = pd.Index(self.categories[name])
        spellings = ["" if each in MISSING and each not in known else each for each in spellings]
        return np.asarray((known.get_indexer(spellings) + 1)[codes])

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
        sources = as_numbers(frame, list(self.fillers))
        sources = np.where(np.isnan(sources), list(self.fillers.values()), sources)
        by_name = dict(zip(self.fillers, sources.astype(precision).T, strict=True))
        with np.errstate(all="ignore"):
            derived = [Formula(text).evaluate(by_name, np) for text in self.derived.values()]
        finite = [np.where(np.isfinite(column), column, np.nan) for column in derived]
        numbers = as_numbers(frame, self.numbers)
        return np.column_stack([*finite, numbers]) if derived else numbers, sources


def magnitudes(values: np.ndarray, shares: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """Returns `[shares, columns]` quantiles of the sizes of a sample of the values but 0, and how many are distinct."""
    sizes = np.abs(values[:: len(values) // _SAMPLED_ROWS + 1])
    sizes = np.sort(np.where(sizes > 0, sizes, np.nan), axis=0)  # NaN sorts last.
    places = np.round(np.outer(shares, np.maximum(np.isfinite(sizes).sum(0) - 1, 0))).astype(int)
    return np.take_along_axis(sizes, places, 0), 1 + (np.diff(sizes, axis=0) > 0).sum(0)


def _fit_scaler(values: np.ndarray, weights: np.ndarray | None) -> tuple[list[float], list[float]]:
    """Wild cells are made missing in `values` itself, so that they do not count."""
    if not values.shape[1]:
        return [], []
    values[wild_cells(values)] = np.nan
    with np.errstate(invalid="ignore", divide="ignore"):  # A column may be all blank.
        scaler = StandardScaler().fit(values, sample_weight=weights)
    return np.nan_to_num(scaler.mean_).tolist(), np.nan_to_num(scaler.scale_, nan=1).tolist()


def _common_values(column: pd.Series) -> tuple[list[str], float]:
    """Returns the values that get a code of their own, and the share of rows that have another."""
    codes, spellings = _factorize(column)
    distinct, merged = np.unique(spellings, return_inverse=True)
    encoder = OneHotEncoder(max_categories=_MOST_CATEGORIES + 1, min_frequency=2).fit(merged[codes, None])
    rare = encoder.infrequent_categories_[0]
    common = np.setdiff1d(encoder.categories_[0], [] if rare is None else rare)[:_MOST_CATEGORIES]
    return distinct[common].tolist(), 1 - float(np.isin(merged[codes], common).mean())


def _factorize(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Returns each row's place in a list of spellings, in which 1 is 1.0, case is ignored and blank is a value."""

    def spell(value: Any) -> str:
        return re.sub(r"^(-?\d+)\.0+$", r"\1", folded(str(value)))

    if column.dtype == object:  # Its values may not be hashable.
        column = column.map(spell, na_action="ignore")
    codes, values = pd.factorize(column)
    return codes, [*map(spell, values), ""]
