import types

import numpy as np
import pytest

from mixmatch_jax.training import streaming, trainer
from tests.helpers import Perceptron, flat, small_config


@pytest.mark.parametrize("method", ["mixmatch", pytest.param("supervised", marks=pytest.mark.slow)])
def test_streaming_gives_the_same_batches(digits, monkeypatch, method):
    def trained():
        built = trainer.Trainer(small_config(method=method, devices=2), digits, model=Perceptron())
        state, first = built.advance(built.initial_state(), 5)
        state, second = built.advance(state, 25)
        return built, flat((state.weights, first, second))

    in_memory, expected = trained()
    monkeypatch.setattr(streaming, "_CPU_COPIES_BYTES", 100_000)
    monkeypatch.setattr(trainer, "WINDOW_BYTES", 60_000)
    streamed, actual = trained()
    assert (in_memory.train_step.streamed, streamed.train_step.streamed, streamed.pools.inputs.size) == (False, True, 0)
    assert streamed.train_step.block < 15
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_an_accelerator_streams_what_would_take_over_a_third_of_its_memory():
    devices = types.SimpleNamespace(local=[types.SimpleNamespace(memory_stats=lambda: {"bytes_limit": 3000})])
    assert [streaming.fits_on(devices, np.zeros(size, np.uint8)) for size in (999, 1001)] == [True, False]
