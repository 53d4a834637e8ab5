"""The tuned path against XLA, through the layers that models use."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mixmatch_jax.models import PreActResNet, WhitenedNet, WideResNet, run_tuned
from mixmatch_jax.models.layers.activation import Activated
from mixmatch_jax.models.layers.convolution import Conv
from mixmatch_jax.models.layers.normalization import Affine


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def tuned(function):
    return lambda *arguments: run_tuned(lambda: function(*arguments))


def with_gradients(function):
    def run(*arguments):
        values, pull_back = jax.vjp(function, *arguments)
        waves = jax.tree.map(lambda each: jnp.cos(jnp.arange(each.size)).reshape(each.shape).astype(each.dtype), values)
        return values, pull_back(waves)

    return run


def assert_paths_agree(function, *arguments, transform=with_gradients, tolerance=5e-5):
    ours, theirs = (jax.tree.leaves(jax.jit(transform(each))(*arguments)) for each in (tuned(function), function))
    for actual, expected in zip(ours, theirs, strict=True):
        assert actual.dtype == expected.dtype
        actual, expected = np.float64(actual), np.float64(expected)
        np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


def layer_and_arguments(rng, shape=(4, 7, 10, 9), size=3, stride=1, slope=0.1, adds=True):
    variables = {"params": {"kernel": normal(rng, size, size, shape[-1], 6) / 9, "bias": normal(rng, 6)}}
    inputs = Activated(normal(rng, *shape), Affine(*normal(rng, 2, 2, shape[-1])), slope)
    onto = normal(rng, shape[0], -(-shape[1] // stride), -(-shape[2] // stride), 6) if adds else None
    return Conv(6, size, stride).apply, variables, inputs, onto


@pytest.mark.parametrize(
    "options", [{}, dict(adds=False, slope=0.0), dict(stride=2), dict(size=1, stride=2), dict(shape=(2, 1, 1, 135))]
)
def test_a_layer_agrees_in_its_values_sums_and_gradients(rng, options):
    assert_paths_agree(*layer_and_arguments(rng, **options))


@pytest.mark.parametrize("adds", [False, True])
def test_the_gradient_of_a_gradient_agrees(rng, adds):
    assert_paths_agree(*layer_and_arguments(rng, adds=adds), transform=lambda f: with_gradients(with_gradients(f)))


@pytest.mark.parametrize("mapped", [0, 1])
def test_it_agrees_under_vmap_of_the_kernel_or_of_the_images(rng, mapped):
    function, *arguments = layer_and_arguments(rng)
    arguments[mapped] = jax.tree.map(lambda leaf: np.stack([leaf, -leaf, 2 * leaf]), arguments[mapped])
    axes = [0 if place == mapped else None for place in range(3)]
    assert_paths_agree(function, *arguments, transform=lambda f: jax.vmap(with_gradients(f), axes))


def test_eight_devices_at_once_each_get_what_one_would_bit_for_bit(rng):
    function, *arguments = layer_and_arguments(rng, shape=(4, 24, 24, 16))
    step = with_gradients(tuned(function))
    copies = jax.pmap(lambda _: step(*arguments))(np.zeros(8))
    for leaf in jax.tree.leaves(copies):
        np.testing.assert_array_equal(leaf, np.broadcast_to(leaf[0], leaf.shape))


def test_bfloat16_stays_bfloat16_and_float64_is_left_to_xla(rng):
    layer, images = nn.Conv(4, (3, 3), dtype=jnp.bfloat16), normal(rng, 2, 5, 5, 3)
    variables = layer.init(jax.random.key(0), images)
    assert_paths_agree(layer.apply, variables, images, tolerance=0.03)
    with jax.enable_x64():
        assert_paths_agree(layer.clone(dtype=jnp.float64).apply, variables, np.float64(images), tolerance=1e-6)
        assert "ffi_call" not in str(jax.make_jaxpr(tuned(layer.clone(dtype=jnp.float64).apply))(variables, images))


@pytest.mark.parametrize(
    ("options", "is_tuned"),
    [
        (dict(kernel_size=(3, 3)), True),
        (dict(kernel_size=(9, 3), strides=(1, 2), padding="VALID"), True),
        (dict(kernel_size=(3, 3), padding="CIRCULAR"), True),
        (dict(kernel_size=(3, 3), padding=((-1, 0), (0, 0))), False),
        (dict(kernel_size=(3, 3), feature_group_count=2), False),
        (dict(kernel_size=(3, 3), kernel_dilation=2), False),
        (dict(kernel_size=(3,)), False),
    ],
)
def test_a_stock_convolution_is_tuned_where_it_can_be(rng, options, is_tuned):
    layer, images = nn.Conv(4, **options), normal(rng, 2, 9, 8, 4)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), images)
    variables = jax.tree.map(lambda leaf: normal(rng, *leaf.shape), shapes)
    assert ("conv_general_dilated" not in str(jax.make_jaxpr(tuned(layer.apply))(variables, images))) == is_tuned
    assert_paths_agree(layer.apply, variables, images)


@pytest.mark.parametrize(
    ("window", "strides", "padding"), [((2, 2), (2, 2), "VALID"), ((3, 3), (2, 2), "SAME"), ((2, 3), (2, 3), "SAME")]
)
def test_stock_max_pooling_is_replaced_and_breaks_ties_alike(rng, window, strides, padding):
    def pool(x):
        return nn.max_pool(x, window, strides, padding)

    images = np.float32(rng.integers(-2, 2, (2, 7, 8, 3)))
    assert "reduce_window" not in str(jax.make_jaxpr(tuned(pool))(images))
    assert_paths_agree(pool, images)


@pytest.mark.slow
@pytest.mark.parametrize("network", [WideResNet, PreActResNet, WhitenedNet])
@pytest.mark.parametrize("shape", [(28, 28, 1), (66, 70, 3), (2, 3, 5)])
def test_each_network_agrees_on_any_shape(rng, network, shape):
    images, model = normal(rng, 4, *shape), network(3, 9, 2, 1)
    variables = jax.jit(model.init, static_argnums=2)(jax.random.key(0), images, False)

    def logits(variables):
        return model.apply(variables, images, True, mutable="batch_stats")[0]

    def flat(function):
        return lambda variables: jnp.concatenate(
            list(map(jnp.ravel, jax.tree.leaves(with_gradients(function)(variables))))
        )

    assert_paths_agree(logits, variables, transform=flat, tolerance=5e-3)
