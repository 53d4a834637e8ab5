"""From a folder to predictions and an exported model, through the commands."""

import csv
import json
import random
import re
import shlex
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

from mixmatch_jax import UserError, configure, load, train
from mixmatch_jax.data import open_source
from mixmatch_jax.training.frozen_features import FeatureExtractor
from tests.helpers import ROOT, flags, flat, flip_bit, in_process, python
from tests.pictures import WAYS, picture, save, write_folder, write_tiny_dinov2

CLASSES = ("=cmd()", "<b>green", "blé")
QUICK = dict(steps=60, batch_size=8, devices=1, filters=16, image_size=16)


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("own")
    write_folder(home / "photos", CLASSES)
    save(picture(777, "green"), home / "photos/test/blé/<i>wrong.png")
    backbone = write_tiny_dinov2(home / "weights")
    in_process("train", *flags(data=home / "photos", backbone=backbone, workdir=home / "run", **QUICK))
    backbone.rename(home / "moved")  # A run keeps its own copy.
    return home


@pytest.fixture(scope="module")
def run(home):
    return load(home / "run")


def test_predicting_the_test_folder_gives_the_reported_error(home, run):
    in_process("predict", home / "run", home / "photos/test", "--out", home / "test.csv")
    rows = rows_of(home / "test.csv")
    assert list(rows[0]) == ["input", "label", "confidence", *(f"p_{name}" for name in sorted(CLASSES))]
    assert {row["label"] for row in rows} == {"'=cmd()", "<b>green", "blé"}
    wrong = [row["label"].lstrip("'") != row["input"].split("/")[-2] for row in rows]
    reported = json.loads((home / "run/result.json").read_text())["test_error"]
    assert reported == pytest.approx(100 * np.mean(wrong)) == pytest.approx(100 / 13)
    assert reported == run.test_error() == run.test_error(str(home / "photos/test"))


def test_images_that_were_trained_on_are_never_scored(home, run, tmp_path):
    for part in ("train", "test"):
        shutil.copytree(home / "photos" / part, tmp_path, dirs_exist_ok=True)
    assert run.test_error(str(tmp_path)) == run.test_error()
    with pytest.raises(UserError, match="trained on every labelled image"):
        run.test_error(str(home / "photos/train"))


def test_features_are_computed_once(home, tmp_path, monkeypatch):
    monkeypatch.delattr(FeatureExtractor, "compute")
    shutil.copytree(home / "photos", tmp_path / "photos")
    (tmp_path / "photos/unlabeled/2.png").rename(tmp_path / "photos/train/=cmd()/2.png")
    config = configure(data=tmp_path / "photos", backbone=home / "moved", method="supervised", **QUICK)
    assert train(config, tmp_path / "run", quiet=True).test_error < 20


def test_one_picture_gets_one_prediction_however_it_was_saved(run, tmp_path):
    for mode in ("RGB", "L"):
        original = picture(500, size=(60, 40)).convert(mode)
        ways = {name: way(original) for name, way in WAYS.items() if ("grey" in name) == (mode == "L")}
        probabilities = run.predict_files([save(image, tmp_path / name, **how) for name, (image, how) in ways.items()])
        assert len(set(probabilities.argmax(1))) == 1
        assert np.ptp(probabilities, axis=0).max() < 0.05


def test_arrays_stream_and_a_broken_file_loses_nothing(home, run, tmp_path, rng):
    images = rng.integers(0, 256, (1100, 16, 16, 3), np.uint8)
    np.savez_compressed(tmp_path / "new.npz", anything=images)
    (tmp_path / "broken.jpg").touch()
    with pytest.raises(UserError, match="Could not read the 1 files"):
        in_process("predict", home / "run", tmp_path / "broken.jpg", tmp_path / "new.npz", "--out", tmp_path / "p.csv")
    rows = rows_of(tmp_path / "p.csv")
    assert rows[-1]["input"].endswith("new.npz:anything[1099]")
    np.testing.assert_allclose([float(row["confidence"]) for row in rows], run.predict(images).max(1), atol=1e-5)


