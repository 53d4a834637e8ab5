"""Training methods, one file each. To add one, subclass `Method` in a new file and name it in `METHODS`."""

import importlib.util
import sys
from pathlib import Path

from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Output, Progress
from mixmatch_jax.methods.fast_mixmatch import FastMixMatch
from mixmatch_jax.methods.fixmatch import FixMatch
from mixmatch_jax.methods.freematch import FreeMatch
from mixmatch_jax.methods.ict import ICT
from mixmatch_jax.methods.mean_teacher import MeanTeacher
from mixmatch_jax.methods.mixmatch import MixMatch
from mixmatch_jax.methods.mixup import Mixup
from mixmatch_jax.methods.pi_model import PiModel
from mixmatch_jax.methods.pseudo_label import PseudoLabel
from mixmatch_jax.methods.ssl_mixup import SSLMixup
from mixmatch_jax.methods.supervised import Supervised
from mixmatch_jax.methods.vat import VAT

METHODS: dict[str, type[Method]] = {
    "supervised": Supervised,
    "mixup": Mixup,
    "pi_model": PiModel,
    "pseudo_label": PseudoLabel,
    "ssl_mixup": SSLMixup,
    "vat": VAT,
    "mean_teacher": MeanTeacher,
    "ict": ICT,
    "mixmatch": MixMatch,
    "fast_mixmatch": FastMixMatch,
    "fixmatch": FixMatch,
    "freematch": FreeMatch,
}


def find_method(name: str) -> type[Method]:
    """Returns a built-in method, or for `FILE.py:CLASS` runs the file and returns that class."""
    if name in METHODS:
        return METHODS[name]
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise unknown_name("method", name, [*METHODS, "FILE.py:CLASS"])
    spec = importlib.util.spec_from_file_location(f"mixmatch_method_{Path(file).stem}", file)
    if spec is None or spec.loader is None or not Path(file).is_file():
        raise UserError(f"{file} does not exist.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kind = getattr(module, class_name, None)
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise UserError(f"{file} has no subclass of Method named {class_name}.")
    return kind


def method_name(method: Method) -> str:
    """Returns the `--method` name of a built-in method, or the class name of any other."""
    return next((name for name, kind in METHODS.items() if type(method) is kind), type(method).__name__)


__all__ = ["METHODS", "Batch", "Method", "Networks", "Outcome", "Output", "Progress", "find_method", "method_name"]
__all__ += ["ICT", "VAT", "FastMixMatch", "FixMatch", "FreeMatch", "MeanTeacher", "MixMatch", "Mixup", "PiModel"]
__all__ += ["PseudoLabel", "SSLMixup", "Supervised"]
