"""Columns of text, as spreadsheets of any country write them, read as numbers."""

import itertools
import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import MISSING

DecimalMark = Literal[".", ","]

TYPED = "typed"  # In place of a separator, for a workbook, whose plain numbers have a point in any country.
NO_NUMBER = (*MISSING, "-", "--", ".", "none", "inf", "-inf", "+inf", "infinity", "-infinity")
SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]"
_SIGNS = "$¢£¤¥֏؋৳฿៛₠-₿"
_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|KRW|SGD|HKD|IDR|AED|NGN"
)
_CURRENCY = rf"[A-Z]{{0,3}}[{_SIGNS}]|(?<![^\W\d])(?:{_CODES}|Rs|Rp|RM|kr|Fr|zł|Kč)\.?(?![^\W\d])"
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_MULTIPLE = f" ?(?:{'|'.join(_MULTIPLES)})$"
_DECORATED = r"[<>~]? ?\d+[.,]\d+ ?[A-Za-z%]{0,4}"
_FEWEST_AMOUNTS = 10
_DIGITS = r"[+-]?[.,]?[0-9][0-9.,' ]*(?:[eE][+-]?[0-9]+)?"
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


def _written_with(mark: str) -> str:
    groups = "[" + ",."[mark == ","] + "' ]"
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{2,3}})*{groups}[0-9]{{3}})"
    return rf"[+-]?{whole}(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?"


class _Amounts(NamedTuple):
    """A column's numbers, still as text, without what was written around them."""

    cells: pd.Series
    factors: Any
    has_currency: bool


def as_text(name: str, column: pa.ChunkedArray, keep_na: bool = False) -> pd.Series:
    """Returns a column's trimmed cells, with the missing ones masked."""
    cells = pd.Series(pd.array(column, pd.StringDtype("pyarrow")), name=name).str.strip()
    return cells.mask(cells.str.lower().isin(MISSING) & ~(keep_na & cells.isin(["NA"])))


def number_columns(columns: dict[str, pa.ChunkedArray], separator: str, mark: DecimalMark | None) -> dict[str, Any]:
    """Reads those of the columns that hold numbers. Digits with a leading zero, as in a postcode, are text."""
    columns = {
        name: column
        for name, column in columns.items()
        if not pc.any(pc.match_substring_regex(column, "^0[0-9]+$")).as_py()
    }
    plain = {name: values for name, column in columns.items() if (values := plain_numbers(column)) is not None}
    bare = {name: _bare_numbers(as_text(name, column)) for name, column in columns.items() if name not in plain}
    dotted = [name for name in plain if separator != TYPED and pc.any(pc.match_substring(columns[name], ".")).as_py()]
    # An amount of money is written as its own country does, so one that shows its mark keeps it.
    own = {name: _only_mark(found.cells) for name, found in bare.items() if found and found.has_currency}
    dressed = (found.cells for name, found in bare.items() if found and not own.get(name))
    with_dots = (as_text(name, columns[name]).dropna() for name in dotted)
    mark = mark or _decimal_mark(dressed, with_dots, separator, own)
    if mark == ",":
        bare |= {name: _bare_numbers(as_text(name, columns[name])) for name in dotted}
    return plain | {
        name: (_as_numbers(found.cells, own.get(name) or mark) * found.factors).reindex(range(len(columns[name])))
        for name, found in bare.items()
        if found
    }


def plain_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    """Returns float64 if every cell is blank or a plain number, and else None."""
    try:
        values = pc.if_else(pc.equal(column, ""), None, column).cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return np.where(np.isinf(values), np.nan, values)


