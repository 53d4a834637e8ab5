"""Folders as people arrange and download them."""

import csv
import json
import random

import pytest
from etils import epath
from PIL import Image

from mixmatch_jax import UserError
from mixmatch_jax.data import open_source
from mixmatch_jax.data.folders.listing import list_images
from mixmatch_jax.data.reading import Reading
from tests.pictures import listed, save, touch

NAMES = ("cat", "Sea lion", "n01443537", "猫", "a,b", "7", "12", "test tube", "O'Neil")


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ({"cat/a.jpg": "cat", "dog/2020/b.JPG": "dog", "loose.png": "", "Unlabelled/x/c.png": ""}, {}),
        ({"Train/Cat/a.jpg": "Cat", "Train/unlabeled/b.jpg": ""}, {"TEST/cat/c.jpg": "Cat"}),
        ({"train/cat/a.jpg": "cat"}, {"val/cat/c.jpg": "cat"}),
        ({"seg_train/cat/a.jpg": "cat", "unlabeled_images/b.jpg": ""}, {"test-set/cat/c.jpg": "cat"}),
        ({"cat/train/a.jpg": "cat", "dog/train/b.jpg": "dog"}, {"cat/test/c.jpg": "cat"}),
        ({"car/a.jpg": "car", "test_tube/c.jpg": "test_tube"}, {}),
        ({"train/car/a.jpg": "car", "train/train/b.jpg": "train"}, {"test/train/c.jpg": "train"}),
        ({"labeled/cat/a.jpg": "cat", "labeled/dog/b.jpg": "dog", "unlabeled/c.jpg": ""}, {}),
        ({"archive/pets/cat/a.jpg": "cat", "archive/pets/dog/b.jpg": "dog"}, {}),
        ({"seg_train/seg_train/sea/a.jpg": "sea"}, {"seg_test/seg_test/sea/b.jpg": "sea"}),
        ({"cars_train/cars_train/van/a.jpg": "van"}, {"cars_test/cars_test/van/b.jpg": "van"}),
        ({"birds_train/owl/a.jpg": "owl"}, {"birds_test/owl/b.jpg": "owl"}),
        ({"-1/a.jpg": "-1", "0/b.jpg": "0", "1/c.jpg": "1"}, {}),
        ({"A/a.jpg": "A", "a/a.jpg": "a", "B/b.jpg": "B", "b/b.jpg": "b"}, {}),
    ],
)
def test_folders_name_splits_and_classes(tmp_path, train, test):
    assert listed(tmp_path, *train, *test, ".hidden/a.png", "__MACOSX/cat/a.jpg") == (train, test)


@pytest.mark.parametrize(
    ("names", "message", "depth", "labels"),
    [
        (("car/a.jpg", "train/b.jpg"), "may be a class.*--class_depth 1", 1, ["car", "train"]),
        (("mask/a.jpg", "no_mask/b.jpg"), "may be a class.*--class_depth 1", 1, ["mask", "no_mask"]),
        (("photo/2020/a.jpg", "sketch/2021/b.jpg"), "may be a class", 1, ["photo", "sketch"]),
        (("more/b.jpg", "train/cat/a.jpg"), "Cannot tell what more holds", 1, ["more", "train"]),
        (
            ("east/cat/a.jpg", "east/dog/b.jpg", "west/cat/c.jpg", "west/dog/d.jpg"),
            "either east or cat.*--class_depth 1.*--class_depth 2",
            2,
            ["cat", "dog", "cat", "dog"],
        ),
    ],
)
def test_two_readings_stop_until_the_flag_settles_them(tmp_path, names, message, depth, labels):
    with pytest.raises(UserError, match=message):
        listed(tmp_path, *names)
    assert list(listed(tmp_path, class_depth=depth)[0].values()) == labels


def test_whatever_is_not_used_is_reported(tmp_path):
    used = {"cat/images/1.png": "cat", "dog/images/2.png": "dog", "dog/images/3.png": "dog"}
    touch(
        tmp_path, *used, "cat/masks/1.png", "dog/images/3_mask.png", "test/4.png", "pred/all/5.png", "a.pdf", ".x/1.png"
    )
    (tmp_path / "eel").mkdir()
    listing = list_images(epath.Path(tmp_path), Reading())
    assert dict(listing.train) == used
    assert {reason: count for reason, count, _ in listing.passed_over} == {
        "masks and annotations": 2,
        "test images without a label": 1,
        "images to predict": 1,
        "files that are not images": 1,
        "hidden files and folders": 1,
        "empty folders": 1,
    }


def write_rows(path, rows, separator=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)


# Each takes (number, split, label) triples, writes any label files, and returns where each image goes.
def class_folders(root, examples):
    return [f"{split}/{label}/{n}.png" for n, split, label in examples]


def wrapped_twice(root, examples):
    return [f"archive (1)/zoo/{path}" for path in class_folders(root, examples)]


