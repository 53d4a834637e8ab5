"""Prediction files."""

import contextlib
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from etils import epath

from mixmatch_jax.inference.picking import Scored
from mixmatch_jax.support.storage import make_folder, refuse_foreign, replacing
from mixmatch_jax.support.text import as_cell

HEADER = ("input", "label", "confidence")


def write_predictions(path: epath.Path, batches: Iterable[Scored], class_names: Sequence[str]) -> None:
    """Writes each input's likeliest class with its probability, and then every class's."""
    with csv_writer(path, [*HEADER, *(f"p_{name}" for name in class_names)]) as writer:
        for batch in batches:
            for name, row in zip(batch.names, batch.probabilities, strict=True):
                numbers = (f"{value:.6f}" for value in (row.max(), *row.tolist()))
                writer.writerow([as_cell(name), as_cell(class_names[row.argmax()]), *numbers])


@contextlib.contextmanager
def csv_writer(path: epath.Path, header: Sequence[str]) -> Iterator[Any]:
    """The file appears once it is whole. It replaces earlier predictions, but no other file."""
    own = re.escape(",".join(header).encode(errors="replace")) + rb"|input,label,confidence([^\n]*,p_[^,\n]*)?"
    refuse_foreign(path, rb"(%b),?p?(\r?\n|$)" % own)
    make_folder(path.parent)
    with replacing(path) as staged, staged.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        yield writer
