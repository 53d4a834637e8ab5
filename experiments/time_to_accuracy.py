"""Plots validation error against wall time, compilation included, for each recipe on CIFAR-10."""

import csv
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from mixmatch_jax import UserError
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.report import charts
from mixmatch_jax.runs.metrics import read_metrics
from mixmatch_jax.support.storage import as_path

RECIPES = {
    "fast": ["cifar10_fast"],
    "supervised": ["cifar10_fast", "--method=supervised"],
    "paper": ["cifar10"],
    "fixmatch": ["cifar10_fixmatch"],
    "freematch": ["cifar10_freematch"],
}
TITLES = {
    "fast": "Fast MixMatch",
    "supervised": "Supervised, same network",
    "paper": "MixMatch, the paper's recipe",
    "fixmatch": "FixMatch",
    "freematch": "FreeMatch",
}
Curve = list[tuple[float, int, float]]  # Seconds, step and validation error.


def measure(recipe: str, workdir: Path, flags: Sequence[str]) -> Curve:
    """Each run has a process of its own, and compiles afresh. A finished one is only read."""
    if not (workdir / "result.json").exists():
        command = [sys.executable, "-m", "mixmatch_jax", "train", *RECIPES[recipe], *flags, f"--workdir={workdir}"]
        if subprocess.run(command, env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}).returncode:
            raise UserError(f"The run in {workdir} stopped. Start this script again to resume it.")
    scored = [line for line in read_metrics(as_path(workdir)) if "validation_error" in line]
    return [(round(line["seconds"], 1), line["step"], round(line["validation_error"], 2)) for line in scored]


def plot(curves: dict[str, Curve], title: str) -> Figure:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for recipe, curve in curves.items():
        seconds, _, errors = zip(*curve, strict=True)
        axes.plot([each / 60 for each in seconds], errors, marker="o", markersize=3, label=TITLES[recipe])
    axes.set(title=title, xlabel="Minutes, with compilation", ylabel="Validation error, %")
    axes.set_xlim(left=0)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.time_to_accuracy", __doc__)
    parser.add_argument("--data", default="cifar10", help="A TFDS name or an .npz file.")
    parser.add_argument("--labels", type=int, default=250)
    parser.add_argument("--validation", type=int, default=5000)
    parser.add_argument("--split_seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=10, help="For each recipe.")
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--root", type=Path, default="runs/time_to_accuracy", help="Where the runs are kept.")
    parser.add_argument("--out", type=Path, default="time_to_accuracy.svg", help="A .csv is written beside it.")
    given = parser.parse_args(arguments)
    if given.validation < 2:
        raise UserError("There is nothing to plot without a --validation set.")

    flags = [f"--{name}={getattr(given, name)}" for name in ("data", "labels", "validation", "split_seed", "minutes")]
    data = Path(given.data).stem
    suffix = f"{data}-{given.labels}_labels-{given.validation}_held_out-{given.minutes:g}_min-split_{given.split_seed}"
    curves = {recipe: measure(recipe, given.root / f"{recipe}-{suffix}", flags) for recipe in given.only}
    given.out.parent.mkdir(parents=True, exist_ok=True)
    with given.out.with_suffix(".csv").open("w", newline="") as file:
        points = [(recipe, *point) for recipe, curve in curves.items() for point in curve]
        csv.writer(file, lineterminator="\n").writerows([("recipe", "seconds", "step", "validation_error"), *points])
    with matplotlib.rc_context(charts.STYLE):
        plot(curves, f"{data}, {given.labels:,} labels").savefig(given.out, metadata={"Date": None})


if __name__ == "__main__":
    run_program(main)
