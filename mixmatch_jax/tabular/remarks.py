"""What a user should know of a table's cells before trusting a model of it."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.features.frames import as_numbers, names_in
from mixmatch_jax.tabular.features.outliers import wild_cells
from mixmatch_jax.tabular.features.roles import Roles

_NUMBER_LIKE = re.compile(r"\W{0,3}(\w{1,3}\W+)?\d[\d.,' ]*\D{0,8}")
_WILD_TARGET_SPANS = 100  # More than for a feature, as a long tail of targets is what there is to predict.
_MOST_NAMED = 3


class Remark(UserWarning):
    """How an estimator reports what is found here."""


def remarks_on(frame: pd.DataFrame, roles: Roles, categorical: Iterable[Any]) -> list[str]:
    """Names wild cells, and text that looks like numbers but was not given as `categorical`."""
    notes, named, values = [], names_in(frame, categorical), as_numbers(frame, roles.numbers)
    if cells := [
        f"{values[i, j]:.9g} in {roles.numbers[j]!r}, {_row(frame, i)}" for i, j in _first(wild_cells(values))
    ]:
        notes.append(f"Wild cells do not set their column's scale, and count as merely large: {'; '.join(cells)}.")
    for name in (name for name in roles.categories if name not in named):
        texts = [value for value in frame[name].iloc[:1000].tolist() if isinstance(value, str)]
        if len(alike := set(filter(_NUMBER_LIKE.fullmatch, texts))) > max(len(set(texts)) / 2, 2):
            notes.append(
                f"The column {name!r} looks like numbers, such as {min(alike)!r}, but is text, so its values are "
                "categories. Convert it, or name it as categorical."
            )
    return notes


def without_wild_targets(examples: Examples) -> tuple[Examples, list[str]]:
    """Blanks any number to predict that would outweigh all the others in the squared error."""
    rows = np.empty(0, int) if examples.classes else wild_cells(examples.targets[:, None], _WILD_TARGET_SPANS)[0]
    if not len(rows):
        return examples, []
    targets, example = examples.targets.copy(), f"{examples.targets[rows[0]]:.9g} in {_row(examples.frame, rows[0])}"
    targets[rows] = np.nan
    note = f"Left out {len(rows):,} rows whose target is wild, such as {example}."
    return dataclasses.replace(examples, targets=targets), [note]


def _first(cells: tuple[np.ndarray, np.ndarray]) -> list[tuple[int, int]]:
    """Returns the first cell of the first few columns."""
    return [(cells[0][i], cells[1][i]) for i in np.unique(cells[1], return_index=True)[1][:_MOST_NAMED]]


def _row(frame: pd.DataFrame, position: int) -> str:
    """A file's frame has the file's own row numbers for its index."""
    return f"row {frame.index[position] + 1 if frame.index.dtype.kind == 'i' else position + 1}"
