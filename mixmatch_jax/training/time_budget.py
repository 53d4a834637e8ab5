"""Times a few steps and an evaluation, from which `--minutes` becomes a number of steps."""

import time
from collections.abc import Callable

from mixmatch_jax.config.time_budget import Timing
from mixmatch_jax.distributed import hosts
from mixmatch_jax.training.trainer import Trainer

_TRIAL_SHARE = 0.02  # Of the budget.
_LONGEST_TRIAL_SECONDS = 30


def time_trial(trainer: Trainer, started: float) -> Timing:
    """Measures a trial whose steps are thrown away. `started` is when the budget began, by `time.monotonic`."""
    state, config = trainer.shared_state(), trainer.config
    trial_seconds = min(_TRIAL_SHARE * 60 * config.minutes, _LONGEST_TRIAL_SECONDS)

    def seconds_per_step(steps: int) -> float:
        def advance() -> None:
            nonlocal state
            for done in range(0, steps, config.log_every):  # A run waits for its metrics this often.
                state, _ = trainer.advance(state, min(config.log_every, steps - done))

        return _seconds_for(advance) / steps

    seconds_per_step(1)  # Both are compiled on their first call.
    trainer.evaluate(state)
    step, evaluation = seconds_per_step(1), _seconds_for(lambda: trainer.evaluate(state))
    for share in (0.1, 0.9):  # A short call takes longer for each step.
        if (steps := int(share * trial_seconds / step)) > 1:
            step = seconds_per_step(steps)
    return Timing(hosts.from_primary(lambda: time.monotonic() - started), step, evaluation)


def _seconds_for(work: Callable[[], object]) -> float:
    """By host 0's clock, so that all hosts decide alike."""
    began = time.monotonic()
    work()
    return float(hosts.from_primary(lambda: time.monotonic() - began))
