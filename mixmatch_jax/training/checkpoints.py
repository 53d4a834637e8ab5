"""Orbax checkpoints. They hold plain arrays, so any hosts, devices and convolution path can read them."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath

from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.errors import UserError
from mixmatch_jax.storage import make_folder, names_in, readable_on_disk, writable_on_disk, write_atomically
from mixmatch_jax.training.state import TrainState, Weights

_KEPT = 3
_TALLY = "tally.json"  # Written last and deleted first, so a step's folder is whole if it has one.


class Checkpoints:
    """The `checkpoints` folder of a run, as one host reads and writes it."""

    def __init__(self, workdir: epath.Path) -> None:
        self._folder = workdir / "checkpoints"
        self._steps = [step for step in self._folders() if (self._folder / str(step) / _TALLY).exists()]

    @property
    def latest_step(self) -> int | None:
        return self._steps[-1] if self._steps else None

    def save(self, state: TrainState, tally: dict[str, Any]) -> None:
        """Saves a state that is already on the host, with the loop's own counts, and prunes older ones."""
        step = int(state.step)
        folder = self._folder / str(step)
        self._prune()  # Of what a kill left half-written.
        try:
            make_folder(folder)
            for item, arrays in {"weights": state.weights._asdict(), "training": _training_item(state)}.items():
                with writable_on_disk(folder / item) as local:
                    _save(local, arrays)
            write_atomically(folder / _TALLY, json.dumps(tally) + "\n")
            self._steps = [*self._steps, step][-_KEPT:]
        finally:
            self._prune()

    def restore(self, shapes: TrainState) -> tuple[TrainState, dict[str, Any]]:
        """Returns the latest state, on the host, and the counts that were saved with it."""
        training = self._read("training", _training_item(shapes))
        weights = self.restore_weights(shapes.weights)
        return TrainState(training["step"], weights, training["optimizer"], training["method"]), self._read(_TALLY)

    def restore_weights(self, shapes: Weights) -> Weights:
        return Weights(**self._read("weights", shapes._asdict()))

    def _read(self, item: str, shapes: PyTree = None) -> Any:
        folder = self._folder / str(self.latest_step)
        try:
            if item == _TALLY:
                return json.loads((folder / item).read_text())
            with readable_on_disk(folder / item) as local:
                return _restore(local, shapes)
        except Exception as error:  # Orbax raises plain Exception for an unreadable array.
            raise UserError(
                f"Cannot read {folder}: {str(error).splitlines()[0][:200]}\n"
                "Pass the model and optimizer that wrote it. If it is damaged, delete it to fall back on an older one."
            ) from error

    def _folders(self) -> list[int]:
        names = names_in(self._folder) if self._folder.exists() else []
        return sorted(int(name) for name in names if name.isdecimal())

    def _prune(self) -> None:
        for step in set(self._folders()) - set(self._steps):
            (self._folder / str(step) / _TALLY).unlink(missing_ok=True)
            (self._folder / str(step)).rmtree(missing_ok=True)


def zeros_like(shapes: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def _training_item(state: TrainState) -> dict[str, PyTree]:
    return {"step": state.step, "optimizer": state.optimizer_state, "method": state.method_state}


def _save(folder: Path, arrays: PyTree) -> None:
    ocp, checkpointer = _orbax()
    checkpointer.save(folder, args=ocp.args.StandardSave(arrays))


def _restore(folder: Path, shapes: PyTree) -> PyTree:
    ocp, checkpointer = _orbax()
    return checkpointer.restore(folder, args=ocp.args.StandardRestore(zeros_like(shapes)))


def _orbax() -> tuple[Any, Any]:
    """Returns the module, which is slow to import, and a checkpointer that does not wait for the other hosts."""
    import orbax.checkpoint as ocp

    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(host, {host}, barrier_sync_key_prefix=f"host{host}")
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    return ocp, ocp.Checkpointer(handler, multiprocessing_options=alone)
