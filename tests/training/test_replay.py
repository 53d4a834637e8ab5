"""Replays six steps that were recorded from the authors' TensorFlow program through the product's update."""

import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from mixmatch_jax import Dataset, configure
from mixmatch_jax.core import Pairing
from mixmatch_jax.methods import Batch
from mixmatch_jax.training.trainer import Trainer
from mixmatch_jax.training.update import Draws
from tests.helpers import FIXTURES

RECORDED = dict(np.load(FIXTURES / "official_steps.npz"))
LAYERS = {"Conv": "conv2d", "DeferredBatchNorm": "batch_normalization", "Dense": "dense"}
NORM_VARIABLES = {"scale": "gamma", "bias": "beta", "mean": "moving_mean", "var": "moving_variance"}


def recorded_like(stage, collection):
    """Returns the recorded arrays in the structure of one of our collections."""
    arrays = {}
    for layer, variable in flatten_dict(collection):
        kind, number = layer.split("_")
        their_layer = LAYERS[kind] + ("" if number == "0" else f"_{number}")
        their_variable = NORM_VARIABLES[variable] if kind == "DeferredBatchNorm" else variable
        arrays[layer, variable] = RECORDED[f"{stage}/{their_layer}/{their_variable}"]
    return unflatten_dict(arrays)


def largest_difference(stage, collection):
    # The authors' convolution biases drift on rounding noise alone: their true gradient is zero.
    ours, theirs = flatten_dict(collection), flatten_dict(recorded_like(stage, collection))
    return max(np.abs(ours[k] - theirs[k]).max() for k in ours if not (k[0].startswith("Conv") and k[1] == "bias"))


@pytest.mark.parametrize(("convolution", "devices"), [("plain", 1), ("tuned", 2)])
def test_the_authors_steps_replay(convolution, devices):
    network = dict(filters=4, blocks=2, convolution=convolution, devices=devices)
    config = configure("cifar10", labels=10, batch_size=16, ramp_examples=1024, warm_up_averages=False, **network)
    trainer = Trainer(config, Dataset.from_arrays(RECORDED["steps/labeled_images"][0], np.arange(16) % 10))
    shapes = trainer.state_shapes.weights
    variables = {name: recorded_like("initial", collection) for name, collection in shapes.live_variables.items()}
    state = jax.jit(trainer.learner.initial_state, static_argnums=1)(variables, 10)._replace(step=np.int32(512 // 16))
    state = trainer.devices.replicate(state)
    update = trainer.devices.run_everywhere(trainer.learner.update)

    for step in range(6):
        recorded = {name[6:]: array[step] for name, array in RECORDED.items() if name.startswith("steps/")}
        views = trainer.scaling(recorded["unlabeled_views"].swapaxes(0, 1))
        batch = Batch(trainer.scaling(recorded["labeled_images"]), np.eye(10)[recorded["labels"]], views)
        draws = Draws(Pairing(recorded["mix_weight"], recorded["permutation"]), jax.random.key(0))
        state, outcome = update(state, batch, draws)
        np.testing.assert_allclose(outcome.guess, recorded["guess"], atol=6e-4)
        for name, value in outcome.metrics.items():
            np.testing.assert_allclose(value, recorded[name], rtol=3e-4, err_msg=name)
        if step == 0:  # Adam's first moment is now a tenth of the gradient.
            gradient = jax.tree.map(lambda moment: 10 * np.array(moment), optax.tree.get(state.optimizer_state, "mu"))
            assert largest_difference("first_gradient", gradient) < 2e-5

    weights = jax.device_get(state.weights)
    assert largest_difference("final", weights.params) < 2e-3
    assert largest_difference("final_ema", weights.ema_params) < 3e-5
    assert largest_difference("final", weights.statistics["batch_stats"]) < 2e-4
    probabilities = trainer.predictor.probabilities(weights.ema_variables, RECORDED["eval/images"])
    np.testing.assert_allclose(probabilities, RECORDED["eval/ema_probabilities"], atol=1e-4)
