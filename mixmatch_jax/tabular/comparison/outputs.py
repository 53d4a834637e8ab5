"""What a comparison leaves behind."""

import csv
from typing import Any

import numpy as np
from etils import epath

from mixmatch_jax.support.storage import replacing
from mixmatch_jax.support.text import as_cell
from mixmatch_jax.tabular.comparison.contest import Scored
from mixmatch_jax.tabular.comparison.verdict import Standings
from mixmatch_jax.tabular.examples import Examples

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
    kind = "purged walk-forward" if examples.timeline else "random" if examples.groups is None else "grouped"
    alphas = ", ".join("untried" if alpha is None else f"{alpha:g}" for alpha in scored.alphas)
    lines = [
        f"{len(examples.targets):,} rows{f' ({blanks:,} unlabelled)' * bool(blanks)}, {task}. Features: "
        f"{numbers:,} numeric, {categories:,} categorical, {derived} derived.",
        *summary["notes"],
        "",
        f"{scored.folds.max()} {kind} folds, {len(scored.rows):,} rows. In brackets: the gap to the MLP, "
        f"with a 95% interval over {len(np.unique(scored.blocks))} blocks.",
        folds.as_text(),
        f"mixup's alpha in each fold: {alphas}.",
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


def write_out_of_fold(path: epath.Path, scored: Scored, final: Scored, examples: Examples, classes: list[str]) -> None:
    """Writes every contender's prediction for each row that was tested on."""
    targets, numbers = examples.targets, examples.frame.index + 1
    titles = [f"{name}: {each}" for name in scored.predictions for each in classes] or list(scored.predictions)
    with replacing(path) as staged, staged.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["row", "fold", "actual", *titles])
        for part, folds in ((scored, scored.folds), (final, ["final"] * len(final.rows))):
            for row, fold, values in zip(
                part.rows, folds, np.column_stack(list(part.predictions.values())), strict=True
            ):
                actual = as_cell(classes[targets[row]]) if classes else targets[row]
                writer.writerow([numbers[row], fold, actual, *(f"{value:.7g}" for value in values)])
