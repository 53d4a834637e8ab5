"""Semi-supervised learning in JAX: MixMatch, mixup and their kin.

Names are imported on first use, so `from mixmatch_jax import mixup` loads JAX, chex and optax only,
and `mixmatch --help` loads none of them.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from mixmatch_jax.config import Config as Config
    from mixmatch_jax.config.presets import configure as configure
    from mixmatch_jax.core import guess_labels as guess_labels
    from mixmatch_jax.core import mixup as mixup
    from mixmatch_jax.core import sharpen as sharpen
    from mixmatch_jax.data import Dataset as Dataset
    from mixmatch_jax.distributed.cluster import Cluster as Cluster
    from mixmatch_jax.distributed.runtime import set_up as set_up
    from mixmatch_jax.errors import UserError as UserError
    from mixmatch_jax.inference.load import load as load
    from mixmatch_jax.settings import AUTO as AUTO
    from mixmatch_jax.training.train import train as train

_HOMES = {
    "AUTO": "settings",
    "Cluster": "distributed.cluster",
    "Config": "config",
    "Dataset": "data",
    "UserError": "errors",
    "configure": "config.presets",
    "guess_labels": "core",
    "load": "inference.load",
    "mixup": "core",
    "set_up": "distributed.runtime",
    "sharpen": "core",
    "train": "training.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
