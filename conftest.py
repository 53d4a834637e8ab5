"""Gives every test, doctests included, eight CPU devices and a cache of its own."""

import gc
import os
import tempfile

import jax
from hypothesis import settings

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_disable_most_optimizations", True)  # These tests spend their time compiling.
gc.set_threshold(100_000)  # As the command does: tracing makes many objects, and little garbage.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # Workers and subprocesses inherit the folder.
        scratch = tempfile.TemporaryDirectory(prefix="mixmatch-tests-")
        config.add_cleanup(scratch.cleanup)
        os.environ.update(MIXMATCH_CACHE=scratch.name, TFDS_DATA_DIR=f"{scratch.name}/tfds", JAX_PLATFORMS="cpu")
    # Many tests compile the same small programs.
    jax.config.update("jax_compilation_cache_dir", os.environ["MIXMATCH_CACHE"] + "/in-process")
    jax.config.update("jax_compilation_cache_max_size", 2**31)  # Also turns on the lock that workers need.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
