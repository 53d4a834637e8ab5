"""Runs `mixmatch table` on ten UCI tables, and sets the plain MLP beside scikit-learn's on the same folds."""

import csv
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from mixmatch_jax import set_up
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.support.storage import as_path
from mixmatch_jax.tabular.comparison.study import Study

TARGETS = dict(abalone="rings", adult_test="income", airfoil="sound_db", arcene_train="label", arcene_valid="label")
TARGETS |= dict(arrhythmia="class", bank="y", htru2="pulsar", iris="species", phishing="Result")


def behind_the_usual_preprocessing(model: Any, frame: pd.DataFrame, roles: dict[str, Any]) -> tuple[pd.DataFrame, Any]:
    """Returns the frame as scikit-learn takes it, and the model behind imputing, scaling and one-hot encoding."""
    frame = frame.astype(dict.fromkeys(roles["categories"], object)).fillna(dict.fromkeys(roles["categories"], ""))
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()), roles["numbers"]
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False), roles["categories"]
    return frame, make_pipeline(make_column_transformer(numbers, categories), model)


def scikit_learns_accuracy(study: Study, path: Path, roles: dict[str, Any]) -> float | None:
    """Of `MLPClassifier` with its defaults."""
    examples, classes, _ = study.read(as_path(path))
    if not classes:
        return None
    frame, model = behind_the_usual_preprocessing(MLPClassifier(random_state=0), examples.frame, roles)
    right = []
    for train, test in study.prepare(examples, [])[1]:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(frame.iloc[train], examples.targets[train])
        right.append(model.predict(frame.iloc[test]) == examples.targets[test])
    return float(np.concatenate(right).mean())


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.uci_tables", __doc__)
    parser.add_argument("folder", type=Path, help=f"Holds NAME.csv, with a header, for: {', '.join(TARGETS)}.")
    parser.add_argument("--root", type=Path, default=Path("runs/tables"), help="Where each table's workdir goes.")
    parser.add_argument("--out", type=Path, default=Path("experiments/results/uci_tables.csv"))
    given = parser.parse_args(arguments)
    set_up()
    rows = []
    for name, target in TARGETS.items():
        study, path, workdir = Study(target=target), given.folder / f"{name}.csv", given.root / name
        print(name, study.run(as_path(path), as_path(workdir)), sep="\n", flush=True)
        summary = json.loads((workdir / "table.json").read_text())
        for part in ("folds", "final"):
            for model, scores in summary[part].items():
                rows += [
                    [name, part, model, key, *(f"{x:.4g}" if x is not None else "" for x in values.values())]
                    for key, values in scores.items()
                ]
        if (accuracy := scikit_learns_accuracy(study, path, summary["roles"])) is not None:
            rows.append([name, "folds", "MLPClassifier", "accuracy", f"{accuracy:.4g}"])
            print(f"MLPClassifier's accuracy on the folds: {accuracy:.4g}\n", flush=True)
        rows.append([name, "verdict", " ".join(summary["verdict"])])
    with given.out.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows(
            [
                ["table", "rows", "model", "score", "value", "minus_mlp", "margin"],
                *(row + [""] * (7 - len(row)) for row in rows),
            ]
        )


if __name__ == "__main__":
    run_program(main)
