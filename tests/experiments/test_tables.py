import re
import subprocess
import sys
import time

import pytest

from experiments import table_runner
from experiments.cost import run_flops
from mixmatch_jax import UserError, configure
from mixmatch_jax.config.papers import BENCHMARKS, TABLES
from tests.helpers import ROOT, python, snapshot

SMALL_TABLE = """
from experiments.table_runner import run_table
from mixmatch_jax.config.papers import Cell

settings = dict(method="supervised", filters=4, stages=1, convolution="plain", steps=300, checkpoint_seconds=0)
run_table("small", None, [Cell("digits", settings, split_seeds=(1, 2))])
"""


@pytest.fixture
def planned(monkeypatch, tmp_path):
    def plan(table, *arguments):
        jobs = []
        monkeypatch.setattr(table_runner, "run_jobs", lambda mine: jobs.extend(mine))
        table_runner.main(table, None, TABLES[table], ["--root", str(tmp_path), *arguments])
        return jobs

    return plan


@pytest.mark.parametrize("table", TABLES)
def test_every_table_has_a_script_and_a_folder_for_each_run(planned, table):
    assert f'TABLES["{table}"]' in (ROOT / "experiments" / f"table_{table}.py").read_text()
    assert len({job.workdir for job in planned(table)}) == sum(len(cell.split_seeds) for cell in TABLES[table])


def test_the_tasks_of_a_slurm_array_share_out_the_runs(planned, monkeypatch):
    everything, shares = planned("cifar10"), []
    for task in (1, 2, 3, 4):
        for name, value in dict(ID=task, MIN=1, MAX=4, COUNT=4).items():
            monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", str(value))
        shares += planned("cifar10")
    assert len(everything) == 150
    assert sorted(job.workdir for job in shares) == sorted(job.workdir for job in everything)
    monkeypatch.setenv("SLURM_ARRAY_TASK_MAX", "9")
    with pytest.raises(UserError, match="have gaps"):
        planned("cifar10")


def test_a_budget_shortens_runs_and_other_data_keeps_their_labels(planned):
    full, short = planned("cifar10"), planned("cifar10", "--steps", "100", "--data", "c.npz")
    assert {job.config.steps for job in short} == {100}
    for before, after in zip(full, short, strict=True):
        assert before.config.labels == after.config.labels
        assert (before.workdir == after.workdir) != before.config.depends_on_length


def test_listing_gives_each_runs_cost_and_state(planned, capsys):
    assert not planned("all_labels", "--only", "cifar10", "--list")
    assert re.search(r"cifar10-mixup-all_labels-split_1 +1,048,576 +[\d.]+ +new\n1 of 1 runs", capsys.readouterr().out)


def test_the_cost_of_the_papers_step_is_about_300_gflop():
    assert run_flops(configure("cifar10", steps=1), BENCHMARKS["cifar10"]) == pytest.approx(300e9, rel=0.15)


@pytest.mark.slow
def test_a_killed_script_repeats_no_finished_run(tmp_path):
    arguments = ["-c", SMALL_TABLE, "--root", str(tmp_path), "--devices", "1"]
    with subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stderr=subprocess.DEVNULL) as script:
        while not list(tmp_path.glob("*split_2/checkpoints/50")):
            assert script.poll() is None
            time.sleep(0.01)
        script.kill()
    (first,) = tmp_path.glob("*split_1")
    before = snapshot(first)

    again = python(*arguments)
    assert again.returncode == 0, again.stderr
    assert snapshot(first) == before
    assert "Resuming at step" in again.stderr
    assert (tmp_path / "report.table.csv").read_text().endswith('shortened: 300 of 1,500 steps"\n')
