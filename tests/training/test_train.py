import dataclasses
import gc
import gzip
import json
import os
import shutil
import signal

import jax
import numpy as np
import optax
import pytest
from tensorboard.compat.proto.event_pb2 import Event

from mixmatch_jax import Dataset, UserError, load, train
from mixmatch_jax.methods import PseudoLabel
from mixmatch_jax.runs.result import Result
from mixmatch_jax.training.interrupts import Interrupted
from tests.helpers import TINY_NETWORK, Perceptron, after_logging, flat, metric_lines, small_config, snapshot


def run(workdir, data=None, model=None, optimizer=None, **settings):
    model = model or Perceptron()
    return train(small_config(**settings), workdir, data=data, model=model, optimizer=optimizer, quiet=True)


def weights(workdir):
    loaded = load(workdir, model=Perceptron())
    return flat((loaded.live_variables, loaded.ema_variables))


def read_events(workdir):
    """A record is a length, a checksum, the event and another checksum."""
    (path,) = workdir.glob("events.out.tfevents*")
    data = path.read_bytes()
    while data:
        size = int.from_bytes(data[:8], "little")
        yield Event.FromString(data[12 : 12 + size])
        data = data[16 + size :]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run(workdir := tmp_path_factory.mktemp("finished"))
    return workdir


def test_a_run_writes_its_files(finished):
    lines, result = metric_lines(finished), json.loads((finished / "result.json").read_text())
    assert [line["step"] for line in lines] == [5, 10, 15, 20]
    assert (result["steps"], result["test_error"]) == (20, lines[-1]["test_error"])
    assert result["median_test_error"] == (lines[1]["test_error"] + lines[3]["test_error"]) / 2
    assert 0 < 20 * result["seconds_per_step"] < result["seconds"]
    assert len(json.loads((finished / "split.json").read_text())["labeled"]) == 40
    assert json.loads((finished / "config.json").read_text())["format"] == 2
    losses = [(e.step, v.simple_value) for e in read_events(finished) for v in e.summary.value if v.tag == "loss"]
    assert losses == [(line["step"], np.float32(line["loss"])) for line in lines]


def test_load_gives_the_logged_error(finished, digits):
    loaded, logged = load(finished, model=Perceptron()), metric_lines(finished)[-1]["test_error"]
    assert (loaded.config, loaded.step) == (small_config(), 20)
    assert loaded.test_error() == logged
    assert 100 * np.mean(loaded.predict(digits.x_test[..., 0]).argmax(1) != digits.y_test) == pytest.approx(logged)


def test_an_extended_run_equals_an_uninterrupted_one(tmp_path, finished):
    run(tmp_path, steps=7)
    result = run(tmp_path)
    np.testing.assert_array_equal(weights(tmp_path), weights(finished))
    assert [line for line in metric_lines(tmp_path) if line["step"] != 7] == metric_lines(finished)
    assert result.median_test_error == json.loads((finished / "result.json").read_text())["median_test_error"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_run_resumes_exactly(tmp_path, finished, monkeypatch, number):
    after_logging(monkeypatch, 15, lambda: os.kill(os.getpid(), number))
    with pytest.raises(Interrupted, match="saved at step 15"):
        run(tmp_path)
    run(tmp_path)
    np.testing.assert_array_equal(weights(tmp_path), weights(finished))
    assert metric_lines(tmp_path) == metric_lines(finished)


def test_lines_after_the_last_checkpoint_are_not_doubled(tmp_path, finished, monkeypatch):
    run(tmp_path, steps=10)
    after_logging(monkeypatch, 15, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(tmp_path)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 2')
    run(tmp_path)
    assert metric_lines(tmp_path) == metric_lines(finished)
    assert [event.step for event in read_events(tmp_path)] == [0, 5, 10, 15, 20]


def test_a_profile_is_written_and_changes_nothing(tmp_path, finished):
    run(tmp_path, profile=True)
    (trace,) = tmp_path.glob("profile/**/perfetto_trace.json.gz")
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    assert any("hlo_op" in event.get("args", {}) for event in events)
    assert metric_lines(tmp_path) == metric_lines(finished)


def test_a_finished_run_is_not_repeated(tmp_path, finished):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    assert run(tmp_path) == Result.read(finished)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(labels=50, temperature=1), r"labels is 40 there and 50 here; method\.temperature is 0\.5 there and 1\.0"),
        (dict(method="supervised"), "method is mixmatch there and supervised here"),
        (dict(model=Perceptron(dropout=0.1)), "own_model"),
        (dict(optimizer=optax.sgd(0.1)), "own_optimizer"),
        (dict(data=Dataset.from_arrays(np.zeros((50, 8, 8)), np.arange(50) % 10)), "it has changed"),
        (dict(steps=10), "already at step 20"),
    ],
)
def test_a_different_run_is_refused_and_nothing_is_touched(finished, changes, message):
    before = {path: contents for path, contents in snapshot(finished).items() if path.name != ".lock"}
    with pytest.raises(UserError, match=message):
        run(finished, **changes)
    assert {path: contents for path, contents in snapshot(finished).items() if path.name != ".lock"} == before


