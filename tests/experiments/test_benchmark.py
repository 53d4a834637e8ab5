import numpy as np
import pytest

from mixmatch_jax import configure
from mixmatch_jax.core import interleave
from tests.helpers import TINY_NETWORK

torch = pytest.importorskip("torch", reason="Needs the benchmark extra.")

from experiments import benchmark_step, torch_baseline  # noqa: E402


def test_the_baseline_is_the_same_network_less_its_convolution_biases():
    model = torch_baseline.WideResNet(configure("cifar10"), 3, 10)
    biases = sum(layer.out_channels for layer in model.modules() if isinstance(layer, torch.nn.Conv2d))
    assert sum(param.numel() for param in model.parameters()) + biases == 1_469_642


def test_the_baseline_interleaves_as_we_do():
    batches = np.arange(3 * 64).reshape(3, 64)
    np.testing.assert_array_equal(
        torch.stack(torch_baseline._interleave(list(torch.tensor(batches)))), interleave(batches)
    )


def test_the_baseline_learns(digits):
    config = configure("digits", labels=None, filters=8, stages=1)
    step = torch_baseline.TorchMixMatch(config, np.uint8(digits.x_train * 15), digits.y_train, "eager", "cpu")
    losses = [float(step()) for _ in range(100)]
    assert np.mean(losses[-10:]) < np.mean(losses[:10]) - 0.2


@pytest.mark.slow
def test_the_benchmark_times_every_contender():
    results = benchmark_step.benchmark(configure("cifar10", **TINY_NETWORK), "cpu", 1, ["eager"], size=8)
    ours, eager = results["contenders"].values()
    assert eager["ratio_to_ours"] == pytest.approx(eager["rounds"][0] / ours["rounds"][0])
