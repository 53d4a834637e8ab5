"""Makes the kernels known to XLA. Numba compiles them once for each processor, and the cache keeps the machine code."""

import ctypes
import functools
import importlib.metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np
from llvmlite import binding

from mixmatch_jax.errors import UserError
from mixmatch_jax.models.cpu import processor
from mixmatch_jax.support.cache import cache_dir, cached
from mixmatch_jax.support.checksums import checksum

_HANDLERS = ("forward", "backward", "double")


def target(handler: str) -> str:
    """Returns the name by which `jax.ffi.ffi_call` finds one of `kernels.handlers`."""
    _register()
    return f"mixmatch_{handler}"


@functools.cache
def machine_code() -> Any:
    """Maps each handler's name to its address. The code lives as long as this object does."""

    def build(folder: Path) -> None:
        from mixmatch_jax.models.cpu.kernels.build import object_code

        (folder / "kernels.o").write_bytes(object_code(_HANDLERS))

    sources = [path.read_text() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    compiler = [importlib.metadata.version("numba"), binding.get_process_triple(), processor.NAME, processor.FEATURES]
    folder = cache_dir() / "kernels" / checksum(repr(sources + compiler).encode())
    code = cached(folder, build, lambda folder: (folder / "kernels.o").read_bytes())

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    library = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in _HANDLERS:
        library.export_symbol(name)
    engine = binding.create_lljit_compiler()
    addresses = library.link(engine, "kernels")
    for owner in (engine, addresses):  # A step may still be running while Python exits.
        owner.detach()
    return {name: addresses[name] for name in _HANDLERS}


@functools.cache
def _register() -> None:
    """Before any other handler runs, one that checks each structure as it reads it must give the right answer."""
    addresses, number = machine_code(), np.float32([21.5])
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
