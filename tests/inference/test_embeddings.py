"""From a file of vectors to an estimate, calibrated predictions and more labels, through the commands."""

import csv
import json
import re
import shutil
import signal
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mixmatch_jax import UserError, configure, load, train
from mixmatch_jax.data import open_source
from mixmatch_jax.training import cross_validation
from mixmatch_jax.training.interrupts import Interrupted
from tests.helpers import ROOT, flags, in_process

QUICK = dict(steps=150, filters=32, batch_size=16, devices=1)
NAMES = np.array(["<i>ant", "bee", "cod", "stranger"])


def vectors(classes, seed):
    """Clusters far from the origin, at many lengths."""
    rng = np.random.default_rng(seed)
    points = 0.1 + np.eye(48)[classes] + rng.normal(0, 0.15, (len(classes), 48))
    return np.float32(points * rng.uniform(1, 3, (len(classes), 1)))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, labeled = tmp_path_factory.mktemp("vectors"), np.repeat([0, 1, 2], 8)
    labels = NAMES[np.where(np.arange(24) == 5, 1, labeled)]  # One is wrong.
    pool = vectors(np.repeat(np.arange(4), [400, 40, 20, 100]), 1)
    np.savez(home / "pool.npz", x_train=vectors(labeled, 0), y_train=labels, x_unlabeled=pool)
    in_process("train", *flags(data=home / "pool.npz", workdir=home / "run", **QUICK))
    return home


def test_a_file_of_vectors_needs_no_flags_and_gets_an_estimate(home, capsys):
    config, result = load(home / "run").config, json.loads((home / "run/result.json").read_text())
    assert (config.preset, config.scaling, config.method.alignment, config.method.guess_alone) == (
        "embeddings",
        "unit",
        0,
        False,
    )
    low, high = result["estimated_error_interval"]
    assert (
        low < 100 / 27 <= result["estimated_error"] + 1e-9 < high < 40
    )  # The wrong label is one of nine in its class.
    assert result["held_out_labels"] == 24
    in_process("eval", home / "run")
    assert f"against {result['baseline_error']:.1f}% for logistic regression" in capsys.readouterr().out


def test_the_skewed_pool_is_learned_and_strangers_get_less_confidence(home):
    classes = np.repeat(np.arange(4), 100)
    probabilities = load(home / "run").predict(vectors(classes, 2))
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    assert (probabilities.argmax(1) == classes)[:300].mean() > 0.95
    assert roc_auc_score(classes < 3, probabilities.max(1)) > 0.85


def test_the_command_the_export_and_python_predict_alike(home, tmp_path):
    np.savez(tmp_path / "new.npz", inputs := vectors(np.arange(4), 3))
    in_process("predict", home / "run", tmp_path / "new.npz", "--out", tmp_path / "p.csv")
    written = [[row[f"p_{name}"] for name in NAMES[:3]] for row in csv.DictReader((tmp_path / "p.csv").open())]
    (run := load(home / "run")).export(tmp_path)
    exported = jax.export.deserialize(bytearray((tmp_path / "model.jaxexport").read_bytes()))
    for probabilities in (np.float32(written), exported.call(inputs)):
        np.testing.assert_allclose(probabilities, run.predict(inputs), atol=1e-4)


def test_the_report_lists_the_wrong_label_first_and_each_recall(home):
    in_process("report", home / "run", "--out", home / "report.html")
    page = (home / "report.html").read_text()
    assert page.split("Labels most likely to be wrong")[1].split("<small>")[1].startswith("x_train[5]<")
    assert "<tr><td>bee</td><td>9</td><td>89%</td>" in page
    assert "<i>ant" not in page


def test_no_fold_trains_on_its_own_labels(tmp_path, rng):
    np.savez(tmp_path / "noise.npz", x_train=rng.normal(size=(120, 48)), y_train=np.arange(120) % 2)
    result = train(configure(data=tmp_path / "noise.npz", **QUICK), tmp_path / "run", quiet=True)
    assert result.estimated_error_interval[0] < 50 < result.estimated_error_interval[1]


