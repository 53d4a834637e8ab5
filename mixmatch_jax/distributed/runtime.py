"""Process-wide JAX options. Nothing else in the package sets one."""

from pathlib import Path

import filelock
import jax
import joblib

from mixmatch_jax.config import Config
from mixmatch_jax.config.presets import with_preset_values
from mixmatch_jax.distributed.cluster import Cluster
from mixmatch_jax.distributed.devices import largest_divisor
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.cache import cache_dir

_FEWEST_EXAMPLES_PER_CORE = 8  # With fewer, waiting for the other cores outweighs the arithmetic.
_MAX_CPU_DEVICES = 256
_COMPILATION_CACHE_BYTES = 2**31


def set_up(config: Config | None = None, cluster: Cluster | None = None) -> None:
    """Makes each usable CPU core a device, and keeps compiled programs between runs.

    Given a run's configuration, it also joins that run's other hosts, if there are any. Call it before JAX
    computes anything. On one host, training works without it, but more slowly on a CPU.
    """
    hosts = (cluster or Cluster()).join() if config or cluster else 1
    config = with_preset_values(config or Config())
    batch_size = config.batch_size // hosts
    cores = min(joblib.cpu_count(), batch_size * config.method.unlabeled_ratio // _FEWEST_EXAMPLES_PER_CORE)
    count = min(-(-config.devices // hosts) if config.devices else largest_divisor(batch_size, cores), _MAX_CPU_DEVICES)
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:
        raise UserError("set_up must be called before JAX computes anything.") from None
    if jax.config.values["jax_compilation_cache_dir"] is None:
        drop_half_written_programs(folder := cache_dir() / "compiled")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _COMPILATION_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def drop_half_written_programs(folder: Path) -> None:
    """JAX writes KEY-cache, then KEY-atime. An entry that a kill cut short would block every later write."""

    def half_written() -> list[Path]:
        return [path for path in folder.glob("*-cache") if not Path(f"{str(path)[:-5]}atime").exists()]

    if half_written():
        with filelock.FileLock(folder / ".lockfile"):  # JAX holds it while it writes.
            for path in half_written():
                path.unlink()
