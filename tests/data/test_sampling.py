import jax
import numpy as np
import pytest
from scipy import stats

from mixmatch_jax.data.sampling import sample_indices


def stream(steps, batch_size, pool_size, seed=0):
    def rows(step):
        return sample_indices(jax.random.key(seed), step, batch_size=batch_size, pool_size=pool_size)

    return np.asarray(jax.jit(jax.vmap(rows))(np.int32(steps))).ravel()


@pytest.mark.parametrize("pool_size", [1, 7, 250, 4099])
def test_each_epoch_visits_every_row_once(pool_size):
    epochs = stream(np.arange(pool_size), 64, pool_size).reshape(64, pool_size)
    assert (np.sort(epochs) == np.arange(pool_size)).all()


def test_neighbours_are_independent_and_uniform():
    epochs = stream(np.arange(20_000), 10, 10).reshape(-1, 10)
    pairs = np.bincount(epochs[:, 0] * 10 + epochs[:, 1], minlength=100).reshape(10, 10)
    assert stats.chisquare(pairs[~np.eye(10, dtype=bool)]).pvalue > 0.001


def test_the_stream_depends_on_the_seed_and_runs_to_its_limit():
    assert (stream([0], 64, 1000) != stream([0], 64, 1000, seed=1)).mean() > 0.9
    assert sorted(stream([2**26 - 1], 64, 64)) == list(range(64))