def test_an_interrupted_estimate_is_made_at_the_next_start_and_then_kept(home, tmp_path, monkeypatch):
    def folds_then_ctrl_c(*arguments, folds=cross_validation._folds):
        for fold in folds(*arguments):
            yield fold
            signal.raise_signal(signal.SIGTERM)

    config = configure(data=home / "pool.npz", **QUICK)
    monkeypatch.setattr(cross_validation, "_folds", folds_then_ctrl_c)
    with pytest.raises(Interrupted, match="step 150"):
        train(config, tmp_path, quiet=True)
    monkeypatch.undo()
    first = train(config, tmp_path, quiet=True)
    monkeypatch.delattr(cross_validation, "_folds")
    expected = json.loads((home / "run/result.json").read_text())["calibration"]
    assert train(config, tmp_path, quiet=True).calibration == first.calibration == pytest.approx(expected)


def test_a_damaged_linear_model_is_named(home, tmp_path):
    shutil.copytree(home / "run", tmp_path, dirs_exist_ok=True)
    contents = bytearray((tmp_path / "linear.npz").read_bytes())
    contents[len(contents) // 2] ^= 1
    (tmp_path / "linear.npz").write_bytes(contents)
    with pytest.raises(UserError, match=r"linear\.npz is lost"):
        load(tmp_path)


def test_a_round_of_labels_finds_the_class_without_any_and_is_read_back(home, tmp_path):
    data, labels = shutil.copy(home / "pool.npz", tmp_path), tmp_path / "pool.labels.csv"
    in_process("predict", home / "run", data, "--to_label=4", "--out", labels)
    header, *rows = labels.read_text().splitlines()
    asked = [int(row.split("x_unlabeled[")[1].split("]")[0]) for row in rows]
    assert max(asked) >= 460
    filled = [row.replace(",,", ",Eel," if at >= 460 else ",BEE,") for row, at in zip(rows, asked, strict=True)]
    labels.write_text("\n".join([header, *filled]).replace(",", ";"))
    dataset = open_source(data)
    assert [dataset.class_names[dataset.y_train[24 + at]] for at in asked] == [
        "Eel" if at >= 460 else "bee" for at in asked
    ]
    in_process("predict", home / "run", data, "--to_label=1000", "--out", labels)
    assert (
        len({line.split(";")[0] for line in labels.read_text().splitlines()})
        == len(labels.read_text().splitlines())
        == 561
    )


def test_a_label_file_beside_arrays_is_read_whole_or_refused(tmp_path):
    def with_rows(*rows):
        (tmp_path / "q.labels.csv").write_text("\n".join(["input,label", *rows]))
        return open_source(str(tmp_path / "q.npz"))

    np.savez(tmp_path / "q.npz", x_train=np.eye(4), y_train=["007", "012", "unlabeled", "unlabeled"])
    dataset = with_rows("x_train[2],7", "x_train[3],cat", "q.npz:x_test[0],")
    assert (dataset.class_names, dataset.y_train.tolist()) == (("007", "012", "cat"), [0, 1, 0, 2])
    assert dataset.notes == ("Labels from q.labels.csv: 2. Only it has the classes cat.",)
    for row, message in (("other.npz:x_train[3],7", r"names other\.npz"), ("2,7", r"as in x_train\[12\]")):
        with pytest.raises(UserError, match=message):
            with_rows(row)


def test_an_estimate_says_how_many_classes_it_leaves_out(tmp_path):
    np.savez(tmp_path / "few.npz", x_train=vectors(classes := np.array([0, 0, 1, 1, 2]), 0), y_train=classes)
    result = train(configure(data=tmp_path / "few.npz", **QUICK | dict(steps=5)), tmp_path / "run", quiet=True)
    assert "over 4 labels, with every class counting equally, but for 1 with" in result.describe()[0]


@pytest.mark.evidence
def test_the_text_example_runs(tmp_path, monkeypatch):
    classes = np.arange(300) % 3
    encoder = SimpleNamespace(encode=lambda texts: vectors(np.int32(texts), 0))
    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=lambda _: encoder))
    monkeypatch.chdir(tmp_path)
    code, commands = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/embeddings.md").read_text(), re.DOTALL)
    exec(code, dict(questions=classes, intents=[*NAMES[classes[:12]], *["unlabeled"] * 288]))
    for line in commands.splitlines():
        in_process(*line.split()[1:])
    assert (
        np.mean([row["label"] for row in csv.DictReader((tmp_path / "predictions.csv").open())] == NAMES[classes])
        > 0.95
    )
    assert (tmp_path / "questions.labels.csv").read_text().count("questions.npz:x_train[") == 20
