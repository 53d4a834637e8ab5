import re

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from jax.sharding import Mesh, PartitionSpec

from mixmatch_jax import UserError
from mixmatch_jax.distributed.collectives import AXIS
from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.models.cpu import tuned
from mixmatch_jax.training.trainer import STEPS_PER_BLOCK, Trainer
from tests.helpers import TINY_NETWORK, Perceptron, flat, small_config


def build(digits, devices, model=None):
    # Adam would hide a gradient that is too large by the number of devices.
    config = small_config(devices=devices, ramp_examples=0, **TINY_NETWORK)
    return Trainer(config, digits, model=model, optimizer=optax.sgd(0.1))


def three_steps(trainer):
    state, metrics = trainer.advance(trainer.initial_state(), 3)
    return flat((state.weights, metrics["loss"]))


@pytest.fixture(scope="module")
def on_one_device(digits):
    return three_steps(build(digits, 1))


@pytest.mark.parametrize("devices", [2, pytest.param(8, marks=pytest.mark.slow)])
def test_the_device_count_changes_only_rounding(digits, on_one_device, devices):
    np.testing.assert_allclose(three_steps(build(digits, devices)), on_one_device, atol=2e-5)


def test_the_step_runs_under_shard_map(digits, on_one_device):
    trainer = build(digits, 2)
    mesh = Mesh(np.array(trainer.devices.devices), AXIS)
    mapped = jax.jit(jax.shard_map(trainer.train_step, mesh=mesh, in_specs=PartitionSpec(), out_specs=PartitionSpec()))
    state, metrics, _ = mapped(trainer.initial_state(), trainer.pools, trainer.key, 3, 20)
    np.testing.assert_allclose(flat((state.weights, metrics["loss"][:3])), on_one_device, atol=2e-5)


@pytest.mark.slow
def test_a_users_batch_norm_and_dropout_do_not_depend_on_the_devices(digits):
    one, eight = (three_steps(build(digits, devices, Perceptron(dropout=0.5))) for devices in (1, 8))
    np.testing.assert_allclose(eight, one, atol=2e-5)
    assert np.abs(one - three_steps(build(digits, 1, Perceptron()))).max() > 0.01


@pytest.mark.parametrize(("dilation", "block"), [(1, STEPS_PER_BLOCK), (2, 1)])
def test_xlas_convolution_never_runs_inside_the_loop_on_a_cpu(digits, dilation, block):
    class Convolutional(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            return nn.Conv(10, (3, 3), kernel_dilation=dilation)(x).mean((1, 2))

    trainer = build(digits, 1, Convolutional())
    assert trainer.train_step.block == block
    assert np.isfinite(three_steps(trainer)).all()


def test_a_batch_that_the_devices_cannot_share_is_refused():
    with pytest.raises(UserError, match="Use --batch_size 16 or 24"):
        Devices.for_batch(20, 8)
    with pytest.raises(UserError, match="JAX has 8"):
        Devices.for_batch(64, 16)
    assert len(Devices.for_batch(20)) == 5


FAST = dict(method="fast_mixmatch", network="whitened", optimizer="muon")


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("recipe", [{}, pytest.param(FAST, marks=pytest.mark.slow)], ids=["paper", "fast"])
def test_the_step_lowers_for_accelerators_without_the_host_or_the_cpu_path(digits, monkeypatch, platform, recipe):
    monkeypatch.delattr(tuned, "convolve")
    devices = Devices(jax.devices()[:2])
    devices.platform = platform
    trainer = Trainer(small_config(**TINY_NETWORK, **recipe), digits, devices=devices)
    step = jax.jit(devices.run_everywhere(trainer.train_step))
    exported = jax.export.export(step, platforms=[platform])(trainer.initial_state(), trainer.pools, trainer.key, 3, 20)
    program = exported.mlir_module()
    assert re.search(r"stablehlo\.convolution.*bf16", program)
    assert "stablehlo.all_reduce" in program
    assert not re.search(r"callback|mixmatch_(forward|backward)|stablehlo\.(send|recv|infeed|outfeed)", program)
