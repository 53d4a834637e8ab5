import dataclasses
import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from mixmatch_jax import UserError, configure, load, train
from mixmatch_jax.report.groups import group_runs
from mixmatch_jax.report.records import find_runs
from mixmatch_jax.sizing import sized_to_budget
from mixmatch_jax.suiting import suit_to_data
from mixmatch_jax.training import loop, pacing
from tests.helpers import Perceptron, flat

SMALL = dict(method="supervised", batch_size=16, devices=1, schedule="linear")


def paced_on_a_clock(monkeypatch, minutes, step, evaluation, compilation=20.0, **options):
    clock = SimpleNamespace(now=compilation)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def spend(seconds):
        clock.now += seconds
        return None, None

    trainer = SimpleNamespace(
        config=configure("cifar10", minutes=minutes, eval_every=100),
        shared_state=lambda: None,
        advance=lambda _, steps: spend(steps * step),
        evaluate=lambda _: spend(evaluation),
        stepper=SimpleNamespace(feed=SimpleNamespace(longest_stream=64)),
    )
    config = pacing.paced(trainer, 0.0, **options)
    return clock.now + config.steps * step + -(-config.steps // config.eval_every) * evaluation


@pytest.mark.parametrize("spaced", [True, False])
def test_the_steps_and_evaluations_fill_the_budget(monkeypatch, spaced):
    for minutes, step, evaluation in itertools.product((3, 10, 600), (0.002, 0.1, 2.0), (0.1, 9.0)):
        seconds = paced_on_a_clock(monkeypatch, minutes, step, evaluation, space_evaluations=spaced)
        assert 0.85 < seconds / (60 * minutes) < 1


def test_a_budget_that_compiling_uses_up_is_refused(monkeypatch):
    with pytest.raises(UserError, match="leaves no time to train"):
        paced_on_a_clock(monkeypatch, 0.3, 0.1, 0.1, space_evaluations=True)


def test_minutes_become_steps_that_the_run_keeps(tmp_path, digits, monkeypatch):
    counts = iter([12, 9])

    def paced(trainer, started, space_evaluations):
        trainer.advance(trainer.initial_state(), 2)
        return dataclasses.replace(trainer.config, steps=next(counts), eval_every=6)

    def run(name, **settings):
        result = train(configure(**SMALL, **settings), tmp_path / name, data=digits, model=Perceptron(), quiet=True)
        return result.steps, flat(load(tmp_path / name, model=Perceptron()).live_variables)

    monkeypatch.setattr(loop, "paced", paced)
    timed = run("timed", minutes=1)
    np.testing.assert_equal(timed, run("counted", steps=12))
    (tmp_path / "timed/checkpoints/12").rename(tmp_path / "lost")
    (tmp_path / "timed/result.json").unlink()
    np.testing.assert_equal(timed, run("timed", minutes=1))
    with pytest.raises(UserError, match=r"minutes is 1\.0 there and 2\.0 here"):
        run("timed", minutes=2)

    assert run("reseeded", minutes=1, seed=1)[0] == 9
    (group,) = group_runs(find_runs([tmp_path / "timed", tmp_path / "reseeded"]))
    assert (len(group.runs), group.caveats[0]) == (2, "timed runs of 9 to 12 steps")


def test_steps_replace_a_presets_minutes_but_not_given_ones():
    assert (configure("cifar10_fast").minutes, configure("cifar10_fast", steps=5).minutes) == (10, 0)
    assert not pacing.with_one_length(dataclasses.replace(configure("cifar10_fast"), steps=5)).minutes
    with pytest.raises(UserError, match="not both"):
        configure("cifar10_fast", steps=5, minutes=1)


def test_the_fast_recipe_grows_with_its_budget_but_keeps_what_is_given(digits):
    def sized(platform, devices, **settings):
        config = suit_to_data(sized_to_budget(configure("cifar10_fast", **settings), platform, devices), digits)
        return config.filters, config.stages, config.batch_size

    assert sized("cpu", 2) == sized("gpu", 1, steps=9) == (64, 2, 56)
    assert sized("cpu", 8) == (96, 2, 56)
    assert sized("gpu", 3, minutes=5) == (96, 3, 66)
    assert sized("gpu", 1, minutes=5, filters=7) == (7, 3, 64)


@pytest.mark.slow
def test_the_fast_recipe_learns_within_its_minutes_and_keeps_its_size_on_other_devices(tmp_path, digits, monkeypatch):
    config = configure("cifar10_fast", minutes=1, labels=40, shift=1, flip=False, cutout=0.2, devices=1)
    result = train(config, tmp_path, data=digits, quiet=True)
    assert result.test_error < 30
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert train(config, tmp_path, data=digits, quiet=True) == result
