"""A CSV file that gives images their labels. Its rows are recognised by the images that they name."""

import collections
import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from etils import epath

from mixmatch_jax.data.folders.images import is_image
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import MISSING, SEPARATORS, folded, from_cell, read_text

PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
PARTS |= dict.fromkeys(("val", "valid", "validation"), "validation")
PARTS |= dict.fromkeys(("unlabeled", "unlabelled"), "unlabeled")
_NO_LABEL = (*MISSING, "-1", "-1.0", "unlabeled", "unlabelled")
_FILE_TITLES = re.compile(r"file|image|img|path|input|photo|picture|name|^id$")
_LABEL_TITLES = ("label", "labels", "class", "category", "target")
_ROWS_SAMPLED = 200

Rows = list[tuple[int, list[str]]]  # With their line numbers.


class Listed(NamedTuple):
    """What a label file says of one image."""

    label: str
    split: str
    line: int


def read_label_file(path: epath.Path, images: Sequence[str]) -> dict[str, Listed]:
    """Returns what the file says of each image that it names. `images` are paths relative to its folder."""
    finder, text = _Finder(images), read_text(path)
    try:
        readings = [_rows(text, separator) for separator in SEPARATORS]
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV file ({error}).") from None
    rows = max(readings, key=lambda rows: sum(len(row) > 1 and finder.is_in(row) for _, row in rows[:_ROWS_SAMPLED]))
    first = next((number for number, (_, row) in enumerate(rows) if len(row) > 1 and finder.is_in(row)), None)
    if first is None:
        raise UserError(f"{path} names none of the images in {path.parent}. It needs a file and a label on each line.")
    # The nearest line above that has several cells is the header. Any others are titles.
    above = [number for number, (_, row) in enumerate(rows[:first]) if sum(map(bool, row)) > 1]
    titled = [number for number in above if set(map(folded, rows[number][1])) & set(_LABEL_TITLES)]
    header_at = (titled or [number for number in above if not any(map(is_image, rows[number][1]))] or [-1])[-1]
    header = list(map(folded, rows[header_at][1])) if header_at >= 0 else []
    if (
        header
        and not titled
        and any(
            set(header) & set(map(folded, row)) - {""} for _, row in rows[first:][:_ROWS_SAMPLED] if finder.is_in(row)
        )
    ):
        header_at, header = header_at - 1, []  # It has a label, so it is a row whose image is missing.
    start = min([first, *(number for number in above if number > header_at)])
    body = [(line, row) for line, row in rows[start:] if list(map(folded, row)) != header]
    file_column, label_column, split_column = _columns(path, header, body, finder)

    listed: dict[str, Listed] = {}
    for line, row in body:
        cells = collections.defaultdict(str, enumerate(row))
        if "\n" in cells[file_column] + cells[label_column]:
            raise UserError(f"{path}: a quotation mark at or above line {line} is never closed.")
        if header and any(row[len(header) :]):
            raise UserError(f"{path}, line {line}: more cells than the header has. Quote a label that has a separator.")
        if len(found := finder.find(cells[file_column])) != 1:
            problem = (
                f"could be {found[0]} or {found[1]}. Give its folder" if found else f"is no image in {path.parent}"
            )
            raise UserError(f"{path}, line {line}: {cells[file_column]!r} {problem}.")
        entry = Listed(
            "" if folded(cells[label_column]) in _NO_LABEL else cells[label_column], cells[split_column], line
        )
        earlier = listed.get(found[0], entry)
        if entry.label and earlier.label and folded(entry.label) != folded(earlier.label):
            raise UserError(f"{path}: lines {earlier.line} and {line} give {found[0]} different labels.")
        if folded(entry.split) != folded(earlier.split):
            raise UserError(f"{path}: lines {earlier.line} and {line} put {found[0]} in different splits.")
        listed[found[0]] = earlier if earlier.label else entry
    return listed


class _Finder:
    """Finds an image by the end of its path, with or without its extension, in any case."""

    def __init__(self, images: Sequence[str]) -> None:
        self._exact = set(images)
        self._by_name = collections.defaultdict(list)
        for image in images:
            name = folded(image.rpartition("/")[2])
            self._by_name[name].append(image)
            self._by_name[name.rpartition(".")[0]].append(image)

    def find(self, cell: str) -> list[str]:
        written = cell.replace("\\", "/").removeprefix("./")
        if written in self._exact:
            return [written]
        *folders, name = folded(written).split("/")

        def shared_folders(image: str) -> int:
            pairs = list(zip(folded(image).split("/")[-2::-1], folders[::-1], strict=False))
            return len(pairs) if all(own == given for own, given in pairs) else -1

        shared = {image: shared_folders(image) for image in self._by_name.get(name, [])}
        return [image for image, count in shared.items() if count == max(0, *shared.values())]

    def is_in(self, row: list[str]) -> bool:
        return any(map(self.find, row))


def _rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, list(map(from_cell, row))) for row in reader)
    return [(line, row) for line, row in rows if any(row)]


def _columns(path: epath.Path, header: list[str], body: Rows, finder: _Finder) -> tuple[int, int, int]:
    """Returns the columns of the files, the labels and the splits. The last is -1 if there is none."""
    used = sorted({column for _, row in body for column, cell in enumerate(row) if cell})
    titles = collections.defaultdict(str, enumerate(header))

    def names_files(column: int) -> tuple[int, bool, bool]:
        cells = {row[column] for _, row in body[:_ROWS_SAMPLED] if column < len(row)}
        # Row numbers can look like names without an extension.
        found = sum(1 + is_image(cell) for cell in cells if finder.find(cell))
        return found, bool(_FILE_TITLES.search(titles[column])), bool(titles[column])

    def names_splits(column: int) -> bool:
        values = {folded(row[column]) for _, row in body if column < len(row)} - {""}
        return titles[column] == "split" or (titles[column] not in _LABEL_TITLES and values <= PARTS.keys())

    file_column = max(used, key=names_files)
    split_column = next(filter(names_splits, used), -1)
    titled = [column for column, title in enumerate(header) if title in _LABEL_TITLES and column != file_column]
    others = titled or [column for column in used if column not in (file_column, split_column)]
    untitled = [column for column in others if header and not titles[column]]  # Such as pandas' index.
    if len(others := [column for column in others if column not in untitled] or others) != 1:
        raise UserError(f"Cannot tell which column of {path} holds the labels. Title that one, and no other, 'label'.")
    return file_column, others[0], split_column
