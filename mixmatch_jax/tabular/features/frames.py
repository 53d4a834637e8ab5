"""Any table in memory as a pandas frame, and its columns by name."""

import math
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from scipy import sparse

from mixmatch_jax.errors import UserError, unknown_name

_MANY_COLUMNS = 200
_MOST_SPARSE_CELLS = 2**29


def is_frame(table: Any) -> bool:
    """True for a frame of pandas, Polars, Arrow or any other library that narwhals knows."""
    return bool(narwhals.dependencies.is_into_dataframe(table))


def as_frame(table: Any) -> pd.DataFrame:
    """Returns a frame whose columns have distinct names, as text. An array's are "0", "1" and so on."""
    if sparse.issparse(table):
        if math.prod(table.shape) > _MOST_SPARSE_CELLS:
            raise UserError(
                f"A sparse matrix is made dense, so it may have {_MOST_SPARSE_CELLS:,} cells, but its shape is "
                f"{table.shape}. Narrow it first, as TruncatedSVD does."
            )
        table = table.toarray()
    if not isinstance(table, pd.DataFrame):
        table = narwhals.from_native(table).to_pandas() if is_frame(table) else pd.DataFrame(table, copy=False)
    frame = table.rename(columns=str)
    if frame.columns.has_duplicates:
        raise UserError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")
    # A copy joins separate columns into blocks, without which each selection of rows visits every column.
    return frame.infer_objects().copy(deep=frame.shape[1] > _MANY_COLUMNS)


def levels_of(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Returns the index's levels, which can be a time or an entity but are never features.

    One without a name is "index", and counts only if it holds times.
    """
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    return {
        str(level.name or "index"): pd.Series(level, frame.index)
        for level in levels
        if level.name or isinstance(level, pd.DatetimeIndex | pd.PeriodIndex)
    }


def names_in(frame: pd.DataFrame, given: Any) -> list[str]:
    """Takes one column or level or several, by name or by position, and returns their names."""
    names = []
    for column in [given] if isinstance(given, str | int | np.integer) else [] if given is None else given:
        if str(column) in frame.columns or column in levels_of(frame):
            names.append(str(column))
        elif isinstance(column, int | np.integer) and abs(column + 0.5) < frame.shape[1]:
            names.append(frame.columns[column])
        else:
            raise unknown_name("column", str(column), [*frame.columns, *levels_of(frame)])
    return names


def column_of(frame: pd.DataFrame, given: Any) -> pd.Series:
    """Returns one column, or one level of the index."""
    (name,) = names_in(frame, given)
    return frame[name] if name in frame.columns else levels_of(frame)[name]


def as_numbers(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Returns float64 `[rows, names]`. An infinite value counts as missing."""
    try:
        values = frame[names].to_numpy(np.float64, copy=True, na_value=np.nan)
    except (ValueError, TypeError) as error:
        name = next((name for name in names if not pd.api.types.is_numeric_dtype(frame[name])), names[0])
        raise UserError(f"The column {name!r} must hold numbers: {error}") from None
    values[np.isinf(values)] = np.nan
    return np.asarray(values)
