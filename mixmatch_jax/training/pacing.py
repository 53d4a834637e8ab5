"""Turns `--minutes` into a number of steps, which the run then keeps."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from etils import epath

from mixmatch_jax.config import Config
from mixmatch_jax.data.sampling import MAX_STREAM_LENGTH
from mixmatch_jax.errors import UserError
from mixmatch_jax.sizing import SIZED_SETTINGS
from mixmatch_jax.suiting import open_names
from mixmatch_jax.training import hosts
from mixmatch_jax.training.trainer import Trainer
from mixmatch_jax.training.workdir import Manifest

_TRIAL_SHARE = 0.02  # Of the budget, as are the next two.
_EVALUATION_SHARE = 0.1
_SPARE_SHARE = 0.04  # For checkpoints, and for a pace that slackens.
_LONGEST_TRIAL_SECONDS = 30
_MOST_EVALUATIONS = 10


def with_one_length(config: Config) -> Config:
    """Steps that have been replaced since `configure` win over its minutes."""
    replaced = "steps" in dict(config.open_settings).keys() - open_names(config)
    return dataclasses.replace(config, minutes=0) if replaced else config


def settled_in(workdir: epath.Path, config: Config) -> dict[str, Any]:
    """Returns what an earlier start made of the same minutes, perhaps on other devices."""
    if not (config.minutes and (workdir / "config.json").exists()):
        return {}
    saved = Manifest.read(workdir)
    chosen = open_names(config).intersection(saved.suited, [*SIZED_SETTINGS, "eval_every"])
    names = ["steps", "median_of", *chosen] if saved.config.minutes == config.minutes else []
    return {name: getattr(saved.config, name) for name in names}


def paced(trainer: Trainer, started: float, space_evaluations: bool) -> Config:
    """Returns the configuration with as many steps as fit, with their evaluations, in the minutes from `started`."""
    config, budget = trainer.config, 60 * trainer.config.minutes
    pace, evaluation = _time_a_trial(trainer, min(_TRIAL_SHARE * budget, _LONGEST_TRIAL_SECONDS))
    spent = hosts.from_primary(lambda: time.monotonic() - started)
    left = (1 - _SPARE_SHARE) * budget - spent - 2 * evaluation  # The last step is scored, and its mistakes listed.
    evaluations = int(np.clip(_EVALUATION_SHARE * budget / evaluation, 1, _MOST_EVALUATIONS))
    if space_evaluations:
        steps = int((left - (evaluations - 1) * evaluation) / pace)
    else:
        steps = int(left / (pace + evaluation / config.eval_every))
    if steps < 1:
        raise UserError(
            f"--minutes {config.minutes:g} leaves no time to train: compiling and a trial took {spent:.0f} s, "
            f"a step takes {pace:.2g} s and an evaluation {evaluation:.2g} s. Give more."
        )
    steps = min(steps, MAX_STREAM_LENGTH // trainer.stepper.feed.longest_stream, 2**31 - 1)
    eval_every = -(-steps // evaluations) if space_evaluations else config.eval_every
    median_of = int(np.clip(steps // eval_every // 10, 1, config.median_of))  # No more than the run's last tenth.
    return dataclasses.replace(config, steps=steps, eval_every=eval_every, median_of=median_of)


def _time_a_trial(trainer: Trainer, seconds: float) -> tuple[float, float]:
    """Returns the seconds for a step and for an evaluation. The steps are thrown away, so they leave no trace."""
    state = trainer.shared_state()

    def pace_of(steps: int) -> float:
        def advance() -> None:
            nonlocal state
            for done in range(0, steps, trainer.config.log_every):  # A run waits for its metrics this often.
                state, _ = trainer.advance(state, min(trainer.config.log_every, steps - done))

        return _seconds_for(advance) / steps

    pace_of(1)  # Both are compiled on their first call.
    trainer.evaluate(state)
    pace, evaluation = pace_of(1), _seconds_for(lambda: trainer.evaluate(state))
    for share in (0.1, 0.9):  # A short call takes longer for each step.
        if (steps := int(share * seconds / pace)) > 1:
            pace = pace_of(steps)
    return pace, evaluation


def _seconds_for(work: Callable[[], object]) -> float:
    """By host 0's clock, so that all hosts decide alike."""
    began = time.monotonic()
    work()
    return float(hosts.from_primary(lambda: time.monotonic() - began))