def _bare_numbers(column: pd.Series) -> _Amounts | None:
    """Returns None if the column is not numbers."""
    cells, factors = column.dropna(), 1.0
    cells = cells[~(cells.str.lower().isin(NO_NUMBER) | cells.str.fullmatch(SPREADSHEET_ERROR))]
    if not cells.iloc[:1000].str.contains(r"\d").any() and len(cells):
        return None
    cells = (
        cells.str.normalize("NFKC")
        .str.replace("\N{MINUS SIGN}", "-")
        .str.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    )
    written = cells
    currency = next(filter(None, (re.search(_CURRENCY, cell) for cell in cells.iloc[:1000].tolist())), None)
    cells = cells.str.replace(f" ?{re.escape(currency[0])} ?", "", regex=True) if currency else cells
    cells = cells.str.replace(r"^\((.*)\)$|^([0-9.,' ]+)-$", r"-\1\2", regex=True)
    has_many = written.iloc[:1000].nunique() >= _FEWEST_AMOUNTS  # A few, such as 1B, 2B and SS, are codes.
    if cells.str.contains(f"[0-9]{_MULTIPLE}").any() and (has_many or cells.str.match("[+-]?[0-9]").all()):
        factors = 1 + sum(cells.str.endswith(ending).astype(float) * (n - 1) for ending, n in _MULTIPLES.items())
        cells = cells.str.replace(f"([0-9]){_MULTIPLE}", r"\1", regex=True)
    unit = re.fullmatch(rf"{_DIGITS}(\D+)", cells.iloc[0]) if len(cells) else None
    if unit and cells.str.endswith(unit[1]).all():
        cells, factors = cells.str.removesuffix(unit[1]).str.strip(), 0.01 if unit[1] == "%" else 1.0
    readable = cells.str.fullmatch(_written_with(".")) | cells.str.fullmatch(_written_with(","))
    readable &= cells.str.contains("[0-9]")
    is_amount = cells.str.contains(f"[{_SIGNS}] ?[0-9]") | written.str.fullmatch(_DECORATED) & has_many
    if len(cells) and (readable | is_amount).mean() <= 0.5:
        return None
    if not readable.all():
        row = readable.idxmin()
        raise UserError(
            f"The column {column.name!r} holds numbers, but {column[row]!r} in row {row + 1}. Correct that cell, "
            f"or give --categorical {column.name} or --ignore {column.name}."
        )
    return _Amounts(cells, factors, bool(currency))


def _only_mark(cells: pd.Series) -> DecimalMark | None:
    marks: tuple[DecimalMark, ...] = (".", ",")
    fitting = [mark for mark in marks if cells.str.fullmatch(_written_with(mark)).all()]
    return fitting[0] if len(fitting) == 1 else None


def _decimal_mark(
    dressed: Iterable[pd.Series], plain: Iterable[pd.Series], separator: str, of_money: dict[str, DecimalMark | None]
) -> DecimalMark:
    """Returns the one mark that fits every number in the file. Where both do, its amounts of money may settle it."""
    unfit: dict[str, tuple[str, str]] = {}
    doubtful = None
    # Plain columns can only speak against the comma, and one that does is enough.
    for cells in itertools.chain(dressed, itertools.takewhile(lambda _: "," not in unfit, plain)):
        marked = cells[cells.str.contains("[.,]")]
        for mark in {".", ","} - unfit.keys():
            if not (fits := marked.str.fullmatch(_written_with(mark))).all():
                unfit[mark] = str(cells.name), marked[~fits].iloc[0]
        # Where commas part the fields, 1.234 is no whole number.
        is_plain = separator == "," and cells.name not in of_money
        if not doubtful and len(marked := marked[marked.str.contains(",")] if is_plain else marked):
            doubtful = str(cells.name), marked.iloc[0]
    cure = "Give --decimal . or --decimal , to say which is the decimal mark."
    if len(unfit) == 2:
        (name, cell), (other_name, other_cell) = unfit.values()
        raise UserError(f"The column {name!r} has {cell!r}, but {other_name!r} has {other_cell!r}. {cure}")
    if doubtful and not unfit and len(shown := set(filter(None, of_money.values()))) == 1:
        return shown.pop()
    if doubtful and not unfit:
        raise UserError(f"In the column {doubtful[0]!r}, {doubtful[1]!r} can be read in two ways. {cure}")
    return "," if "." in unfit else "."


def _as_numbers(cells: pd.Series, mark: DecimalMark) -> pd.Series:
    if mark == "," or not cells.str.fullmatch(_PLAIN).all():
        if not (fits := cells.str.fullmatch(_written_with(mark))).all():
            row = fits.idxmin()
            raise UserError(f"The column {cells.name!r} has {cells[row]!r} in row {row + 1}, against --decimal {mark}")
        cells = cells.str.replace(f"[^0-9eE+{mark}-]", "", regex=True).str.replace(",", ".")
    return cells.astype("float64[pyarrow]").astype(np.float64)
