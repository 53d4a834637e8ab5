"""A hash of what a JAX function computes. Names, comments, dead code and the order of statements do not count."""

import enum
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")  # Each only wraps its one jaxpr.
_COMMUTATIVE = ("add", "add_any", "mul", "max", "min", "and", "or")


def trace_hash(function: Callable[..., Any], *arguments: Any) -> str:
    """Traces `function`, without compiling or running it. The arguments may be shapes."""
    with jax.default_matmul_precision("highest"):
        return _describe(jax.make_jaxpr(function)(*arguments))[:16]


def _output_hashes(closed: Any, inputs: Sequence[str]) -> list[str]:
    """Each value's hash is that of its operation and of its operands' hashes."""
    jaxpr = getattr(closed, "jaxpr", closed)
    hashes = dict(zip(jaxpr.constvars, map(_describe, getattr(closed, "consts", ())), strict=False))
    hashes |= zip(jaxpr.invars, inputs, strict=True)

    def read(variables: Sequence[Any]) -> list[str]:
        return [_describe(np.asarray(v.val, v.aval.dtype)) if hasattr(v, "val") else hashes[v] for v in variables]

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, read(equation.invars)
        if name in _CALLS:
            results = _output_hashes(equation.params.get("jaxpr") or equation.params["call_jaxpr"], operands)
        else:
            options = {key: value for key, value in equation.params.items() if key != "name"}
            operation = _hash(name, _describe(options), *(sorted(operands) if name in _COMMUTATIVE else operands))
            results = [_hash(operation, place) for place in range(len(equation.outvars))]
        hashes |= zip(equation.outvars, results, strict=True)
    return read(jaxpr.outvars)


def _describe(value: Any) -> str:
    """Whatever is not plain data, such as a sharding or a callback, counts only by its type."""
    if hasattr(value, "eqns"):
        inputs = [_hash(place, v.aval.str_short()) for place, v in enumerate(getattr(value, "jaxpr", value).invars)]
        return _hash(*_output_hashes(value, inputs))
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return _describe(jax.random.key_data(value))
    if value is None or isinstance(value, int | float | str | enum.Enum | np.dtype):
        return repr(value)
    if hasattr(value, "__array__"):
        return _hash((array := np.asarray(value)).dtype, array.shape, hashlib.sha256(array.tobytes()).hexdigest())
    if isinstance(value, dict):
        return _describe(sorted(value.items()))
    return _hash(*map(_describe, value)) if isinstance(value, list | tuple) else type(value).__name__


def _hash(*parts: object) -> str:
    return hashlib.sha256("|".join(map(str, parts)).encode()).hexdigest()
