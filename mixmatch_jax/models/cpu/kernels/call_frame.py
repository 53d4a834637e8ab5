"""Reads what XLA hands to a custom call. The layouts are those of `xla/ffi/api/c_api.h`, which ships with jaxlib."""

from typing import Any, get_type_hints

from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.datamodel import default_manager

from mixmatch_jax.models.cpu.kernels.simd import address, inlined, integer, kernel, nothing
from mixmatch_jax.models.cpu.plan import Plan

HANDLER = integer(integer)  # From a call frame to an error, which is always null.

# Places and sizes, in words of 8 bytes. Each structure starts with its own size in bytes.
EXTENSION, ARGUMENTS, RESULTS, FRAME_SIZE = 1, 5, 10, 16  # XLA_FFI_CallFrame
COUNT, BUFFERS, LIST_SIZE = 2, 4, 5  # XLA_FFI_Args and XLA_FFI_Rets
TYPE, DATA, BUFFER_SIZE = 2, 3, 6  # XLA_FFI_Buffer
KIND, METADATA, EXTENSION_SIZE = 1, 3, 4  # XLA_FFI_Metadata_Extension
VERSION, TRAITS = 3, 4  # XLA_FFI_Metadata
FLOAT32, METADATA_KIND, API_VERSION = 11, 1, 3 << 32  # Major 0, minor 3.
_LOW_HALF = 2**32 - 1  # An enumeration fills half a word.


@inlined(integer(integer, integer))
def _word(builder: IRBuilder, start: Value, place: Value) -> Value:
    return builder.load(builder.gep(builder.inttoptr(start, start.type.as_pointer()), [place]))


@inlined(nothing(integer, integer, integer))
def _set_word(builder: IRBuilder, start: Value, place: Value, value: Value) -> None:
    builder.store(value, builder.gep(builder.inttoptr(start, start.type.as_pointer()), [place]))


@inlined(address(integer, integer, integer))
def buffer(builder: IRBuilder, frame: Value, side: Value, number: Value) -> Value:
    """Returns the data of one of the `ARGUMENTS` or of the `RESULTS`."""
    word = frame.type
    for place in (builder.add(side, word(BUFFERS)), number, word(DATA)):
        frame = builder.load(builder.gep(builder.inttoptr(frame, word.as_pointer()), [place]))
    return builder.inttoptr(frame, address.machine_type)


def _type_of(kind: type) -> Any:
    fields = [integer if field is int else _type_of(field) for field in get_type_hints(kind).values()]
    return types.BaseTuple.from_types(fields, kind)


_PLAN = _type_of(Plan)


@inlined(_PLAN(address))
def read_plan(builder: IRBuilder, start: Value) -> Value:
    """The memory holds each of a `Plan`'s integers as a word, in order."""
    layout = default_manager.lookup(_PLAN).get_value_type()
    return builder.load(builder.bitcast(start, layout.as_pointer()), align=4)


@kernel
def is_query(frame: int) -> bool:
    """XLA first calls a handler only to ask for its version and traits. This answers, if that is the call."""
    if _word(frame, 0) < 8 * FRAME_SIZE:
        return True
    extension = _word(frame, EXTENSION)
    if not extension or _word(extension, KIND) & _LOW_HALF != METADATA_KIND:
        return False
    if _word(extension, 0) >= 8 * EXTENSION_SIZE and _word(_word(extension, METADATA), 0) > 8 * TRAITS:
        _set_word(_word(extension, METADATA), VERSION, API_VERSION)
        _set_word(_word(extension, METADATA), TRAITS, 0)
    return True


@kernel
def holds_one_array(frame: int, side: int) -> bool:
    """Follows no pointer until the structure that holds it has shown the expected size."""
    if _word(frame, side) != 8 * LIST_SIZE or _word(frame, side + COUNT) != 1:
        return False
    array = _word(_word(frame, side + BUFFERS), 0)
    return _word(array, 0) >= 8 * BUFFER_SIZE and _word(array, TYPE) & _LOW_HALF == FLOAT32
