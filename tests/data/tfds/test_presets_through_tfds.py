"""Every preset takes steps on small files in its data set's own format, read by TFDS's stock builder."""

import importlib.util

import numpy as np
import pytest
from PIL import Image

from mixmatch_jax import UserError, configure
from mixmatch_jax.config.presets import PRESETS, with_preset_values
from mixmatch_jax.data import make_split, open_source
from mixmatch_jax.training.trainer import Trainer
from tests import archives
from tests.helpers import TINY_NETWORK, python

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="Needs the download extra.")
RNG = np.random.default_rng(0)


def examples(count, side=32, classes=10, channels=3):
    return RNG.integers(0, 256, (count, side, side, channels), np.uint8), RNG.permutation(count) % classes


CIFAR100 = (*examples(120, classes=100), *examples(10))
SVHN = dict(train=examples(40), test=examples(10), extra=examples(20))
STL10 = dict(train=examples(30, 96), test=examples(10, 96), unlabeled=examples(8, 96))
FOLDS = [RNG.permutation(30)[:20].tolist() for _ in range(3)]


def decode(root, *sources):
    done = python("-m", "tests.archives", root, "ours", *sources)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module", autouse=True)
def manual_dir(tmp_path_factory):
    root = tmp_path_factory.mktemp("tfds")
    (folder := root / "downloads" / "manual").mkdir(parents=True)
    archives.write_cifar10(folder, *examples(40), *examples(10))
    archives.write_cifar100(folder, *CIFAR100)
    archives.write_svhn(folder, **SVHN)
    archives.write_stl10(folder, FOLDS, **STL10)
    archives.write_flowers(folder, [Image.new("RGB", (20 + 3 * n, 50), (20 * n, 0, 0)) for n in range(10)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(root))
        patch.setenv("MIXMATCH_CACHE", str(root / "cache"))
        decode(root, "cifar10", "cifar100", "svhn_cropped", "svhn_cropped+extra", "stl10", "tf_flowers", "tf_flowers@8")
        yield folder


def assert_takes_steps(preset, **settings):
    dataset = open_source(configure(preset, **settings).data)
    labels = 20 if preset == "stl10" else len(dataset.class_names)
    config = configure(preset, labels=labels, batch_size=4, devices=1, convolution="plain", **settings)
    trainer = Trainer(with_preset_values(config), dataset)
    _, metrics = trainer.advance(trainer.initial_state(), 2)
    assert np.isfinite(metrics["loss"]).all()
    assert metrics["loss"][0] != metrics["loss"][1]


@pytest.mark.parametrize("preset", ["svhn_extra", "mixup_cifar100"])
def test_a_preset_takes_steps_on_a_narrow_network(preset):
    assert_takes_steps(preset, **TINY_NETWORK)


@pytest.mark.slow
@pytest.mark.parametrize("preset", [name for name in PRESETS if configure(name).data != "digits"])
def test_every_preset_takes_steps_on_its_own_network(preset, manual_dir):
    if preset == "fashion_mnist":  # Its builder insists on the real number of images.
        archives.write_fashion_mnist(
            manual_dir, train=examples(60_000, 28, channels=1), t10k=examples(10_000, 28, channels=1)
        )
        decode(manual_dir.parent.parent, "fashion_mnist")
    assert_takes_steps(preset)


def test_a_set_is_prepared_in_the_format_that_other_programs_expect(manual_dir):
    assert list(manual_dir.parent.parent.glob("cifar10/*/*.tfrecord-*"))


def test_cifar100_has_its_fine_labels_in_order():
    dataset = open_source("cifar100")
    np.testing.assert_equal((dataset.x_train, dataset.y_train, dataset.x_test, dataset.y_test), CIFAR100)


def test_svhn_counts_from_digit_one_and_extra_follows_train():
    dataset = open_source("svhn_cropped+extra")
    assert "".join(dataset.class_names) == "1234567890"
    np.testing.assert_array_equal(dataset.x_train, np.concatenate([SVHN["train"][0], SVHN["extra"][0]]))
    np.testing.assert_array_equal(dataset.y_train, np.concatenate([SVHN["train"][1], SVHN["extra"][1]]))
    np.testing.assert_array_equal(dataset.y_test, SVHN["test"][1])


def test_stl10_has_its_unlabelled_images_and_its_folds():
    dataset = open_source("stl10")
    np.testing.assert_array_equal(dataset.x_train, np.concatenate([STL10["train"][0], STL10["unlabeled"][0]]))
    assert dataset.y_train.tolist() == STL10["train"][1].tolist() + [-1] * 8
    assert make_split(dataset, labels=20, seed=1).labeled.tolist() == sorted(FOLDS[1])
    assert make_split(dataset, labels=30).labeled.tolist() == list(range(30))
    with pytest.raises(UserError, match="folds, 0 to 2"):
        make_split(dataset, labels=20, seed=3)


@pytest.mark.slow
def test_any_other_set_works_by_name_and_mixed_sizes_are_resized():
    assert open_source("tf_flowers").x_train.shape == (10, 64, 64, 3)
    assert open_source("tf_flowers@8").x_train.shape == (10, 8, 8, 3)
    assert_takes_steps("cifar10", data="tf_flowers@8", **TINY_NETWORK)
