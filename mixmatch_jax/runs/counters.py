"""The loop's running counts. They are saved in checkpoints, so a resumed run logs the same lines."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass
class LoopCounters:
    """Times, and the sums of the metrics since the last logged line."""

    seconds: float = 0.0  # Wall time over all starts of the run, compilation included.
    steady_seconds: float = 0.0  # Time inside the train step, once it is compiled.
    steady_steps: int = 0
    unlogged_steps: int = 0
    unlogged_sums: dict[str, Any] = dataclasses.field(default_factory=dict)

    def add(self, metrics: dict[str, np.ndarray]) -> None:
        """Takes `[steps, ...]` for each metric."""
        self.unlogged_steps += len(metrics["loss"])
        for name, values in metrics.items():
            so_far = np.broadcast_to(self.unlogged_sums.get(name, 0.0), (1, *values.shape[1:]))
            # cumsum adds in order, so the sum does not depend on how the steps were grouped into calls.
            self.unlogged_sums[name] = np.concatenate([so_far, values]).cumsum(0)[-1].tolist()

    def means(self) -> dict[str, Any]:
        """Returns each metric's mean since the last `clear`."""
        means = {name: np.divide(total, self.unlogged_steps).tolist() for name, total in self.unlogged_sums.items()}
        right, checkable = means.pop("guesses_right", 0), means.pop("guesses_checkable", 0)
        return means | ({"guess_accuracy": 100 * right / checkable} if checkable else {})

    def clear(self) -> None:
        self.unlogged_steps, self.unlogged_sums = 0, {}
