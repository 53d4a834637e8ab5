"""Rescales a recipe for a batch k times its own, so that everything moves as fast for each example as before."""

from typing import Any

from mixmatch_jax.config import Config
from mixmatch_jax.methods import FreeMatch

_SGD_WARM_UP = 0.025  # Of the recipe's length: 5 of mixup's 200 epochs.


def for_larger_batch(recipe: Config, batch_size: int) -> dict[str, Any]:
    """Returns the settings that change. MixMatch's ramp is not among them, as it counts examples.

    Adam's rate grows by sqrt(k) (Malladi et al. 2022, arXiv:2205.10287), and SGD's by k after a warm-up (Goyal
    et al. 2017, arXiv:1706.02677). Kernels shrink k times as much a step, and each average's decay d becomes d^k.

    >>> changes = for_larger_batch(Config(), 1024)
    >>> changes["steps"], changes["learning_rate"], changes["weight_decay"], round(changes["ema_decay"], 4)
    (65536, 0.008, 0.08, 0.9841)
    """
    k = batch_size / recipe.batch_size
    lengths = ("steps", "warm_up_steps", "log_every", "eval_every")
    changes: dict[str, Any] = {name: -(-getattr(recipe, name) * recipe.batch_size // batch_size) for name in lengths}
    changes |= {"ema_decay": recipe.ema_decay**k, "statistics_pace": recipe.statistics_pace * k}
    if isinstance(recipe.method, FreeMatch):
        changes["threshold_decay"] = recipe.method.threshold_decay**k
    if recipe.optimizer in ("sgd", "nesterov"):
        warm_up_steps = max(changes["warm_up_steps"], round(changes["steps"] * _SGD_WARM_UP))
        return changes | {"learning_rate": recipe.learning_rate * k, "warm_up_steps": warm_up_steps}
    return changes | {"learning_rate": recipe.learning_rate * k**0.5, "weight_decay": recipe.weight_decay * k**0.5}
