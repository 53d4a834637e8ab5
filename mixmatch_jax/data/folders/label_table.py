"""A label file's text as a header and rows: from CSV and its kin, from JSON Lines, and from Label Studio's JSON."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from mixmatch_jax.data.folders.images import is_image
from mixmatch_jax.data.folders.matching import Finder
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import SEPARATORS, folded, from_cell

LABEL_TITLES = ("label", "labels", "class", "category", "target", "choice")
FILE_TITLES = re.compile(r"((image|img|file|photo|picture|input)s?[ _-]?)+(name|path|id|url)?|path|name")
_LINES_SEARCHED = 1000

Row = tuple[int, list[str]]  # With the number of its line, or of its record.


class NoLabels(UserError):
    """A file is no label file. That is an error only if the labels are nowhere else."""


class LabelTable(NamedTuple):
    """A label file's cells."""

    header: list[str]  # Empty if there is none.
    rows: list[Row]
    separator: str = ","


def parse_table(name: str, text: str, finder: Finder) -> LabelTable:
    """The rows begin at the first line in which a cell names an image. Of the lines above, one may be the header."""
    if name.lower().endswith((".json", ".jsonl")):
        return _from_json(name, text)
    for separators in (SEPARATORS, " "):
        starts = {each: line for each in separators if (line := _first_line(name, text, each, finder))}
        if earliest := [each for each, line in starts.items() if line == min(starts.values())]:
            break
    else:
        raise NoLabels(f"{name} names none of the images beside or below it. It needs a file and a label on each line.")
    if len(earliest) > 1:  # Under the wrong one, a decimal may happen to be an image's number.
        first = {each: next(row for line, row in _rows(text, each) if line == starts[each]) for each in earliest}
        earliest = [each for each in earliest if any(map(is_image, first[each]))] or earliest
    if len(earliest) > 1:
        both = f"both {earliest[0]!r} and {earliest[1]!r}"
        raise UserError(f"{name}, line {starts[earliest[0]]}: {both} may part its cells. Quote them.")
    try:
        rows = list(_rows(text, earliest[0]))
    except csv.Error as error:
        raise UserError(f"{name} is not a CSV file ({error}).") from None

    above = [row for row in rows if row[0] < starts[earliest[0]] and sum(map(bool, row[1])) > 1]
    cells_below = {
        folded(cell) for _, row in rows[len(above) :][:_LINES_SEARCHED] if any(map(finder.find, row)) for cell in row
    }
    # A line without a known title is no header if it has a file's name, or a cell that the rows have too.
    headers = [row for row in above if _has_title(row[1])]
    headers = headers or [
        row for row in above if not any(is_image(c) or (c and folded(c) in cells_below) for c in row[1])
    ]
    header_line, header = headers[-1] if headers else (0, [])
    first_line = min([starts[earliest[0]], *(line for line, _ in above if line > header_line)])
    titles = list(map(folded, header))
    below = [row for row in rows if row[0] >= first_line and list(map(folded, row[1])) != titles]
    return LabelTable(header, below, earliest[0])


def _has_title(row: list[str]) -> bool:
    titled = any(title in LABEL_TITLES or FILE_TITLES.fullmatch(title) for title in map(folded, row))
    return titled and not any(map(is_image, row))


def _first_line(name: str, text: str, separator: str, finder: Finder) -> int | None:
    """Returns the first line that has several cells under this separator, one of which names an image."""
    try:
        for number, (line, row) in enumerate(itertools.islice(_rows(text, separator), _LINES_SEARCHED)):
            if len(row) > 1 and any(map(finder.find, row)) and not (_has_title(row) and (not number or len(row) > 2)):
                return line
    except csv.Error as error:
        raise NoLabels(f"{name} is not a CSV file ({error}).") from None
    return None


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, list(map(from_cell, row))) for row in reader)
    return ((line, row) for line, row in rows if any(row))


def _from_json(name: str, text: str) -> LabelTable:
    try:
        is_lines = name.lower().endswith(".jsonl")
        records = [json.loads(line) for line in text.split("\n") if line.strip()] if is_lines else json.loads(text)
        flat = [(number, each) for number, record in enumerate(records, 1) for each in _flattened(record)]
        header = list(dict.fromkeys(key for _, record in flat for key in record))
        return LabelTable(header, [(number, [_as_cell(record.get(key)) for key in header]) for number, record in flat])
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise NoLabels(f"{name} is not a list of JSON records, each with a file and a label ({error}).") from None


def _flattened(record: dict[str, Any]) -> list[dict[str, Any]]:
    """A Label Studio task becomes a record for each of its annotations, with a key for each of its choices."""
    if not isinstance(record.get("data"), dict):
        return [record]
    annotations = [each["result"] for each in record.get("annotations", ()) if not each.get("was_cancelled")]
    return [
        record["data"] | {each["from_name"]: each["value"]["choices"] for each in result if each["type"] == "choices"}
        for result in annotations or [[]]
    ]


def _as_cell(value: Any) -> str:
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
