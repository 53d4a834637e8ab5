import numpy as np
import pytest

from experiments.pools import cut, measure
from mixmatch_jax import AUTO, configure
from mixmatch_jax.config.resolve import resolve
from mixmatch_jax.config.time_budget import Hardware


def test_each_kind_of_pool_has_its_shape(digits):
    tail, pair, mixed = (cut(digits, kind, 0) for kind in ("long_tail", "rare_pair", "strangers"))
    assert tail.shares[0] / tail.shares[-1] == pytest.approx(30, rel=0.2)
    assert pair.shares == pytest.approx([0.95, 0.05], abs=0.01)
    assert (np.bincount(mixed.dataset.y_train + 1)[1:].tolist(), mixed.truth.max()) == ([4] * 5, 9)


@pytest.mark.parametrize(("preset", "method"), [("scratch", "mixmatch"), ("cifar10_fast", "fast_mixmatch")])
def test_class_shares_are_assumed_only_where_they_are_known(digits, preset, method):
    config, cpu = configure(preset, method=method, labels=40, steps=10), Hardware("cpu", 1)
    known, unknown = (resolve(config, data, cpu).method for data in (digits, cut(digits, "balanced", 0).dataset))
    assert config.method.alignment is AUTO
    assert (known.alignment > 0, known.guess_alone, unknown.alignment, unknown.guess_alone) == (True, True, 0, False)
    assert configure("cifar10").method.guess_alone is True


@pytest.mark.evidence
def test_mixmatch_does_not_split_the_large_class_of_a_rare_pair(digits):
    assert measure(cut(digits, "rare_pair", 0), "mixmatch", with_strangers=False, devices=1)["error"] < 8
