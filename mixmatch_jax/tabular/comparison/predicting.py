"""`mixmatch predict` with the model that a comparison saved."""

import itertools
import json
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from etils import epath

from mixmatch_jax.data.reading import Reading
from mixmatch_jax.data.table_options import FileOptions
from mixmatch_jax.errors import UserError
from mixmatch_jax.inference.label_requests import request_labels
from mixmatch_jax.inference.picking import Scored
from mixmatch_jax.inference.predictions import HEADER, csv_writer
from mixmatch_jax.support.storage import absolute
from mixmatch_jax.support.text import as_cell, folded, spelling
from mixmatch_jax.tabular.comparison.outputs import DESCRIPTION, MODEL
from mixmatch_jax.tabular.features.keys import is_named_like_an_entity, is_time
from mixmatch_jax.tabular.features.shift import columns_out_of_place
from mixmatch_jax.tabular.io.files import read_table
from mixmatch_jax.tabular.model import TableModel


class _Predicted(NamedTuple):
    names: list[str]  # FILE:ROW, counting from 1 below the header.
    values: np.ndarray
    keys: pd.DataFrame
    is_labeled: np.ndarray


def predict_tables(
    workdir: epath.Path,
    paths: Sequence[epath.Path],
    out: epath.Path,
    to_label: int | None,
    options: FileOptions,
    shifted: Collection[str] = (),
) -> None:
    """Writes each row's prediction beside its keys. `shifted` are the columns that may be unlike the training data."""
    if not (workdir / MODEL).exists():
        raise UserError(f"{workdir} has no model yet. Run its mixmatch table command again.")
    model, summary = TableModel.load(workdir / MODEL), json.loads((workdir / DESCRIPTION).read_text())
    if to_label and not model.classes:
        raise UserError("--to_label is for classifiers.")
    encoding, known_keys = model.encoding, set(map(folded, summary.get("keys", ())))

    known = set(map(spelling, model.classes))

    def predicted(path: epath.Path) -> _Predicted:
        frame, notes = read_table(path, encoding.columns, text=encoding.categories, only_required=True, options=options)
        for note in notes:
            print(f"{path}: {note}", file=sys.stderr)
        for name, problem in columns_out_of_place(encoding, frame).items():
            if name not in shifted:
                raise UserError(f"{path}: The column {name!r} {problem}. If that is right, give --shifted {name}.")
        others = set(frame.columns) - set(encoding.columns)
        keys = [
            name
            for name in frame.columns
            if folded(name) in known_keys
            or is_named_like_an_entity(name)
            or (name in others and is_time(name, frame[name]))
        ]
        target = [name for name in frame.columns if folded(name) == folded(summary["settings"]["target"])]
        is_labeled = frame[target].astype("string").map(spelling, na_action="ignore").isin(known).any(axis=1).to_numpy()
        names = [f"{path}:{row + 1}" for row in frame.index]
        return _Predicted(names, model.predict_encoded(encoding.transform(frame)), frame[keys], is_labeled)

    if to_label:
        files = list(map(predicted, paths))
        labeled = {str(absolute(name)) for each in files for name in itertools.compress(each.names, each.is_labeled)}
        reading = Reading(encoding=options.encoding)
        request_labels(out, (Scored(*each[:2]) for each in files), model.classes, to_label, reading, labeled)
    else:
        _write(out, list(map(predicted, paths)), model.classes)


def _write(out: epath.Path, files: list[_Predicted], classes: list[str]) -> None:
    keys = list(dict.fromkeys(name for each in files for name in each.keys))
    titles = [f"{name} (input)" if name in HEADER else as_cell(name) for name in keys]
    with csv_writer(out, [*HEADER, *titles, *(f"p_{name}" for name in classes)]) as writer:
        for names, values, own_keys, _ in files:
            cells = own_keys.reindex(columns=keys).astype("string").fillna("")
            if classes:
                labels = np.array(list(map(as_cell, classes)))[values.argmax(1)]
                first, last = [labels, _formatted(values.max(1), ".6f")], [_formatted(p, ".6f") for p in values.T]
            else:
                first, last = [_formatted(values, ".9g"), itertools.repeat("")], []
            copied = (map(as_cell, cells[name].tolist()) for name in keys)
            writer.writerows(zip(map(as_cell, names), *first, *copied, *last, strict=False))


def _formatted(values: np.ndarray, form: str) -> Iterable[str]:
    return (format(value, form) for value in values.tolist())
