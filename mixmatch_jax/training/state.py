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
        """The averaged parameters with the live running statistics, which is what the paper scores."""
        return {"params": self.ema_params, **self.statistics}


class TrainState(NamedTuple):
    step: jax.Array
    weights: Weights
    optimizer_state: optax.OptState
    method_state: PyTree
