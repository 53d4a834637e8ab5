"""Delimited text as columns of cells, without its titles and footers. The header is known by the columns asked for."""

import collections
import csv
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import SEPARATORS, folded
from mixmatch_jax.tabular.io.cells import NO_NUMBER, plain_numbers

_LINES_SEARCHED = 50
_MOST_HEADER_LINES = 4
_TOTAL = re.compile(r"(grand |overall |sub)?(total|sum)s?( \(.*\))?:?")
_MEAN = re.compile(r"(average|mean)s?:?")
_REMARK = re.compile(r".*[^\W\d]{2}.*", re.DOTALL)
_NUMBER = re.compile(r"\W{0,2}\d[\d.,]*([eE][+-]?\d+)?\W?")
_MOST_SUMMARY_ROWS = 3
_BLOCK_BYTES = 2**24


class Columns(NamedTuple):
    """Text is kept in Arrow, whose work on a column costs microseconds where pandas' costs milliseconds."""

    header: list[str]
    columns: list[Any]  # Rows that are not to be used are blank, so that a position is a row's number.
    rows: np.ndarray  # The positions of the others.
    separator: str
    notes: list[str]


def read_delimited(contents: bytes, required: Sequence[str]) -> Columns:
    """Takes UTF-8. Rows are counted from the line below the header, empty ones included."""
    contents += b"\n\n"  # Arrow refuses an empty body.
    lines = contents[:_BLOCK_BYTES].splitlines(keepends=True)[:-1][:_LINES_SEARCHED]
    texts = [line.decode() for line in lines]
    separator, header, header_lines = _find_header(texts, required)
    below = [[cell.strip() for cell in row] for row in csv.reader(texts[header_lines:], delimiter=separator)]
    further = _further_header_lines(below, len(header))
    notes = [f"The header has {len(further) + 1} lines."] * bool(further)

    body = pa.py_buffer(contents)[sum(map(len, lines[: header_lines + len(further)])) :]
    cells, odd_rows = _parse(body, separator, len(header))
    filled = [pc.not_equal(column, "") for column in cells]
    rows = np.flatnonzero(functools.reduce(pc.or_, filled).to_numpy())
    while len(rows) > 1 and _is_a_remark(cells, filled, rows):
        rows, notes = rows[:-1], [*notes, f"Left out {cells[0][rows[-1]].as_py()[:60]!r}, below the rows."]
    for position, row in odd_rows.items():
        is_apart = not len(rows) or position > rows[-1] + 1 or row.actual_columns == 1 or ": " in row.text
        if not (position > rows.max(initial=0) and is_apart and _REMARK.fullmatch(row.text)):
            raise UserError(
                f"The line {row.text[:60]!r} has {row.actual_columns} cells, but the header has {len(header)}. "
                "Correct or remove it."
            )
        notes.append(f"Left out {row.text[:60]!r}, below the rows.")

    header = _joined(header, further)
    kept = [place for place, name in enumerate(header) if name or pc.any(filled[place]).as_py()]
    columns = [cells[place][: rows.max(initial=-1) + 1] for place in kept]
    if count := _summary_rows(columns, rows):
        columns, rows = [column[: rows[-count]] for column in columns], rows[:-count]
        notes.append(f"Left out the last {f'{count} rows' if count > 1 else 'row'}, of totals or means.")
    return Columns([header[place] for place in kept], columns, rows, separator, notes)


def _parse(body: pa.Buffer, separator: str, width: int) -> tuple[list[pa.ChunkedArray], dict[int, Any]]:
    """Returns trimmed cells, and by position the lines of another width. Those become blank rows."""
    places, skipped = list(map(str, range(width))), {}

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        skipped[(row.number or 0) - 1] = row
        return "skip"

    def read(use_threads: bool) -> pa.Table:
        skipped.clear()
        return pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=places, block_size=_BLOCK_BYTES, use_threads=use_threads),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=skip
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )

    columns = read(use_threads=True).columns
    if skipped:
        table = read(use_threads=False)  # Only then does Arrow number the rows that it skips.
        is_skipped = np.isin(np.arange(len(table) + len(skipped)), list(skipped))
        spaced = table.take(pa.array(np.cumsum(~is_skipped) - 1, mask=is_skipped))
        columns = [column.fill_null("") for column in spaced.columns]
    trimmed = [pc.utf8_trim(pc.utf8_trim_whitespace(column), '"') for column in columns]  # A space hides a quote.
    return trimmed, {position: row for position, row in skipped.items() if row.text.strip(f' \t"`{separator}')}


