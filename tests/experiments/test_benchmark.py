from types import SimpleNamespace

import numpy as np
import pytest

from experiments import benchmark, gpu_check
from experiments.benchmarks import cases
from experiments.benchmarks.race import OURS, race
from mixmatch_jax import configure
from mixmatch_jax.core import interleave
from mixmatch_jax.methods import METHODS
from tests.helpers import TINY_NETWORK

FEWER_ROWS = {
    name: dict(unlabeled_ratio=1, unlabeled_weight=0.1) for name in METHODS if METHODS[name].unlabeled_ratio > 1
}


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="Needs the benchmark extra.")


def test_every_method_has_a_row_and_a_peer():
    rows = {case.name: list(case.contenders) for case in cases.cases()}
    assert {f"step: {method}" for method in METHODS} <= rows.keys()
    assert all(names[0] == OURS and len(names) > 1 for names in rows.values())


def test_the_table_sets_ours_beside_the_fastest_peer():
    contenders = {name: dict(seconds=s, ratio=s / 2, peak_megabytes=9) for name, s in {OURS: 2, "a": 5, "b": 3}.items()}
    cells = benchmark.as_table({"row": contenders}).splitlines()[-1].split("|")
    assert [cell.strip() for cell in cells[1:-1]] == ["row", "2,000", "3,000", "1.50", "9 / 9", "b"]


def test_the_baseline_is_the_same_network_less_its_convolution_biases(torch):
    from experiments.benchmarks.torch_networks import WideResNet

    model = WideResNet(configure("cifar10"), 3, 10)
    biases = sum(layer.out_channels for layer in model.modules() if isinstance(layer, torch.nn.Conv2d))
    assert sum(param.numel() for param in model.parameters()) + biases == 1_469_642


def test_the_baseline_interleaves_as_we_do(torch):
    from experiments.benchmarks import torch_methods

    batches = np.arange(3 * 64).reshape(3, 64)
    np.testing.assert_array_equal(
        torch.stack(torch_methods.interleave(list(torch.tensor(batches)))), interleave(batches)
    )


@pytest.mark.parametrize("method", METHODS)
def test_the_baseline_learns(torch, digits, method):
    from experiments.benchmarks.torch_networks import WideResNet
    from experiments.benchmarks.torch_step import TorchStep

    torch.manual_seed(0)
    config = configure("digits", method=method, labels=None, filters=8, stages=1, **FEWER_ROWS.get(method, {}))
    model = WideResNet(SimpleNamespace(**config.to_json()), 1, 10)
    step = TorchStep(config.to_json(), model, np.uint8(digits.x_train * 15), digits.y_train, "eager", "cpu")
    losses = [float(step()) for _ in range(100)]
    assert step.views == config.method.unlabeled_views
    assert np.mean(losses[-10:]) < np.mean(losses[:10]) - 0.1


@pytest.mark.slow
def test_a_race_times_every_contender(torch):
    ours, peer = race(
        cases.step_case("tiny", dict(preset="cifar10", **TINY_NETWORK), (8, 8, 3))._replace(rounds=1)
    ).values()
    assert peer["ratio"] == pytest.approx(peer["rounds"][0] / ours["rounds"][0])


@pytest.mark.slow
def test_the_gpu_script_reads_a_profile(digits):
    kernels = gpu_check.busiest_kernels(configure("digits", **TINY_NETWORK), digits, count=100)
    assert any("fusion" in name and microseconds > 0 for name, microseconds in kernels.items())
