"""`MixMatchClassifier` against logistic regression on the UCI tables, with five labels a class."""

import csv
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from tabulate import tabulate

from experiments.uci_tables import TARGETS, behind_the_usual_preprocessing
from mixmatch_jax import set_up
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.support.storage import as_path
from mixmatch_jax.tabular import MixMatchClassifier
from mixmatch_jax.tabular.comparison.study import Study
from mixmatch_jax.tabular.examples import Examples

TUNED_ON = ("adult_test", "arcene_train", "htru2", "iris")
HELD_OUT = ("arcene_valid", "arrhythmia", "bank", "phishing")
_LABELS_PER_CLASS = 5
_SEEDS = 10


def errors(examples: Examples, seed: int) -> list[float]:
    """Returns the errors of logistic regression and of MixMatch, in percent, on the rows whose label was hidden."""
    frame, targets = examples.frame, examples.targets
    order = np.random.RandomState(seed).permutation(len(targets))
    few = np.concatenate([order[targets[order] == label][:_LABELS_PER_CLASS] for label in range(examples.classes)])
    rest = np.setdiff1d(order, few)
    with warnings.catch_warnings(action="ignore"):
        ours = MixMatchClassifier(random_state=seed).fit(frame, np.where(np.isin(range(len(frame)), few), targets, -1))
        plain, linear = behind_the_usual_preprocessing(LogisticRegression(), frame, ours.roles_._asdict())
        predictions = linear.fit(plain.iloc[few], targets[few]).predict(plain), ours.predict(frame)
    return [100 * float(np.mean(each[rest] != targets[rest])) for each in predictions]


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.few_labels", __doc__)
    parser.add_argument("folder", type=Path, help="Holds NAME.csv for each table, as experiments.uci_tables takes it.")
    parser.add_argument("--out", type=Path, default=Path("experiments/results/few_labels.csv"))
    given = parser.parse_args(arguments)
    set_up()
    rows: list[list[object]] = [["table", "tuned_on", "logistic", "mixmatch", "gap", "standard_error"]]
    for name in TUNED_ON + HELD_OUT:
        examples = Study(target=TARGETS[name]).read(as_path(given.folder / f"{name}.csv")).examples
        both = np.array([errors(examples, seed) for seed in range(_SEEDS)])
        gaps = np.diff(both).ravel()
        figures = (*both.mean(0), gaps.mean(), gaps.std(ddof=1) / _SEEDS**0.5)
        rows.append([name, name in TUNED_ON, *(f"{figure:.2f}" for figure in figures)])
    print(tabulate(rows, "firstrow"))
    with given.out.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    run_program(main)
