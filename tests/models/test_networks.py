import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mixmatch_jax import configure
from mixmatch_jax.models import WideResNet
from mixmatch_jax.training.classifier import Classifier


def variable_shapes(model):
    return jax.eval_shape(lambda: model.init(jax.random.key(0), jnp.zeros((1, 32, 32, 3)), train=False))


def test_kernels_start_as_the_authors_do():
    model = WideResNet(10, filters=64, stages=1, blocks=1)
    params = jax.jit(model.init, static_argnums=2)(jax.random.key(0), jnp.zeros((1, 4, 4, 3)), False)["params"]
    assert params["Conv_1"]["kernel"].shape == (3, 3, 16, 64)
    assert params["Conv_1"]["kernel"].std() == pytest.approx(np.sqrt(2 / (9 * 64)), rel=0.03)
    assert params["Dense_0"]["kernel"].std() == pytest.approx(np.sqrt(2 / (64 + 10)), rel=0.1)


@pytest.mark.parametrize(
    ("platform", "dtype", "path"),
    [("cpu", jnp.float32, "tuned"), ("gpu", jnp.bfloat16, "plain"), ("tpu", jnp.bfloat16, "plain")],
)
def test_each_platform_gets_its_precision_and_path_with_the_same_variables(platform, dtype, path):
    classifier = Classifier.build(configure("digits", convolution="tuned"), 10, platform)
    model = classifier.model
    assert (model.dtype, classifier.tuned) == (dtype, path == "tuned")
    assert variable_shapes(model) == variable_shapes(Classifier.build(configure("digits"), 10, "cpu").model)


def test_it_trains_in_a_loop_of_ones_own(rng):
    model, images = WideResNet(10, 4, 1, 1), rng.normal(size=(4, 8, 8, 3))
    variables = jax.jit(model.init, static_argnums=2)(jax.random.key(0), images, False)
    logits, updated = jax.jit(lambda v: model.apply(v, images, True, mutable="batch_stats"))(variables)
    assert logits.shape == (4, 10)
    assert all(layer["mean"].any() for layer in updated["batch_stats"].values())
