"""A trace of the compiled step, for TensorBoard's profile plugin or Perfetto."""

import contextlib
from collections.abc import Iterator

import jax
from etils import epath

from mixmatch_jax.support.storage import writable_on_disk

PROFILED_STEPS = 4  # A CPU's step has tens of thousands of events.


@contextlib.contextmanager
def profiled(folder: epath.Path) -> Iterator[None]:
    """Traces what the devices do meanwhile into `folder`."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with (
        writable_on_disk(folder) as local,
        jax.profiler.trace(local, create_perfetto_trace=True, profiler_options=options),
    ):
        yield
