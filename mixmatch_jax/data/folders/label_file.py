"""What a label file says of each image. Its columns are settled by the rules in docs/data.md, or by flags."""

import ast
import collections
import re
from collections.abc import Callable
from typing import NamedTuple

from mixmatch_jax.data.folders.images import is_image
from mixmatch_jax.data.folders.label_table import FILE_TITLES, LABEL_TITLES, LabelTable, NoLabels, parse_table
from mixmatch_jax.data.folders.matching import Finder
from mixmatch_jax.data.reading import Reading
from mixmatch_jax.data.vocabulary import NO_LABEL, SPLITS
from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.support.text import folded, spelling

_SPLIT_TITLES = ("split", "subset", "partition")
_ANNOTATION_TITLES = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time")  # Label Studio's.
_REMARK_TITLES = re.compile("(remark|note|comment|description)s?")
_FEWEST_TO_JUDGE = 20


class Untitled(NoLabels):
    """A table has columns that could be classes, but none whose title says so."""


class Listed(NamedTuple):
    """What a label file says of one image."""

    label: str  # As it is written, which may mean that there is none.
    split: str  # A value of `SPLITS`, or "".
    where: str  # The file and the line.


def read_label_file(
    name: str, text: str, finder: Finder, reading: Reading, *, needs_title: bool = False, title: str = ""
) -> tuple[list[tuple[str, Listed]], str, str]:
    """Returns each row's image with what is said of it, a note on the columns that were used, and the labels' title.

    With `needs_title`, a column holds labels only if its title says so. `title` is that of the training labels.
    """
    columns = _Columns(name, table := parse_table(name, text, finder))
    files = columns.of_files(finder, reading.file_column)
    labels = columns.chosen(reading.label_column, "--label_column") or columns.one_hot(files)
    splits = columns.of_splits(files + labels)
    labels = labels or columns.of_labels(files + splits, needs_title, title)

    listed = []
    for line, row in table.rows:
        cells, where = collections.defaultdict(str, enumerate(row)), f"{name}, line {line}"
        if "\n" in cells[files[0]] + cells[labels[0]]:
            raise UserError(f"{name}: a quotation mark at or above line {line} is never closed.")
        if table.header and any(row[len(table.header) :]):
            raise UserError(f"{where}: more cells than the header has. Quote a label that has a separator.")
        if len(found := finder.find(cells[files[0]])) != 1:
            problem = f"could be {found[0]} or {found[1]}. Give its folder" if found else "is no image of the source"
            raise UserError(f"{where}: {cells[files[0]]!r} {problem}.")
        split = folded(cells[splits[0]]) if splits else ""
        if split and split not in SPLITS:
            raise UserError(f"{where}: the split must be train, validation or test, not {split!r}.")
        tags = (
            _tags(cells[labels[0]])
            if len(labels) == 1
            else [table.header[i] for i in labels if spelling(cells[i]) == "1"]
        )
        if len(tags) > 1:
            raise UserError(f"{where}: an image takes one label, but this has {tags[0]!r} and {tags[1]!r}.")
        listed.append((found[0], Listed("".join(tags), SPLITS.get(split, ""), where)))

    used = f"column {columns.describe(labels)}" if len(labels) == 1 else f"{len(labels)} one-hot columns"
    note = f"{name} has {len(listed):,} rows, with files in column {columns.describe(files)} and labels in {used}."
    if joined := _joined_tags({row.label for _, row in listed}):
        problem = f"{joined!r} looks like several tags, but an image takes one label"
        if not reading.label_column:
            raise UserError(f"{name}: {problem}. If it is one class, give --label_column {columns.describe(labels)}.")
        note += f" {problem}, so it is a class of its own."
    return listed, note, folded(table.header[labels[0]]) if table.header and len(labels) == 1 else ""


def file_column(name: str, table: LabelTable, finder: Finder, reading: Reading) -> int:
    """Returns the place of the column that names the images."""
    return _Columns(name, table).of_files(finder, reading.file_column)[0]


