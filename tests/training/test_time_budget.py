import dataclasses
import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from mixmatch_jax import AUTO, UserError, configure, load, train
from mixmatch_jax.config.resolve import resolve
from mixmatch_jax.config.time_budget import Hardware, Timing
from mixmatch_jax.report.groups import group_runs
from mixmatch_jax.report.records import find_runs
from mixmatch_jax.training import time_budget
from tests.helpers import Perceptron, flat

SMALL = dict(method="supervised", batch_size=16, devices=1, schedule="linear")


def seconds_on_a_clock(monkeypatch, digits, minutes, step, evaluation, **settings):
    clock = SimpleNamespace(now=20.0)  # Compiling has taken that long.
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def spend(seconds):
        clock.now += seconds
        return None, None

    trainer = SimpleNamespace(
        config=configure("cifar10", minutes=minutes, **settings),
        shared_state=lambda: None,
        advance=lambda _, steps: spend(steps * step),
        evaluate=lambda _: spend(evaluation),
    )
    config = resolve(trainer.config, digits, Hardware("cpu", 2), timing=time_budget.time_trial(trainer, 0.0))
    return clock.now + config.steps * step + -(-config.steps // config.eval_every) * evaluation


@pytest.mark.parametrize("eval_every", [AUTO, 100])
def test_the_steps_and_evaluations_fill_the_budget(monkeypatch, digits, eval_every):
    for minutes, step, evaluation in itertools.product((3, 10, 600), (0.002, 0.1, 2.0), (0.1, 9.0)):
        seconds = seconds_on_a_clock(monkeypatch, digits, minutes, step, evaluation, eval_every=eval_every)
        assert 0.85 < seconds / (60 * minutes) < 1


def test_a_budget_that_compiling_uses_up_is_refused(monkeypatch, digits):
    with pytest.raises(UserError, match="leaves no time to train"):
        seconds_on_a_clock(monkeypatch, digits, 0.3, 0.1, 0.1)


def test_minutes_become_steps_that_the_run_keeps(tmp_path, digits, monkeypatch):
    counts = iter([12, 9])

    def time_trial(trainer, started):
        trainer.advance(trainer.initial_state(), 2)
        return Timing(spent=0, step=41.6 / (next(counts) + 0.5), evaluation=8)

    def run(name, **settings):
        result = train(configure(**SMALL, **settings), tmp_path / name, data=digits, model=Perceptron(), quiet=True)
        return result.steps, flat(load(tmp_path / name, model=Perceptron()).live_variables)

    monkeypatch.setattr("mixmatch_jax.training.train.time_trial", time_trial)
    timed = run("timed", minutes=1)
    again = train(
        load(tmp_path / "timed", model=Perceptron()).config, tmp_path / "timed", data=digits, model=Perceptron()
    )
    assert again.steps == 12
    np.testing.assert_equal(timed, run("counted", steps=12))
    (tmp_path / "timed/checkpoints/12").rename(tmp_path / "lost")
    (tmp_path / "timed/result.json").unlink()
    np.testing.assert_equal(timed, run("timed", minutes=1))
    with pytest.raises(UserError, match=r"minutes is 1\.0 there and 2\.0 here"):
        run("timed", minutes=2)

    assert run("reseeded", minutes=1, seed=1)[0] == 9
    (group,) = group_runs(find_runs([tmp_path / "timed", tmp_path / "reseeded"]))
    assert (len(group.runs), group.caveats[0]) == (2, "timed runs of 9 to 12 steps")


def test_steps_replace_a_presets_minutes_but_not_given_ones(digits):
    assert (configure("cifar10_fast").minutes, configure("cifar10_fast", steps=5).minutes) == (10, 0)
    replaced = dataclasses.replace(configure("cifar10_fast"), steps=5000)
    assert not resolve(replaced, digits, Hardware("cpu", 2)).minutes
    assert dataclasses.replace(configure("cifar10"), minutes=3).steps is AUTO
    with pytest.raises(UserError, match="not both"):
        configure("cifar10_fast", steps=5, minutes=1)


def test_the_fast_recipe_grows_with_its_budget_but_keeps_what_is_given(digits):
    def sized(platform, devices, **settings):
        config = resolve(configure("cifar10_fast", **settings), digits, Hardware(platform, devices))
        return config.filters, config.stages, config.batch_size

    assert sized("cpu", 2) == sized("gpu", 1, steps=9) == (64, 2, 56)
    assert sized("cpu", 8) == (96, 2, 56)
    assert sized("gpu", 3, minutes=5) == (96, 3, 66)
    assert sized("gpu", 1, minutes=5, filters=7) == (7, 3, 64)


@pytest.mark.evidence
def test_the_fast_recipe_learns_within_its_minutes_and_keeps_its_size_on_other_devices(tmp_path, digits, monkeypatch):
    config = configure("cifar10_fast", minutes=1, labels=40, shift=1, flip=False, cutout=0.2, devices=1)
    result = train(config, tmp_path, data=digits, quiet=True)
    assert result.test_error < 30
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert train(config, tmp_path, data=digits, quiet=True) == result
