import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from mixmatch_jax.support.error_rate import ErrorRate


@given(st.integers(0, 50), st.integers(1, 5000))
def test_the_interval_is_wilsons(mistakes, right):
    low, high = binomtest(mistakes, mistakes + right).proportion_ci(method="wilson")
    assert ErrorRate(mistakes, mistakes + right).interval == pytest.approx((100 * low, 100 * high), abs=1e-4)
