"""mistakes.npz: how a finished run classes its test examples, with the worst cases, for the report to show."""

import io
from typing import NamedTuple

import numpy as np
from etils import epath

from mixmatch_jax.data import Dataset
from mixmatch_jax.storage import write_atomically

_SHOWN = 12


class Mistakes(NamedTuple):
    step: np.ndarray
    labels: np.ndarray  # Of every test example.
    predictions: np.ndarray
    worst: np.ndarray  # Indices of the wrong predictions that were made with most confidence.
    confidences: np.ndarray  # These and the next two have a row for each of `worst`.
    inputs: np.ndarray
    names: np.ndarray

    @classmethod
    def of(cls, step: int, probabilities: np.ndarray, dataset: Dataset) -> "Mistakes":
        predictions, confidences = probabilities.argmax(1), probabilities.max(1)
        wrong = np.flatnonzero(predictions != dataset.y_test)
        worst = wrong[np.argsort(-confidences[wrong], kind="stable")[:_SHOWN]]
        names = np.array([dataset.test_names[row] if dataset.test_names else f"x_test[{row}]" for row in worst], str)
        return cls(np.array(step), dataset.y_test, predictions, worst, confidences[worst], dataset.x_test[worst], names)

    @classmethod
    def read(cls, workdir: epath.Path) -> "Mistakes | None":
        path = workdir / "mistakes.npz"
        return cls(**np.load(io.BytesIO(path.read_bytes()), allow_pickle=False)) if path.exists() else None

    def write(self, workdir: epath.Path) -> None:
        np.savez_compressed(buffer := io.BytesIO(), **self._asdict())
        write_atomically(workdir / "mistakes.npz", buffer.getvalue())