def test_each_round_of_labelling_adds_new_images_to_the_label_file_and_trains_on_them(home, tmp_path, monkeypatch):
    shutil.copytree(home / "photos", tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    save(Image.blend(picture(1, "red"), picture(1, "green"), 0.5), tmp_path / "photos/unlabeled/between.png")
    in_process("train", *flags(data="photos", backbone=home / "moved", workdir="run", folds=0, **QUICK))
    in_process("predict", "run", "photos/unlabeled", "--to_label=3", "--out=photos/labels.csv")
    first = rows_of(path := tmp_path / "photos/labels.csv")
    assert "photos/unlabeled/between.png" in [row["input"] for row in first]
    assert {row["label"] for row in first} == {""}
    with pytest.raises(UserError, match="may hold your own work"):
        in_process("predict", "run", "photos/unlabeled", "--out", path)

    path.write_text(filled := path.read_text().replace(".png,,", ".png,blé,", 2))
    in_process("predict", "run", "photos", "--to_label=1000", "--out=photos/labels.csv")
    in_process("predict", "run", "photos", "--to_label=1000", "--out=elsewhere.csv")
    unlabeled = sorted(f"photos/unlabeled/{each.name}" for each in (tmp_path / "photos/unlabeled").iterdir())
    assert path.read_text().startswith(filled)
    assert sorted(row["input"] for row in rows_of(path)) == unlabeled
    assert {row["input"] for row in rows_of("elsewhere.csv")} == set(unlabeled) - {row["input"] for row in first[:2]}
    assert (open_source("photos", image_size=16).y_train == -1).sum() == len(unlabeled) - 2


def test_the_exported_model_needs_only_jax(home, run, tmp_path):
    in_process("export", home / "run", "--out", tmp_path / "exported")
    paths = [save(picture(seed, size=(50, 30)), tmp_path / f"{seed}.png") for seed in range(3)]
    script = """
import json, pathlib, sys, jax, numpy as np, PIL.Image
model = jax.export.deserialize(bytearray(pathlib.Path("exported/model.jaxexport").read_bytes()))
images = np.stack([PIL.Image.open(f"{seed}.png") for seed in range(3)])
print(json.dumps([model.call(images).tolist(), model.call(images[:1, :16, :16]).tolist()]))
assert not {"mixmatch_jax", "flax"} & sys.modules.keys()
"""
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    resized, as_trained = json.loads(done.stdout)
    np.testing.assert_allclose(resized, run.predict_files(paths), atol=0.01)
    np.testing.assert_allclose(as_trained, run.predict(np.asarray(Image.open(paths[0]))[None, :16, :16]), atol=1e-5)
    assert json.loads((tmp_path / "exported/model.json").read_text())["class_names"] == list(run.class_names)


def test_an_export_names_no_path_and_replaces_only_an_export(run, tmp_path):
    run.export(tmp_path)
    run.export(tmp_path)
    assert not re.search(rb"\.py\b|site-packages", (tmp_path / "model.jaxexport").read_bytes())
    assert "6 months newer" in json.loads((tmp_path / "model.json").read_text())["loads_with"]
    (tmp_path / "model.json").write_text('{"mine": 1}')
    with pytest.raises(UserError, match="may hold your own work"):
        run.export(tmp_path)


def test_other_weights_make_another_run_and_a_damaged_copy_is_named(home, tmp_path):
    for name in ("run", "moved"):
        shutil.copytree(home / name, tmp_path / name)
    config = configure(data=home / "photos", backbone=tmp_path / "moved", **QUICK | dict(steps=1))
    train(config, tmp_path / "new", quiet=True)
    for folder in ("moved", "run/backbone"):
        flip_bit(tmp_path / folder / "model.safetensors", random.Random(0))
    with pytest.raises(UserError, match=r"the weights in .* have changed"):
        train(config, tmp_path / "new", quiet=True)
    with pytest.raises(UserError, match="backbone is damaged"):
        load(tmp_path / "run")


def test_damaged_features_are_computed_again(home, run, tmp_path, monkeypatch):
    monkeypatch.setattr(run.encoder, "_path", path := tmp_path / "features.sqlite")
    images = np.stack([picture(seed, size=(16, 16)) for seed in range(3)])
    expected = run.encoder.features(images, keep=True)
    whole = path.read_bytes()
    for damaged in (whole.replace(expected[1].tobytes(), expected[2].tobytes()), b"garbage" + whole):
        path.write_bytes(damaged)
        np.testing.assert_allclose(run.encoder.features(images, keep=True), expected, atol=1e-5)


def test_the_report_shows_mistakes_and_names_stay_text(home):
    in_process("report", home / "run", "--out", home / "report.html")
    page = (home / "report.html").read_text()
    assert all(text in page for text in ("Confusion matrix", "as &lt;b&gt;green", "test/blé/&lt;i&gt;wrong.png"))
    assert not re.search("<b>green|<i>wrong|shortened", page)


@pytest.mark.evidence
def test_fine_tuning_moves_the_backbone_slowly_from_its_weights(home, run, tmp_path):
    config = configure(data=home / "photos", backbone=home / "moved", fine_tune=True, **QUICK)
    result, tuned = train(config, tmp_path, quiet=True), load(tmp_path)
    assert result.test_error == tuned.test_error() < 20
    moved = np.abs(flat(tuned.live_variables["params"]["backbone"]) - flat(run.encoder.params)).max()
    assert 0 < moved < 3 * config.steps * config.learning_rate * config.backbone_rate
    assert tuned.config.flip


@pytest.mark.evidence
def test_the_tutorial_runs(tmp_path, monkeypatch):
    write_folder(tmp_path / "photos", ("cat", "dog", "fox"))
    shutil.copytree(tmp_path / "photos/test", tmp_path / "new_photos")
    write_tiny_dinov2(tmp_path / "facebook/dinov2-small")  # A folder of that name comes before the hub.
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/own_images.md").read_text(), re.DOTALL)
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for program, command, *arguments in (
            shlex.split(line, comments=True) for line in code.splitlines() if language == "sh"
        ):
            if program == "mixmatch":
                in_process(command, *arguments, *flags(**QUICK) * (command == "train"))

    assert all(row["label"] == row["input"].split("/")[-2] for row in rows_of("predictions.csv"))
    assert names["answer"] == "cat"
    assert names["result"].test_error < 20
    exported = jax.export.deserialize(bytearray((tmp_path / "exported_digits/model.jaxexport").read_bytes()))
    np.testing.assert_allclose(
        exported.call(np.float32(names["images"][:5, ..., None])), names["probabilities"], atol=1e-4
    )
    assert load("runs/scratch").test_error() < 20
    load("runs/scratch").export("from_scratch")
    exported = jax.export.deserialize(bytearray((tmp_path / "from_scratch/model.jaxexport").read_bytes()))
    images = np.stack([picture(seed, size=(16, 16)) for seed in range(3)])
    np.testing.assert_allclose(exported.call(images), load("runs/scratch").predict(images), atol=1e-4)
