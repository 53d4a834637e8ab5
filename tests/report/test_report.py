import csv
import json
import re
import shutil
import statistics

import numpy as np
import pytest
from etils import epath

from mixmatch_jax import UserError, configure, train
from mixmatch_jax.config.papers import BENCHMARKS, TABLES
from mixmatch_jax.data import Scaling
from mixmatch_jax.report import write_report
from mixmatch_jax.report.groups import group_runs
from mixmatch_jax.report.records import Record
from mixmatch_jax.runs.artifacts import MixedExamples
from mixmatch_jax.runs.manifest import DataSummary, Manifest
from mixmatch_jax.runs.result import Result
from tests.helpers import Perceptron, mixmatch, small_config

CIFAR10 = DataSummary("f" * 64, tuple("abcdefghij"), (32, 32, 3), 50_000, 10_000)
SCALING = Scaling([0.0], [1.0])


def fake_run(workdir, errors, data=CIFAR10, finished=True, **settings):
    """Writes the files of a run whose last evaluations were `errors`."""
    config, workdir = configure("cifar10", **settings), epath.Path(workdir)
    workdir.mkdir(parents=True)
    Manifest(config, data, SCALING, None, False).write(workdir)
    last = config.steps if finished else config.steps // 2
    steps = range(last - config.eval_every * (len(errors) - 1), last + 1, config.eval_every)
    lines = [dict(step=s, test_error=e, guess_shares=[0.1] * 10) for s, e in zip(steps, errors, strict=True)]
    (workdir / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    if finished:
        Result(errors[-1], None, None, last, 1.0, 1.0).write(workdir)


def report(folder, *others):
    text = write_report([folder, *others], folder / "r.html")
    with (folder / "r.table.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file)), text


def test_the_statistic_is_the_papers(tmp_path, rng):
    histories = rng.uniform(5, 15, (5, 30)).tolist()
    for seed, errors in enumerate(histories, 1):
        fake_run(tmp_path / str(seed), errors, split_seed=seed)
    medians = [sum(sorted(errors[10:])[9:11]) / 2 for errors in histories]
    mean, spread = statistics.fmean(medians), statistics.pstdev(medians)

    (row,), text = report(tmp_path, tmp_path / "1")  # A run that is named twice counts once.
    assert (float(row["error"]), float(row["spread"])) == pytest.approx((mean, spread), abs=1e-4)
    assert (row["runs"], row["published"], row["status"]) == ("5", "11.08", "reproduction")
    assert re.search(f"{mean:.2f}±{spread:.2f} +[\\d,.]+ of 10,000 +[\\d.]+ to [\\d.]+ +11.08±0.87", text)
    assert f"{mean:.2f}$\\pm${spread:.2f}" in (tmp_path / "r.table.tex").read_text()


@pytest.mark.parametrize(
    ("changes", "status", "published"),
    [
        (dict(steps=4096), "shortened: 4,096 of 1,048,576 steps", "11.08"),
        (dict(steps=2**21), "longer than", "11.08"),
        (dict(finished=False), "unfinished: 5 of 5 runs", "11.08"),
        (dict(data=CIFAR10._replace(test_size=1000)), "1,000 of 10,000 test images", "11.08"),
        (dict(split_seed=7), "split seeds 7 for", "11.08"),
        (dict(eval_every=64), "another schedule", "11.08"),
        (dict(learning_rate=0.1), "finished", ""),
        (dict(data=CIFAR10._replace(train_size=900)), "finished", ""),
    ],
)
def test_anything_less_is_never_shown_as_a_reproduction(tmp_path, changes, status, published):
    for seed in range(1, 6):
        fake_run(tmp_path / str(seed), [11.0] * 2, **dict(split_seed=seed) | changes)
    (row,), _ = report(tmp_path)
    assert status in row["status"]
    assert row["published"] == published
    assert 'class="reproduction"' not in (tmp_path / "r.html").read_text()


@pytest.mark.evidence
def test_every_published_cell_finds_its_own_figure():
    for cell in (cell for cells in TABLES.values() for cell in cells if cell.published):
        benchmark = BENCHMARKS[cell.config().data]
        data = DataSummary("f", ("c",) * benchmark.classes, benchmark.example_shape, *benchmark[3:])
        manifests = [Manifest(cell.config(split_seed=seed), data, SCALING, None, False) for seed in cell.split_seeds]
        (group,) = group_runs([Record(None, manifest, [], True) for manifest in manifests])
        assert (group.cell.published, group.status) == (cell.published, "reproduction")


def test_names_stay_text(tmp_path):
    hostile = "<script>$\\frac$"
    data = CIFAR10._replace(class_names=(hostile,) * 10, train_size=9)
    fake_run(tmp_path / "run", [1.0], data)
    MixedExamples(np.ones((1, 4, 4, 3)), np.eye(10)[:1]).write(epath.Path(tmp_path / "run"), SCALING)
    config = tmp_path / "run/config.json"
    config.write_text(config.read_text().replace('"data": "cifar10"', '"data": "=1&<b>_.npz"'))
    (row,), _ = report(tmp_path)
    page = (tmp_path / "r.html").read_text()
    assert row["data"] == "'=1&<b>_.npz"
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<b>", page)
    assert r"=1\&" in (tmp_path / "r.table.tex").read_text()


def test_the_command_makes_a_whole_page_from_a_real_run(tmp_path):
    train(small_config(), tmp_path / "runs/one", model=Perceptron(), quiet=True)
    shutil.copytree(tmp_path / "runs/one", tmp_path / "runs/two")
    config = tmp_path / "runs/two/config.json"
    config.write_text(config.read_text().replace('"labels": 40', '"labels": 80'))
    done = mixmatch("report", "runs", "--out", "out/page.html", cwd=tmp_path)
    assert "shortened: 20 of 1,500 steps" in done.stdout, done.stderr
    page = (tmp_path / "out/page.html").read_text()
    for title in ("label count", "Learning curves", "Error of the pseudo-labels", "Class balance", "Mixed images"):
        assert title in page
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    assert page.count("A mixed image") == 12


@pytest.mark.parametrize("name", ["r.html", "r.table.csv", "r.table.tex"])
def test_it_replaces_its_own_files_and_no_others(tmp_path, name):
    fake_run(tmp_path / "run", [1.0])
    assert report(tmp_path) == report(tmp_path)
    (tmp_path / name).write_text("My notes")
    with pytest.raises(UserError, match="may hold your own work"):
        report(tmp_path)
    assert (tmp_path / name).read_text() == "My notes"


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match="holds no run"):
        write_report([tmp_path], tmp_path / "r.html")
    with pytest.raises(UserError, match=r"must end in \.html"):
        write_report([tmp_path], tmp_path / "data.npz")
