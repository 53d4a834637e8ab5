"""Finds runs on disk and reads what they have logged. It needs neither their data nor their checkpoints."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence

from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.runs.manifest import Manifest
from mixmatch_jax.runs.metrics import Line, metrics_are_intact, read_metrics
from mixmatch_jax.runs.result import Result, last_test_errors
from mixmatch_jax.support.storage import absolute, as_path

_DEEPEST = 4


@dataclasses.dataclass(frozen=True)
class Record:
    """One run, as far as it has got."""

    workdir: epath.Path
    manifest: Manifest
    lines: list[Line]
    finished: bool
    is_intact: bool = True
    estimate: Sequence[str] = ()  # Lines on a finished run's cross-validation.

    @classmethod
    def read(cls, workdir: epath.Path) -> "Record":
        manifest, result = Manifest.read(workdir, even_if_changed=True), Result.read(workdir)
        lines = read_metrics(workdir)
        finished = bool(result and lines and result.steps == lines[-1]["step"] == manifest.config.steps)
        estimate = result.describe_estimate() if result and finished else ()
        return cls(workdir, manifest, lines, finished, manifest.is_intact and metrics_are_intact(workdir), estimate)

    @property
    def step(self) -> int:
        return self.lines[-1]["step"] if self.lines else 0

    @property
    def error(self) -> float | None:
        """The run's figure: the median of its last evaluations."""
        errors = last_test_errors(self.lines, self.manifest.config.median_of)
        return statistics.median(errors) if errors else None

    def series(self, metric: str) -> dict[int, float]:
        """Returns a metric by step. The log has the pseudo-labels' accuracy, from which `guess_error` follows."""
        if metric == "guess_error":
            return {step: 100 - accuracy for step, accuracy in self.series("guess_accuracy").items()}
        return {line["step"]: line[metric] for line in self.lines if metric in line}


def find_runs(folders: Sequence[epath.PathLike]) -> list[Record]:
    """Takes runs, and folders of runs. A run that is named twice counts once."""
    workdirs: dict[epath.Path, None] = {}
    for folder in map(as_path, folders):
        if folder.exists() and not folder.is_dir():
            continue  # `runs/*` also matches an earlier report.
        if not (found := list(_workdirs_in(folder, _DEEPEST))):
            raise UserError(f"{folder} holds no run." if folder.exists() else f"{folder} does not exist.")
        workdirs |= dict.fromkeys(map(absolute, found))
    if not workdirs:
        raise UserError("Name the folders of runs, not files.")
    return [Record.read(workdir) for workdir in workdirs]


def _workdirs_in(folder: epath.Path, depth: int) -> Iterator[epath.Path]:
    if (folder / "config.json").exists():
        yield folder
    elif depth and folder.is_dir():
        for child in sorted(folder.iterdir()):
            yield from _workdirs_in(child, depth - 1)
