"""Training methods, one file each, and their names."""

from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Output, Progress
from mixmatch_jax.methods.mixmatch import MixMatch
from mixmatch_jax.methods.supervised import Supervised

METHODS: dict[str, type[Method]] = {
    "mixmatch": MixMatch,
    "supervised": Supervised,
}


def method_name(method: Method) -> str:
    """Returns the `--method` name of a built-in method, or the class name of any other."""
    return next((name for name, kind in METHODS.items() if type(method) is kind), type(method).__name__)


__all__ = [
    "METHODS",
    "Batch",
    "Method",
    "MixMatch",
    "Networks",
    "Outcome",
    "Output",
    "Progress",
    "Supervised",
    "method_name",
]
