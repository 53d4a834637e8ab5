import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mixmatch_jax.models import Conv
from mixmatch_jax.models.cpu.stock_layers import tune_convolutions
from mixmatch_jax.models.layers.activation import Activated
from mixmatch_jax.models.layers.normalization import Affine


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def value_and_gradients(function, *arguments):
    def run(*arguments):
        value, pull_back = jax.vjp(function, *arguments)
        return value, pull_back(jnp.cos(jnp.arange(value.size)).reshape(value.shape))

    return jax.tree.leaves(jax.jit(run)(*arguments))


def assert_agree(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=3e-5 * np.abs(theirs).max())


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((5, 32, 32, 8), 3, 1),  # The chunks do not divide the batch.
        ((2, 7, 10, 4), 3, 1),  # Nor the tiles the image.
        ((1, 1, 1, 4), 3, 1),
        ((8, 1, 1, 4), 3, 1),
        ((3, 9, 8, 3), 3, 1),
        ((3, 9, 8, 4), 3, 2),
        ((3, 7, 8, 4), 1, 2),
    ],
)
def test_the_paths_agree_in_value_and_gradient(rng, shape, size, stride):
    variables = {"params": {"kernel": normal(rng, size, size, shape[-1], 6), "bias": normal(rng, 6)}}
    inputs = Activated(normal(rng, *shape), Affine(*normal(rng, 2, shape[0], shape[-1])), slope=0.1)
    onto = normal(rng, shape[0], -(-shape[1] // stride), -(-shape[2] // stride), 6)
    tuned, plain = (Conv(6, size, stride, path=path).apply for path in ("tuned", "plain"))
    assert_agree(*(value_and_gradients(apply, variables, inputs, onto) for apply in (tuned, plain)))


def test_auto_takes_the_tuned_path_on_the_cpu_and_plain_has_a_forward_derivative(rng):
    images, variables = normal(rng, 1, 4, 4, 4), {"params": {"kernel": normal(rng, 3, 3, 4, 4), "bias": np.zeros(4)}}
    assert "conv_general_dilated" not in str(jax.make_jaxpr(Conv(4).apply)(variables, images))
    value, tangent = jax.jvp(lambda x: Conv(4, path="plain").apply(variables, x), (images,), (images,))
    np.testing.assert_allclose(tangent, value, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "is_tuned"),
    [
        (dict(kernel_size=(3, 3)), True),
        (dict(kernel_size=(5, 3), strides=2, padding="VALID"), True),
        (dict(kernel_size=(3, 3), padding="CIRCULAR"), True),
        (dict(kernel_size=(3, 3), feature_group_count=2), False),
        (dict(kernel_size=(3, 3), kernel_dilation=2), False),
    ],
)
def test_a_stock_convolution_is_tuned_where_it_can_be(rng, options, is_tuned):
    layer, images = nn.Conv(4, **options), normal(rng, 2, 9, 8, 4)
    variables = jax.tree.map(
        lambda leaf: normal(rng, *leaf.shape), jax.eval_shape(layer.init, jax.random.key(0), images)
    )

    def intercepted(variables, images):
        with nn.intercept_methods(tune_convolutions):
            return layer.apply(variables, images)

    assert ("conv_general_dilated" not in str(jax.make_jaxpr(intercepted)(variables, images))) == is_tuned
    assert_agree(*(value_and_gradients(apply, variables, images) for apply in (intercepted, layer.apply)))
