"""The training loop: take steps, log, evaluate and checkpoint, until the last step or a signal."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from mixmatch_jax.data import Dataset
from mixmatch_jax.distributed import hosts
from mixmatch_jax.errors import UserError
from mixmatch_jax.methods import method_name
from mixmatch_jax.models.confidence import Calibration, calibrated
from mixmatch_jax.runs.artifacts import Mistakes
from mixmatch_jax.runs.assessment import Assessment
from mixmatch_jax.runs.counters import LoopCounters
from mixmatch_jax.runs.metrics import Line
from mixmatch_jax.runs.result import Result
from mixmatch_jax.runs.writer import RunWriter, Snapshot
from mixmatch_jax.training.cross_validation import cross_validate
from mixmatch_jax.training.interrupts import Interrupted, deferred_signals
from mixmatch_jax.training.profiling import PROFILED_STEPS, profiled
from mixmatch_jax.training.state import TrainState
from mixmatch_jax.training.trainer import Trainer

# On the CPU each call maps its working memory afresh, which takes up to a second. Longer calls would
# hide more of that, but keep the progress bar and Ctrl-C waiting.
SECONDS_PER_CALL = 8.0
_PROFILED_CALL = 2  # After one that compiles, and one that finds the speed.


class TrainingLoop:
    """Every host runs it. Host 0 settles whatever depends on a clock or a file, so that all take the same steps."""

    def __init__(self, trainer: Trainer, writer: RunWriter, images: Dataset, started: float) -> None:
        """Restores the latest checkpoint. `images` is the data as the user knows it, not a backbone's features."""
        self._trainer, self._config, self._writer, self._images = trainer, writer.config, writer, images
        restored: list[Snapshot] = []
        hosts.from_primary(lambda: restored.extend(writer.open(trainer.split, trainer.state_shapes.as_items(), images)))
        if linear := trainer.linear_model:
            vectors = trainer.scaling(trainer.dataset.x_train[trainer.split.labeled])
            hosts.from_primary(lambda: writer.write_linear_model(linear, vectors))
        self._state = trainer.shared_state(TrainState.from_items(restored[0].items) if restored else None)
        self._counters = restored[0].counters if restored else LoopCounters()
        self.step, self._calls, self._steps_per_call = int(self._state.step), 0, 1
        self._run_started = started - self._counters.seconds

    def run(self, quiet: bool) -> Result:
        """Trains until the last step or until any host has a signal, and saves either way."""
        config, writer = self._config, self._writer
        with deferred_signals() as first_signal:
            with self._progress_bar(quiet) as bar:
                while self.step < config.steps and not first_signal():
                    self._take_steps(bar)
                    self._log_if_due(bar)
                    hosts.from_primary(lambda: writer.save_if_due(self._snapshot))
                if hosts.from_primary(lambda: self.step == config.steps and not writer.has_evaluated(self.step)):
                    self._log_if_due(bar)  # The run was stopped at this step, and has now been cut to it.
            hosts.from_primary(lambda: writer.save_last(self.step, self._snapshot))
            assessment = self._assess(first_signal, quiet) if config.folds and self.step == config.steps else None
            if self.step < config.steps or (config.folds and not assessment and first_signal()):
                raise Interrupted(self.step, first_signal())
            result = hosts.from_primary(lambda: self._finish(assessment))
            if signal := first_signal():  # Even a run that finished anyway must not let a script start its next.
                raise Interrupted(self.step, signal)
        return Result(**result)

    def describe(self) -> str:
        """Says what is about to be trained, and each value that was chosen for it."""
        config, trainer, done = self._config, self._trainer, self.step
        action = "Starting" if not done else f"Resuming at step {done:,}" if done < config.steps else "Already finished"
        unlabeled = f" and {len(trainer.split.unlabeled):,} unlabelled" if config.method.unlabeled_views else ""
        lines = [
            f"{action} in {self._writer.workdir}: {method_name(config.method)} on {len(trainer.split.labeled):,} "
            f"labelled{unlabeled} examples of {trainer.num_classes} classes, with {trainer.devices}, in "
            + ("float32" if trainer.learner.classifier.float32 else "bfloat16")
            + (", streaming from the host." if trainer.train_step.streamed else ".")
        ]
        if config.method.strong_views and len(trainer.example_shape) != 3:
            lines.append("These inputs are not images, so strong views differ by dropout alone.")
        return "\n".join([*lines, *(f"  {choice}" for choice in config.choices)])

    def _take_steps(self, bar: tqdm) -> None:
        """Makes one call of the compiled step, which ends no later than the next line of metrics."""
        config = self._config
        until_due = (every - self.step % every for every in (config.log_every, config.eval_every))
        count = min(self._steps_per_call, config.steps - self.step, *until_due)
        with contextlib.ExitStack() as stack:
            if self._calls == _PROFILED_CALL and config.profile:
                count = min(count, PROFILED_STEPS)
                if hosts.is_primary():
                    stack.enter_context(profiled(self._writer.workdir / "profile"))
            began = time.monotonic()
            self._state, metrics = self._trainer.advance(self._state, count, config.steps)
            seconds = hosts.from_primary(lambda: time.monotonic() - began)
        if not (finite := np.isfinite(metrics["loss"])).all():
            hosts.from_primary(lambda: self._stop_diverged(self.step + 1 + int(finite.argmin())))

        self.step += count
        self._counters.add(metrics)
        if self._calls:
            self._steps_per_call = max(1, round(SECONDS_PER_CALL * count / seconds))
            self._counters.steady_seconds += seconds
            self._counters.steady_steps += count
            bar.update(count)
        else:  # Compilation stays out of the speed and the time left.
            bar.n = bar.last_print_n = bar.initial = self.step
            bar.start_t = bar.last_print_t = time.time()
            bar.set_postfix_str("")
        self._calls += 1

    def _log_if_due(self, bar: tqdm) -> None:
        config = self._config
        log_due, evaluation_due = self.step % config.log_every == 0, self.step % config.eval_every == 0
        if not (log_due or evaluation_due or self.step == config.steps):
            return
        line: Line = {"step": self.step} | self._counters.means()
        if evaluation_due or self.step == config.steps:
            errors = self._trainer.evaluate(self._state)
            line |= {name: errors[name].percent for name in errors} | ({} if evaluation_due else {"off_schedule": True})
            shown = (f"{name} {errors[name]}" for name in errors if name != "labeled_error")
            bar.set_postfix_str(", ".join(shown).replace("_", " "), refresh=False)
        if log_due or evaluation_due:
            self._counters.clear()
        hosts.from_primary(lambda: self._writer.log(line | {"seconds": time.monotonic() - self._run_started}))

    def _snapshot(self) -> Snapshot:
        state = jax.tree.map(np.array, jax.device_get(self._state))  # The next step reuses the device's buffers.
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.weights)):
            self._stop_diverged(self.step)
        self._counters.seconds = time.monotonic() - self._run_started
        counters = LoopCounters(**dataclasses.asdict(self._counters))
        return Snapshot(self.step, state.as_items(), counters, jax.device_get(self._trainer.latest_mixed))

    def _stop_diverged(self, step: int) -> None:
        self._writer.wait()
        too_fast = "The likely cause is too high a --learning_rate: try a lower one in another --workdir"
        cause = "The method's loss or the model is at fault" if step == 1 else too_fast
        raise UserError(f"Training stopped being finite at step {step:,}. {cause}. {self._writer.what_is_kept()}")

    def _assess(self, stop: Callable[[], int], quiet: bool) -> Assessment | None:
        """A finished run that is started again keeps the assessment that it has."""
        kept = Assessment.read(self._writer.workdir, self.step) if hosts.is_primary() else None
        if hosts.from_primary(lambda: kept is not None):
            return kept
        if not quiet:
            print("Cross-validating over the labels.", file=sys.stderr)
        assessment = cross_validate(self._trainer, self.step, self._images, stop)
        self._counters.seconds = time.monotonic() - self._run_started
        return assessment

    def _finish(self, assessment: Assessment | None) -> dict[str, Any]:
        trainer, result = self._trainer, self._writer.write_result(self._counters, assessment)
        if len(self._images.y_test):
            probabilities = trainer.predictor.probabilities(self._state.weights.ema_variables, trainer.dataset.x_test)
            if linear := trainer.linear_model:
                logits = linear(trainer.scaling(trainer.dataset.x_test))
                probabilities = calibrated(probabilities, logits, Calibration(*result.calibration or ()))
            self._writer.write_mistakes(Mistakes.of(self.step, probabilities, self._images))
        return dataclasses.asdict(result)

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
