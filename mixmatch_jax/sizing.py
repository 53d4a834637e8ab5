"""Sizes the fast recipe to what its minutes will buy on the devices at hand."""

import dataclasses
from typing import Any, NamedTuple

from mixmatch_jax.config import Config
from mixmatch_jax.suiting import open_names

SIZED_SETTINGS = ("filters", "stages", "batch_size")
_CORES_PER_ACCELERATOR = 500  # An H100 takes the paper's step about this many times faster than one core.
_ACCELERATOR_BATCH = 64


class Size(NamedTuple):
    core_minutes: float  # The least budget that takes this size.
    filters: int
    stages: int


SIZES = (Size(0, 64, 2), Size(60, 96, 2), Size(250, 64, 3), Size(1500, 96, 3))


def sized_to_budget(config: Config, platform: str, devices: int) -> Config:
    """Fills in the `SIZED_SETTINGS` that are open. A run that is given in steps keeps the preset's."""
    if config.network != "whitened":
        return config
    sized: dict[str, Any] = {}
    if config.minutes:
        cores = devices * (1 if platform == "cpu" else _CORES_PER_ACCELERATOR)
        sized = max(size for size in SIZES if size.core_minutes <= config.minutes * cores)._asdict()
        if platform != "cpu":
            sized["batch_size"] = -(-max(config.batch_size, _ACCELERATOR_BATCH) // devices) * devices
    others = tuple((name, value) for name, value in config.open_settings if name not in SIZED_SETTINGS)
    chosen = {name: sized[name] for name in open_names(config) & sized.keys()}
    return dataclasses.replace(config, open_settings=others, **chosen)
