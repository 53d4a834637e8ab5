"""Process-wide JAX options. Nothing else in the package sets one."""

import jax
import joblib

from mixmatch_jax.cache import cache_dir
from mixmatch_jax.config import Config
from mixmatch_jax.errors import UserError
from mixmatch_jax.training.devices import largest_divisor

_FEWEST_ROWS_PER_CORE = 8  # With fewer, waiting for the other cores outweighs the arithmetic.
_MAX_CPU_DEVICES = 256
_COMPILATION_CACHE_BYTES = 2**31


def set_up(config: Config | None = None) -> None:
    """Makes each usable CPU core a device, and keeps compiled programs between runs.

    Call it before JAX computes anything. Training works without it, but more slowly on a CPU.
    """
    config = config or Config()
    cores = min(joblib.cpu_count(), config.batch_size // _FEWEST_ROWS_PER_CORE)
    count = min(config.devices or largest_divisor(config.batch_size, cores), _MAX_CPU_DEVICES)
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:
        raise UserError("set_up must be called before JAX computes anything.") from None
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
        jax.config.update("jax_compilation_cache_max_size", _COMPILATION_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
