"""Finds runs on disk and reads what they have logged. It needs neither their data nor their checkpoints."""

import dataclasses
from collections.abc import Iterator, Sequence

from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.storage import absolute, as_path
from mixmatch_jax.training.logs import Line, read_metrics
from mixmatch_jax.training.result import Result, median_test_error
from mixmatch_jax.training.workdir import Manifest

_DEEPEST = 4


@dataclasses.dataclass(frozen=True)
class Record:
    workdir: epath.Path
    manifest: Manifest
    lines: list[Line]
    finished: bool

    @classmethod
    def read(cls, workdir: epath.Path) -> "Record":
        manifest, result = Manifest.read(workdir), Result.read(workdir)
        lines = read_metrics(workdir)
        return cls(
            workdir,
            manifest,
            lines,
            bool(result and lines and result.steps == lines[-1]["step"] == manifest.config.steps),
        )

    @property
    def step(self) -> int:
        return self.lines[-1]["step"] if self.lines else 0

    @property
    def error(self) -> float | None:
        return median_test_error(self.lines, self.manifest.config.median_of)

    def series(self, metric: str) -> dict[int, float]:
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
