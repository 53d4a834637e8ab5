"""Labels a long-tailed pool of embeddings in rounds, by `--to_label` and at random, from two labels a class."""

import csv
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from experiments.pools import Pool, cut
from mixmatch_jax import configure, load, set_up, train
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.data import UNLABELED, open_source
from mixmatch_jax.inference.label_requests import labeled_by_now, request_labels
from mixmatch_jax.inference.scoring import score
from mixmatch_jax.support.storage import as_path


def label_in_rounds(pool: Pool, folder: Path, rounds: int, at_random: bool, devices: int | None) -> tuple[float, float]:
    """Each round asks for as many labels as there are classes. Returns the errors of the last run."""
    data, count = folder / "pool.npz", len(pool.shares)
    np.savez(data, x_train=pool.dataset.x_train, y_train=pool.dataset.y_train)
    config, label_file = configure(data=data, folds=0, devices=devices), folder / "pool.labels.csv"
    unlabeled = np.flatnonzero(pool.dataset.y_train == UNLABELED)
    for number in range(rounds):
        if at_random:
            rows = np.random.default_rng(0).permutation(unlabeled)[: count * (number + 1)].tolist()
        else:
            train(config, folder / str(number), quiet=True)
            run = load(folder / str(number))
            scored, labeled = score(run, [str(data)], None, [], to_label=True), labeled_by_now(str(data), [], config)
            request_labels(as_path(label_file), scored, run.class_names, count, config, labeled, run.labeled_vectors)
            rows = list(map(int, re.findall(r"\[(\d+)\]", label_file.read_text())))
        with label_file.open("w") as file:
            csv.writer(file).writerows(
                [("input", "label"), *((f"{data}:x_train[{row}]", pool.truth[row]) for row in rows)]
            )
    train(config, folder / "last", quiet=True)
    return pool.errors(load(folder / "last").predict(pool.dataset.x_test))


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.labeling_rounds", f"{__doc__} It prints CSV.")
    parser.add_argument("data", help="An .npz file of vectors that all have a label, with test data.")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--devices", type=int)
    given = parser.parse_args(arguments)
    set_up(configure("embeddings", devices=given.devices))
    print("seed,picks,error,balanced_error")
    for seed in given.seeds:
        pool = cut(open_source(given.data), "long_tail", seed, labels=2)
        for picks in ("to_label", "random"):
            with tempfile.TemporaryDirectory() as folder:
                errors = label_in_rounds(pool, Path(folder), given.rounds, picks == "random", given.devices)
            print(seed, picks, *(round(error, 2) for error in errors), sep=",", flush=True)


if __name__ == "__main__":
    run_program(main)
