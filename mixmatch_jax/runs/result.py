"""result.json."""

import dataclasses
import json
import statistics

from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.runs.counters import LoopCounters
from mixmatch_jax.runs.metrics import Line
from mixmatch_jax.support.storage import as_path, write_atomically


def median_test_error(lines: list[Line], median_of: int) -> float | None:
    """Returns the papers' statistic: the median of the last few evaluations."""
    scored = [line for line in lines if "test_error" in line]
    # An extended run also has the line that closed its shorter self, which must not shift the median.
    counted = [line for line in scored[:-1] if not line.get("off_schedule")] + scored[-1:]
    return statistics.median(line["test_error"] for line in counted[-median_of:]) if counted else None


@dataclasses.dataclass(frozen=True)
class Result:
    """Errors are in percent, and None where there was nothing to score."""

    test_error: float | None
    median_test_error: float | None
    validation_error: float | None
    steps: int
    seconds: float
    seconds_per_step: float | None  # Without compilation, evaluation and checkpoints.

    @classmethod
    def summarize(cls, lines: list[Line], counters: LoopCounters, median_of: int) -> "Result":
        last = lines[-1]
        return cls(
            test_error=last.get("test_error"),
            median_test_error=median_test_error(lines, median_of),
            validation_error=last.get("validation_error"),
            steps=last["step"],
            seconds=counters.seconds,
            seconds_per_step=counters.steady_seconds / counters.steady_steps if counters.steady_steps else None,
        )

    @classmethod
    def read(cls, workdir: epath.PathLike) -> "Result | None":
        path = as_path(workdir) / "result.json"
        try:
            return cls(**json.loads(path.read_text())) if path.exists() else None
        except (ValueError, TypeError):
            raise UserError(
                f"{path} is damaged. Delete it, and run the training command again to rewrite it."
            ) from None

    def write(self, workdir: epath.Path) -> None:
        write_atomically(workdir / "result.json", json.dumps(dataclasses.asdict(self), indent=2) + "\n")
