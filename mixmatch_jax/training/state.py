"""Everything that changes while training."""

from typing import NamedTuple

import jax
import optax

from mixmatch_jax.core.labels import PyTree


class Weights(NamedTuple):
    """What it takes to predict."""

    params: PyTree
    ema_params: PyTree
    statistics: PyTree  # The model's other collections, such as batch_stats.

    @property
    def live_variables(self) -> dict[str, PyTree]:
        return {"params": self.params, **self.statistics}

    @property
    def ema_variables(self) -> dict[str, PyTree]:
        """The EMA parameters with the live running statistics, which is what the paper scores."""
        return {"params": self.ema_params, **self.statistics}


class TrainState(NamedTuple):
    """What one train step hands to the next."""

    step: jax.Array
    weights: Weights
    optimizer_state: optax.OptState
    method_state: PyTree

    def as_items(self) -> dict[str, PyTree]:
        """Returns it as a checkpoint holds it: the weights apart, so that predicting need not read the rest."""
        training = {"step": self.step, "optimizer": self.optimizer_state, "method": self.method_state}
        return {"weights": self.weights._asdict(), "training": training}

    @classmethod
    def from_items(cls, items: dict[str, PyTree]) -> "TrainState":
        training = items["training"]
        return cls(training["step"], Weights(**items["weights"]), training["optimizer"], training["method"])
