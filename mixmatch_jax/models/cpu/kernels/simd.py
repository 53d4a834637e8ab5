"""Two types that Numba lacks: the address of a float32, and a vector of them that is held in a register.

Adding an integer to an address moves it by so many floats. Vectors add and multiply lane by lane.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from mixmatch_jax.models.cpu.processor import LANES

VECTOR, _INT32 = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
FUSED = ("contract",)  # Lets a product and a sum be one instruction.

kernel = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")  # type: ignore[call-overload]


class _Register(types.Type):
    def __init__(self, name: str, machine_type: ir.Type) -> None:
        super().__init__(name)
        self.machine_type = machine_type


@register_model(_Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Register) -> None:
        super().__init__(manager, kind, kind.machine_type)


address, vector = _Register("address", ir.FloatType().as_pointer()), _Register("vector", VECTOR)
integer, nothing = types.intp, types.void


def inlined(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turns `emit(builder, *values)`, which writes LLVM's instructions, into a function that a kernel can call."""

    def decorate(emit: Callable[..., Any]) -> Any:
        @functools.wraps(emit)
        def define(*_: Any) -> Any:
            return signature, lambda context, builder, _, values: emit(builder, *values)

        return intrinsic(define)

    return decorate


def _define_operator(operation: Any, signature: Any, emit: Callable[..., Value]) -> None:
    type_callable(operation)(lambda _: lambda left, right: signature if left == signature.args[0] else None)
    lower_builtin(operation, *signature.args)(lambda context, builder, _, values: emit(builder, *values))


_define_operator(operator.add, address(address, integer), lambda builder, start, count: builder.gep(start, [count]))
_define_operator(operator.add, vector(vector, vector), functools.partial(IRBuilder.fadd, flags=FUSED))
_define_operator(operator.mul, vector(vector, vector), functools.partial(IRBuilder.fmul, flags=FUSED))


def emit_load(builder: IRBuilder, at: Value) -> Value:
    return builder.load(builder.bitcast(at, VECTOR.as_pointer()), align=4)


def emit_store(builder: IRBuilder, at: Value, value: Value) -> None:
    builder.store(value, builder.bitcast(at, VECTOR.as_pointer()), align=4)


def emit_spread(builder: IRBuilder, value: Value) -> Value:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))


def emit_offset(builder: IRBuilder, start: Value, *terms: tuple[Value | int, Value | int]) -> Value:
    """Moves an address by a sum of products."""
    for factors in terms:
        start = builder.gep(start, [builder.mul(*(cgutils.intp_t(f) if isinstance(f, int) else f for f in factors))])
    return start


load, store = inlined(vector(address))(emit_load), inlined(nothing(address, vector))(emit_store)


@inlined(vector())
def zeros(builder: IRBuilder) -> Value:
    return VECTOR(None)


@inlined(vector(address))
def load_one(builder: IRBuilder, at: Value) -> Value:
    """Puts one float in every lane."""
    return emit_spread(builder, builder.load(at))


@inlined(vector(address, integer))
def load_some(builder: IRBuilder, at: Value, count: Value) -> Value:
    """Reads at most `count` floats, and leaves the other lanes 0."""
    loaded = cgutils.alloca_once(builder, VECTOR)
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(emit_load(builder, at), loaded)
        with part:
            builder.store(_masked(builder, "load", VECTOR, at, _INT32(4), _first(builder, count), VECTOR(None)), loaded)
    return builder.load(loaded)


@inlined(nothing(address, integer, vector))
def store_some(builder: IRBuilder, at: Value, count: Value, value: Value) -> None:
    """Writes at most `count` floats."""
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (whole, part):
        with whole:
            emit_store(builder, at, value)
        with part:
            _masked(builder, "store", ir.VoidType(), value, at, _INT32(4), _first(builder, count))


@inlined(vector(vector, vector, vector))
def leak(builder: IRBuilder, value: Value, test: Value, slope: Value) -> Value:
    """Multiplies `value` by `slope` where `test` is negative."""
    return builder.select(builder.fcmp_ordered(">=", test, VECTOR(None)), value, builder.fmul(value, slope))


@inlined(nothing(address))
def prefetch(builder: IRBuilder, at: Value) -> None:
    """Starts to bring memory into the cache. Any address is safe."""
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), at, _INT32(0), _INT32(2), _INT32(1))


def _first(builder: IRBuilder, count: Value) -> Value:
    places = ir.VectorType(_INT32, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", places, emit_spread(builder, builder.trunc(count, _INT32)))


def _masked(builder: IRBuilder, name: str, result: ir.Type, *values: Value) -> Value:
    return _call(builder, f"llvm.masked.{name}.v{LANES}f32.p0", result, *values)


def _call(builder: IRBuilder, name: str, result: ir.Type, *values: Value) -> Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)
