from types import SimpleNamespace

import jax
import psutil
import pytest
from gcsfs.retry import HttpError

from mixmatch_jax import UserError, train
from mixmatch_jax.support.cache import cache_dir
from mixmatch_jax.support.failures import failures_explained
from tests.helpers import Perceptron, small_config


def test_a_step_that_the_memory_cannot_hold_is_refused_before_it_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1000))
    with pytest.raises(UserError, match=r"not enough memory \(a step needs .* Lower --batch_size"):
        train(small_config(), tmp_path, model=Perceptron(), quiet=True)


def test_an_allocation_that_xla_refuses_is_explained():
    with pytest.raises(UserError, match="not enough memory"), failures_explained():
        jax.numpy.ones(2**46).block_until_ready()


def test_a_buckets_refusal_is_explained():
    with pytest.raises(UserError, match=r"Anonymous caller, 401.*credentials"), failures_explained():
        raise HttpError({"code": 401, "message": "Anonymous caller"})


def test_a_cache_that_cannot_be_written_gives_way_to_a_temporary_one(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MIXMATCH_CACHE", str(tmp_path / "file/cache"))
    (cache_dir() / "entry").touch()
    assert (cache_dir() / "entry").exists()
    assert capsys.readouterr().err.count("set MIXMATCH_CACHE") == 1
