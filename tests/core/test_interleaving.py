import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mixmatch_jax.core import interleave


def test_the_papers_batch_is_cut_21_21_22():
    origins = interleave(np.repeat(np.arange(3)[:, None], 64, 1))
    assert origins.tolist() == [[0] * 21 + [1] * 21 + [2] * 22, [1] * 21 + [0] * 21 + [1] * 22, [2] * 42 + [0] * 22]


@given(count=st.integers(1, 5), rows=st.integers(1, 9))
def test_it_is_its_own_inverse(count, rows):
    batches = np.arange(count * rows).reshape(count, rows)
    np.testing.assert_array_equal(interleave(interleave(batches)), batches)


def test_on_pytrees_and_under_vmap_and_grad(rng):
    batches = rng.normal(size=(3, 4, 2)).astype(np.float32)
    whole, part = interleave((batches, batches[..., 0]))
    np.testing.assert_array_equal(whole[..., 0], part)
    np.testing.assert_array_equal(jax.vmap(interleave, 2, 2)(batches), whole)
    np.testing.assert_array_equal(jax.grad(lambda x: (interleave(x) * batches).sum())(batches), whole)
