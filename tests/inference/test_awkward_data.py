"""Data that was once read in one way for training and in another afterwards."""

import json
import os
import runpy

import jax
import numpy as np
import pytest
from PIL import Image

from mixmatch_jax import Dataset, UserError, configure, load, train
from tests.helpers import flags, in_process
from tests.pictures import picture, save, write_folder

QUICK = dict(network="perceptron", method="supervised", steps=100, batch_size=16, devices=1, shift=0)


def test_a_no_data_pixel_costs_nothing_and_other_units_are_refused(digits, tmp_path):
    spoiled = digits.x_train.copy()
    spoiled[0, 0, 0] = -9999
    parts = dict(x_test=digits.x_test[100:], y_test=digits.y_test[100:], x_val=digits.x_test[:100])
    data = Dataset.from_arrays(spoiled, digits.y_train, **parts, y_val=digits.y_test[:100])
    result = train(configure("scratch", **QUICK | dict(steps=500)), tmp_path / "run", data=data, quiet=True)
    assert max(result.test_error, result.validation_error) < 8
    assert result.validation_examples == 100
    for top in (1, 255):
        images, path = digits.x_test * top / 16, tmp_path / f"{top}.npz"
        np.savez(path, x_train=images, y_train=digits.y_test, x_test=images, y_test=digits.y_test)
        for command in (("eval", tmp_path / "run", "--data", path), ("predict", tmp_path / "run", path)):
            with pytest.raises(UserError, match=f"from 0 to {top}, but the training values from 0 to 16"):
                in_process(*command)


def test_odd_names_give_one_figure_and_a_report(tmp_path, capsys):
    write_folder(tmp_path / "data", ("-1", "0", "1"))
    save(picture(777, "green"), tmp_path / "data/test/-1" / os.fsdecode(b"caf\xe9.png"))
    in_process("train", "scratch", *flags(data=tmp_path / "data", workdir=tmp_path / "run", **QUICK))
    assert "6 labelled examples of 3 classes" in capsys.readouterr().err
    run, reported = load(tmp_path / "run"), json.loads((tmp_path / "run/result.json").read_text())["test_error"]
    assert reported == run.test_error() == run.test_error(str(tmp_path / "data")) == pytest.approx(100 / 13)
    in_process("report", tmp_path / "run", "--out", tmp_path / "report.html")
    assert "test/-1/caf" in (tmp_path / "report.html").read_text()


def test_an_export_reads_deep_and_transparent_files_as_predict_does(tmp_path):
    def twelve_bits(seed, color):
        return Image.fromarray(np.asarray(picture(seed, color).convert("L"), np.uint16) * 16)

    for seed, color in enumerate(("red", "green") * 3):
        save(twelve_bits(seed, color), tmp_path / f"data/{color}/{seed}.png")
    train(configure("scratch", data=tmp_path / "data", **QUICK | dict(steps=5)), tmp_path / "run", quiet=True)
    (run := load(tmp_path / "run")).export(tmp_path)
    (faded := picture(8, size=(50, 30))).putalpha(60)
    paths = [save(twelve_bits(7, "green"), tmp_path / "deep.png"), save(faded, tmp_path / "faded.png")]

    read_image, details = runpy.run_path(tmp_path / "pixels.py")["read_image"], (tmp_path / "model.json").read_text()
    model = jax.export.deserialize(bytearray((tmp_path / "model.jaxexport").read_bytes()))
    images = np.stack([read_image(path, json.loads(details)) for path in paths])
    np.testing.assert_allclose(model.call(images), run.predict_files(paths), atol=1e-5)
    assert "mixmatch_jax" not in (tmp_path / "pixels.py").read_text()
