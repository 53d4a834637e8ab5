"""The processor that the kernels are compiled for, and the sizes that follow from its registers."""

import os

from llvmlite import binding

# Numba's own variables name another processor than this one.
NAME = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
FEATURES = os.environ.get("NUMBA_CPU_FEATURES", "" if NAME == "generic" else binding.get_host_cpu_features().flatten())

# The floats in a vector, with AVX-512, with AVX or AVX2, and with NEON.
LANES = next((lanes for flag, lanes in (("+avx512f", 16), ("+avx", 8)) if flag in FEATURES.split(",")), 4)
# A product keeps two vectors for each of so many rows in registers, of which AVX2 has 16 and the others 32.
ROWS = 4 if LANES == 8 else 8


def aligned(count: int) -> int:
    """Rounds up to whole vectors and whole blocks of rows."""
    return count + -count % max(LANES, ROWS)
