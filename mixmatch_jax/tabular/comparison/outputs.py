"""What a comparison leaves behind, and predicting with its model."""

import csv
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.inference.predictions import HEADER, csv_writer, write_most_worth_labeling, write_predictions
from mixmatch_jax.support.storage import replacing
from mixmatch_jax.support.text import as_cell
from mixmatch_jax.tabular.comparison.contest import Scored
from mixmatch_jax.tabular.comparison.verdict import Standings
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.io.cells import DecimalMark
from mixmatch_jax.tabular.io.files import read_table
from mixmatch_jax.tabular.model import TableModel

DESCRIPTION, MODEL = "table.json", "model.npz"


def report(
    examples: Examples,
    scored: Scored,
    final_scored: Scored,
    folds: Standings,
    final: Standings,
    summary: dict[str, Any],
) -> str:
    """Returns the text of report.txt."""
    numbers, categories, derived, _ = map(len, summary["roles"].values())
    blanks = int((~examples.is_labeled).sum())
    task = f"{examples.classes} classes" if examples.classes else "regression"
    kind = "purged walk-forward" if examples.timeline else "random"
    lines = [
        f"{len(examples.targets):,} rows{f' ({blanks:,} unlabelled)' * bool(blanks)}, {task}. Features: "
        f"{numbers:,} numeric, {categories:,} categorical, {derived} derived.",
        *summary["notes"],
        "",
        f"{scored.folds.max()} {kind} folds, {len(scored.rows):,} rows. In brackets: the gap to the MLP, "
        f"with a 95% interval over {len(np.unique(scored.blocks))} blocks.",
        folds.as_text(),
        f"mixup's alpha in each fold: {', '.join(f'{alpha:g}' for alpha in scored.alphas)}.",
        "",
        f"Final test, {len(final_scored.rows):,} rows that took part in no choice:",
        final.as_text(),
        "",
        *summary["verdict"],
    ]
    return "\n".join(lines)


def as_json(standings: Standings) -> dict[str, Any]:
    """Returns each score with its gap to the MLP, as table.json holds them."""

    def described(name: str, key: str) -> dict[str, float | None]:
        values = zip(
            ("value", "minus_mlp", "margin"),
            (standings.scores[name][key], *standings.differences(name)[key]),
            strict=True,
        )
        return {field: value if np.isfinite(value) else None for field, value in values}

    return {name: {key: described(name, key) for key in scores} for name, scores in standings.scores.items()}


def write_out_of_fold(path: epath.Path, scored: Scored, final: Scored, targets: np.ndarray, classes: list[str]) -> None:
    """Writes every contender's prediction for each row that was tested on."""
    titles = [f"{name}: {each}" for name in scored.predictions for each in classes] or list(scored.predictions)
    with replacing(path) as staged, staged.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["row", "fold", "actual", *titles])
        for part, folds in ((scored, scored.folds), (final, ["final"] * len(final.rows))):
            for row, fold, values in zip(
                part.rows, folds, np.column_stack(list(part.predictions.values())), strict=True
            ):
                actual = as_cell(classes[targets[row]]) if classes else targets[row]
                writer.writerow([row + 1, fold, actual, *(f"{value:.7g}" for value in values)])


def predict_tables(
    workdir: epath.Path, paths: Sequence[epath.Path], out: epath.Path, to_label: int | None, decimal: DecimalMark | None
) -> None:
    """Names each row as FILE:ROW, counting from 1."""
    if not (workdir / MODEL).exists():
        raise UserError(f"{workdir} has no model yet. Run its mixmatch table command again.")
    model = TableModel.load(workdir / MODEL)

    def predicted(path: epath.Path) -> tuple[list[str], np.ndarray]:
        encoding = model.encoding
        frame, notes = read_table(path, encoding.columns, text=encoding.categories, only_required=True, decimal=decimal)
        for note in notes:
            print(f"{path}: {note}", file=sys.stderr)
        return [f"{path}:{row + 1}" for row in range(len(frame))], model.predict(frame)

    batches = map(predicted, paths)
    if not model.classes:
        if to_label:
            raise UserError("--to_label is for classifiers.")
        with csv_writer(out, HEADER) as writer:
            for names, values in batches:
                writer.writerows([as_cell(name), f"{value:.9g}", ""] for name, value in zip(names, values, strict=True))
    elif to_label:
        write_most_worth_labeling(out, batches, model.classes, to_label)
    else:
        write_predictions(out, batches, model.classes)