def splits_in_classes(root, examples):
    return [f"{label}/{split}/{n}.png" for n, split, label in examples]


def labeled_and_test(root, examples):
    return [path.replace("train/", "labeled/") for path in class_folders(root, examples)]


def corrected_class_folders(root, examples):
    (n, _, label), other = examples[-1], next(e[2] for e in examples if e[2] != examples[-1][2])
    write_rows(root / "labels.csv", [("file", "label"), (f"{n}.png", label)])
    return class_folders(root, [*examples[:-1], (n, examples[-1][1], other)])


def hugging_face(root, examples):
    for part in ("train", "test"):
        rows = [(f"{n}.png", label) for n, split, label in examples if split == part]
        write_rows(root / part / "metadata.csv", [("file_name", "label"), *rows])
    return [f"{split}/{n}.png" for n, split, _ in examples]


def hugging_face_lines(root, examples):
    for n, split, label in examples:
        (root / split).mkdir(exist_ok=True)
        with (root / split / "metadata.jsonl").open("a") as file:
            print(json.dumps({"file_name": f"{n}.png", "label": label}), file=file)
    return [f"{split}/{n}.png" for n, split, _ in examples]


def kaggle(root, examples):
    for part in ("train", "test"):
        write_rows(root / f"{part}.csv", [("id", "breed"), *((e[0], e[2]) for e in examples if e[1] == part)])
    write_rows(root / "sample_submission.csv", [("id", "breed"), *((e[0], "cat") for e in examples)])
    return [f"{split}_images/{n}.png" for n, split, _ in examples]


def roboflow(root, examples):
    classes = sorted({label for *_, label in examples})
    for part in ("train", "test"):
        rows = [(f"{e[0]}_png.rf.0f.png", *(f" {int(e[2] == c)}" for c in classes)) for e in examples if e[1] == part]
        write_rows(root / part / "_classes.csv", [("filename", *(f" {each}" for each in classes)), *rows])
    return [f"{split}/{n}_png.rf.0f.png" for n, split, _ in examples]


def label_studio_csv(root, examples):
    """Its ids run as the files' numbers do, but in another order."""
    rows = [(500 + i, 1, e[2], i, f"/data/upload/3/{i:08x}-{e[0]}.png", 2.5) for i, e in enumerate(examples)]
    header = ("annotation_id", "annotator", "choice", "id", "image", "lead_time")
    write_rows(root / "project-3-at-2024-05-01-10-00-1a2b3c4d.csv", [header, *rows])
    return [f"{split}/{n}.png" for n, split, _ in examples]


def label_studio_json(root, examples):
    def task(n, split, label):
        result = {"from_name": "animal", "type": "choices", "value": {"choices": [label]}}
        data = {"image": f"/data/local-files/?d=zoo/{split}/{n}.png"}
        return {"id": n + 1, "data": data, "annotations": [{"result": [result], "was_cancelled": False}]}

    (root / "project-3-at-2024-05-01-10-00-1a2b3c4d.json").write_text(json.dumps([task(*e) for e in examples]))
    return [f"{split}/{n}.png" for n, split, _ in examples]


def tiny_imagenet(root, examples):
    rows = [(f"{n}.png", label, 0, 0, 63, 63) for n, split, label in examples if split == "test"]
    write_rows(root / "val/val_annotations.txt", rows, "\t")
    save(Image.new("L", (4, 4), 255), root / "test/images/test_0.png")
    touch(root, "wnids.txt", "words.txt", *(f"train/{label}/{label}_boxes.txt" for *_, label in examples))
    return [f"train/{e[2]}/images/{e[0]}.png" if e[1] == "train" else f"val/images/{e[0]}.png" for e in examples]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "layout",
    [
        *(class_folders, wrapped_twice, splits_in_classes, labeled_and_test, corrected_class_folders, tiny_imagenet),
        *(hugging_face, hugging_face_lines, kaggle, roboflow, label_studio_csv, label_studio_json),
    ],
)
def test_a_random_data_set_reads_back_from_every_layout(tmp_path, layout, seed):
    generator = random.Random(f"{layout.__name__}{seed}")
    classes = generator.sample(NAMES, generator.randint(2, 5))
    parts = [(split, label) for split in ("train", "test") for label in classes for _ in range(generator.randint(2, 4))]
    examples = [(n, *part) for n, part in zip(generator.sample(range(250), len(parts)), parts, strict=True)]
    generator.shuffle(examples)
    for (n, *_), path in zip(examples, layout(tmp_path, examples), strict=True):
        save(Image.new("L", (4, 4), n), tmp_path / path)  # An image's grey level is its number.

    data = open_source(str(tmp_path))
    read = [
        (image[0, 0, 0], split, data.class_names[label])
        for split in ("train", "test")
        for image, label in zip(getattr(data, f"x_{split}"), getattr(data, f"y_{split}"), strict=True)
    ]
    assert sorted(read) == sorted(examples)
    assert set(data.class_names) == set(classes)
