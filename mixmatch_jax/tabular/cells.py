"""Columns of text, as spreadsheets of any country write them, read as numbers and dates."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from mixmatch_jax.errors import UserError
from mixmatch_jax.text import MISSING

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]

_NO_NUMBER = (*MISSING, "-", "--", ".", "none", "inf", "-inf", "+inf", "infinity", "-infinity")
_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]"
_CURRENCY = "[$€£¥₹]"
_DIGITS = r"[+-]?[.,]?[0-9][0-9.,' ]*(?:[eE][+-]?[0-9]+)?"
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMERIC_DATE = r"^(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})(?:[ T,]+(.*))?$"


def _written_with(mark: str) -> str:
    groups = "[" + ",."[mark == ","] + "' ]"
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{2,3}})*{groups}[0-9]{{3}})"
    return rf"[+-]?{whole}(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?"


def bare_numbers(column: pd.Series) -> tuple[pd.Series, float] | None:
    """Returns the cells without signs of currency or units, and a factor. If the column is not numbers, None."""
    cells, factor = column.dropna(), 1.0
    if cells.str.fullmatch(_PLAIN).all():
        return cells, factor
    cells = cells[~(cells.str.lower().isin(_NO_NUMBER) | cells.str.fullmatch(_SPREADSHEET_ERROR))]
    if not cells.iloc[:1000].str.contains(r"\d").any() and len(cells):
        return None
    cells = (
        cells.str.normalize("NFKC")
        .str.replace("\N{MINUS SIGN}", "-")
        .str.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    )
    cells = cells.str.replace(rf" ?{_CURRENCY} ?", "", regex=True)
    cells = cells.str.replace(r"^\((.*)\)$|^([0-9.,' ]+)-$", r"-\1\2", regex=True)
    unit = re.fullmatch(rf"{_DIGITS}(\D+)", cells.iloc[0]) if len(cells) else None
    if unit and cells.str.endswith(unit[1]).all():
        cells, factor = cells.str.removesuffix(unit[1]).str.strip(), 0.01 if unit[1] == "%" else 1.0
    readable = cells.str.fullmatch(_written_with(".")) | cells.str.fullmatch(_written_with(","))
    readable &= cells.str.contains("[0-9]")
    if readable.mean() <= 0.5:
        return None
    if not readable.all():
        row = readable.idxmin()
        raise UserError(
            f"The column {column.name!r} holds numbers, but {column[row]!r} in row {row + 1}. Correct that cell, "
            f"or give --categorical {column.name} or --ignore {column.name}."
        )
    return cells, factor


def decimal_mark(columns: Iterable[pd.Series], separator: str) -> DecimalMark:
    """Returns the one mark that fits every number in the file."""
    unfit: dict[str, tuple[str, str]] = {}
    doubtful = None
    for cells in columns:
        marked = cells[cells.str.contains("[.,]")]
        for mark in {".", ","} - unfit.keys():
            if not (fits := marked.str.fullmatch(_written_with(mark))).all():
                unfit[mark] = str(cells.name), marked[~fits].iloc[0]
        # Where commas part the fields, 1.234 is no whole number.
        if not doubtful and len(marked := marked[marked.str.contains(",")] if separator == "," else marked):
            doubtful = str(cells.name), marked.iloc[0]
    cure = "Give --decimal . or --decimal , to say which is the decimal mark."
    if len(unfit) == 2:
        (name, cell), (other_name, other_cell) = unfit.values()
        raise UserError(f"The column {name!r} has {cell!r}, but {other_name!r} has {other_cell!r}. {cure}")
    if doubtful and not unfit:
        raise UserError(f"In the column {doubtful[0]!r}, {doubtful[1]!r} can be read in two ways. {cure}")
    return "," if "." in unfit else "."


def as_numbers(cells: pd.Series, mark: DecimalMark) -> pd.Series:
    if mark == "," or not cells.str.fullmatch(_PLAIN).all():
        if not (fits := cells.str.fullmatch(_written_with(mark))).all():
            row = fits.idxmin()
            raise UserError(f"The column {cells.name!r} has {cells[row]!r} in row {row + 1}, against --decimal {mark}")
        cells = cells.str.replace(f"[^0-9eE+{mark}-]", "", regex=True).str.replace(",", ".")
    return cells.astype("float64[pyarrow]").astype(np.float64)


def as_times(columns: pd.DataFrame, order: DateOrder | None) -> pd.DataFrame:
    """Reads columns that share one spelling of dates. Plain numbers stay numbers, unless they spell YYYYMMDD."""
    texts = pd.Series(pd.unique(pd.concat([column.dropna() for _, column in columns.items()])), dtype=object)
    name = columns.columns[0]
    if texts.str.fullmatch(_PLAIN).all():
        dates = pd.to_datetime(texts.where(texts.str.len() == 8), format="%Y%m%d", errors="coerce")
        values = dates if dates.notna().all() else texts.astype(float)
    else:
        values = _dates(texts, name, order)
    lookup = pd.Series(values.to_numpy(), texts)
    return pd.DataFrame({name: lookup.reindex(column.astype(object)).to_numpy() for name, column in columns.items()})


def _dates(texts: pd.Series, name: str, order: DateOrder | None) -> pd.Series:
    parts = texts.str.extract(_NUMERIC_DATE).fillna("").astype(object)
    numeric = parts[0] != ""
    year_first = parts[0].str.len() == 4

    def read(order: str) -> pd.Series:
        year, month, day = (parts[order.index(unit)].where(~year_first, parts["ymd".index(unit)]) for unit in "ymd")
        year = year.map(lambda text: text if len(text) > 2 else f"{20 if text < '69' else 19}{text}")
        # A month that cannot be must fail, and not be swapped with the day.
        valid = pd.to_datetime(year + "-" + month + "-" + day, format="%Y-%m-%d", errors="coerce").notna()
        spelled = (year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + " " + parts[3]).where(valid)
        spelled = spelled.where(numeric, texts.where(texts.str.contains(r"\d{4}|\d\d?\W[A-Za-z]{3,}\W\d\d")))
        # Times with offsets go to UTC, as a year of them has two. Midnight marks a date, and stays on it.
        spelled = spelled.str.replace(r" 00:00:00 ?(Z|[+-]\d\d:?\d\d)$", "", regex=True)
        return pd.to_datetime(spelled, format="mixed", errors="coerce", utc=True).dt.tz_localize(None)

    two_digit_years = (parts[2].str.len() <= 2)[numeric & ~year_first].any()
    orders = (
        [order]
        if order
        else ["ymd"]
        if (year_first | ~numeric).all()
        else ["dmy", "mdy", *["ymd"] * int(two_digit_years)]
    )
    readings = [read(each) for each in orders]
    whole = [reading for reading in readings if reading.notna().all()]
    if not whole:
        cell = texts[min(readings, key=lambda reading: reading.isna().sum()).isna()].iloc[0]
        raise UserError(f"Cannot read {cell!r} in the column {name!r} as a date. Write dates like 2024-01-31.")
    for other in whole[1:]:
        if not other.equals(whole[0]):
            cell = texts[other != whole[0]].iloc[0]
            raise UserError(
                f"In the column {name!r}, {cell!r} can be read in two ways. Give --date_order dmy, mdy or ymd."
            )
    return whole[0]
