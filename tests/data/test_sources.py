import numpy as np
import pytest

from mixmatch_jax import UserError
from mixmatch_jax.data import Scaling, open_source

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2])


def saved(tmp_path, name="data.npz", **arrays):
    with (tmp_path / name).open("wb") as file:
        np.savez(file, **arrays)
    return str(tmp_path / name)


def test_digits_come_with_a_fixed_test_set(digits):
    assert (digits.x_train.shape, digits.x_test.shape) == ((1297, 8, 8, 1), (500, 8, 8, 1))
    assert digits.fingerprint() == open_source("digits").fingerprint()


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (IMAGES, LABELS[:, None]),
        (IMAGES, np.eye(3)[LABELS]),
        (IMAGES, LABELS + 1.0),
        (IMAGES, np.array(["cat", "dog ", "eel", " cat", "dog", "eel"])),
        (IMAGES, np.array([b"cat", b"dog", b"eel"] * 2)),
        (IMAGES.transpose(0, 3, 1, 2), LABELS),
        (np.asfortranarray(IMAGES), LABELS),
        (IMAGES.astype(np.int64), LABELS),
        (IMAGES / 255, LABELS),
    ],
)
def test_arrays_as_people_save_them_give_the_same_inputs(tmp_path, images, labels):
    dataset = open_source(saved(tmp_path, "DATA.NPZ", X_train=images, y_train=labels, X_test=images, y_test=labels))
    for inputs, targets in ((dataset.x_train, dataset.y_train), (dataset.x_test, dataset.y_test)):
        np.testing.assert_allclose(Scaling.fit(dataset.x_train, "range")(inputs), IMAGES / 127.5 - 1, atol=1e-6)
        np.testing.assert_array_equal(targets, LABELS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(y_train=None), "arrays named x_train and y_train, but holds: x_train"),
        (dict(y_train=LABELS[:5]), "one label for each of 6"),
        (dict(y_train=LABELS / 2), "holds 0.5 for example 1"),
        (dict(y_train=LABELS - 2), "holds -2"),
        (dict(y_train=(LABELS - 1).astype(np.uint8)), "what -1 becomes in uint8"),
        (dict(y_train=LABELS * 0), "but holds 1"),
        (dict(y_train=np.array(["a", "b", ""] * 2)), "blank for example 2"),
        (dict(y_train=LABELS.astype(object)), "unsafe to load"),
        (dict(x_train=IMAGES * np.nan), "NaN"),
        (dict(x_train=LABELS), "its shape is"),
        (dict(x_test=IMAGES), "both or neither"),
        (dict(train_images=IMAGES), "Both x_train and train_images"),
        (dict(x_test=IMAGES / 255, y_test=LABELS), "x_test run from 0 to 1, but the training values from 0 to 255"),
        (dict(x_train=IMAGES / 255, x_unlabeled=IMAGES), "x_unlabeled run from 0 to 255"),
        (dict(x_train=np.ones((6, 8, 8, 8))), "--channels first or --channels last"),
        (dict(x_test=IMAGES[:, :4], y_test=LABELS), "a training example has shape"),
        (dict(x_test=IMAGES, y_test=LABELS + 1), "the class '3'"),
        (dict(x_test=IMAGES, y_test=LABELS - 1), "y_test holds -1"),
    ],
)
def test_bad_arrays_are_named(tmp_path, changes, message):
    arrays = dict(x_train=IMAGES, y_train=LABELS) | changes
    with pytest.raises(UserError, match=message):
        open_source(saved(tmp_path, **{name: array for name, array in arrays.items() if array is not None}))


def test_bad_files_are_named(tmp_path):
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04")
    for name, message in {"cut.npz": "not a readable", "gone.npz": "does not exist", "a.pdf": "Cannot use"}.items():
        with pytest.raises(UserError, match=message):
            open_source(str(tmp_path / name))


def test_standard_scaling_is_per_channel():
    scaled = Scaling.fit(IMAGES // [1, 2, 4], "standard")(IMAGES // [1, 2, 4])
    np.testing.assert_allclose([scaled.mean((0, 1, 2)), scaled.std((0, 1, 2))], [[0] * 3, [1] * 3], atol=1e-5)


def test_medmnists_keys_are_read_and_other_arrays_reported(tmp_path):
    parts = {"train": 6, "val": 2, "test": 3}
    arrays = {f"{part}_images": IMAGES[:count] for part, count in parts.items()}
    arrays |= {f"{part}_labels": LABELS[:count, None].astype(np.uint8) for part, count in parts.items()}
    dataset = open_source(saved(tmp_path, **arrays, patient=LABELS))
    assert [y.tolist() for y in (dataset.y_train, dataset.y_val, dataset.y_test)] == [[0, 1, 2] * 2, [0, 1], [0, 1, 2]]
    assert [each.example for each in dataset.passed_over] == ["patient"]


def test_unlabelled_and_validation_arrays_are_used(tmp_path):
    labels = np.array(["cat", "dog", "Unlabeled"] * 2)
    arrays = dict(x_train=IMAGES, y_train=labels, x_unlabeled=IMAGES[:2], x_val=IMAGES[:2], y_val=labels[:2])
    dataset = open_source(saved(tmp_path, **arrays))
    assert (dataset.class_names, dataset.y_train.tolist()) == (("cat", "dog"), [0, 1, -1] * 2 + [-1, -1])
    assert dataset.y_test.tolist() == [0, 1]
    assert "the validation data is the test set" in dataset.notes[0]


@pytest.mark.parametrize(("bands", "channels"), [(2, None), (4, None), (13, None), (16, "first")])
def test_bands_may_come_first(tmp_path, rng, bands, channels):
    images = rng.random((6, bands, 16, 16), np.float32)
    dataset = open_source(saved(tmp_path, x_train=images, y_train=LABELS), channels=channels)
    np.testing.assert_array_equal(dataset.x_train, images.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("rule", ["range", "standard"])
def test_a_no_data_value_does_not_set_the_scale(digits, rule):
    spoiled = digits.x_train.copy()
    spoiled[0, 0, 0] = -9999  # That corner is 0 in every digit.
    np.testing.assert_allclose(*(Scaling.fit(x, rule)(x) for x in (spoiled, digits.x_train)), atol=1e-6)