def _is_a_remark(cells: list[pa.ChunkedArray], filled: list[pa.ChunkedArray], rows: np.ndarray) -> bool:
    """A spreadsheet pads a footer with empty cells. It is a phrase alone in the last row, unlike any in the first."""
    last, first = (cells[0][row].as_py() for row in (rows[-1], rows[0]))
    is_alone = len(cells) > 2 and not any(
        column[rows[-1]].as_py() for column in filled[2 if last.endswith(":") else 1 :]
    )
    is_unlike = rows[-1] > rows[-2] + 1 or not _REMARK.fullmatch(first) or (":" in last and ":" not in first)
    return bool(is_alone and _REMARK.fullmatch(last) and folded(last) not in NO_NUMBER and is_unlike)


def _further_header_lines(below: list[list[str]], width: int) -> list[list[str]]:
    """Returns lines that have words above every column of numbers, and a last that only names the first column."""

    rows = [row for row in below[_MOST_HEADER_LINES - 1 :] if len(row) == width and any(row)] or below[-2:-1]
    numeric = [
        i for i in range(width) if rows and all(len(row) == width and _NUMBER.fullmatch(row[i]) for row in rows[:5])
    ]
    further: list[list[str]] = []
    for row in below[: _MOST_HEADER_LINES - 1]:
        if len(row) != width or any(_NUMBER.fullmatch(row[place]) for place in numeric):
            break
        names_the_index = further and row[0] and not any(row[1:])
        if not (names_the_index or sum(folded(row[place]) not in NO_NUMBER for place in numeric) > 1):
            break
        further.append(row)
    return further


def _joined(header: list[str], further: list[list[str]]) -> list[str]:
    """The lines below tell columns of one name apart, as in Close AAPL and Close MSFT."""
    if further and not any(further[-1][1:]):
        return [further[-1][0], *_joined(header[1:], [row[1:] for row in further[:-1]])]
    counts = collections.Counter(header)
    return [
        name if name and counts[name] == 1 else " ".join(filter(None, (name, *others)))
        for name, *others in zip(header, *further, strict=True)
    ]


def _summary_rows(columns: list[pa.ChunkedArray], rows: np.ndarray) -> int:
    """Counts the last rows titled as totals or means. Those words may be values, so the first must bear it out."""
    titled: list[tuple[int, bool, pa.ChunkedArray]] = []
    for row in rows[:0:-1][:_MOST_SUMMARY_ROWS].tolist():
        words = ((folded(column[row].as_py()), column) for column in columns)
        found = [
            (row, bool(_MEAN.fullmatch(word)), column)
            for word, column in words
            if (_TOTAL.fullmatch(word) or _MEAN.fullmatch(word)) and pc.index(column, column[row]).as_py() == row
        ]
        if not found:
            break
        titled += found[:1]
    while titled and not _is_borne_out(columns, rows[0], *titled[-1]):
        titled.pop()
    return len(titled)


def _is_borne_out(columns: list[pa.ChunkedArray], first: int, row: int, is_mean: bool, titles: Any) -> bool:
    numbers = [values for values in map(plain_numbers, (c[: row + 1] for c in columns)) if values is not None]
    pairs = [(values[row], values[:row]) for values in numbers if np.isfinite(values[row])]
    if titles[first].as_py()[:1].isdigit():  # No number or date is called Total.
        return True
    if is_mean:
        return bool(pairs) and all(abs(cell - np.nanmean(above)) <= np.nanstd(above) / 50 for cell, above in pairs)
    is_sparse = not pairs or not all(column[row].as_py() for column in columns)
    return is_sparse or any(
        cell and np.isclose(cell, np.nansum(above), 0.01) and cell > np.nanmax(above) for cell, above in pairs
    )


def _find_header(lines: list[str], required: Sequence[str]) -> tuple[str, list[str], int]:
    """Returns the separator, the names, and the number of lines up to the first row."""
    wanted, candidates = set(map(folded, required)), []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        widths = collections.Counter(len(row) for _, row in rows if any(row))
        for line, row in (each for each in rows if any(map(str.isalpha, "".join(each[1]))) or each is rows[0]):
            named = wanted.intersection(map(folded, row)) if sum(map(bool, row)) > 1 or len(row) == 1 else ()
            fit = len(named), len(row) > 1, widths[len(row)], -line
            candidates.append((fit, separator, row, line))
    if not any(row for _, _, row, _ in candidates):
        raise UserError("It is empty.")
    return max(candidates)[1:]