class _Columns:
    """Each method returns places in a row. Where the rules leave several, it names them and the flag."""

    def __init__(self, name: str, table: LabelTable) -> None:
        width = max([len(table.header), *(len(row) for _, row in table.rows)])
        self._name, self._header = name, table.header + [""] * (width - len(table.header))
        self._count = len(table.rows)
        self._titles = list(map(folded, self._header))
        self._cells = [
            [row[place] for _, row in table.rows if place < len(row) and row[place]] for place in range(width)
        ]
        used = [place for place in range(width) if self._cells[place] or self._titles[place] in LABEL_TITLES]
        # Beside titled ones, a column without a title is an index, as pandas writes it.
        titled = [place for place in used if self._titles[place]]
        self._used = titled if len(titled) > 1 else used

    def describe(self, places: list[int]) -> str:
        return " and ".join(repr(self._header[place]) if self._titles[place] else str(place + 1) for place in places)

    def chosen(self, column: str, flag: str) -> list[int]:
        if not column:
            return []
        if folded(column) in self._titles:
            return [self._titles.index(folded(column))]
        if column.isdecimal() and 1 <= int(column) <= len(self._titles):
            return [int(column) - 1]
        numbers = map(str, range(1, len(self._titles) + 1))
        raise NoLabels(
            f"{self._name}: {unknown_name(flag, column, filter(None, self._header) if any(self._titles) else numbers)}"
        )

    def of_files(self, finder: Finder, given: str) -> list[int]:
        """File names with extensions go before a title, and a title before ids that happen to fit."""
        if given:
            return self.chosen(given, "--file_column")
        titled = self._where(lambda title, _: bool(FILE_TITLES.fullmatch(title)))
        with_extension = self._where(
            lambda _, cells: any(is_image(cell) or is_image(cell.partition("?")[0]) for cell in cells)
        )
        found = [place for place in with_extension if place in titled] or with_extension
        if not found:
            fitting = self._where(lambda title, cells: title not in LABEL_TITLES and any(map(finder.find, cells)))
            named = [place for place in titled if self._titles[place] != "name" or place in fitting]
            found = named or [i for i in fitting if len(set(self._cells[i])) == len(self._cells[i])] or fitting
        if not found:
            raise NoLabels(f"{self._name} names none of the images beside or below it. Give --file_column.")
        if len(found) > 1:
            raise UserError(
                f"In {self._name}, columns {self.describe(found)} may each name the images. Give --file_column."
            )
        return found

    def of_splits(self, taken: list[int]) -> list[int]:
        by_cells = self._where(
            lambda title, cells: title not in LABEL_TITLES and set(map(folded, set(cells))) <= SPLITS.keys()
        )
        found = self._where(lambda title, _: title in _SPLIT_TITLES) or by_cells
        return [place for place in found if place not in taken][:1]

    def one_hot(self, taken: list[int]) -> list[int]:
        """Returns the other columns if every row has one 1 in them and else 0, whatever their titles."""
        others = [place for place in self._used if place not in taken]
        rows = zip(*(self._cells[place] for place in others), strict=False)
        expected = ["0"] * (len(others) - 1) + ["1"]
        is_full = len(others) > 1 and all(self._titles[i] and len(self._cells[i]) == self._count for i in others)
        return others if is_full and all(sorted(map(spelling, row)) == expected for row in rows) else []

    def of_labels(self, taken: list[int], needs_title: bool, title: str) -> list[int]:
        """Returns one column, or several that are one-hot."""
        others = [i for i in self._used if i not in taken and not _REMARK_TITLES.fullmatch(self._titles[i])]
        if "annotation_id" in self._titles:
            others = [place for place in others if self._titles[place] not in _ANNOTATION_TITLES]
        found = [place for place in others if self._titles[place] in LABEL_TITLES]
        if not any(self._titles) and self._name.endswith("val_annotations.txt"):
            return others[:1]  # Tiny ImageNet's other columns are a box.
        if title and any(self._titles) and not (found := [i for i in others if self._titles[i] == title] or found):
            raise NoLabels(f"{self._name} has no column titled {title}, as the training labels are.")
        if not found and needs_title:
            recurring = [place for place in others if len(set(self._cells[place])) < len(self._cells[place])]
            raise (Untitled if recurring else NoLabels)(f"{self._name} has no column titled label")
        odd = {i: some for i in others if (some := [c for c in set(self._cells[i]) if spelling(c) not in ("0", "1")])}
        if not found and len(others) > 1 and any(self._titles) and not odd:
            return others
        if len(found or others) > 1:
            choices = self.describe((found or others)[:5])
            why = [f" They are not one-hot, as {self.describe([i])} holds {min(cells)!r}." for i, cells in odd.items()]
            raise UserError(
                f"Cannot tell which column of {self._name} holds the labels, of {choices}."
                f"{''.join(why[:1] * (not found))} Give --label_column."
            )
        if not found and (
            not others or len(set(self._cells[others[0]])) == len(self._cells[others[0]]) >= _FEWEST_TO_JUDGE
        ):
            raise NoLabels(f"{self._name} has no column of classes: none whose values recur. Give --label_column.")
        return found or others

    def _where(self, holds: Callable[[str, list[str]], bool]) -> list[int]:
        return [place for place in self._used if holds(self._titles[place], self._cells[place])]


def _tags(cell: str) -> list[str]:
    """A cell may be a list, as Python, JSON and Label Studio write one."""
    if cell.startswith(("[", '{"choices"')):
        try:
            value = ast.literal_eval(cell)
            return list(map(str, value["choices"] if isinstance(value, dict) else value))
        except (ValueError, SyntaxError, TypeError):
            pass
    return [cell]


def _joined_tags(labels: set[str]) -> str | None:
    """Returns a label whose parts are all labels too, are another label's in another order, or recur around ; or |."""
    parts = {label: frozenset(re.split(r"[ ;,|]+", label)) for label in set(map(folded, labels)) - NO_LABEL}
    alike = collections.Counter(parts.values())
    listed = collections.Counter(part.strip() for label in parts for part in re.split("[;|]", label))
    for label in sorted(label for label in parts if len(parts[label]) > 1):
        recurs = any(listed[part.strip()] > 1 for part in re.split("[;|]", label))
        if parts[label] <= parts.keys() or alike[parts[label]] > 1 or (recurs and re.search("[;|]", label)):
            return label
    return None
