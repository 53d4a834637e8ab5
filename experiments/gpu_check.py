"""Gets the most from a GPU in the minutes that you have. Run it again, and it goes on where it stopped."""

import functools
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jax

from experiments.gpu import step
from experiments.gpu.work_queue import Part, Record, is_finished, resumable_run, work_through
from mixmatch_jax import Dataset, UserError, configure, set_up
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.data import open_source

_MINUTES_TO_SAVE = 0.5


def queue(dataset: Dataset, root: Path) -> list[Part]:
    """The most valuable come first: a published figure, time to accuracy, the step, and MixMatch for what is left."""
    paper, plain = configure("cifar10", labels=250, devices=1), configure("mixup_cifar10", alpha=0, devices=1)

    def fast() -> Record:
        """Does the fast recipe reach the paper's 11.08% in five minutes? A timed run counts only in one piece."""
        with tempfile.TemporaryDirectory() as folder:
            return resumable_run(configure("cifar10_fast", labels=250, minutes=5, devices=1), dataset, Path(folder))

    return [
        Part(
            "mixup", functools.partial(resumable_run, configure("mixup_cifar10", devices=1), dataset, root / "mixup"), 1
        ),
        Part("no_mixup", functools.partial(resumable_run, plain, dataset, root / "no_mixup"), 1),
        Part("fast", fast, 6),
        Part("numerics", functools.partial(step.compare_numerics, dataset), 1.5),
        Part("resuming", functools.partial(step.resumes_exactly, paper, dataset), 1),
        Part("profile", functools.partial(step.busiest_kernels, paper, dataset), 1),
        *(Part(f"step_{name}", functools.partial(step.time_variant, name), 1.5) for name in step.VARIANTS),
        Part("benchmark", step.race_pytorch, 4),
        Part("mixmatch", functools.partial(resumable_run, paper, dataset, root / "mixmatch"), 1),
    ]


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.gpu_check", __doc__)
    parser.add_argument("--data", default="cifar10", help="CIFAR-10, as a TFDS name or an .npz file.")
    parser.add_argument("--minutes", type=float, default=30, help="Stop and save within this time.")
    parser.add_argument("--only", nargs="+", metavar="PART", help="Take just these parts, even if they are finished.")
    parser.add_argument("--root", type=Path, default=Path("runs/gpu"), help="Where unfinished runs are kept.")
    parser.add_argument("--out", type=Path, default=Path("experiments/results/gpu.json"))
    given = parser.parse_args(arguments)

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Leaves room for the benchmark's processes.
    set_up(configure("cifar10", devices=1))
    if jax.default_backend() != "gpu":
        raise UserError('JAX sees no GPU. In the mixmatch_jax folder, run: pip install ".[cuda,benchmark]"')
    results = json.loads(given.out.read_text()) if given.out.exists() else {}
    if results.setdefault("gpu", gpu := jax.devices()[0].device_kind) != gpu:
        raise UserError(f"{given.out} holds results from {results['gpu']}, and this is {gpu}. Give another --out.")
    parts = queue(open_source(given.data), given.root)
    if unknown := set(given.only or ()) - {part.name for part in parts}:
        raise UserError(f"There is no part {min(unknown)}. They are {', '.join(part.name for part in parts)}.")
    for name in set(given.only or ()) & results.keys():
        results[name]["finished"] = False
    chosen = [part for part in parts if not given.only or part.name in given.only]
    failed = work_through(chosen, results, given.out, given.minutes - _MINUTES_TO_SAVE)
    print(
        "Still to do:", ", ".join(part.name for part in parts if not is_finished(results.get(part.name))) or "nothing"
    )
    if failed:
        raise UserError(f"{', '.join(failed)} failed. See {given.out}.")


if __name__ == "__main__":
    run_program(main)
