"""NAME.labels.csv, which gives labels to rows of NAME.npz. `predict --to_label` writes such a file."""

import re
from collections.abc import Mapping

from etils import epath

from mixmatch_jax.data.folders.label_file import read_label_file
from mixmatch_jax.data.folders.matching import Finder
from mixmatch_jax.data.reading import Reading
from mixmatch_jax.data.vocabulary import NO_LABEL
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import read_text, spelling

ROW = re.compile(r"(?:(.*[/\\])?([^/\\]*):)?(\w+)\[(\d+)\]")


def label_file_of(arrays: epath.Path) -> epath.Path:
    return arrays.with_suffix(".labels.csv")


def read_array_labels(arrays: epath.Path, sizes: Mapping[str, int], reading: Reading) -> dict[int, str]:
    """Returns the labels by place. `sizes` has the training arrays' lengths, in order, by lower-case name."""
    if not (path := label_file_of(arrays)).exists():
        return {}
    text, labels = read_text(path, reading.encoding), dict[int, str]()
    if "[" not in text and len(text.strip().splitlines()) > 1:
        raise UserError(f"{path.name} must name each example by its array and row, as in x_train[12].")
    for place, row in (
        read_label_file(path.name, text, _RowFinder(arrays.name, sizes), reading)[0] if "[" in text else ()
    ):
        if spelling(row.label) in NO_LABEL:
            continue
        if not place.isdecimal():
            raise UserError(f"{row.where} names {place}, which is no row of this file's {' or '.join(sizes)}.")
        if spelling(labels.setdefault(int(place), row.label)) != spelling(row.label):
            raise UserError(f"{row.where} gives another label than an earlier line does. An example takes one.")
    return labels


class _RowFinder(Finder):
    """Finds the place among the training examples that `FILE.npz:ARRAY[ROW]` names. Any other stands for itself."""

    def __init__(self, file: str, sizes: Mapping[str, int]) -> None:
        self._file, self._sizes = file, sizes

    def find(self, cell: str) -> list[str]:
        if not (match := ROW.fullmatch(cell)):
            return []
        file, array, row, names = match[2] or self._file, match[3].lower(), int(match[4]), list(self._sizes)
        if file.lower() != self._file.lower() or row >= self._sizes.get(array, 0):
            return [cell]
        return [str(sum(self._sizes[name] for name in names[: names.index(array)]) + row)]
