"""`--to_label`: adds rows to a label file, to be filled in. What the file holds already stays, byte for byte."""

import codecs
import collections
import csv
import io
import os
import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from etils import epath

from mixmatch_jax.data.folders.images import is_image
from mixmatch_jax.data.folders.label_file import file_column
from mixmatch_jax.data.folders.label_table import FILE_TITLES, LABEL_TITLES, LabelTable, NoLabels, parse_table
from mixmatch_jax.data.folders.matching import Finder
from mixmatch_jax.data.reading import Reading
from mixmatch_jax.data.sources import absolute_source, labeled_inputs
from mixmatch_jax.errors import UserError, warn
from mixmatch_jax.inference.picking import Candidates, Scored
from mixmatch_jax.inference.predictions import HEADER
from mixmatch_jax.support.storage import absolute, as_path, is_remote, make_folder, write_atomically
from mixmatch_jax.support.text import SEPARATORS, as_cell, decoded, folded

_TITLES = ["input", "label", "suggestion", "confidence"]
_EMPTY = ",".join(_TITLES).encode() + b"\r\n"
_PART_OF_A_FILE = re.compile(r"(.+:)?\w+\[\d+\]|.+:\d+")  # A row of an array, or of a table.
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def request_labels(
    path: epath.Path,
    batches: Iterable[Scored],
    class_names: Sequence[str],
    count: int,
    reading: Reading,
    labeled: Collection[str] = (),
    labeled_vectors: np.ndarray | None = None,
) -> None:
    """Adds up to `count` inputs that are neither in the file nor `labeled`, by full path."""
    if path.is_dir() or path.suffix.lower() in (".json", ".jsonl"):
        raise UserError(f"Rows cannot be added to {path}. Give --out a CSV file, such as labels.csv.")
    candidates = Candidates.of(batches)
    full_paths = list(map(_full_path, candidates.names))
    contents = path.read_bytes() if path.exists() else b""  # Only now, as it may have been filled in meanwhile.
    contents = contents if contents.strip() else _EMPTY
    text, finder = decoded(contents, reading.encoding, str(path)), _InputFinder(full_paths, path.parent)
    table, column = _parse(path, text, finder, reading)

    asked = {name for _, row in table.rows for cell in row[column : column + 1] for name in finder.find(cell)}
    places = {name: place for place, name in reversed(list(enumerate(full_paths)))}
    is_settled = [name in asked or name in labeled or places[name] != place for place, name in enumerate(full_paths)]
    picks = candidates.pick(
        count, np.array(is_settled, bool), np.empty(0) if labeled_vectors is None else labeled_vectors
    )

    newline = "\r\n" if "\r\n" in text else "\n"
    added = io.StringIO()
    added.write("" if text.endswith(("\r", "\n")) else newline)
    titles = list(map(folded, table.header)) or [""] * max(len(row) for _, row in table.rows)
    for place in picks:
        known = {
            "suggestion": class_names[candidates.guesses[place]],
            "confidence": f"{candidates.confidences[place]:.6f}",
        }
        row = [candidates.names[place] if at == column else known.get(title, "") for at, title in enumerate(titles)]
        csv.writer(added, delimiter=table.separator, lineterminator=newline).writerow(map(as_cell, row))
    # The added text must bring no byte order mark of its own.
    encoding = _WIDE.get(contents[:2]) or (reading.encoding or "utf-8").lower().removesuffix("sig").rstrip("-_")
    try:
        addition = added.getvalue().encode(encoding)
    except UnicodeEncodeError as error:
        raise UserError(f"{path} is {encoding} text, which has no {error.object[error.start]!r}.") from None
    make_folder(path.parent)
    write_atomically(path, contents + addition)
    if len(picks) < count:
        warn(f"Only {len(picks):,} inputs have no label and have not been asked for.")


def labeled_by_now(data: str, inputs: Sequence[str], reading: Reading) -> set[str]:
    """Returns the full paths of what has a label, in a run's own `data` or in a data set that is among the inputs."""
    labeled: set[str] = set()
    for source in dict.fromkeys([data, *(absolute_source(name) for name in inputs if name.lower().endswith(".npz"))]):
        try:
            labeled |= labeled_inputs(source, reading)
        except UserError as error:
            if source == data:
                warn(f"Inputs that have a label may be asked for again, as the run's data cannot be read: {error}")
    return labeled


def _parse(path: epath.Path, text: str, finder: Finder, reading: Reading) -> tuple[LabelTable, int]:
    """Returns the file's cells, and its column of inputs."""
    try:
        table = parse_table(path.name, text, finder)
        column = file_column(path.name, table, finder, reading)
    except NoLabels:  # No row names an input, so only a header can show that it is a label file.
        first = text.strip().splitlines()[0]
        separator = max(SEPARATORS, key=first.count)
        table, column = LabelTable(next(csv.reader([first], delimiter=separator)), [], separator), -1
        titles = list(map(folded, table.header))
        if set(titles) & set(LABEL_TITLES):
            column = next((at for at, title in enumerate(titles) if title == "id" or FILE_TITLES.fullmatch(title)), -1)
    # Predictions look like a label file that has been filled in, so there the file's name decides.
    are_predictions = tuple(table.header[:3]) == HEADER and table.rows and all(row[1] for _, row in table.rows)
    if column < 0 or (are_predictions and path.name.lower().split(".")[-2:-1] != ["labels"]):
        raise UserError(f"{path} is no label file, and may hold your own work. Choose another --out.")
    return table, column


def _full_path(name: str) -> str:
    return name if is_remote(name) else str(absolute(name))


class _InputFinder(Finder):
    """A label file also names files that are not among the inputs. Such a cell stands for itself."""

    def __init__(self, inputs: Sequence[str], folder: epath.Path) -> None:
        super().__init__(inputs)
        self._folder = folder
        self._rows: dict[str, list[str]] = collections.defaultdict(list)
        for name in filter(_PART_OF_A_FILE.fullmatch, inputs):  # Its file may have moved, or be left out.
            for short in (last := name.rpartition("/")[2].lower(), last.rpartition(":")[2]):
                self._rows[short].append(name)

    def find(self, cell: str) -> list[str]:
        if not (is_image(cell) or _PART_OF_A_FILE.fullmatch(cell)):
            return super().find(cell)
        spelled_out = [_full_path(cell), _full_path(os.fspath(self._folder / as_path(cell)))]
        found = [name for name in spelled_out if name in self._exact]
        if _PART_OF_A_FILE.fullmatch(cell):
            return found or self._rows.get(re.split(r"[/\\]", cell)[-1].lower()) or [cell]
        return found or super().find(cell) or [cell]
