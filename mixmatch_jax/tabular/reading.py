"""CSV and Parquet files as people save them. The header is recognised by the columns that are asked for."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from etils import epath

from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.tabular.cells import DateOrder, DecimalMark, as_numbers, as_times, bare_numbers, decimal_mark
from mixmatch_jax.text import MISSING, SEPARATORS, folded, read_text

MAX_BYTES = 8 * 2**30
_LINES_SEARCHED = 50
_TOTAL = re.compile(r"(grand |sub)?(total|sum|average|mean)s?:?")
_BLOCK_BYTES = 2**24


class Table(NamedTuple):
    frame: pd.DataFrame  # Its columns that were asked for have the spelling in which they were.
    notes: list[str]


def read_table(
    path: epath.Path,
    required: Sequence[str],
    *,
    times: Sequence[str] = (),
    text: Collection[str] = (),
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
        frame, separator, notes = (_read_parquet(path), "", []) if is_parquet else _read_csv(path, required)
        frame.columns = _names(list(map(str, frame.columns)), required)
        if frame.empty:
            raise UserError("It has no rows.")
        frame = frame[list(required)] if only_required else frame
        is_text = {name for name, column in frame.items() if pd.api.types.is_string_dtype(column.dropna())}
        columns = {name: _cleaned(column) if name in is_text else column for name, column in frame.items()}
        bare = {name: bare_numbers(columns[name]) for name in columns if name in is_text - {*times, *text}}
        numbers = {name: found for name, found in bare.items() if found}
        mark = decimal or decimal_mark((cells for cells, _ in numbers.values()), separator)
        columns |= {
            name: (as_numbers(cells, mark) * factor).reindex(frame.index) for name, (cells, factor) in numbers.items()
        }
        if written := [name for name in times if name in is_text]:
            columns |= dict(as_times(pd.DataFrame({name: columns[name] for name in written}), date_order).items())
    except (UserError, pa.ArrowException, csv.Error) as error:
        raise UserError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from None
    return Table(pd.DataFrame(columns), notes)


def _read_parquet(path: epath.Path) -> pd.DataFrame:
    with path.open("rb") as file:
        frame = pd.read_parquet(file)
    return frame.reset_index(drop=not any(frame.index.names))


def _read_csv(path: epath.Path, required: Sequence[str]) -> tuple[pd.DataFrame, str, list[str]]:
    lines = io.StringIO(read_text(path), newline=None)
    separator, header, header_lines = _find_header(list(itertools.islice(lines, _LINES_SEARCHED)), required)
    lines.seek(0)
    collections.deque(itertools.islice(lines, header_lines), 0)
    odd_rows = []

    def pass_over(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f' \t"`{separator}'):
            odd_rows.append(row)
        return "skip"

    places = list(map(str, range(len(header))))
    table = pyarrow.csv.read_csv(
        io.BytesIO(f"{lines.read()}\n".encode()),
        pyarrow.csv.ReadOptions(column_names=places, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=pass_over),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )
    for row in odd_rows[:1]:
        raise UserError(
            f"The line {row.text[:60]!r} has {row.actual_columns} cells, but the header has {len(header)}. "
            "Correct or remove it."
        )
    frame = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow")).apply(lambda column: column.str.strip())
    filled = frame != ""
    named = [bool(name) or filled[place].any() for place, name in zip(places, header, strict=True)]
    frame, notes = frame.set_axis(header, axis=1).loc[filled.any(axis=1), named].reset_index(drop=True), []
    if len(frame) > 1 and any(
        _TOTAL.fullmatch(folded(cells.iloc[-1])) and (cells == cells.iloc[-1]).sum() == 1 for _, cells in frame.items()
    ):
        frame, notes = frame.iloc[:-1], ["Left out the last row, which holds totals."]
    return frame, separator, notes


def _find_header(lines: list[str], required: Sequence[str]) -> tuple[str, list[str], int]:
    """Returns the separator, the names, and the number of lines up to the first row."""
    wanted, candidates = set(map(folded, required)), []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        widths = collections.Counter(len(row) for _, row in rows if any(row))
        for line, row in rows:
            fit = len(wanted & set(map(folded, row))), len(row) > 1, widths[len(row)], -line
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


def _cleaned(column: pd.Series) -> pd.Series:
    cells = column.astype(pd.StringDtype("pyarrow")).str.strip(' "')  # A space before a quote hides it from the parser.
    return cells.mask(cells.str.lower().isin(MISSING))
