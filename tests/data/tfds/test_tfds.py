import importlib.util
import shutil
import sys

import numpy as np
import pytest

from mixmatch_jax import UserError, configure, train
from mixmatch_jax.data import open_source
from mixmatch_jax.data.tfds.cache import cache_folder
from tests import archives
from tests.helpers import TINY_NETWORK, metric_lines, python

needs_tensorflow = pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="Needs the download extra.")
HIDE_TENSORFLOW = """
from importlib.machinery import PathFinder
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "tensorflow" else find_spec(name, *rest)
"""


@pytest.fixture
def manual_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("MIXMATCH_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "tfds" / "downloads" / "manual").mkdir(parents=True)
    return folder


@pytest.fixture
def arrays(rng):
    images, labels = rng.integers(0, 256, (80, 32, 32, 3), np.uint8), rng.permutation(80) % 10
    return dict(x_train=images[:60], y_train=labels[:60], x_test=images[60:], y_test=labels[60:])


def prepare_cifar10(manual_dir, arrays, file_format="array_record"):
    archives.write_cifar10(manual_dir, **arrays)
    done = python("-m", "tests.archives", manual_dir.parent.parent, file_format, "cifar10")
    assert done.returncode == 0, done.stderr


def hide_tensorflow(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(HIDE_TENSORFLOW)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def assert_same_first_steps(tmp_path, npz, **settings):
    for name, source in {"npz": npz, "tfds": "cifar10"}.items():
        config = configure("cifar10", data=source, steps=3, log_every=1, devices=1, **settings)
        train(config, tmp_path / "runs" / name, quiet=True)
    assert metric_lines(tmp_path / "runs/npz") == metric_lines(tmp_path / "runs/tfds")
    assert (tmp_path / "runs/npz/split.json").read_text() == (tmp_path / "runs/tfds/split.json").read_text()


@needs_tensorflow
@pytest.mark.evidence
def test_tfds_gives_the_run_of_the_same_npz_and_then_needs_no_tensorflow(tmp_path, manual_dir, arrays, monkeypatch):
    prepare_cifar10(manual_dir, arrays)
    hide_tensorflow(tmp_path, monkeypatch)
    np.savez(tmp_path / "same.npz", **arrays)
    assert_same_first_steps(tmp_path, tmp_path / "same.npz", labels=20, batch_size=4, **TINY_NETWORK)

    shutil.rmtree(tmp_path / "tfds")
    assert open_source("cifar10").class_names[3] == "class3"
    assert "tensorflow" not in sys.modules


@needs_tensorflow
@pytest.mark.slow
def test_sharded_tfrecords_come_back_in_the_archives_order(manual_dir, arrays):
    prepare_cifar10(manual_dir, arrays, "tfrecord")
    dataset = open_source("cifar10")
    for name, expected in arrays.items():
        np.testing.assert_array_equal(getattr(dataset, name), expected)


@pytest.mark.slow
@needs_tensorflow
def test_the_real_cifar10_gives_the_same_run_through_tfds(tmp_path, manual_dir, cifar10_path):
    prepare_cifar10(manual_dir, dict(np.load(cifar10_path)))
    assert_same_first_steps(tmp_path, cifar10_path, labels=4000)


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow_datasets"), reason="TFDS has no build for this Python.")
@pytest.mark.parametrize(
    ("name", "message"),
    [("cifar10", r'pip install "\.\[download\]"'), ("cifar11", "neither a folder nor a TFDS data set")],
)
def test_what_cannot_be_prepared_is_explained(tmp_path, manual_dir, monkeypatch, name, message):
    hide_tensorflow(tmp_path, monkeypatch)
    with pytest.raises(UserError, match=message):
        open_source(name)
    assert not cache_folder(name).exists()
