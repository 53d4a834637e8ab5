"""Compiles the handlers into one object file, which needs neither Numba nor Python to run."""

from llvmlite import binding
from numba import cfunc

from mixmatch_jax.models.cpu import processor
from mixmatch_jax.models.cpu.kernels import handlers
from mixmatch_jax.models.cpu.kernels.call_frame import HANDLER


def object_code(names: tuple[str, ...]) -> bytes:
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
    passes = binding.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    return machine.emit_object(module)
