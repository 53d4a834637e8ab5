"""`FILE HANDLER...` compiles those handlers into an object file, which needs neither Numba nor Python to run."""

import sys
from pathlib import Path

from llvmlite import binding
from numba import cfunc

from mixmatch_jax.models.cpu import processor
from mixmatch_jax.models.cpu.kernels import handlers
from mixmatch_jax.models.cpu.kernels.call_frame import HANDLER


def object_code(names: list[str]) -> bytes:
    """Each of these functions of `handlers` becomes a symbol of the same name."""
    module = binding.parse_assembly("")
    for name in names:
        compiled = cfunc(HANDLER, error_model="numpy")(getattr(handlers, name))
        module.link_in(binding.parse_assembly(compiled.inspect_llvm()))
        module.get_function(compiled.native_name).name = name
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in names:
            symbol.linkage = "internal"

    # Once LLVM sees that no kernel raises, it drops the code that would report an exception to Python.
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(processor.NAME, processor.FEATURES, opt=3, reloc="pic", codemodel="small")
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(object_code(sys.argv[2:]))
