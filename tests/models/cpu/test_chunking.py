import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mixmatch_jax.models.cpu.chunking import map_rows
from tests.helpers import flat


def layer(weights, rows):
    return jnp.tanh(rows["inputs"] @ weights) * rows["scales"]


@pytest.mark.parametrize(("batch", "about", "added"), [(1, 4, False), (12, 5, True), (13, 5, False), (13, 5, True)])
def test_chunks_change_neither_values_nor_gradients(batch, about, added, rng):
    weights, inputs, scales, onto = (np.float32(rng.normal(size=(rows, 3))) for rows in (3, batch, batch, batch))
    arguments = weights, {"inputs": inputs, "scales": scales}, onto if added else None

    def whole(weights, rows, onto):
        return jnp.sin(layer(weights, rows) + (0 if onto is None else onto)).sum()

    def chunked(weights, rows, onto):
        return jnp.sin(map_rows(layer, weights, rows, about=about, onto=onto)).sum()

    results = (flat(jax.jit(jax.value_and_grad(each, (0, 1, 2)))(*arguments)) for each in (chunked, whole))
    np.testing.assert_allclose(*results, atol=1e-5)
