import io
import json
import os
import signal
import sys

import fsspec
import numpy as np
import pytest
from etils import epath
from etils.epath import gpath

from mixmatch_jax import UserError, load, train
from mixmatch_jax.report import write_report
from mixmatch_jax.runs import locks
from mixmatch_jax.support.storage import as_path
from mixmatch_jax.training.interrupts import Interrupted
from tests.bucket import Bucket
from tests.helpers import Perceptron, after_logging, flat, metric_lines, small_config

RUN = "gs://bucket/run"


@pytest.fixture(autouse=True)
def bucket(monkeypatch):
    monkeypatch.setattr(Bucket, "objects", {})
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.1)
    monkeypatch.setenv("EPATH_USE_TF", "1")
    gpath._is_tf_installed.cache_clear()
    epath.Path(".").exists()  # Has epath settle on TensorFlow, as it would in a user's process.
    as_path(RUN)
    assert not gpath._is_tf_installed()
    for client in ("gcsfs", "google.cloud", "tensorflow"):  # No test can reach the real service.
        monkeypatch.setitem(sys.modules, client, None)
    for protocol in Bucket.protocol:
        fsspec.register_implementation(protocol, Bucket, clobber=True)
    assert isinstance(as_path(RUN)._backend.fs(RUN), Bucket)
    return Bucket.objects


def run(workdir, **settings):
    return train(small_config(**settings), workdir, model=Perceptron(), quiet=True)


def test_a_run_in_a_bucket_resumes_and_equals_one_on_disk(bucket, digits, tmp_path, monkeypatch):
    arrays = dict(x_train=digits.x_train, y_train=digits.y_train, x_test=digits.x_test, y_test=digits.y_test)
    np.savez(buffer := io.BytesIO(), **arrays)
    bucket["bucket/data.npz"] = buffer.getvalue()
    settings = dict(data="gs://bucket/data.npz", labels=40, checkpoint_seconds=0)
    monkeypatch.chdir(tmp_path)

    after_logging(monkeypatch, 10, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(Interrupted):
        run(RUN, **settings)
    # What a kill during the next save leaves behind.
    bucket |= {"bucket/run/.lock": b"dead 3", "bucket/run/checkpoints/15/weights/half": b"written"}
    result = run(RUN, **settings)
    assert not os.listdir()

    assert result.test_error == run("local").test_error == load(RUN, model=Perceptron()).test_error()
    np.testing.assert_array_equal(*(flat(load(at, model=Perceptron()).live_variables) for at in (RUN, "local")))
    assert metric_lines(epath.Path(RUN)) == metric_lines(tmp_path / "local")
    assert len({name.split("/")[3] for name in bucket if "/checkpoints/" in name}) == 3
    assert not {"bucket/run/.lock", "bucket/run/checkpoints/15/weights/half"} & bucket.keys()
    assert json.loads(bucket["bucket/run/config.json"])["config"]["data"] == "gs://bucket/data.npz"
    assert "shortened: 20" in write_report(["gs://bucket"], "gs://bucket/report.html")
    assert bucket["bucket/report.html"].startswith(b"<!doctype")


def test_a_live_lease_is_refused_and_a_lost_one_is_noticed(bucket):
    with locks.locked(as_path(RUN)) as check:
        with pytest.raises(UserError, match="Another process is training"), locks.locked(as_path(RUN)):
            pass
        check()
        bucket["bucket/run/.lock"] = b"another 0"
        with pytest.raises(UserError, match="Another process is training"):
            check()
    assert bucket["bucket/run/.lock"] == b"another 0"


def test_other_kinds_of_address_are_refused():
    with pytest.raises(UserError, match="starts with gs://"):
        run("https://example.invalid/run")


def test_no_listing_is_kept():
    filesystem = fsspec.filesystem("gcs")
    filesystem.dircache["bucket/run/checkpoints"] = []
    assert "bucket/run/checkpoints" not in filesystem.dircache
