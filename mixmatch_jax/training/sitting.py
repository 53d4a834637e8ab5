"""One start of a run, as every host goes through it: from the latest checkpoint to the last step, or to a signal."""

import contextlib
import dataclasses
import sys
import time

import numpy as np
from tqdm.auto import tqdm

from mixmatch_jax.data import Dataset
from mixmatch_jax.training import hosts
from mixmatch_jax.training.interrupts import Interrupted
from mixmatch_jax.training.journal import Journal
from mixmatch_jax.training.logs import Line
from mixmatch_jax.training.mistakes import Mistakes
from mixmatch_jax.training.profiling import PROFILED_STEPS, profiled
from mixmatch_jax.training.result import Result
from mixmatch_jax.training.tally import Tally
from mixmatch_jax.training.trainer import Trainer

# On the CPU each call maps its working memory afresh, which takes up to a second. Longer calls would
# hide more of that, but keep the progress bar and Ctrl-C waiting.
SECONDS_PER_CALL = 8.0
_PROFILED_CALL = 2  # After one that compiles, and one that finds the pace.


class Sitting:
    """Whatever depends on a clock or a file is settled by host 0, so that all hosts take the same steps."""

    def __init__(self, trainer: Trainer, journal: Journal, images: Dataset, started: float) -> None:
        """`images` is the data as the user knows it, where the trainer may have features."""
        self._images = images
        self._trainer, self._config, self._journal = trainer, trainer.config, journal
        hosts.from_primary(lambda: journal.open(trainer.split, trainer.state_shapes, images))
        state, self._tally = journal.restored or (None, Tally())
        self._state, journal.restored = trainer.shared_state(state), None
        self.step = int(self._state.step)
        self._run_started = started - self._tally.seconds
        self._seconds_per_step: float | None = None
        self._calls = 0

    def run(self, signals: list[int], quiet: bool) -> Result:
        """Trains until the last step or until any host has a signal, and saves either way."""
        config, journal = self._config, self._journal
        with self._progress_bar(quiet) as bar:
            if hosts.from_primary(lambda: self.step == config.steps and not journal.has_evaluated(self.step)):
                line = self._line_if_due(bar)  # The run was stopped at this step, and has now been cut to it.
                hosts.from_primary(lambda: journal.log(line))
            affordable = 1
            while self.step < config.steps and not _first_signal(signals):
                affordable = self._advance(affordable, bar)
        result = hosts.from_primary(self._finish)
        if signal := _first_signal(signals):  # Even a run that finished anyway must not let a script start its next.
            raise Interrupted(self.step, signal)
        return Result(**result)

    def _advance(self, affordable: int, bar: tqdm) -> int:
        """Makes one call, and returns how many steps the next can afford."""
        config = self._config
        until_due = (every - self.step % every for every in (config.log_every, config.eval_every))
        count = min(affordable, config.steps - self.step, *until_due)

        with contextlib.ExitStack() as stack:
            if self._calls == _PROFILED_CALL and config.profile:
                count = min(count, PROFILED_STEPS)
                if hosts.is_primary():
                    stack.enter_context(profiled(self._journal.workdir / "profile"))
            began = time.monotonic()
            self._state, metrics = self._trainer.advance(self._state, count)
            self._count_time(count, time.monotonic() - began, bar)
        self._calls += 1
        finite = np.isfinite(metrics["loss"])
        self._tally.add(metrics)
        self.step += count
        line = self._line_if_due(bar) if finite.all() else {}

        def record() -> int:
            if not finite.all():
                raise self._journal.diverged(self.step - count + 1 + int(finite.argmin()))
            if line:
                self._journal.log(line)
            self._tally.seconds = time.monotonic() - self._run_started
            self._journal.save_if_due(self._state, self._tally, self._trainer.latest_sample)
            return max(1, round(SECONDS_PER_CALL / self._seconds_per_step)) if self._seconds_per_step else 1

        return int(hosts.from_primary(record))

    def _count_time(self, steps: int, seconds: float, bar: tqdm) -> None:
        if self._calls:
            self._seconds_per_step = seconds / steps
            self._tally.steady_seconds += seconds
            self._tally.steady_steps += steps
            bar.update(steps)
        else:  # Compilation stays out of the rate and the time left.
            bar.n = bar.last_print_n = bar.initial = self.step + steps
            bar.start_t = bar.last_print_t = time.time()
            bar.set_postfix_str("")

    def _line_if_due(self, bar: tqdm) -> Line:
        config = self._config
        log_due, evaluation_due = self.step % config.log_every == 0, self.step % config.eval_every == 0
        finished = self.step == config.steps
        if not (log_due or evaluation_due or finished):
            return {}
        line = {"step": self.step} | self._tally.means()
        if evaluation_due or finished:
            errors = self._trainer.evaluate(self._state)
            line |= errors | ({} if evaluation_due else {"off_schedule": True})
            shown = (
                f"{name.replace('_', ' ')} {error:.2f}%" for name, error in errors.items() if name != "labeled_error"
            )
            bar.set_postfix_str(", ".join(shown), refresh=False)
        if log_due or evaluation_due:
            self._tally.clear()
        return line | {"seconds": time.monotonic() - self._run_started}

    def _finish(self) -> dict[str, float] | None:
        result = self._journal.finish(self._state, self._tally, self._trainer.latest_sample)
        if result and len(self._images.y_test):
            inputs = self._trainer.dataset.x_test
            probabilities = self._trainer.predictor.probabilities(self._state.weights.ema_variables, inputs)
            self._journal.record(Mistakes.of(self.step, probabilities, self._images))
        return dataclasses.asdict(result) if result else None

    def _progress_bar(self, quiet: bool) -> tqdm:
        return tqdm(
            total=self._config.steps,
            initial=self.step,
            unit="step",
            postfix="compiling",
            disable=quiet or self.step == self._config.steps,
            mininterval=0.2 if sys.stderr.isatty() else 30,  # Spares a cluster's log files.
            maxinterval=60,
            smoothing=0.05,
            dynamic_ncols=True,
        )


def _first_signal(signals: list[int]) -> int:
    """Returns a signal that any host has received, or 0."""
    return max(hosts.gather(signals[0] if signals else 0))
