"""What each column is: a number, a category, a formula of numbers, or no feature at all."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.tabular.features.formulas import Formula

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(id[\W_]|index$|row[\W_]?(number|no)?$|unnamed: ))|[a-z]I[dD]$"
)
_TIME_NAME = re.compile(r"(?i:(^|[\W_])(date|datetime|timestamp|at)$|^(time$|date[\W_]))|[a-z]Date$")
_SURELY_A_TIME = re.compile("date|time|datetime|timestamp", re.IGNORECASE)
_DATE_TEXT = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|(19|20)\d\d-\d\d$|"
    r"\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d|[A-Za-z]{3,9}\.? \d\d?,? \d{4})"
)
_FEWEST_ROWS_TO_JUDGE = 20
_UNIQUE_SHARE = 0.9
_MANY_COLUMNS = 200


class Roles(NamedTuple):
    """The names of the columns in each role."""

    numbers: list[str]
    categories: list[str]
    derived: dict[str, str]
    ignored: dict[str, str]  # Those that were left out unasked, each with the reason.


def assign_roles(
    frame: pd.DataFrame,
    *,
    numeric: Iterable[Any] = (),
    categorical: Iterable[Any] = (),
    ignore: Iterable[Any] = (),
    derived: Mapping[str, str] | None = None,
) -> Roles:
    """Columns that are not named get their role from their type, their name and their values."""
    numeric, categorical, ignore = (set(names_in(frame, given)) for given in (numeric, categorical, ignore))
    roles = Roles([], [], {str(name): text for name, text in (derived or {}).items()}, {})
    for name, column in frame.items():
        if name in ignore or name in roles.derived:
            continue
        if name not in numeric and name not in categorical and (reason := _why_no_feature(name, column)):
            roles.ignored[name] = reason
        elif name in numeric or (name not in categorical and _holds_numbers(column)):
            roles.numbers.append(name)
        else:
            roles.categories.append(name)
    for name, text in roles.derived.items():
        sources = names_in(frame, Formula(text).columns)
        if not sources or set(sources) & {*roles.categories, *roles.derived}:
            raise UserError(f"The formula of {name} must use raw columns of numbers, but is {text!r}.")
    if not (roles.numbers or roles.categories or roles.derived):
        raise UserError("No column is left to learn from. Name any that should count as numeric or categorical.")
    return roles


def names_in(frame: pd.DataFrame, given: Any) -> list[str]:
    """Takes one column or several, by name or by position, and returns their names."""
    names = []
    for column in [given] if isinstance(given, str | int | np.integer) else [] if given is None else given:
        if str(column) in frame.columns:
            names.append(str(column))
        elif isinstance(column, int | np.integer) and abs(column + 0.5) < frame.shape[1]:
            names.append(frame.columns[column])
        else:
            raise unknown_name("column", str(column), frame.columns)
    return names


def as_frame(table: Any) -> pd.DataFrame:
    """Returns a frame whose columns have distinct names, as text. An array's are "0", "1" and so on."""
    frame = (table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, copy=False)).rename(columns=str)
    if frame.columns.has_duplicates:
        raise UserError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")
    # A copy joins separate columns into blocks, without which each selection of rows visits every column.
    return frame.infer_objects().copy(deep=frame.shape[1] > _MANY_COLUMNS)


def _holds_numbers(column: pd.Series) -> bool:
    if types.is_object_dtype(column):
        return types.infer_dtype(column) in ("floating", "integer", "mixed-integer-float", "decimal", "empty")
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def _why_no_feature(name: str, column: pd.Series) -> str | None:
    if column.dtype.kind in "Mm" or types.infer_dtype(column) in ("date", "datetime", "period", "time"):
        return "a time"
    if types.is_bool_dtype(column):
        return None
    values = column.to_numpy(float, na_value=np.nan) if _holds_numbers(column) else None
    if values is not None and not ((values := values[np.isfinite(values)]) == values.round()).all():
        return "named like a time" if _SURELY_A_TIME.fullmatch(name) else None
    if _TIME_NAME.search(name):
        return "named like a time"
    if _IDENTIFIER_NAME.search(name):
        return "named like an identifier"
    if values is not None:
        if name.isdecimal() or len(values) < _FEWEST_ROWS_TO_JUDGE or len(np.unique(values)) < len(values):
            return None
        counts = np.ptp(values) < 2 * len(values) or (np.diff(values) > 0).all()  # A fold has gaps in its row numbers.
        return "a serial number" if counts or name.lower().endswith(("id", "number", "_no", "key")) else None
    present = column.dropna().astype(str)
    if len(present) and all(map(_DATE_TEXT.match, present.iloc[:100])):
        return "a time"
    unique = len(present) >= _FEWEST_ROWS_TO_JUDGE and present.nunique() > _UNIQUE_SHARE * len(present)
    return "different in almost every row" if unique else None
