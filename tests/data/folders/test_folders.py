import os
import shutil

import numpy as np
import pytest
from etils import epath
from PIL import Image

from mixmatch_jax import UserError
from mixmatch_jax.data import open_source
from mixmatch_jax.data.folders import decoding
from mixmatch_jax.data.folders.listing import list_images
from mixmatch_jax.data.folders.near_duplicates import find_near_duplicates
from tests.pictures import picture, save, write_folder


def listed(root, *names, labels=None):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    if labels:
        (root / "Labels.csv").write_bytes(labels.encode())
    listing = list_images(epath.Path(root))
    return dict(listing.train), dict(listing.test)


def test_a_folder_becomes_a_data_set_and_is_decoded_once(tmp_path, monkeypatch):
    write_folder(tmp_path, names=("10", "9", "猫"))
    (tmp_path / "train/9/._0.png").write_text("a Mac's resource fork")
    (tmp_path / "notes.txt").touch()
    dataset = open_source(str(tmp_path))
    assert dataset.class_names == ("9", "10", "猫")
    assert (np.bincount(dataset.y_train + 1).tolist(), dataset.x_test.shape) == ([18, 2, 2, 2], (12, 24, 24, 3))
    assert dataset.x_test.mean((1, 2)).argmax(1).tolist() == [[1, 0, 2][label] for label in dataset.y_test]
    assert dataset.notes == (
        "Passed over 1 files that are not images, such as notes.txt.",
        "Labelled images: 9 2, 10 2, 猫 2.",
    )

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


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ({"cat/a.jpg": "cat", "dog/2020/b.JPG": "dog", "loose.png": "", "Unlabelled/x/c.png": ""}, {}),
        ({"Train/Cat/a.jpg": "Cat", "Train/unlabeled/b.jpg": ""}, {"TEST/cat/c.jpg": "Cat"}),
        ({"train/cat/a.jpg": "cat"}, {"val/cat/c.jpg": "cat"}),
        ({"seg_train/cat/a.jpg": "cat", "unlabeled_images/b.jpg": ""}, {"test-set/cat/c.jpg": "cat"}),
        ({"cat/train/a.jpg": "cat"}, {"cat/test/c.jpg": "cat"}),
        ({"car/a.jpg": "car", "train/b.jpg": "train", "test_tube/c.jpg": "test_tube"}, {}),
    ],
)
def test_layouts(tmp_path, train, test):
    assert listed(tmp_path, *train, *test, ".hidden/a.png", "__MACOSX/cat/a.jpg") == (train, test)


@pytest.mark.parametrize(
    "labels",
    [
        "file,label\nimages/1.jpg,cat\nimages/2.jpg,dog\n",
        "1.jpg,cat\n2.jpg,dog\n3.jpg,\n",
        ",number,breed,set\n1,2,dog,train\n2,1,cat,train\n3,3,Unlabeled,train\n",
        "\ufeffMy labels\r\n\r\nClass;Filename;Who\r\ncat;IMAGES\\1.JPG;me\r\n;;\r\n dog ;./images/2.jpg;me\r\n",
        "id\tbreed\n1\tcat\n2\tdog\n3\tNA\n",
        ",image,label\n1,2.jpg,dog\n2,/old/photos/images/1.jpg,cat\n3,2.jpg,Dog\n",
    ],
)
def test_label_files_as_people_save_them(tmp_path, labels):
    expected = {"images/1.jpg": "cat", "images/2.jpg": "dog", "images/3.jpg": ""}
    assert listed(tmp_path, *expected, labels=labels) == (expected, {})


def test_a_label_file_adds_to_class_folders_and_can_name_the_split(tmp_path):
    labels = "input,label,split\nphotos/unlabeled/c.jpg,CAT,\nunlabeled/d.jpg,'=dog,test\n"
    train, test = listed(tmp_path, "cat/a.jpg", "=dog/b.jpg", "unlabeled/c.jpg", "unlabeled/d.jpg", labels=labels)
    assert (train, test) == (
        {"cat/a.jpg": "cat", "=dog/b.jpg": "=dog", "unlabeled/c.jpg": "cat"},
        {"unlabeled/d.jpg": "=dog"},
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("gone.jpg,cat\na/1.jpg,dog\n", "line 1: 'gone.jpg' is no image"),
        ("file,label\n1.jpg,cat\n", "could be a/1.jpg or b/1.jpg"),
        ("a/1.jpg,cat\na/1.jpg,dog\n", "lines 1 and 2 give a/1.jpg different labels"),
        ("file,color,size\na/1.jpg,red,big\n", "which column"),
        ("file,label\na/1.jpg,cat,tabby\n", "more cells than the header"),
        ('a/1.jpg,"cat\nb/1.jpg,dog\n', "never closed"),
        ("gone,cat\na/1,cat\n", "'gone' is no image"),
        ("a/1.jpg,cat,train\na/1.jpg,cat,test\n", "different splits"),
        ("file,label\nx.jpg,cat\n", "names none of the images"),
    ],
)
def test_a_doubtful_label_file_is_refused(tmp_path, labels, message):
    with pytest.raises(UserError, match=message):
        listed(tmp_path, "a/1.jpg", "b/1.jpg", labels=labels)


def test_a_few_new_labels_cost_no_class_its_folder(tmp_path):
    train, _ = listed(tmp_path, "train/1.0/a.jpg", "train/bird/b.jpg", "loose.jpg", labels="loose.jpg,1")
    assert train["train/bird/b.jpg"] == "bird"
    assert train["loose.jpg"] == train["train/1.0/a.jpg"]


def test_a_stray_folder_beside_train_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"Cannot tell what .*more holds"):
        listed(tmp_path, "train/cat/a.jpg", "more/b.jpg")


def test_deep_images_share_one_scale(tmp_path):
    for name, value in {"dark": 200, "bright": 4000}.items():
        save(Image.fromarray(np.full((8, 8), value, np.uint16)), tmp_path / name / "a.png")
    assert open_source(str(tmp_path)).x_train.mean((1, 2, 3)).tolist() == [249, 12]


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
    assert "Left 7 images out of training" in dataset.notes[0]


def test_a_class_keeps_its_only_example_and_the_test_set_loses_the_copy(tmp_path):
    write_folder(tmp_path, labeled=1)
    shutil.copy(tmp_path / "train/red/0.png", tmp_path / "test/red/copy.png")
    dataset = open_source(str(tmp_path))
    assert (len(dataset.class_names), len(dataset.y_test)) == (3, 12)


def test_pictures_that_all_look_alike_are_not_copies(rng):
    parts = np.uint8(np.asarray(picture(0)) + rng.integers(0, 6, (60, 24, 24, 3)))
    assert find_near_duplicates(parts[:50], parts[49:]).tolist() == [[49, 0]]


@pytest.mark.parametrize(("labeled", "hold_out", "held"), [(2, 0.2, 0), (40, 0.2, 24), (40, 0, 0)])
def test_test_images_are_held_out_only_from_plenty(tmp_path, labeled, hold_out, held):
    dataset = open_source(str(write_folder(tmp_path, labeled=labeled, test=0, unlabeled=0)), hold_out=hold_out)
    assert (len(dataset.y_test), len(dataset.y_train)) == (held, 3 * labeled - held)
