"""Winograd's transforms. A 4x4 tile of output is `A' [(G g G') * (B' d B)] A`, for the kernel g and the 6x6 tile d.

Each transform's gradient is the same sandwich with the transposed matrix.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite.ir import IRBuilder, Value

from mixmatch_jax.models.cpu.kernels import simd
from mixmatch_jax.models.cpu.kernels.simd import FUSED, address, emit_offset, integer, nothing
from mixmatch_jax.models.cpu.processor import LANES

_INPUT = np.array(  # B'
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24  # G
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])  # A'


def _sandwich(matrix: np.ndarray, accumulate: bool = False) -> Any:
    """Returns `to (+)= matrix @ tile @ matrix.T`, for tiles of vectors with the given steps down and across."""

    @simd.inlined(nothing(address, integer, integer, address, integer, integer))
    def transform(
        builder: IRBuilder, to: Value, to_down: Value, to_across: Value, tile: Value, down: Value, across: Value
    ) -> None:
        def column(x: int) -> list[Value]:
            return [simd.emit_load(builder, emit_offset(builder, tile, (y, down), (x, across))) for y in sources]

        sources = range(matrix.shape[1])
        columns = [_times(builder, matrix, column(x)) for x in sources]
        for y, row in enumerate(zip(*columns, strict=True)):
            for x, value in enumerate(_times(builder, matrix, row)):
                at = emit_offset(builder, to, (y, to_down), (x, to_across))
                simd.emit_store(builder, at, builder.fadd(value, simd.emit_load(builder, at)) if accumulate else value)

    return transform


def _times(builder: IRBuilder, matrix: np.ndarray, values: Sequence[Value]) -> list[Value]:
    """Skips the zeros, and starts from a 1 where there is one, so that each further term is one instruction."""
    totals = []
    for factors in matrix:
        total = None
        for place in sorted(np.flatnonzero(factors).tolist(), key=lambda place: factors[place] != 1):
            term = builder.fmul(values[place], simd.VECTOR([float(factors[place])] * LANES), flags=FUSED)
            total = builder.fadd(total, term, flags=FUSED) if total else term
        totals.append(total)
    return totals


of_input, to_input_gradient = _sandwich(_INPUT), _sandwich(_INPUT.T, accumulate=True)
of_kernel, to_kernel_gradient = _sandwich(_KERNEL), _sandwich(_KERNEL.T)
to_output, of_output_gradient = _sandwich(_OUTPUT), _sandwich(_OUTPUT.T)
