import numpy as np

from mixmatch_jax.core import linear_ramp, warmed_up_decay


def test_a_ramp_of_no_length_is_already_over():
    assert linear_ramp(0, 0) == 1


def test_warmed_up_decay_becomes_the_authors_rule():
    assert warmed_up_decay(0.999, 8_900) < np.float32(0.999)
    assert (warmed_up_decay(0.999, np.array([8_991, 2**20])) == np.float32(0.999)).all()
