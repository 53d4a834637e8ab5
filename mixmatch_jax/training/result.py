"""result.json."""

import dataclasses
import json
import statistics

from etils import epath

from mixmatch_jax.training.logs import Line
from mixmatch_jax.training.tally import Tally
from mixmatch_jax.training.workdir import write_atomically

_EVALUATIONS_IN_MEDIAN = 20


@dataclasses.dataclass(frozen=True)
class Result:
    """Errors are in percent, and None where there was nothing to score."""

    test_error: float | None
    median_test_error: float | None  # The paper's statistic: the median of the last 20 evaluations.
    validation_error: float | None
    steps: int
    seconds: float
    seconds_per_step: float | None  # Without compilation, evaluation and checkpoints.

    @classmethod
    def summarize(cls, lines: list[Line], tally: Tally) -> "Result":
        last = lines[-1]
        # An extended run also has the line that closed its shorter self, which must not shift the median.
        counted = [line for line in lines[:-1] if not line.get("off_schedule")] + [last]
        errors = [line["test_error"] for line in counted if "test_error" in line][-_EVALUATIONS_IN_MEDIAN:]
        return cls(
            test_error=last.get("test_error"),
            median_test_error=statistics.median(errors) if errors else None,
            validation_error=last.get("validation_error"),
            steps=last["step"],
            seconds=tally.seconds,
            seconds_per_step=tally.steady_seconds / tally.steady_steps if tally.steady_steps else None,
        )

    def write(self, workdir: epath.Path) -> None:
        write_atomically(workdir / "result.json", json.dumps(dataclasses.asdict(self), indent=2) + "\n")
