"""Prediction files."""

import collections
import contextlib
import csv
import heapq
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath

from mixmatch_jax.support.storage import make_folder, refuse_foreign, replacing
from mixmatch_jax.support.text import as_cell

HEADER = ("input", "label", "confidence")
_TO_LABEL_HEADER = ("input", "label", "suggestion", "confidence")

Scored = tuple[Sequence[str], np.ndarray]  # Names, and their `[count, classes]` probabilities.


def write_predictions(path: epath.Path, batches: Iterable[Scored], class_names: Sequence[str]) -> None:
    """Writes each input's likeliest class, and its probability."""
    with csv_writer(path, HEADER) as writer:
        for names, probabilities in batches:
            for name, row in zip(names, probabilities, strict=True):
                writer.writerow([as_cell(name), as_cell(class_names[row.argmax()]), f"{row.max():.6f}"])


def write_most_worth_labeling(
    path: epath.Path, batches: Iterable[Scored], class_names: Sequence[str], count: int
) -> None:
    """Writes a label file to fill in, of the inputs whose two likeliest classes are closest.

    The predicted classes take turns, so that one confusion does not fill the list.
    """
    with csv_writer(path, _TO_LABEL_HEADER) as writer:
        doubts: dict[int, list[tuple[float, str, float]]] = collections.defaultdict(list)
        for names, probabilities in batches:
            for name, guess, (second, first) in zip(
                names, probabilities.argmax(1), np.sort(probabilities)[:, -2:], strict=True
            ):
                push = heapq.heappush if len(doubts[guess]) < count else heapq.heappushpop
                push(doubts[guess], (float(second - first), name, float(first)))
        ranked = (
            (turn, -closeness, name, guess, confidence)
            for guess, closest in doubts.items()
            for turn, (closeness, name, confidence) in enumerate(sorted(closest, reverse=True))
        )
        for *_, name, guess, confidence in itertools.islice(sorted(ranked), count):
            writer.writerow([as_cell(name), "", as_cell(class_names[guess]), f"{confidence:.6f}"])


@contextlib.contextmanager
def csv_writer(path: epath.Path, header: Sequence[str]) -> Iterator[Any]:
    """The file appears once it is whole. It replaces earlier predictions, but no other file."""
    # A list to label may have been filled in since, so it is never replaced.
    own = re.escape(",".join(header).encode(errors="replace")) + rb"|input,label,confidence([^\n]*,p_[^,\n]*)?"
    refuse_foreign(path, b"(?!)" if header == _TO_LABEL_HEADER else rb"(%b),?p?(\r?\n|$)" % own)
    make_folder(path.parent)
    with replacing(path) as staged, staged.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        yield writer
