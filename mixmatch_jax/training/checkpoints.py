"""Orbax checkpoints. They hold plain arrays, so any devices and either convolution path can read them."""

from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.errors import UserError
from mixmatch_jax.training.state import TrainState, Weights

_KEPT = 3


class Checkpoints:
    """The `checkpoints` folder of a run. Saving is atomic and happens in the background."""

    def __init__(self, workdir: epath.Path, *, read_only: bool = False) -> None:
        self._folder = workdir.resolve() / "checkpoints"
        writing = not read_only
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT if writing else None, read_only=read_only, create=writing, cleanup_tmp_directories=writing
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def close(self) -> None:
        """Waits for the last save."""
        self._manager.close()

    @property
    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, state: TrainState, tally: dict[str, Any]) -> None:
        """Saves a state that is already on the host, with the loop's own counts."""
        training = {"step": state.step, "optimizer": state.optimizer_state, "method": state.method_state}
        items = ocp.args.Composite(
            weights=ocp.args.StandardSave(state.weights._asdict()),
            training=ocp.args.StandardSave(training),
            tally=ocp.args.JsonSave(tally),
        )
        self._manager.save(int(state.step), args=items)

    def restore(self, shapes: TrainState) -> tuple[TrainState, dict[str, Any]]:
        """Returns the latest state, on the host, and the counts that were saved with it."""
        like = {"step": shapes.step, "optimizer": shapes.optimizer_state, "method": shapes.method_state}
        training = self._read("training", ocp.args.StandardRestore(_on_host(like)))
        state = TrainState(
            training["step"], self.restore_weights(shapes.weights), training["optimizer"], training["method"]
        )
        return state, self._read("tally", ocp.args.JsonRestore())

    def restore_weights(self, shapes: Weights) -> Weights:
        return Weights(**self._read("weights", ocp.args.StandardRestore(_on_host(shapes._asdict()))))

    def _read(self, item: str, request: Any) -> Any:
        step = self.latest_step
        try:
            return self._manager.restore(step, args=ocp.args.Composite(**{item: request}))[item]
        except Exception as error:  # Orbax raises plain Exception for an unreadable array.
            raise UserError(
                f"Cannot read {self._folder / str(step)}: {str(error).splitlines()[0][:200]}\n"
                "Pass the model and optimizer that wrote it. If it is damaged, delete it to fall back on an older one."
            ) from error


def _on_host(shapes: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), shapes)
