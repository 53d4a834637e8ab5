"""Process-wide JAX options. Nothing else in the package sets one for good."""

import logging

import jax
import joblib

from mixmatch_jax.config import Config
from mixmatch_jax.config.presets import with_preset_values
from mixmatch_jax.distributed.cluster import Cluster
from mixmatch_jax.distributed.compilation_cache import keep_compiled_programs
from mixmatch_jax.distributed.devices import largest_divisor
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.cache import cache_dir

_FEWEST_EXAMPLES_PER_CORE = 4  # With fewer, waiting for the other cores outweighs the arithmetic.
_MAX_CPU_DEVICES = 256
_backend_warnings: list[str] = []


def set_up(config: Config | None = None, cluster: Cluster | None = None) -> None:
    """Makes each usable CPU core a device, and keeps compiled programs between runs.

    Given a run's configuration, it also joins that run's other hosts, if there are any. Call it before JAX
    computes anything. On one host, training works without it, but more slowly on a CPU.
    """
    logging.getLogger("jax._src.xla_bridge").addFilter(_note_backend_warning)
    hosts = (cluster or Cluster()).join() if config or cluster else 1
    config = with_preset_values(config or Config())
    batch_size = config.batch_size // hosts
    cores = min(joblib.cpu_count(), batch_size * config.method.unlabeled_ratio // _FEWEST_EXAMPLES_PER_CORE)
    count = -(-config.devices // hosts) if config.devices else largest_divisor(batch_size, cores)
    try:
        jax.config.update("jax_num_cpu_devices", min(count, _MAX_CPU_DEVICES))
    except RuntimeError:
        raise UserError("set_up must be called before JAX computes anything.") from None
    # Only host 0 writes JAX's cache. With a hit there and a miss elsewhere, GPUs that tune a program together hang.
    if hosts == 1 and jax.config.values["jax_compilation_cache_dir"] is None:
        keep_compiled_programs(cache_dir() / "compiled")


def unused_accelerator() -> str | None:
    """Returns a warning if JAX has found a GPU or a TPU, but runs on the CPU. It needs `set_up` to have been called."""
    if jax.default_backend() != "cpu" or not _backend_warnings:
        return None
    return (
        f"RUNNING ON THE CPU, though this machine seems to have an accelerator. JAX says: {_backend_warnings[-1]}\n"
        'Install the extra for it, as in pip install ".[cuda]", ".[cuda12]" or ".[tpu]". If you want the CPU, set '
        "JAX_PLATFORMS=cpu."
    )


def _note_backend_warning(record: logging.LogRecord) -> bool:
    if record.levelno >= logging.WARNING and any(kind in record.getMessage() for kind in ("GPU", "CUDA", "TPU")):
        _backend_warnings.append(record.getMessage())
    return True
