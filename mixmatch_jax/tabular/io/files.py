"""A table's file as a frame: delimited text, compressed or not, a workbook, or Parquet."""

import collections
import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from mixmatch_jax.data.table_options import FileOptions
from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.support.text import MISSING, decoded, folded
from mixmatch_jax.tabular.io.cells import SPREADSHEET_ERROR, TYPED, as_text, number_columns
from mixmatch_jax.tabular.io.dates import as_times
from mixmatch_jax.tabular.io.delimited import Columns, read_delimited

MAX_BYTES = 4 * 2**30
MOST_NUMBERED_CLASSES = 20
_SIGNED = re.compile(r"[(+\N{MINUS SIGN}-]?[$€£¥₹]?[\d.,]+([eE][+-]?\d+|[KM])?[)-]?")
_DASHES = ("-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")
_CODE = re.compile(r"[A-Z]{2,5}")


class Table(NamedTuple):
    """A file's rows, with notes on how it was read."""

    frame: pd.DataFrame  # Its index counts the file's rows from 0. Columns that were asked for are spelled as asked.
    notes: list[str]


def read_table(
    path: epath.Path,
    required: Sequence[str],
    *,
    times: Sequence[str] = (),
    text: Collection[str] = (),
    target: str | None = None,
    only_required: bool = False,
    options: FileOptions = FileOptions(),  # noqa: B008
    target_may_be_classes: bool = True,
) -> Table:
    """Reads `times` as dates, `text` as it is, and any other column as numbers if that is what it holds.

    With `only_required`, the other columns stay as they are written.
    """
    if not path.exists() or path.is_dir():
        raise UserError(f"{path} does not exist." if not path.exists() else f"{path} is a folder, not a table.")
    try:
        header, columns, rows, separator, notes = _read_columns(path, required, options)
        if not columns or not len(rows):
            raise UserError("It has no rows.")
        named = dict(zip(_names(header, required), columns, strict=True))
        written = {name: column for name, column in named.items() if isinstance(column, pa.ChunkedArray)}
        candidates = set(required if only_required else written) & written.keys() - {*times, *text}
        if target in written:
            written[target], is_numbered = _without_marks(target, written[target], options.keep_na, notes)
            candidates -= {target} if target_may_be_classes and not is_numbered else set()
        numbers = number_columns({n: c for n, c in written.items() if n in candidates}, separator, options.decimal)
        for name in written.keys() - numbers.keys():
            keeps_na = name not in times and (
                _has_na_among_codes(written[name]) if options.keep_na is None else options.keep_na
            )
            named[name] = as_text(name, written[name], keep_na=keeps_na)
        frame = pd.DataFrame(named | numbers)
        frame = frame if len(rows) == len(frame) else frame.iloc[rows]
        if written_times := [name for name in times if name in written]:
            frame = frame.assign(**as_times(frame[written_times], options.date_order, options.date_format))
    except (
        UserError,
        OSError,
        EOFError,
        pa.ArrowException,
        csv.Error,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        raise UserError(f"{path}: {error}") from None
    return Table(frame, notes)


def _read_columns(path: epath.Path, required: Sequence[str], options: FileOptions) -> Columns:
    _check_size(path.stat().length)
    if (suffix := path.suffix.lower()) in (".parquet", ".pq"):
        return _read_parquet(path)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return read_delimited(_sheet_as_csv(path, options.sheet).encode(), required)._replace(separator=TYPED)
    with path.open("rb") as file:
        if suffix == ".zip" and len(names := zipfile.ZipFile(file).namelist()) != 1:  # type: ignore[call-overload]
            raise UserError(f"It holds {len(names)} files. Unpack the table.")
        file.seek(0)
        unpacked = fsspec.compression.compr[fsspec.utils.infer_compression(path.name.lower())](file, mode="rb")
        contents = bytearray()
        while part := unpacked.read(2**24):
            contents += part
            _check_size(len(contents))
    return read_delimited(decoded(contents, options.encoding, "It").encode(), required)  # type: ignore[arg-type]


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"It is over the limit of {MAX_BYTES >> 30} GiB.")


def _sheet_as_csv(path: epath.Path, wanted: str) -> str:
    """A sheet has titles, footers and numbers as text just as a CSV file has, so it takes the same way."""
    try:
        with path.open("rb") as file:
            sheets = pd.read_excel(file, None, header=None, dtype=object, na_filter=False, engine="calamine")
    except Exception as error:  # The reader raises many kinds.
        raise UserError(f"It is no readable workbook ({error}).") from None
    names = [name for name, sheet in sheets.items() if (folded(name) == folded(wanted) if wanted else sheet.size)]
    if len(names) != 1:
        raise UserError(f"Give --sheet one of its sheets: {', '.join(sheets)}.")
    return str(sheets[names[0]].to_csv(index=False, header=False))


def _read_parquet(path: epath.Path) -> Columns:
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
    return Columns(list(columns), list(columns.values()), np.arange(len(frame)), "", notes)


def _without_marks(name: str, column: Any, keep_na: bool | None, notes: list[str]) -> tuple[pa.ChunkedArray, bool]:
    """Blanks a target's marks of no value. Also says if it holds numbers, and not a few words such as 1, 2 and 3+."""
    if keep_na is None and _has_na_among_codes(column):
        raise UserError(f"In the column {name!r}, NA may be a class or no label. Give --keep_na or --nokeep_na.")
    values = set(pc.unique(column).to_pylist()) - {""}
    marks = {each for each in values if folded(each) in MISSING or re.fullmatch(SPREADSHEET_ERROR, each)}
    marks -= {"NA"} if keep_na else set()
    are_numbers = all(map(_SIGNED.fullmatch, values - marks - {*_DASHES}))
    marks |= values & {*_DASHES} if are_numbers else set()
    is_marked = pc.is_in(column, pa.array(marks, pa.string()))
    if marks:
        shown = " or ".join(sorted(marks))
        notes.append(f"{pc.sum(is_marked).as_py():,} rows whose {name} is {shown} count as unlabelled.")
    are_numbers |= sum(bool(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", each)) for each in values) > len(values) / 2
    return pc.if_else(is_marked, "", column), are_numbers or len(values - marks) > MOST_NUMBERED_CLASSES


def _has_na_among_codes(column: pa.ChunkedArray) -> bool:
    """True for NA beside APAC and EMEA, or beside US and ZA."""
    others = set(pc.unique(column).to_pylist()) - {"", "NA"} if pc.index(column, "NA").as_py() >= 0 else set()
    return bool(others) and all(map(_CODE.fullmatch, others)) and not others <= {"TRUE", "FALSE", "YES", "NO"}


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
