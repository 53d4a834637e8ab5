"""Makes the kernels known to XLA. Numba compiles them once for each processor, and the cache keeps the machine code."""

import contextlib
import ctypes
import functools
import importlib.metadata
import os
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
from llvmlite import binding

from mixmatch_jax.errors import UserError
from mixmatch_jax.models.cpu import processor
from mixmatch_jax.support.cache import cache_dir, cached
from mixmatch_jax.support.checksums import checksum

_HANDLERS = ("forward", "backward", "double")


def prepare_kernels() -> None:
    """Starts to compile them, if the cache lacks them, while the caller does other work."""

    if machine_code.cache_info().currsize:
        return

    def fill_cache(cache: Path) -> None:
        with contextlib.suppress(UserError, OSError):  # Their first use meets the same error.
            _object_code(cache)

    threading.Thread(target=fill_cache, args=[cache_dir()]).start()


def target(handler: str) -> str:
    """Returns the name by which `jax.ffi.ffi_call` finds one of `kernels.handlers`."""
    _register()
    return f"mixmatch_{handler}"


@functools.cache
def machine_code() -> dict[str, int]:
    """Loads the handlers, and returns their addresses."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    library = binding.JITLibraryBuilder().add_object_img(_object_code(cache_dir())).add_current_process()
    for name in _HANDLERS:
        library.export_symbol(name)
    engine = binding.create_lljit_compiler(use_jit_link=True)  # The older linker may put sections out of reach.
    addresses = library.link(engine, "kernels")
    for owner in (engine, addresses):  # A step may still be running while Python exits.
        owner.detach()
    return {name: addresses[name] for name in _HANDLERS}


@functools.cache
def _register() -> None:
    """Before any other handler runs, one that checks each structure as it reads it must give the right answer."""
    addresses, number = machine_code(), np.array([21.5], np.float32)
    try:
        with jax.core.eval_context(), jax.default_device(jax.local_devices(backend="cpu")[0]):
            for name, address in addresses.items():
                jax.ffi.register_ffi_target(f"mixmatch_{name}", jax.ffi.pycapsule(ctypes.c_void_p(address)), "cpu")
            double = jax.ffi.ffi_call("mixmatch_double", number, input_output_aliases={0: 0})
            understood = np.array_equal(jax.jit(double)(number), 2 * number)
    except jax.errors.JaxRuntimeError:
        understood = False
    if not understood:
        raise UserError(
            f"The tuned convolution does not know how jax {jax.__version__} calls native code. Use --convolution plain."
        )


def _object_code(cache: Path) -> bytes:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    compiler = [importlib.metadata.version("numba"), binding.get_process_triple(), processor.NAME, processor.FEATURES]
    folder = cache / "kernels" / checksum(repr([sources, compiler]).encode())
    return cached(folder, _compile, lambda folder: (folder / "kernels.o").read_bytes())


def _compile(folder: Path) -> None:
    """In a process of its own, Numba leaves this one's memory, and any use that it makes of Numba, alone."""
    command = [sys.executable, "-P", "-m", f"{__package__}.kernels", str(folder / "kernels.o"), *_HANDLERS]
    # The code is optimised once, when it has been linked.
    settings = {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise UserError(f"Numba could not compile the tuned convolution ({cause}). Use --convolution plain.")
