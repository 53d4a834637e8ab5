"""What `--minutes` buys: the size of the fast recipe's network, and a number of steps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixmatch_jax.config.config import Config
from mixmatch_jax.data.sampling import MAX_STREAM_LENGTH
from mixmatch_jax.errors import UserError
from mixmatch_jax.settings import AUTO, Choice

_SIZES = ((0, 64, 2), (60, 96, 2), (250, 64, 3), (1500, 96, 3))  # From so many core-minutes: filters and stages.
_CORES_PER_ACCELERATOR = 500  # An H100 takes the paper's step about this many times faster than one core.
_ACCELERATOR_BATCH = 64
_EVALUATION_SHARE = 0.1  # Of the budget, as is the next.
_SPARE_SHARE = 0.04  # For checkpoints, and for a machine that slows down.
_MOST_EVALUATIONS = 10


class Hardware(NamedTuple):
    """The devices of a run, over all its hosts."""

    platform: str
    devices: int


class Timing(NamedTuple):
    """What a trial measured, in seconds."""

    spent: float  # On compiling and on the trial.
    step: float
    evaluation: float


def size_network(usual: Config, hardware: Hardware) -> Iterator[Choice]:
    """Yields the fast network's size for its budget. A run that is given in steps keeps the preset's."""
    if usual.network != "whitened" or not usual.minutes:
        return
    platform, devices = hardware
    core_minutes = usual.minutes * devices * (1 if platform == "cpu" else _CORES_PER_ACCELERATOR)
    _, filters, stages = max(size for size in _SIZES if size[0] <= core_minutes)
    reason = f"for {usual.minutes:g} minutes on {devices} x {platform}"
    yield from (Choice("filters", filters, reason), Choice("stages", stages, reason))
    if platform != "cpu":
        yield Choice("batch_size", -(-max(usual.batch_size, _ACCELERATOR_BATCH) // devices) * devices, reason)


def fit_length(config: Config, timing: Timing) -> Iterator[Choice]:
    """Yields as many steps as fit in the minutes, with their evaluations."""
    budget, (spent, step, evaluation) = 60 * config.minutes, timing
    step *= 1 + (0 if config.folds is AUTO else config.folds)  # Each fold trains for as long.
    left = (1 - _SPARE_SHARE) * budget - spent - 2 * evaluation  # The last step is scored, and its mistakes listed.
    evaluations = int(np.clip(_EVALUATION_SHARE * budget / evaluation, 1, _MOST_EVALUATIONS))
    if (eval_every := config.eval_every) is AUTO:
        steps = int((left - (evaluations - 1) * evaluation) / step)
    else:
        steps = int(left / (step + evaluation / eval_every))
    measured = f"compiling and a trial took {spent:.0f} s, a step {step:.2g} s and an evaluation {evaluation:.2g} s"
    if steps < 1:
        raise UserError(f"--minutes {config.minutes:g} leaves no time to train: {measured}. Give more.")
    steps = min(steps, MAX_STREAM_LENGTH // config.unlabeled_batch_size, 2**31 - 1)
    yield Choice("steps", steps, f"as many as fit in {config.minutes:g} minutes: {measured}")
    if eval_every is AUTO:
        eval_every = -(-steps // evaluations)
        yield Choice("eval_every", eval_every, f"{evaluations} evaluations fit in a tenth of the time")
    yield Choice("median_of", int(np.clip(steps // eval_every // 10, 1, config.median_of)), "the run's last tenth")
