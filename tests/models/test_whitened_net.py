import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from mixmatch_jax.models.layers.pooling import halve
from mixmatch_jax.models.whitened_net import _cosine_filters
from tests.helpers import flat


@pytest.mark.parametrize("shape", [(2, 4, 6, 3), (1, 7, 1, 2)])
def test_pooling_and_its_gradient_are_flaxs_even_with_ties(shape, rng):
    def value_and_gradient(pool):
        return flat(jax.jit(jax.value_and_grad(lambda x: jnp.sin(pool(x)).sum()))(inputs))

    inputs = np.float32(rng.integers(-2, 2, shape))
    expected = value_and_gradient(lambda x: nn.max_pool(x, (2, 2), (2, 2), "SAME"))
    np.testing.assert_allclose(value_and_gradient(halve), expected, atol=1e-5)


def test_the_stem_decorrelates_the_patches_of_smooth_images(rng):
    def mean_correlation(columns):
        return np.abs(np.corrcoef(columns.T))[np.triu_indices(columns.shape[1], 1)].mean()

    image = gaussian_filter(rng.normal(size=(300, 300, 3)), (1, 1, 1))
    patches = np.lib.stride_tricks.sliding_window_view(image, (3, 3, 3))[::3, ::3].reshape(-1, 27)
    filters = _cosine_filters(3).reshape(27, -1)
    np.testing.assert_allclose(filters.T @ filters, np.eye(16), atol=1e-12)
    assert mean_correlation(patches @ filters) < 0.05 < 0.4 < mean_correlation(patches)
