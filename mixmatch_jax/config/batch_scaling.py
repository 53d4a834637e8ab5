"""Rescales a recipe for a batch k times its own, so that everything moves as fast for each example as before."""

from collections.abc import Iterator

from mixmatch_jax.config.config import Config
from mixmatch_jax.settings import Choice, settings_of

_SGD_WARM_UP = 0.025  # Of the recipe's length: 5 of mixup's 200 epochs.


def scale_to_batch(recipe: Config, batch_size: int, optimizer: str) -> Iterator[Choice]:
    """Yields the settings that change. MixMatch's ramp is not among them, as it counts examples.

    Adam's learning rate grows by sqrt(k) (Malladi et al. 2022, arXiv:2205.10287), and SGD's by k after a warm-up
    (Goyal et al. 2017, arXiv:1706.02677). Kernels shrink k times as much a step, and each EMA's decay d becomes d^k.

    >>> scaled = Config().choose(scale_to_batch(Config(), 1024, "adam"))
    >>> scaled.steps, scaled.learning_rate, scaled.weight_decay, round(scaled.ema_decay, 4)
    (65536, 0.008, 0.08, 0.9841)
    """
    k, usual = batch_size / recipe.batch_size, recipe.values
    lengths = ("steps", "warm_up_steps", "log_every", "eval_every")
    decays = ["ema_decay", *(spec.name for spec in settings_of(recipe.method) if spec.scales_with == "batch")]
    scaled = {name: -(-usual[name] * recipe.batch_size // batch_size) for name in lengths}
    scaled |= {name: usual[name] ** k for name in decays} | {"statistics_pace": recipe.statistics_pace * k}
    if optimizer in ("sgd", "nesterov"):
        scaled["learning_rate"] = recipe.learning_rate * k
        scaled["warm_up_steps"] = max(scaled["warm_up_steps"], round(scaled["steps"] * _SGD_WARM_UP))
    else:
        scaled |= {name: usual[name] * k**0.5 for name in ("learning_rate", "weight_decay")}
    for name in (name for name in scaled if scaled[name] != usual[name]):
        yield Choice(name, scaled[name], f"rescaled from {usual[name]:,} for a batch {k:,.4g} times the preset's")
