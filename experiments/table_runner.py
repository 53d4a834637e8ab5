"""What every table's script does: list its runs, run the unfinished ones, and report."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import jax
from etils import epath
from tabulate import tabulate

from experiments.cost import run_flops
from mixmatch_jax import Config, UserError, set_up, train
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.config.papers import BENCHMARKS, Benchmark, Cell
from mixmatch_jax.data.sources import absolute_source
from mixmatch_jax.distributed import hosts
from mixmatch_jax.methods import method_name
from mixmatch_jax.report import write_report
from mixmatch_jax.runs.manifest import Manifest
from mixmatch_jax.runs.result import Result
from mixmatch_jax.support.storage import as_path


class Job(NamedTuple):
    config: Config
    workdir: epath.Path
    data: Benchmark

    def status(self) -> str:
        if not (self.workdir / "config.json").exists():
            return "new"
        saved, result = Manifest.read(self.workdir).config, Result.read(self.workdir)
        # Data from elsewhere may still be the same. `train` compares the contents, and repeats nothing if it is.
        if (saved.identity(), saved.data) != (self.config.identity(), absolute_source(self.config.data)):
            return "differs"
        return "finished" if result and result.steps >= self.config.steps else "started"


def run_table(name: str, description: str | None, cells: Sequence[Cell]) -> NoReturn:
    run_program(lambda arguments: main(name, description, cells, arguments))


def main(name: str, description: str | None, cells: Sequence[Cell], arguments: Sequence[str]) -> None:
    parser = Parser(f"python -m experiments.table_{name}", description)
    parser.add_argument("--list", action="store_true", help="Show the runs and their cost, and run nothing.")
    parser.add_argument("--root", type=as_path, default=f"runs/{name}", help="Where the runs are kept.")
    parser.add_argument("--steps", type=int, help="Shorten each run to at most this many steps.")
    parser.add_argument("--split_seeds", type=int, nargs="+", help="(default: the table's own)")
    parser.add_argument("--only", default="", metavar="TEXT", help="Take only the runs whose name contains this.")
    parser.add_argument("--data", help="Read the table's data set from this .npz file.")
    parser.add_argument("--devices", type=int, help="How many devices each run uses.")
    parser.add_argument("--share", metavar="I/N", help="Take share I of N, counted from 0.")
    given = parser.parse_args(arguments)

    jobs = plan(cells, given)
    mine = _take_share(jobs, given.share or _slurm_share())
    if given.list:
        jax.config.update("jax_platforms", "cpu")  # Listing should not occupy an accelerator.
        print(describe(mine))
        return
    failures = run_jobs(mine)
    if hosts.is_primary() and any(given.root.glob("*/config.json")):
        print(write_report([given.root], given.root / "report.html"))
    if failures:
        raise UserError(f"{len(failures)} of {len(mine)} runs failed: {', '.join(failures)}.")


def plan(cells: Sequence[Cell], given: argparse.Namespace) -> list[Job]:
    jobs = []
    for cell in cells:
        full = cell.config()
        settings = {"devices": given.devices, "data": given.data or full.data}
        if given.steps is not None:
            settings["steps"] = min(given.steps, full.steps)
        for seed in given.split_seeds or cell.split_seeds:
            config = cell.config(split_seed=seed, **settings)
            parts = [cell.preset, method_name(config.method), f"{config.labels or 'all'}_labels"]
            parts += [f"{key}_{value}" for key, value in cell.overrides.items() if key not in ("method", "labels")]
            if config.depends_on_length and config.steps < full.steps:  # It cannot be extended into the full run.
                parts.append(f"{config.steps}_steps")
            jobs.append(Job(config, given.root / "-".join([*parts, f"split_{seed}"]), BENCHMARKS[full.data]))
    if not (jobs := [job for job in jobs if given.only in job.workdir.name]):
        raise UserError(f"No run's name contains {given.only!r}. --list shows the names.")
    if given.data and len({job.data for job in jobs}) > 1:
        raise UserError("This table spans several data sets. With --data, pick one set's runs with --only.")
    return jobs


def describe(jobs: Sequence[Job]) -> str:
    rows = [
        (job.workdir.name, int(job.config.steps), run_flops(job.config, job.data) / 1e15, job.status()) for job in jobs
    ]
    to_do = [row for row in rows if row[3] != "finished"]
    total = f"{len(to_do)} of {len(rows)} runs to do: {sum(row[2] for row in to_do):,.6g} PFLOP."
    return tabulate(rows, ("run", "steps", "PFLOP", "status"), floatfmt=",.4g", intfmt=",") + "\n" + total


def run_jobs(jobs: Sequence[Job]) -> list[str]:
    """Returns the names of those that failed. One failure does not hold up the rest."""
    failures = []
    if jobs:
        set_up(jobs[0].config)
    for number, job in enumerate(jobs, 1):
        try:
            status = hosts.from_primary(job.status)
            print(f"[{number}/{len(jobs)}] {job.workdir.name}: {status}", file=sys.stderr)
            if status != "finished":
                train(job.config, job.workdir)
        except UserError as error:
            print(f"error: {error}", file=sys.stderr)
            failures.append(job.workdir.name)
    return failures


def _take_share(jobs: list[Job], share: str) -> list[Job]:
    index, _, count = share.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise UserError(f"--share must be I/N, with I from 0 to N - 1, not {share!r}.")
    return jobs[int(index) :: int(count)]


def _slurm_share() -> str:
    """A task of a Slurm job array takes its own share."""
    if "SLURM_ARRAY_TASK_ID" not in os.environ:
        return "0/1"
    task, first, last, count = (int(os.environ[f"SLURM_ARRAY_TASK_{name}"]) for name in ("ID", "MIN", "MAX", "COUNT"))
    if last - first + 1 != count:
        raise UserError("This Slurm array's indices have gaps. Give each task --share $SLURM_ARRAY_TASK_ID/N.")
    return f"{task - first}/{count}"
