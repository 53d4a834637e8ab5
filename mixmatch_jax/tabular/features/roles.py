"""What each column is: a number, a category, a formula of numbers, or no feature at all."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from mixmatch_jax.errors import UserError
from mixmatch_jax.tabular.features.formulas import Formula
from mixmatch_jax.tabular.features.frames import names_in
from mixmatch_jax.tabular.features.keys import IDENTIFIER_NAME, holds_numbers, is_time

_TIME_NAME = re.compile(r"(?i:(^|[\W_])(date|datetime|timestamp|at)$|^(time$|date[\W_]))|[a-z]Date$")
_SURELY_A_TIME = re.compile("date|time|datetime|timestamp", re.IGNORECASE)
_FEWEST_ROWS_TO_JUDGE = 20
_UNIQUE_SHARE = 0.9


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
        elif name in numeric or (name not in categorical and holds_numbers(column)):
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


def _why_no_feature(name: str, column: pd.Series) -> str | None:
    # A number such as a year may date the rows and still be worth learning from.
    is_written_time = (not holds_numbers(column) or _SURELY_A_TIME.fullmatch(name)) and is_time(name, column)
    if is_written_time or column.dtype.kind == "m" or types.infer_dtype(column) == "time":
        return "a time"
    if types.is_bool_dtype(column):
        return None
    values = column.to_numpy(float, na_value=np.nan) if holds_numbers(column) else None
    if values is not None and not ((values := values[np.isfinite(values)]) == values.round()).all():
        return None
    if _TIME_NAME.search(name):
        return "named like a time"
    if IDENTIFIER_NAME.search(name):
        return "named like an identifier"
    if values is not None:
        if name.isdecimal() or len(values) < _FEWEST_ROWS_TO_JUDGE or len(np.unique(values)) < len(values):
            return None
        counts = np.ptp(values) < 2 * len(values) or (np.diff(values) > 0).all()  # A fold has gaps in its row numbers.
        return "a serial number" if counts or name.lower().endswith(("id", "number", "_no", "key")) else None
    present = column.dropna().astype(str)
    unique = len(present) >= _FEWEST_ROWS_TO_JUDGE and present.nunique() > _UNIQUE_SHARE * len(present)
    return "different in almost every row" if unique else None
