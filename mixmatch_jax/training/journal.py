"""Everything that a run writes while it trains. Only host 0 has a journal."""

import contextlib
import dataclasses
import json
import re
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np
from etils import epath

from mixmatch_jax.data import Dataset, Split
from mixmatch_jax.data.copies import digests
from mixmatch_jax.data.sources import is_folder
from mixmatch_jax.errors import UserError
from mixmatch_jax.models.dinov2 import Backbone
from mixmatch_jax.storage import write_atomically
from mixmatch_jax.training.checkpoints import Checkpoints
from mixmatch_jax.training.logs import Line, Logs
from mixmatch_jax.training.mistakes import Mistakes
from mixmatch_jax.training.result import Result
from mixmatch_jax.training.samples import Sample
from mixmatch_jax.training.state import TrainState
from mixmatch_jax.training.tally import Tally
from mixmatch_jax.training.workdir import BACKBONE, TRAINED_ON, Manifest, claim

# Orbax passes on the system's message, but not its error number.
_OUT_OF_SPACE = re.compile("No space left on device|Disk quota exceeded|File too large")


class Journal(contextlib.ExitStack):
    """Holds a workdir from `open` until it is left as a context."""

    def __init__(self, workdir: epath.Path, manifest: Manifest, backbone: Backbone | None) -> None:
        super().__init__()
        self._backbone = backbone
        self.workdir, self._manifest, self._config = workdir, manifest, manifest.config
        self._saving: Future[None] | None = None
        self._checkpoints: Checkpoints | None = None
        self.restored: tuple[TrainState, Tally] | None = None

    def open(self, split: Split, shapes: TrainState, images: Dataset) -> None:
        """Claims the folder, reads its latest checkpoint into `restored`, and cuts the logs back to it."""
        workdir = self.workdir
        with self._full_disk_named():
            self._check_lock = self.enter_context(claim(workdir, self._manifest))
            if not (workdir / "config.json").exists():  # It comes first, as it marks the folder as a run's.
                self._manifest.write(workdir)
            self._checkpoints = Checkpoints(workdir)
            self._saved_step = done = self._checkpoints.latest_step or 0
            earlier_result = Result.read(workdir)
            if done > self._config.steps:
                raise UserError(
                    f"The run in {workdir} is already at step {done:,}. Ask for at least that many --steps."
                )
            if earlier_result and not done:
                raise UserError(f"{workdir} has results but no checkpoint to go on from. Choose another --workdir.")
            if done:
                state, tally = self._checkpoints.restore(shapes)
                self.restored = state, Tally(**tally)
            if earlier_result and earlier_result.steps > done:  # Its checkpoint was deleted, so it is made again.
                (workdir / "result.json").unlink()
            self._manifest.write(workdir)
            if self._backbone:
                self._backbone.copy_to(workdir / BACKBONE)
            if is_folder(self._config.data) and not (workdir / TRAINED_ON).exists():
                write_atomically(workdir / TRAINED_ON, digests(images.x_train).astype("<u8").tobytes())
            indices = {"labeled": split.labeled.tolist(), "validation": split.validation.tolist()}
            write_atomically(workdir / "split.json", json.dumps(indices) + "\n")
            self._logs = Logs(workdir, done)
        self._saver = self.enter_context(ThreadPoolExecutor(1))
        self._saved_at = time.monotonic()

    def has_evaluated(self, step: int) -> bool:
        return any(line["step"] == step for line in self._logs.evaluations)

    def log(self, line: Line) -> None:
        with self._full_disk_named():
            self._logs.write(line)

    def save_if_due(self, state: TrainState, tally: Tally, sample: Sample | None) -> None:
        """Saves in the background. A failure there is raised by a later call."""
        due = time.monotonic() - self._saved_at >= self._config.checkpoint_seconds
        if self._saving and (due or self._saving.done()):
            self._saving.result()
        if due:
            self._saving = self._saver.submit(self._store, *self._copy(state, tally, sample))

    def finish(self, state: TrainState, tally: Tally, sample: Sample | None) -> Result | None:
        """Saves and waits. If the run is at its last step, also writes and returns its result."""
        if self._saving:
            self._saving.result()
        if int(state.step) > self._saved_step:
            self._store(*self._copy(state, tally, sample))
        else:
            with self._full_disk_named():
                self._logs.sync()
        if int(state.step) < self._config.steps:
            return None
        result = Result.summarize(self._logs.lines, tally, self._config.median_of)
        with self._full_disk_named():
            result.write(self.workdir)
        return result

    def record(self, mistakes: Mistakes) -> None:
        with self._full_disk_named():
            mistakes.write(self.workdir)

    def diverged(self, step: int) -> UserError:
        if self._saving:
            self._saving.result()
        too_fast = "The likely cause is too high a --learning_rate: try a lower one in another --workdir"
        cause = "The method's loss or the model is at fault" if step == 1 else too_fast
        return UserError(f"Training stopped being finite at step {step:,}. {cause}. {self._what_is_kept()}")

    def _copy(self, state: TrainState, tally: Tally, sample: Sample | None) -> tuple[TrainState, Tally, Sample | None]:
        state = jax.tree.map(np.array, jax.device_get(state))  # The next step reuses the device's buffers.
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.weights)):
            raise self.diverged(int(state.step))
        self._saved_at, self._saved_step = time.monotonic(), int(state.step)
        return state, Tally(**dataclasses.asdict(tally)), jax.device_get(sample)

    def _store(self, state: TrainState, tally: Tally, sample: Sample | None) -> None:
        assert self._checkpoints
        with self._full_disk_named():
            self._check_lock()
            self._logs.sync()  # A checkpoint must never be ahead of the logs.
            self._checkpoints.save(state, dataclasses.asdict(tally))
            if sample:
                sample.write(self.workdir, self._manifest.feature_scaling or self._manifest.scaling)

    def _what_is_kept(self) -> str:
        step = self._checkpoints and self._checkpoints.latest_step
        return f"The checkpoint of step {step:,} is intact." if step else "Nothing was saved."

    @contextlib.contextmanager
    def _full_disk_named(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (cause := _OUT_OF_SPACE.search(str(error))):
                raise
            kept = f" {self._what_is_kept()}" if self._checkpoints else ""
            raise UserError(
                f"Cannot write to {self.workdir}: {cause[0]}.{kept} Free some space, and run the same command again."
            ) from None
