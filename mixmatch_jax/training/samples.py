"""mixed.npz: a few mixed inputs of a run's latest step, with their targets, for the report to show."""

import io
from typing import NamedTuple

import jax
import numpy as np
from etils import epath

from mixmatch_jax.data import Scaling
from mixmatch_jax.storage import write_atomically

_COUNT = 12


class Sample(NamedTuple):
    inputs: jax.Array | np.ndarray
    targets: jax.Array | np.ndarray

    @classmethod
    def of(cls, inputs: jax.Array, targets: jax.Array) -> "Sample":
        stride = max(len(inputs) // _COUNT, 1)
        return cls(inputs[::stride][:_COUNT], targets[::stride][:_COUNT])

    @classmethod
    def read(cls, workdir: epath.Path) -> "Sample | None":
        path = workdir / "mixed.npz"
        return cls(**np.load(io.BytesIO(path.read_bytes()), allow_pickle=False)) if path.exists() else None

    def write(self, workdir: epath.Path, scaling: Scaling) -> None:
        """Writes the inputs in the data's own units."""
        inputs = np.asarray(self.inputs, np.float32) * scaling.spread + scaling.center
        np.savez(buffer := io.BytesIO(), inputs=inputs.astype(np.float32), targets=np.asarray(self.targets, np.float32))
        write_atomically(workdir / "mixed.npz", buffer.getvalue())