@pytest.mark.parametrize("name", ["metrics.jsonl", "mixed.npz", "mistakes.npz"])
def test_another_programs_folder_is_refused(tmp_path, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(UserError, match=r"no config\.json"):
        run(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.slow
def test_a_run_moves_between_convolution_paths_and_device_counts(tmp_path):
    def loss_after(name, *starts):
        for steps, convolution, devices in starts:
            config = small_config(steps=steps, convolution=convolution, devices=devices, **TINY_NETWORK)
            train(config, tmp_path / name, quiet=True)
        return metric_lines(tmp_path / name)[-1]["loss"]

    moved = loss_after("moved", (5, "plain", 1), (10, "tuned", 2))
    assert moved == pytest.approx(loss_after("stayed", (10, "plain", 1)), rel=1e-3)


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path):
    with pytest.raises(UserError, match=r"finite at step \d+\..*--learning_rate"):
        run(tmp_path, learning_rate=1e30)
    assert not list(tmp_path.glob("checkpoints/*"))


def test_arrays_keep_their_labels_unless_they_are_the_presets_own(tmp_path, digits, capsys):
    def labeled(name, data, config):
        train(config, tmp_path / name, data=data, model=Perceptron())
        return len(json.loads((tmp_path / name / "split.json").read_text())["labeled"])

    config, mine = small_config(steps=1), Dataset.from_arrays(digits.x_train[:1000], digits.y_train[:1000])
    assert labeled("mine", mine, config) == 1000
    assert labeled("given", mine, dataclasses.replace(config, labels=40)) == labeled("own", digits, config) == 40
    assert "labels = 40: the preset's count for digits. --labels all keeps all 1,297" in capsys.readouterr().err


def test_data_without_a_test_set_has_no_score(tmp_path, digits):
    assert run(tmp_path, data=Dataset.from_arrays(digits.x_train, digits.y_train)).test_error is None
    assert load(tmp_path, model=Perceptron()).test_error("digits") < 90


def test_runs_in_one_process_do_not_pile_up_compiled_programs(tmp_path):
    def programs_after(seed):
        run(tmp_path / str(seed), seed=seed)
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    assert programs_after(1) >= programs_after(2)


def test_a_signal_in_the_last_call_finishes_the_run_but_still_stops_the_caller(tmp_path, monkeypatch):
    after_logging(monkeypatch, 20, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(Interrupted):
        run(tmp_path)
    assert json.loads((tmp_path / "result.json").read_text())["steps"] == 20


def test_a_stopped_run_can_be_cut_to_where_it_stopped(tmp_path, monkeypatch):
    after_logging(monkeypatch, 5, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(Interrupted):
        run(tmp_path)
    assert run(tmp_path, steps=5).test_error == load(tmp_path, model=Perceptron()).test_error()


def test_results_outlive_their_checkpoints(tmp_path, finished):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("checkpoints"))
    with pytest.raises(UserError, match="results but no checkpoint"):
        run(tmp_path)
    assert metric_lines(tmp_path) == metric_lines(finished)


def test_a_schedule_over_the_runs_length_forbids_extending_it(tmp_path):
    outside_method = dataclasses.make_dataclass("Outside", [], bases=(PseudoLabel,), frozen=True)
    run(tmp_path, method=outside_method)
    with pytest.raises(UserError, match="stretched over its 20 steps"):
        run(tmp_path, method=outside_method, steps=30)


def test_inputs_in_other_units_are_refused(finished, digits):
    loaded = load(finished, model=Perceptron())
    with pytest.raises(UserError, match="same units"):
        loaded.predict(digits.x_test * 255)
    assert loaded.predict(np.zeros((1, 8, 8))).shape == (1, 10)


def test_a_second_process_is_refused_while_the_first_trains(tmp_path, monkeypatch):
    def train_again():
        with pytest.raises(UserError, match="Another process is training"):
            run(tmp_path)

    after_logging(monkeypatch, 5, train_again)
    assert run(tmp_path).steps == 20
