"""The kernels work on raw memory, so they are tested on random shapes, at each vector width, between guard values."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from mixmatch_jax import UserError
from mixmatch_jax.models.cpu import calls, library, processor
from mixmatch_jax.models.cpu.plan import Geometry, make_plan
from tests.helpers import ROOT
from tests.models.cpu.native import by_the_kernels, by_xla, call_handler

SAME = ((1, 1), (1, 1))


@st.composite
def geometries(draw):
    def pair(most, least=1):
        return draw(st.tuples(*[st.integers(least, most)] * 2))

    channels, features = pair(40)
    window, strides = draw(st.sampled_from([((3, 3), (1, 1)), (pair(5), pair(3))]))
    images = draw(st.integers(1, 6)), *pair(21), channels
    return Geometry(images, (*window, channels, features), strides, (pair(3, 0), pair(3, 0)))


@settings(max_examples=int(os.environ.get("MIXMATCH_TEST_SHAPES", 40)))
@given(geometries(), st.sampled_from([0.0, 0.1, 1.0]), st.booleans(), st.sampled_from([(1, 1), (1, 0), (0, 1)]))
@example(Geometry((6, 14, 9, 135), (3, 3, 135, 135), (1, 1), SAME), 0.1, True, (1, 1))  # Chunks that span images.
@example(Geometry((2, 5, 300, 8), (3, 3, 8, 17), (1, 1), SAME), 0.1, False, (1, 1))  # A strip longer than a chunk.
@example(Geometry((4, 32, 32, 3), (3, 3, 3, 16), (1, 1), SAME), 1.0, False, (1, 1))
@example(Geometry((2, 8, 8, 16), (1, 1, 16, 32), (3, 3), ((0, 0), (0, 0))), 0.0, True, (1, 1))  # Pixels left unread.
def test_values_and_gradients_are_xlas_and_no_guard_is_touched(geometry, slope, adds, wanted):
    assume(geometry.is_supported)
    rng, (batch, *_, channels), outputs = np.random.default_rng(0), geometry.images, geometry.outputs

    def normal(*shapes):
        return [None if shape is None else np.float32(rng.normal(size=shape)) for shape in shapes]

    affine = 2 - batch % 2, channels
    operands = calls.Operands(*normal(geometry.images, affine, affine, geometry.kernel))
    added = outputs if adds else None
    arguments = (
        geometry,
        slope,
        operands,
        *normal(outputs[3:], added),
        calls.Terms(*normal(outputs, outputs[::3], outputs[::3], added)),
    )
    for ours, theirs in zip(by_the_kernels(*arguments, wanted), by_xla(*arguments, wanted), strict=True):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * max(np.abs(theirs).max(), 1), equal_nan=False)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="It narrows an x86 processor's vectors.")
@pytest.mark.parametrize(("name", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", 8), ("x86-64", "", 4)])
@pytest.mark.evidence
def test_the_same_holds_at_the_widths_of_avx2_and_neon(name, features, lanes):
    test = f"{__file__}::test_values_and_gradients_are_xlas_and_no_guard_is_touched"
    code = f"import pytest, {processor.__name__} as p; assert p.LANES == {lanes}; exit(pytest.main(['-q', {test!r}]))"
    variables = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    done = subprocess.run([sys.executable, "-c", code], env=variables, cwd=ROOT, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr


def test_winograd_is_chosen_where_it_saves_work():
    def is_winograd(batch, side, channels, stride=1):
        geometry = Geometry((batch, side, side, channels), (3, 3, channels, 32), (stride, stride), SAME)
        return make_plan(geometry, 1, backward=False).winograd

    assert is_winograd(64, 8, 32)
    assert not any([is_winograd(64, 32, 3), is_winograd(64, 2, 32), is_winograd(1, 4, 32), is_winograd(64, 8, 32, 2)])


@pytest.mark.parametrize(
    "wrong",
    [
        dict(images=np.ones((4, 5, 5, 3), np.float16)),
        dict(images=np.ones((4, 5, 4, 3), np.float32)),
        dict(scale=np.ones((3, 3), np.float32), offset=np.ones((3, 3), np.float32)),
        dict(kernel=np.ones((3, 3, 3, 1), np.float32)),
    ],
)
def test_an_array_of_another_type_or_shape_never_reaches_a_kernel(wrong):
    geometry = Geometry((4, 5, 5, 3), (3, 3, 3, 2), (1, 1), SAME)
    operands = calls.Operands(
        *(np.ones(shape, np.float32) for shape in (geometry.images, (2, 3), (2, 3), geometry.kernel))
    )
    with pytest.raises(ValueError, match="needs float32"):
        calls.forward(geometry, 0.1, operands._replace(**wrong), np.ones(2, np.float32), None)


@pytest.mark.parametrize(
    ("in_frame", "place", "value", "doubled"),
    [
        (True, 0, 176, True),
        (True, 0, 200, True),
        (True, 0, 64, False),
        (True, 5, 48, False),
        (True, 12, 2, False),
        (False, (0, 0), 40, False),
        (False, (1, 2), 12, False),
    ],
)
def test_the_check_of_the_layout_writes_nothing_in_a_frame_that_it_does_not_know(in_frame, place, value, doubled):
    def edit(frame, buffers):
        (frame if in_frame else buffers)[place] = value

    result = np.float32([0])
    call_handler("double", [np.float32([4])], [result], edit)
    assert result[0] == 8 * doubled


def test_an_unknown_layout_names_the_way_out(monkeypatch):
    library.target("forward")
    monkeypatch.setattr(jax.ffi, "ffi_call", lambda *_, **__: lambda number: number)
    with pytest.raises(UserError, match="Use --convolution plain"):
        library._register.__wrapped__()


@pytest.mark.skipif(not shutil.which("cc"), reason="It needs a C compiler.")
def test_the_offsets_are_those_of_jaxlibs_header():
    from mixmatch_jax.models.cpu.kernels import call_frame as ours

    places = {
        "CallFrame": dict(extension_start=ours.EXTENSION, args=ours.ARGUMENTS, rets=ours.RESULTS),
        "Args": dict(size=ours.COUNT, args=ours.BUFFERS),
        "Rets": dict(size=ours.COUNT, rets=ours.BUFFERS),
        "Buffer": dict(dtype=ours.TYPE, data=ours.DATA),
        "Metadata_Extension": {"extension_base.type": ours.KIND, "metadata": ours.METADATA},
        "Metadata": {"api_version.major_version": ours.VERSION, "traits": ours.TRAITS},
    }
    facts = [f"offsetof(XLA_FFI_{kind}, {field}) == {8 * at}" for kind in places for field, at in places[kind].items()]
    facts += [f"sizeof(XLA_FFI_Args) == {8 * ours.LIST_SIZE}", f"sizeof(XLA_FFI_Buffer) >= {8 * ours.BUFFER_SIZE}"]
    facts += [f"XLA_FFI_DataType_F32 == {ours.FLOAT32}", f"XLA_FFI_Extension_Metadata == {ours.METADATA_KIND}"]
    facts += [f"XLA_FFI_API_MAJOR == 0 && XLA_FFI_API_MINOR >= {ours.API_VERSION >> 32}"]
    source = '#include "xla/ffi/api/c_api.h"\n' + "".join(f'static_assert({fact}, "");\n' for fact in facts)
    command = ["cc", "-x", "c++", "-fsyntax-only", f"-I{jax.ffi.include_dir()}", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert not done.returncode, done.stderr


def test_a_failed_compilation_names_its_cause_and_the_way_out(monkeypatch, tmp_path):
    monkeypatch.setattr(library, "_HANDLERS", ("absent",))
    with pytest.raises(UserError, match=r"no attribute 'absent'.*--convolution plain"):
        library._compile(tmp_path)


@pytest.mark.evidence
def test_concurrent_processes_share_one_compilation_write_nothing_in_the_package_and_mend_damage(tmp_path):
    def start():
        code = f"import sys, {library.__name__} as it; it.target('forward'); assert 'numba' not in sys.modules"
        return subprocess.Popen(
            [sys.executable, "-c", code], env=os.environ | {"MIXMATCH_CACHE": str(tmp_path)}, cwd=ROOT
        )

    assert [process.wait() for process in [start(), start(), start()]] == [0, 0, 0]
    (compiled,) = tmp_path.rglob("kernels.o")
    size = compiled.write_bytes(compiled.read_bytes()[:100])
    assert start().wait() == 0
    assert compiled.stat().st_size > size
    assert not [path for path in Path(library.__file__).parent.rglob("*") if re.search(r"\.(nb[ic]|o)$", path.name)]


@pytest.mark.skipif(sys.platform != "linux", reason="It relies on where Linux puts new mappings.")
def test_the_kernels_load_when_the_nearest_free_memory_is_a_small_hole_far_from_any_other(tmp_path):
    (tmp_path / "random.py").write_text("raise RuntimeError('The working directory must not be imported.')")
    code = f"""
import ctypes, mmap, os
from {library.__package__} import library
code, libc = library._object_code(library.cache_dir()), ctypes.CDLL(None)
library._object_code = lambda _: code
libc.mmap.restype, libc.mmap.argtypes, libc.munmap.argtypes = ctypes.c_int64, [ctypes.c_int64] * 6, [ctypes.c_int64] * 2
reserve = lambda size: libc.mmap(0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
for pages in range(1, 13):
    if not (child := os.fork()):
        gap = reserve(2**32)
        for size in (2**24, 2**20, 2**16, mmap.PAGESIZE):
            while (address := reserve(size)) > gap: pass
            libc.munmap(address, size)
        libc.munmap(gap + 2**32 - 20 * mmap.PAGESIZE, pages * mmap.PAGESIZE)
        os._exit(not library.machine_code())
    assert not os.waitpid(child, 0)[1]
"""
    subprocess.run(
        [sys.executable, "-P", "-c", code], env=os.environ | {"PYTHONPATH": str(ROOT)}, cwd=tmp_path, check=True
    )
