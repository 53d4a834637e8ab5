import os

import numpy as np
import pytest

from mixmatch_jax.data import open_source


@pytest.fixture(scope="session")
def digits():
    return open_source("digits")


@pytest.fixture(scope="session")
def cifar10_path():
    if "MIXMATCH_TEST_CIFAR10" not in os.environ:
        pytest.skip("Set MIXMATCH_TEST_CIFAR10 to an .npz file of CIFAR-10 in the archive's order.")
    return os.environ["MIXMATCH_TEST_CIFAR10"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
