"""The examples that a run keeps for the report to show."""

import io
from typing import NamedTuple

import jax
import numpy as np
from etils import epath

from mixmatch_jax.data import Dataset, Scaling
from mixmatch_jax.errors import warn
from mixmatch_jax.support.storage import write_atomically

_SHOWN = 12
_MOST_COMPRESSED = 2**20  # Values. More are vectors, which are slow to compress and hardly shrink.


class MixedExamples(NamedTuple):
    """mixed.npz: a few mixed inputs of a run's latest step, with their `[count, classes]` targets."""

    inputs: jax.Array | np.ndarray
    targets: jax.Array | np.ndarray

    @classmethod
    def of(cls, inputs: jax.Array, targets: jax.Array) -> "MixedExamples":
        stride = max(len(inputs) // _SHOWN, 1)
        return cls(inputs[::stride][:_SHOWN], targets[::stride][:_SHOWN])

    @classmethod
    def read(cls, workdir: epath.Path) -> "MixedExamples | None":
        return cls(**arrays) if (arrays := read_arrays(workdir / "mixed.npz")) else None

    def write(self, workdir: epath.Path, scaling: Scaling) -> None:
        """Writes the inputs in the data's own units."""
        inputs = np.asarray(self.inputs, np.float32) * scaling.spread + scaling.center
        write_arrays(
            workdir / "mixed.npz", inputs=inputs.astype(np.float32), targets=np.asarray(self.targets, np.float32)
        )


class Mistakes(NamedTuple):
    """mistakes.npz: how a finished run classes its test examples, with the worst cases."""

    step: np.ndarray
    labels: np.ndarray  # Of every test example.
    predictions: np.ndarray
    worst: np.ndarray  # Indices of the wrong predictions that were made with most confidence.
    confidences: np.ndarray  # These and the next two have an entry for each of `worst`.
    inputs: np.ndarray
    names: np.ndarray

    @classmethod
    def of(cls, step: int, probabilities: np.ndarray, dataset: Dataset) -> "Mistakes":
        predictions, confidences = probabilities.argmax(1), probabilities.max(1)
        wrong = np.flatnonzero(predictions != dataset.y_test)
        worst = wrong[np.argsort(-confidences[wrong], kind="stable")[:_SHOWN]]
        names = np.array([dataset.test_names[i] if dataset.test_names else f"x_test[{i}]" for i in worst], str)
        return cls(np.array(step), dataset.y_test, predictions, worst, confidences[worst], dataset.x_test[worst], names)

    @classmethod
    def read(cls, workdir: epath.Path) -> "Mistakes | None":
        return cls(**arrays) if (arrays := read_arrays(workdir / "mistakes.npz")) else None

    def write(self, workdir: epath.Path) -> None:
        write_arrays(workdir / "mistakes.npz", **self._asdict())


def read_arrays(path: epath.Path) -> dict[str, np.ndarray]:
    """Returns none if the file is missing, or fails the checksums that every zip file has."""
    try:
        return dict(np.load(io.BytesIO(path.read_bytes()), allow_pickle=False)) if path.exists() else {}
    except Exception:  # A damaged archive raises many kinds.
        warn(f"{path} is damaged, so it is left out.")
        return {}


def write_arrays(path: epath.Path, **arrays: np.ndarray) -> None:
    save = np.savez_compressed if sum(np.size(each) for each in arrays.values()) < _MOST_COMPRESSED else np.savez
    save(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    write_atomically(path, buffer.getvalue())
