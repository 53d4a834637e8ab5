"""Columns of text read as dates. A wrong guess would train on the future, so a doubt is an error."""

import datetime
import re
from typing import Literal

import pandas as pd

from mixmatch_jax.errors import UserError

DateOrder = Literal["dmy", "mdy", "ymd"]

_THREE_NUMBERS = re.compile(r"(.*?)(?<![\d:])(\d{1,4})[-/. ] ?(\d\d?)[-/. ] ?(\d{1,4})(?![\d:])[.,T]?(.*)")
_UNMISTAKABLE = re.compile(r"\d{4}(-\d\d|Q\d)|.*\d{4}.*[A-Za-z]{3}.*|.*[A-Za-z]{3}.*\d{4}.*|\d\d?\W[A-Za-z]{3,}\W\d\d")
_OFFSET_AT_MIDNIGHT = r"[ T]00:00(:00)? ?(Z|[+-]\d\d:?\d\d)$"
_YEARS_AHEAD = 20  # A year of two digits is the latest that is no further in the future.
# Dates that could pass for numbers, and how to spell them out. Every cell must match.
_DISGUISES = {
    r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)$": r"\1-\2-\3",
    r"^([0-3]?\d)([0-3]\d)((?:19|20)\d\d)$": r"\1/\2/\3",
    r"^(0?[1-9]|1[0-2])[-/.]((?:19|20)\d\d)$": r"\2-\1-01",
}


def as_times(columns: pd.DataFrame, order: DateOrder | None, date_format: str = "") -> pd.DataFrame:
    """Reads columns that share one spelling of dates. Other plain numbers stay numbers."""
    cells = pd.Series(pd.unique(pd.concat([column.dropna() for _, column in columns.items()])), dtype=object)
    disguise = next((pattern for pattern in _DISGUISES if cells.str.match(pattern).all()), None)
    texts = cells.str.replace(disguise, _DISGUISES[disguise], regex=True) if disguise else cells
    values = pd.to_numeric(texts, errors="coerce")
    if date_format:
        values = _in_format(cells, columns.columns[0], date_format)
    elif values.isna().any():
        values = _dates(texts, columns.columns[0], order)
    elif order:
        raise UserError(
            f"The column {columns.columns[0]!r} holds numbers, such as {cells[0]}, which have no --date_order."
        )
    lookup = pd.Series(values.to_numpy(), cells)
    times = {name: lookup.reindex(column.astype(object)).to_numpy() for name, column in columns.items()}
    return pd.DataFrame(times, columns.index)


def _in_format(texts: pd.Series, name: str, date_format: str) -> pd.Series:
    try:
        dates = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True).dt.tz_localize(None)
    except (ValueError, re.error) as error:
        raise UserError(f"Cannot use --date_format {date_format!r} ({error}).") from None
    if dates.isna().any():
        raise UserError(
            f"{texts[dates.isna()].iloc[0]!r} in the column {name!r} does not fit --date_format {date_format}."
        )
    return dates


def _dates(texts: pd.Series, name: str, order: DateOrder | None) -> pd.Series:
    if texts.str.contains(_OFFSET_AT_MIDNIGHT.replace("(", "(?:")).all():  # These are dates, which UTC would shift.
        texts = texts.str.replace(_OFFSET_AT_MIDNIGHT, "", regex=True)
    matches = list(map(_THREE_NUMBERS.fullmatch, texts))
    open_years = [len(match[4]) for match in matches if match and len(match[2]) < 4]
    orders = [order] if order else ["dmy", "mdy", *["ymd"] * (min(open_years) <= 2)] if open_years else ["ymd"]

    def read(order: str) -> pd.Series:
        spelled = [
            _year_first(match, order) if match else text if _UNMISTAKABLE.fullmatch(text) else None
            for text, match in zip(texts, matches, strict=True)
        ]
        return pd.to_datetime(pd.Series(spelled), format="mixed", errors="coerce", utc=True).dt.tz_localize(None)

    readings = list(map(read, orders))
    if not (whole := [reading for reading in readings if reading.notna().all()]):
        cell = texts[min(readings, key=lambda reading: reading.isna().sum()).isna()].iloc[0]
        doubt = re.fullmatch(r"[^\W\d]+\W(\d\d)|(\d\d)\W[^\W\d]+", cell)
        why = f": {doubt[1] or doubt[2]} may be a day or a year" if doubt else ""
        raise UserError(
            f"Cannot read {cell!r} in the column {name!r} as a date{why}. Give --date_format, such as %b-%y for Jan-24."
        )
    for other in whole[1:]:
        if not other.equals(whole[0]):
            cell = texts[other != whole[0]].iloc[0]
            raise UserError(
                f"In the column {name!r}, {cell!r} can be read in two ways. Give --date_order dmy, mdy or ymd."
            )
    return whole[0]


def _year_first(match: re.Match[str], order: str) -> str | None:
    """Returns None for a date that cannot be, which pandas would mend by swapping its day and month."""
    before, *numbers, after = match.groups()
    year, month, day = (int(numbers[("ymd" if len(numbers[0]) == 4 else order).index(unit)]) for unit in "ymd")
    if year < 100:
        latest = datetime.date.today().year + _YEARS_AHEAD
        year = latest - (latest - year) % 100
    try:
        return f"{datetime.date(year, month, day)} {before.strip(' ,')}{after.strip()}".strip()
    except ValueError:
        return None
