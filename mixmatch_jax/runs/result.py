"""result.json."""

import dataclasses
import json
import statistics
from collections.abc import Sequence

from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.runs.assessment import Assessment
from mixmatch_jax.runs.counters import LoopCounters
from mixmatch_jax.runs.manifest import Manifest
from mixmatch_jax.runs.metrics import Line
from mixmatch_jax.support.checksums import is_intact, sealed
from mixmatch_jax.support.error_rate import ErrorRate
from mixmatch_jax.support.storage import as_path, write_atomically


def last_test_errors(lines: list[Line], median_of: int) -> list[float]:
    """Returns the last few evaluations, whose median is a run's figure, as in the papers."""
    scored = [line for line in lines if "test_error" in line]
    # An extended run also has the line that closed its shorter self, which must not shift the median.
    counted = [line for line in scored[:-1] if not line.get("off_schedule")] + scored[-1:]
    return [line["test_error"] for line in counted[-median_of:]]


@dataclasses.dataclass(frozen=True)
class Result:
    """Errors are in percent, and None where there was nothing to score."""

    test_error: float | None  # At the last step.
    median_test_error: float | None  # Over the last `evaluations`. It is the run's figure in a report.
    validation_error: float | None
    steps: int
    seconds: float
    seconds_per_step: float | None  # Without compilation, evaluation and checkpoints.
    test_examples: int = 0
    validation_examples: int = 0
    evaluations: int = 0
    # By cross-validation over the labels, with every class counting equally.
    estimated_error: float | None = None
    estimated_error_interval: Sequence[float] | None = None
    baseline_error: float | None = None  # Of logistic regression on the labels alone, in the same folds.
    held_out_labels: int = 0
    classes_left_out: int = 0  # They had no label to spare.
    calibration: Sequence[float] | None = None  # The slope and the offset of the confidence.

    @classmethod
    def summarize(cls, lines: list[Line], counters: LoopCounters, manifest: Manifest) -> "Result":
        last, errors = lines[-1], last_test_errors(lines, manifest.config.median_of)
        held_out = manifest.config.validation
        return cls(
            test_error=last.get("test_error"),
            median_test_error=statistics.median(errors) if errors else None,
            validation_error=last.get("validation_error"),
            steps=last["step"],
            seconds=counters.seconds,
            seconds_per_step=counters.steady_seconds / counters.steady_steps if counters.steady_steps else None,
            test_examples=manifest.data.test_size,
            validation_examples=held_out if held_out > 1 else manifest.data.validation_size,
            evaluations=len(errors),
        )

    def with_assessment(self, found: Assessment, classes: int) -> "Result":
        return dataclasses.replace(
            self,
            estimated_error=found.balanced_error(found.predictions).percent,
            estimated_error_interval=list(found.interval),
            baseline_error=found.balanced_error(found.baseline).percent,
            held_out_labels=len(found.labels),
            classes_left_out=classes - len(set(found.labels)),
            calibration=list(found.calibration(classes)),
        )

    def describe_estimate(self) -> list[str]:
        """Returns the estimated error and its baseline as lines, if the run has them."""
        if not self.estimated_error_interval:
            return []
        low, high = self.estimated_error_interval
        but = f", but for {self.classes_left_out:,} with no label to hold out" * bool(self.classes_left_out)
        return [
            f"estimated error {self.estimated_error:.1f}% (95% interval {low:.1f} to {high:.1f}%), by cross-validation "
            f"over {self.held_out_labels:,} labels, with every class counting equally{but}",
            f"against {self.baseline_error:.1f}% for logistic regression on the labels alone",
        ]

    def describe(self) -> list[str]:
        """Returns a line for each error, with its count and interval. The run's figure comes first."""
        median, last = f"over the last {self.evaluations} evaluations", f"at step {self.steps:,}"
        figures = (
            ("median test", self.median_test_error if self.evaluations > 1 else None, self.test_examples, median),
            ("test", self.test_error, self.test_examples, last),
            ("validation", self.validation_error, self.validation_examples, last),
        )
        lines = [
            f"{name} error {ErrorRate.from_percent(error, examples)} {when}"
            for name, error, examples, when in figures
            if error is not None
        ]
        return lines + self.describe_estimate() or [
            "no score is available, as the data has no test set (--validation N holds labels out)"
        ]

    @classmethod
    def read(cls, workdir: epath.PathLike) -> "Result | None":
        path = as_path(workdir) / "result.json"
        try:
            if not path.exists():
                return None
            saved = json.loads(path.read_text())
            if is_intact(saved) or not saved.keys() & {"checksum", "evaluations"}:  # Format 1 has neither.
                return cls(**{name: value for name, value in saved.items() if name != "checksum"})
        except (ValueError, TypeError, AttributeError):
            pass
        raise UserError(f"{path} is damaged. Delete it, and run the training command again to rewrite it.")

    def write(self, workdir: epath.Path) -> None:
        write_atomically(workdir / "result.json", json.dumps(sealed(dataclasses.asdict(self)), indent=2) + "\n")
