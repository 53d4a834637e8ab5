"""The matrix product, in blocks whose sums stay in registers."""

from typing import Any

from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils

from mixmatch_jax.models.cpu.kernels import simd
from mixmatch_jax.models.cpu.kernels.simd import FUSED, address, emit_offset, integer, nothing
from mixmatch_jax.models.cpu.processor import LANES, ROWS

_CACHE_LINE = 16  # In floats.


def _block(vectors: int) -> Any:
    """Returns the product for `ROWS` rows and so many vectors of columns."""

    @simd.inlined(nothing(address, integer, address, integer, integer, address, integer, integer, integer))
    def block(
        builder: IRBuilder,
        out: Value,
        out_pitch: Value,
        left: Value,
        row_step: Value,
        depth_step: Value,
        right: Value,
        right_pitch: Value,
        depth: Value,
        accumulate: Value,
    ) -> None:
        cells = [(row, column) for row in range(ROWS) for column in range(vectors)]
        sums = {cell: cgutils.alloca_once_value(builder, simd.VECTOR(None)) for cell in cells}

        def add(cell: tuple[int, int], term: Value) -> None:
            builder.store(builder.fadd(builder.load(sums[cell]), term, flags=FUSED), sums[cell])

        with cgutils.for_range(builder, depth) as loop:
            starts = (emit_offset(builder, right, (loop.index, right_pitch), (n, LANES)) for n in range(vectors))
            columns = [simd.emit_load(builder, start) for start in starts]
            for row in range(ROWS):
                factor = builder.load(emit_offset(builder, left, (row, row_step), (loop.index, depth_step)))
                for column, other in enumerate(columns):
                    add((row, column), builder.fmul(simd.emit_spread(builder, factor), other, flags=FUSED))
        places = {cell: emit_offset(builder, out, (cell[0], out_pitch), (cell[1], LANES)) for cell in cells}
        with builder.if_then(cgutils.is_not_null(builder, accumulate)):
            for cell in cells:
                add(cell, simd.emit_load(builder, places[cell]))
        for cell in cells:
            simd.emit_store(builder, places[cell], builder.load(sums[cell]))

    return block


_wide, _narrow = _block(2), _block(1)


@simd.kernel
def multiply(out: Any, left: Any, right: Any, sizes: Any, accumulate: int, ahead: Any) -> None:
    """`out[planes, rows, columns] (+)= left[planes, rows, depth] @ right[planes, depth, columns]`, in whole blocks.

    A matrix is its address and a step for each axis. `left` has all three, so it can be read transposed.
    The memory would idle meanwhile, so each block also fetches a piece of the three `(address, length)` in `ahead`.
    """
    planes, rows, depth, columns = sizes
    (first, first_length), (second, second_length), (third, third_length) = ahead
    blocks = planes * -(-rows // ROWS) * -(-columns // (2 * LANES))
    first_piece, second_piece, third_piece = first_length // blocks, second_length // blocks, third_length // blocks
    for plane in range(planes):
        for column in range(0, columns, 2 * LANES):
            for row in range(0, rows, ROWS):
                first, second, third = (
                    _fetch(first, first_piece),
                    _fetch(second, second_piece),
                    _fetch(third, third_piece),
                )
                to = out[0] + (plane * out[1] + row * out[2] + column)
                a, b = left[0] + (plane * left[1] + row * left[2]), right[0] + (plane * right[1] + column)
                if columns - column > LANES:
                    _wide(to, out[2], a, left[2], left[3], b, right[2], depth, accumulate)
                else:
                    _narrow(to, out[2], a, left[2], left[3], b, right[2], depth, accumulate)


@simd.kernel
def _fetch(start: Any, length: int) -> Any:
    for at in range(0, length, _CACHE_LINE):
        simd.prefetch(start + at)
    return start + length
