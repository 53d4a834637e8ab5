import functools
import re
from types import SimpleNamespace

import numpy as np
import pytest

from experiments import benchmark
from experiments.benchmarks import cases
from experiments.benchmarks.race import OURS, Case, race
from experiments.gpu.step import busiest_kernels
from mixmatch_jax import configure
from mixmatch_jax.core import interleave
from mixmatch_jax.methods import METHODS
from tests.helpers import ROOT, TINY_NETWORK, sleeper

FEWER_ROWS = {
    name: dict(unlabeled_ratio=1, unlabeled_weight=0.1) for name in METHODS if METHODS[name].unlabeled_ratio > 1
}


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="Needs the benchmark extra.")


def test_every_method_has_a_twin_in_pytorch():
    # Read as text, so that this holds without PyTorch too.
    source = (ROOT / "experiments/benchmarks/torch_methods.py").read_text()
    twins = {name: int(views) for name, views in re.findall(r'"(\w+)": \(\1, (\d)\)', source)}
    assert twins == {name: kind().unlabeled_views for name, kind in METHODS.items()}


def test_every_row_has_a_peer():
    assert all(next(iter(case.contenders)) == OURS and len(case.contenders) > 1 for case in cases.cases())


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
def test_a_race_finds_how_long_each_contender_takes():
    contenders = {OURS: functools.partial(sleeper, 0.02), "peer": functools.partial(sleeper, 0.2)}
    ours, peer = race(Case("sleeping", contenders, round_seconds=0.4)).values()
    assert 0.02 <= ours["seconds"] < 0.2 <= peer["seconds"]
    assert peer["ratio"] > ours["ratio"] == 1


@pytest.mark.slow
def test_the_gpu_script_reads_a_profile(digits):
    kernels = busiest_kernels(configure("digits", **TINY_NETWORK), digits, count=100)
    assert any("fusion" in name and microseconds > 0 for name, microseconds in kernels.items())
