"""The exponential moving average (EMA) of the parameters, which is what a run evaluates and predicts with."""

import jax
import optax

from mixmatch_jax.core.labels import PyTree


def update_ema(ema_params: PyTree, params: PyTree, decay: jax.Array) -> PyTree:
    """Returns `decay * ema_params + (1 - decay) * params`."""
    return optax.incremental_update(params, ema_params, 1 - decay)
