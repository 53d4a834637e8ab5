import os
import shutil

import fsspec
import numpy as np
import pytest
from PIL import Image

from mixmatch_jax import UserError
from mixmatch_jax.data import open_source
from mixmatch_jax.data.folders import decoding
from tests.bucket import Bucket
from tests.pictures import picture, save, write_folder


def test_a_folder_becomes_a_data_set_and_is_decoded_once(tmp_path, monkeypatch):
    write_folder(tmp_path, names=("10", "9", "猫"))
    (tmp_path / "train/9/._0.png").write_text("a Mac's resource fork")
    (tmp_path / "notes.txt").touch()
    dataset = open_source(str(tmp_path))
    assert dataset.class_names == ("9", "10", "猫")
    assert (np.bincount(dataset.y_train + 1).tolist(), dataset.x_test.shape) == ([18, 2, 2, 2], (12, 24, 24, 3))
    assert dataset.x_test.mean((1, 2)).argmax(1).tolist() == [[1, 0, 2][label] for label in dataset.y_test]
    assert [each.example for each in dataset.passed_over] == ["train/9/._0.png", "notes.txt"]

    with monkeypatch.context() as patch:
        patch.delattr(decoding, "read_images")
        assert open_source(str(tmp_path)).fingerprint() == dataset.fingerprint()
    save(picture(999), tmp_path / "train/10/0.png")
    assert open_source(str(tmp_path)).fingerprint() != dataset.fingerprint()


def test_a_replaced_file_is_noticed_though_its_size_and_date_are_the_same(tmp_path):
    for seed, name in enumerate(("a", "b")):
        path = save(picture(seed), tmp_path / name / "0.bmp")
    before, dates = open_source(str(tmp_path)).fingerprint(), path.stat()
    save(picture(9), path)
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert open_source(str(tmp_path)).fingerprint() != before


def test_every_broken_file_is_named(tmp_path):
    write_folder(tmp_path)
    (tmp_path / "unlabeled/page.jpg").write_text("<html>")
    (tmp_path / "test/red/cut.png").write_bytes((tmp_path / "train/red/0.png").read_bytes()[:200])
    with pytest.raises(UserError, match=r"page\.jpg is not an image.*\n.*cut\.png cannot be read"):
        open_source(str(tmp_path))


def test_copies_of_test_images_are_not_trained_on(tmp_path):
    clean = open_source(str(write_folder(tmp_path)))
    first, second = sorted((tmp_path / "test/red").iterdir())[:2]
    shutil.copy(first, tmp_path / "unlabeled/copy.png")
    for quality in range(85, 91):
        save(Image.open(second).resize((96, 96)), tmp_path / f"train/red/enlarged{quality}.jpg", quality=quality)
    dataset = open_source(str(tmp_path))
    assert dataset.fingerprint() == clean.fingerprint()
    assert dataset.passed_over[0][:2] == ("training images that are also test images", 7)


def test_a_class_keeps_its_only_example_and_the_test_set_loses_the_copy(tmp_path):
    write_folder(tmp_path, labeled=1)
    shutil.copy(tmp_path / "train/red/0.png", tmp_path / "test/red/copy.png")
    dataset = open_source(str(tmp_path))
    assert (len(dataset.class_names), len(dataset.y_test)) == (3, 12)


@pytest.mark.parametrize("suffixes", [("png", "png"), ("jpg", "jpg"), ("png", "jpg")])
def test_every_frame_of_a_fixed_camera_stays(tmp_path, rng, suffixes):
    for n in range(60):
        frame, (top, left) = np.array(picture(0, size=(64, 64))), rng.choice([16, 40], 2)
        frame[top : top + 6, left : left + 6] = frame[top, left] // 2 + rng.integers(0, 90, (6, 6, 1), np.uint8)
        name = f"{'train' if n % 4 else 'test'}/{n % 3}/{n}.{suffixes[n % 8 < 4]}"
        save(Image.fromarray(frame), tmp_path / name, quality=95)
    dataset = open_source(str(tmp_path))
    assert (len(dataset.y_train), len(dataset.y_test), dataset.passed_over) == (45, 15, ())


def test_distinct_files_that_decode_to_one_picture_stop_the_reading(tmp_path):
    for n in range(6):
        frames = [Image.new("L", (8, 8)), Image.new("L", (8, 8), n + 1)]
        save(frames[0], tmp_path / f"class{n % 2}/{n}.tif", save_all=True, append_images=frames[1:])
    with pytest.raises(UserError, match=r"6 different files.*decode to one picture"):
        open_source(str(tmp_path))


def test_validation_images_are_kept_apart(tmp_path):
    write_folder(tmp_path)
    save(picture(900, "blue"), tmp_path / "valid/blue/a.png")
    shutil.copy(tmp_path / "train/red/0.png", save(picture(901), tmp_path / "valid/red/copy.png"))
    dataset = open_source(str(tmp_path))
    assert (dataset.y_val.tolist(), len(dataset.y_train), len(dataset.y_test)) == ([0], 24, 12)
    assert dataset.passed_over[0].example == "valid/red/copy.png"


def test_a_folder_in_a_bucket_reads_as_on_disk(tmp_path, monkeypatch):
    files = write_folder(tmp_path).rglob("*.png")
    objects = {f"b/photos/{path.relative_to(tmp_path)}": path.read_bytes() for path in files}
    monkeypatch.setattr(Bucket, "objects", objects | {"b/photos/.cache/x/1.png": b""})
    fsspec.register_implementation("gcs", Bucket, clobber=True)
    assert open_source("gs://b/photos").fingerprint() == open_source(str(tmp_path)).fingerprint()


@pytest.mark.parametrize(("labeled", "hold_out", "held"), [(2, 0.2, 0), (40, 0.2, 24), (40, 0, 0)])
def test_test_images_are_held_out_only_from_plenty(tmp_path, labeled, hold_out, held):
    dataset = open_source(str(write_folder(tmp_path, labeled=labeled, test=0, unlabeled=0)), hold_out=hold_out)
    assert (len(dataset.y_test), len(dataset.y_train)) == (held, 3 * labeled - held)


def test_a_small_object_tells_large_frames_apart_whatever_their_quality(tmp_path):
    for n in range(12):
        frame = np.array(picture(0, size=(640, 480)))
        frame[200:208, 100 + 30 * n : 108 + 30 * n] = 120
        save(Image.fromarray(frame), tmp_path / f"{'train' if n % 3 else 'test'}/{n % 2}/{n}.jpg", quality=80 + n)
    assert open_source(str(tmp_path)).passed_over == ()
