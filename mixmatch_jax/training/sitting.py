"""One process's share of a run: from the latest checkpoint to the last step, or to a signal."""

import dataclasses
import time

import jax
import numpy as np
from etils import epath
from tqdm.auto import tqdm

from mixmatch_jax.errors import UserError
from mixmatch_jax.training.checkpoints import Checkpoints
from mixmatch_jax.training.logs import Logs
from mixmatch_jax.training.tally import Tally
from mixmatch_jax.training.trainer import Trainer

# On the CPU each call maps its working memory afresh, which takes up to a second. Longer calls would
# hide more of that, but keep the progress bar and Ctrl-C waiting.
SECONDS_PER_CALL = 8.0


class Sitting:
    def __init__(self, trainer: Trainer, workdir: epath.Path, checkpoints: Checkpoints, started: float) -> None:
        self._trainer, self._config, self._checkpoints = trainer, trainer.config, checkpoints
        self._workdir = workdir
        if checkpoints.latest_step is None:
            self._state, self.tally = trainer.initial_state(), Tally()
        else:
            state, tally = checkpoints.restore(trainer.state_shapes)
            self._state, self.tally = trainer.devices.replicate(state), Tally(**tally)
        self.step = self._saved_step = int(self._state.step)
        self._run_started = started - self.tally.seconds
        self._saved_at = time.monotonic()
        self._seconds_per_step: float | None = None
        self._compiled = False

    def run(self, logs: Logs, bar: tqdm, signals: list[int]) -> None:
        """Trains until the last step or until there is a signal, and saves either way."""
        config = self._config
        if self.step == config.steps and not any(line["step"] == self.step for line in logs.evaluations):
            self._log_if_due(logs, bar)  # The run was stopped at this step, and has now been cut to it.
        while self.step < config.steps and not signals:
            self._advance(bar)
            self._log_if_due(logs, bar)
            if time.monotonic() - self._saved_at >= config.checkpoint_seconds:
                self._save()
        if self.step > self._saved_step:
            self._save()

    def _advance(self, bar: tqdm) -> None:
        config = self._config
        affordable = max(1, round(SECONDS_PER_CALL / self._seconds_per_step)) if self._seconds_per_step else 1
        until_due = (every - self.step % every for every in (config.log_every, config.eval_every))
        count = min(affordable, config.steps - self.step, *until_due)

        began = time.monotonic()
        self._state, metrics = self._trainer.advance(self._state, count)
        seconds = time.monotonic() - began
        if not (finite := np.isfinite(metrics["loss"])).all():
            raise self._diverged(self.step + 1 + int(finite.argmin()))
        self.tally.add(metrics)
        self.step += count
        if self._compiled:
            self._seconds_per_step = seconds / count
            self.tally.steady_seconds += seconds
            self.tally.steady_steps += count
            bar.update(count)
        else:  # Compilation stays out of the rate and the time left.
            self._compiled = True
            bar.n = bar.last_print_n = bar.initial = self.step
            bar.start_t = bar.last_print_t = time.time()
            bar.set_postfix_str("")

    def _log_if_due(self, logs: Logs, bar: tqdm) -> None:
        config = self._config
        log_due, evaluation_due = self.step % config.log_every == 0, self.step % config.eval_every == 0
        finished = self.step == config.steps
        if not (log_due or evaluation_due or finished):
            return
        line = {"step": self.step} | self.tally.means()
        if evaluation_due or finished:
            errors = self._trainer.evaluate(self._state)
            line |= errors | ({} if evaluation_due else {"off_schedule": True})
            shown = (
                f"{name.replace('_', ' ')} {error:.2f}%" for name, error in errors.items() if name != "labeled_error"
            )
            bar.set_postfix_str(", ".join(shown), refresh=False)
        logs.write(line | {"seconds": time.monotonic() - self._run_started})
        if log_due or evaluation_due:
            self.tally.clear()

    def _save(self) -> None:
        state = jax.tree.map(np.array, jax.device_get(self._state))  # A copy: the next step reuses the buffers.
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.weights)):
            raise self._diverged(self.step)
        self._saved_at = time.monotonic()
        self.tally.seconds = self._saved_at - self._run_started
        if sample := self._trainer.latest_sample:
            sample.write(self._workdir, self._trainer.scaling)
        self._checkpoints.save(state, dataclasses.asdict(self.tally))
        self._saved_step = self.step

    def _diverged(self, step: int) -> UserError:
        too_fast = "The likely cause is too high a --learning_rate: try a lower one in another --workdir"
        cause = "The method's loss or the model is at fault" if step == 1 else too_fast
        kept = f"The checkpoint of step {self._saved_step:,} is intact." if self._saved_step else "Nothing was saved."
        return UserError(f"Training stopped being finite at step {step:,}. {cause}. {kept}")
