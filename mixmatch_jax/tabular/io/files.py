"""CSV and Parquet files as people save them. The header is recognised by the columns that are asked for."""

import collections
import csv
import functools
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from etils import epath

from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.support.text import MISSING, SEPARATORS, folded
from mixmatch_jax.tabular.io.cells import DecimalMark, as_text, number_columns, plain_numbers
from mixmatch_jax.tabular.io.dates import DateOrder, as_times

MAX_BYTES = 4 * 2**30
_LINES_SEARCHED = 50
_TOTAL = re.compile(r"(grand |sub)?(total|sum)s?:?")
_MEAN = re.compile(r"(average|mean)s?:?")
MOST_NUMBERED_CLASSES = 20
_BLOCK_BYTES = 2**24


class Table(NamedTuple):
    """A file's rows, with notes on how it was read."""

    frame: pd.DataFrame  # Its columns that were asked for have the spelling in which they were.
    notes: list[str]


class _Columns(NamedTuple):
    """Text is kept in Arrow, whose work on a column costs microseconds where pandas' costs milliseconds."""

    header: list[str]
    columns: list[Any]
    separator: str
    notes: list[str]


def read_table(
    path: epath.Path,
    required: Sequence[str],
    *,
    times: Sequence[str] = (),
    text: Collection[str] = (),
    target: str | None = None,
    only_required: bool = False,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
) -> Table:
    """Reads `times` as dates, `text` as it is, and any other column as numbers if that is what it holds."""
    if not path.exists() or path.is_dir():
        raise UserError(f"{path} does not exist." if not path.exists() else f"{path} is a folder, not a table.")
    if path.stat().length > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB.")
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise UserError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
    try:
        is_parquet = path.suffix.lower() in (".parquet", ".pq")
        header, columns, separator, notes = _read_parquet(path) if is_parquet else _read_csv(path, required)
        if not columns or not len(columns[0]):
            raise UserError("It has no rows.")
        named = dict(zip(_names(header, required), columns, strict=True))
        named = {name: named[name] for name in required} if only_required else named
        written = {name: column for name, column in named.items() if isinstance(column, pa.ChunkedArray)}
        candidates = {name: column for name, column in written.items() if name not in times and name not in text}
        if target in candidates and _names_classes(candidates[target]):
            del candidates[target]
        numbers = number_columns(candidates, separator, decimal)
        named |= numbers | {name: as_text(name, column) for name, column in written.items() if name not in numbers}
        if written_times := [name for name in times if name in written]:
            named |= dict(as_times(pd.DataFrame({name: named[name] for name in written_times}), date_order).items())
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (UserError, pa.ArrowException, csv.Error) as error:
        raise UserError(f"{path}: {error}") from None
    return Table(pd.DataFrame(named), notes)


def _read_parquet(path: epath.Path) -> _Columns:
    with path.open("rb") as file:
        frame = pd.read_parquet(file)
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns, notes = {}, []
    for name, column in frame.reset_index(drop=True).items():
        kind = pd.api.types.infer_dtype(column)
        if kind == "mixed":
            notes.append(f"Not a feature: {name} (lists or records).")
        elif kind == "string":
            columns[str(name)] = pa.chunked_array([pa.array(column.fillna("").astype(object), pa.string())])
        else:
            columns[str(name)] = column.astype(float) if kind == "decimal" else column
    return _Columns(list(columns), list(columns.values()), "", notes)


def _read_csv(path: epath.Path, required: Sequence[str]) -> _Columns:
    contents = path.read_bytes() + b"\n\n"  # Arrow refuses an empty body.
    lines = contents[:_BLOCK_BYTES].splitlines(keepends=True)[:-1][:_LINES_SEARCHED]
    separator, header, header_lines = _find_header([line.decode("utf-8-sig") for line in lines], required)
    odd_rows = []

    def pass_over(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f' \t"`{separator}'):
            odd_rows.append(row)
        return "skip"

    places = list(map(str, range(len(header))))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(contents)[sum(map(len, lines[:header_lines])) :]),
        pyarrow.csv.ReadOptions(column_names=places, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=pass_over),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )
    for row in odd_rows[:1]:
        raise UserError(
            f"The line {row.text[:60]!r} has {row.actual_columns} cells, but the header has {len(header)}. "
            "Correct or remove it."
        )
    trimmed = [pc.utf8_trim(pc.utf8_trim_whitespace(column), '"') for column in table.columns]  # A space hides a quote.
    filled = [pc.not_equal(column, "") for column in trimmed]
    rows = functools.reduce(pc.or_, filled)
    kept = [place for place, name in enumerate(header) if name or pc.any(filled[place]).as_py()]
    columns, notes = [trimmed[place].filter(rows) for place in kept], []
    if _ends_in_totals(columns):
        columns, notes = [column[:-1] for column in columns], ["Left out the last row, which holds totals."]
    return _Columns([header[place] for place in kept], columns, separator, notes)


def _ends_in_totals(columns: list[pa.ChunkedArray]) -> bool:
    """Average may also be a category, so such a row must hold its columns' means."""
    if not columns or len(columns[0]) < 2:
        return False
    words = [(folded(column[-1].as_py()), column) for column in columns]
    titles = [
        word for word, column in words if word[:1].isalpha() and pc.index(column, column[-1]).as_py() == len(column) - 1
    ]
    if not any(map(_MEAN.fullmatch, titles)):
        return any(map(_TOTAL.fullmatch, titles))
    numbers = [values for values in map(plain_numbers, columns) if values is not None and np.isfinite(values[-1])]
    return bool(numbers) and all(abs(values[-1] - np.nanmean(values)) <= np.nanstd(values) / 50 for values in numbers)


def _names_classes(column: pa.ChunkedArray) -> bool:
    """True of a few distinct words, even if some are numbers, as in 1, 2, 3+ and none."""
    values = [
        value for value in pc.unique(column)[: 2 * MOST_NUMBERED_CLASSES].to_pylist() if folded(value) not in MISSING
    ]
    return len(values) <= MOST_NUMBERED_CLASSES and not all(re.fullmatch(r"[+-]?[\d.,]+", value) for value in values)


def _find_header(lines: list[str], required: Sequence[str]) -> tuple[str, list[str], int]:
    """Returns the separator, the names, and the number of lines up to the first row."""
    wanted, candidates = set(map(folded, required)), []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        widths = collections.Counter(len(row) for _, row in rows if any(row))
        for line, row in (each for each in rows if any(map(str.isalpha, "".join(each[1]))) or each is rows[0]):
            fit = len(wanted.intersection(map(folded, row))), len(row) > 1, widths[len(row)], -line
            candidates.append((fit, separator, row, line))
    if not any(row for _, _, row, _ in candidates):
        raise UserError("It is empty.")
    return max(candidates)[1:]


def _names(header: list[str], required: Sequence[str]) -> list[str]:
    names = [name or f"Unnamed: {place}" for place, name in enumerate(header)]
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise UserError(f"Two columns are named {name!r}. Rename one.")
    spellings = list(map(folded, names))
    for name in set(required) - set(names):
        if spellings.count(folded(name)) != 1:
            raise unknown_name("column", name, names)
        names[spellings.index(folded(name))] = name
    return names
