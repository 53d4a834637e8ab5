"""The matrix product, in blocks whose sums stay in registers."""

from typing import Any

from numba.core import cgutils

from mixmatch_jax.models.cpu.kernels import simd
from mixmatch_jax.models.cpu.kernels.simd import FUSED, Builder, Value, address, emit_offset, integer, nothing
from mixmatch_jax.models.cpu.processor import LANES, ROWS

_CACHE_LINE = 16  # In floats.


def _block(vectors: int) -> Any:
    """Returns the product for `ROWS` rows and so many vectors of columns."""

    @simd.inlined(nothing(address, integer, address, integer, integer, address, integer, integer, integer))
    def block(
        builder: Builder,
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
    """`out[rows, columns] (+)= left[rows, depth] @ right[depth, columns]`, rounded up to whole blocks.

    `out` and `right` are an address and a pitch. `left` has a step for each axis, so it can be read transposed.
    The memory would idle meanwhile, so each block also fetches a piece of each `(address, length)` in `ahead`.
    """
    (rows, depth, columns), block = sizes, 0
    lines = -(-rows // ROWS) * -(-columns // (2 * LANES)) * _CACHE_LINE
    pieces = -(-ahead[0][1] // lines), -(-ahead[1][1] // lines), -(-ahead[2][1] // lines)
    for column in range(0, columns, 2 * LANES):
        for row in range(0, rows, ROWS):
            for stream in range(3):
                for line in range(block * pieces[stream], (block + 1) * pieces[stream]):
                    simd.prefetch(ahead[stream][0] + line * _CACHE_LINE)
            to, first, second = out[0] + (row * out[1] + column), left[0] + row * left[1], right[0] + column
            if columns - column > LANES:
                _wide(to, out[1], first, left[1], left[2], second, right[1], depth, accumulate)
            else:
                _narrow(to, out[1], first, left[1], left[2], second, right[1], depth, accumulate)
            block += 1
