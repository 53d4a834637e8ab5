"""What a release has stored opens, predicts the same and resumes."""

import json
import tarfile

import numpy as np
import pytest

from mixmatch_jax import load, train
from mixmatch_jax.report import write_report
from mixmatch_jax.tabular import TableModel
from tests import stored_runs
from tests.helpers import FIXTURES, in_process, metric_lines


@pytest.fixture
def expected(tmp_path, monkeypatch):
    with tarfile.open(FIXTURES / "format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.mark.parametrize("name", stored_runs.runs())
def test_a_run_opens_predicts_the_same_and_resumes(name, expected, tmp_path):
    call, stored = stored_runs.runs()[name], expected[name]
    run = load(name, model=call.get("model"))
    assert run.step == stored["step"]
    np.testing.assert_allclose(run.predict(call["data"].x_test[:4]), stored["probabilities"], atol=1e-4)

    assert train(workdir=name, **call).steps == stored["last_line"]["step"]
    line = metric_lines(tmp_path / name)[-1]
    assert line.keys() == stored["last_line"].keys() - {"seconds"}
    assert line["loss"] == pytest.approx(stored["last_line"]["loss"], rel=0.02)
    assert load(name, model=call.get("model")).step == line["step"]


def test_a_stored_run_is_found_without_its_workdir(expected, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "chosen").rename(tmp_path / "runs/arrays-mixmatch-0a1b2c")
    train(**stored_runs.runs()["chosen"])
    assert [path.parent.name for path in tmp_path.glob("runs/*/result.json")] == ["arrays-mixmatch-0a1b2c"]


def test_stored_runs_are_reported(expected):
    assert write_report(list(stored_runs.runs()), "report.html").count("unfinished") == len(stored_runs.runs())


@pytest.mark.parametrize("path", ["table/model.npz", "regressor.npz"])
def test_a_table_model_predicts_the_same(path, expected):
    np.testing.assert_allclose(TableModel.load(path).predict(stored_runs.table()[:4]), expected[path], atol=1e-4)


@pytest.mark.slow
def test_a_tables_workdir_takes_its_command_again(expected, capsys):
    in_process(*stored_runs.TABLE_COMMAND)
    assert "Saved" in capsys.readouterr().out
