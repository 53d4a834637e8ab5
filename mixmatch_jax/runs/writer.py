"""Everything that a run writes while it trains. Only host 0 opens its writer."""

import contextlib
import dataclasses
import json
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from etils import epath

from mixmatch_jax.data import Dataset, Split
from mixmatch_jax.data.folders.near_duplicates import digests
from mixmatch_jax.data.sources import is_folder
from mixmatch_jax.errors import UserError, warn
from mixmatch_jax.models.dinov2 import Backbone
from mixmatch_jax.models.linear import LinearModel
from mixmatch_jax.runs.artifacts import Mistakes, MixedExamples, write_arrays
from mixmatch_jax.runs.assessment import Assessment
from mixmatch_jax.runs.checkpoints import Checkpoints, Items
from mixmatch_jax.runs.counters import LoopCounters
from mixmatch_jax.runs.identity import check_same_run
from mixmatch_jax.runs.locks import locked
from mixmatch_jax.runs.manifest import BACKBONE, LINEAR_MODEL, TRAINED_ON, Manifest
from mixmatch_jax.runs.metrics import Line, MetricsLog
from mixmatch_jax.runs.result import Result
from mixmatch_jax.support.checksums import checksum
from mixmatch_jax.support.storage import make_folder, write_atomically

# Orbax passes on the system's message, but not its error number.
_OUT_OF_SPACE = re.compile("No space left on device|Disk quota exceeded|File too large")
_MOST_LABELED_KEPT = 5000


class Snapshot(NamedTuple):
    """A run at one step, on the host."""

    step: int
    items: Items
    counters: LoopCounters
    mixed: MixedExamples | None = None


class RunWriter(contextlib.ExitStack):
    """Holds a workdir from `open` until it is left as a context."""

    def __init__(self, workdir: epath.Path, manifest: Manifest, backbone: Backbone | None) -> None:
        super().__init__()
        self.workdir, self.config, self._manifest, self._backbone = workdir, manifest.config, manifest, backbone
        self._saving: Future[None] | None = None

    def open(self, split: Split, shapes: Items, images: Dataset) -> list[Snapshot]:
        """Claims the folder, cuts its logs back to its latest checkpoint, and returns that, if there is one."""
        workdir, self._checkpoints = self.workdir, Checkpoints(self.workdir)
        with self._full_disk_named():
            make_folder(workdir)
            self._check_lock = self.enter_context(locked(workdir))
            check_same_run(workdir, self._manifest)  # Another process may have come first.
            self._checkpoints, earlier_result = Checkpoints(workdir), Result.read(workdir)
            if (done := self._checkpoints.latest_step or 0) > self.config.steps:
                raise UserError(f"The run in {workdir} is already at step {done:,}. Ask for at least as many --steps.")
            if earlier_result and not done:
                raise UserError(f"{workdir} has results but no checkpoint to go on from. Choose another --workdir.")
            restored = [self._checkpoints.restore_last_good(shapes)] if done else []
            self._saved_step = done = self._checkpoints.latest_step or 0
            if done and self._manifest.has_own_code and not Manifest.read(workdir).code:
                warn(f"{workdir} was stored without a fingerprint of your code, which is taken to be unchanged.")
            self._describe_run(images)
            self._metrics = MetricsLog(workdir, done)
            if earlier_result and earlier_result.steps > done:  # Its checkpoint is lost, so it is made again.
                (workdir / "result.json").unlink()
            indices = {"labeled": split.labeled.tolist(), "validation": split.validation.tolist()}
            write_atomically(workdir / "split.json", json.dumps(indices) + "\n")
        self._saver, self._saved_at = self.enter_context(ThreadPoolExecutor(1)), time.monotonic()
        return [Snapshot(done, items, LoopCounters(**counters)) for items, counters in restored]

    def has_evaluated(self, step: int) -> bool:
        return any(line["step"] == step and "labeled_error" in line for line in self._metrics.lines)

    def log(self, line: Line) -> None:
        with self._full_disk_named():
            self._metrics.write(line)

    def save_if_due(self, take_snapshot: Callable[[], Snapshot]) -> None:
        """Saves in the background. A failure there is raised by a later call."""
        due = time.monotonic() - self._saved_at >= self.config.checkpoint_seconds
        if due or (self._saving and self._saving.done()):
            self.wait()
        if due:
            snapshot = take_snapshot()
            self._saved_at, self._saved_step = time.monotonic(), snapshot.step
            self._saving = self._saver.submit(self._store, snapshot)

    def save_last(self, step: int, take_snapshot: Callable[[], Snapshot]) -> None:
        """Returns once the checkpoint of `step`, and the logs, are stored."""
        self.wait()
        self._store(take_snapshot() if step > self._saved_step else None)

    def wait(self) -> None:
        if self._saving:
            self._saving.result()

    def write_result(self, counters: LoopCounters, assessment: Assessment | None) -> Result:
        result = Result.summarize(self._metrics.lines, counters, self._manifest)
        with self._full_disk_named():
            if assessment:
                assessment.write(self.workdir)
                result = result.with_assessment(assessment, len(self._manifest.data.class_names))
            result.write(self.workdir)
        return result

    def write_linear_model(self, model: LinearModel, labeled_vectors: np.ndarray) -> None:
        """Some of the vectors go with it, so that `--to_label` can look for inputs unlike them."""
        some = labeled_vectors[:: -(-len(labeled_vectors) // _MOST_LABELED_KEPT)]
        with self._full_disk_named():
            write_arrays(self.workdir / LINEAR_MODEL, **model.as_arrays(), labeled=some)

    def write_mistakes(self, mistakes: Mistakes) -> None:
        with self._full_disk_named():
            mistakes.write(self.workdir)

    def what_is_kept(self) -> str:
        step = self._checkpoints.latest_step
        return f"The checkpoint of step {step:,} is intact." if step else "Nothing was saved."

    def _describe_run(self, images: Dataset) -> None:
        """config.json comes first, as it marks the folder as a run's."""
        trained_on = digests(images.x_train).astype("<u8").tobytes() if is_folder(self.config.data) else None
        self._manifest._replace(trained_on_checksum=trained_on and checksum(trained_on)).write(self.workdir)  # type: ignore[arg-type]
        if trained_on:
            write_atomically(self.workdir / TRAINED_ON, trained_on)
        if self._backbone:
            self._backbone.copy_to(self.workdir / BACKBONE)

    def _store(self, snapshot: Snapshot | None) -> None:
        with self._full_disk_named():
            self._check_lock()
            self._metrics.sync()  # A checkpoint must never be ahead of the logs.
            if snapshot:
                self._checkpoints.save(snapshot.step, snapshot.items, dataclasses.asdict(snapshot.counters))
            if snapshot and snapshot.mixed:
                snapshot.mixed.write(self.workdir, self._manifest.network_scaling)

    @contextlib.contextmanager
    def _full_disk_named(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (cause := _OUT_OF_SPACE.search(str(error))):
                raise
            cure = "Free some space, and run the same command again."
            raise UserError(f"Cannot write to {self.workdir}: {cause[0]}. {self.what_is_kept()} {cure}") from None
