"""One flipped bit is caught, or changes nothing."""

import random
import shutil

import numpy as np
import pytest

from mixmatch_jax import UserError, load, train
from mixmatch_jax.distributed.compilation_cache import drop_damaged_programs
from mixmatch_jax.report import write_report
from mixmatch_jax.runs.checkpoints import Checkpoints
from mixmatch_jax.runs.manifest import Manifest
from mixmatch_jax.runs.metrics import metrics_are_intact
from mixmatch_jax.runs.result import Result
from mixmatch_jax.support.cache import cached
from mixmatch_jax.support.storage import as_path
from mixmatch_jax.tabular import MixupRegressor, TableModel
from tests.helpers import Perceptron, flat, flip_bit, metric_lines, small_config, snapshot


def run(workdir, steps):
    config = small_config(method="supervised", steps=steps, checkpoint_seconds=0)
    return train(config, workdir, model=Perceptron(), quiet=True)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    run(workdir := tmp_path_factory.mktemp("stored"), 10)
    return workdir


@pytest.fixture
def copy(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "copy")


def outcome(workdir, digits):
    """Returns the predictions, and then the weights and the metrics of a resumed run. A refusal gives None."""
    results = []
    for job in (
        lambda: load(workdir, model=Perceptron()).predict(digits.x_test[:9]),
        lambda: run(workdir, 15) and (flat(load(workdir, model=Perceptron()).ema_variables), metric_lines(workdir)),
    ):
        try:
            results.append(job())
        except UserError as error:
            results.append(None)
            assert str(workdir) in str(error)  # noqa: PT017
    return results


@pytest.mark.parametrize("count", [3, pytest.param(150, marks=pytest.mark.slow)])
def test_a_flipped_bit_anywhere_is_caught_or_changes_nothing(stored, copy, digits, tmp_path, count):
    expected, generator = outcome(copy, digits), random.Random(count)
    assert all(each is not None for each in expected)
    for number in range(count):
        workdir = shutil.copytree(stored, tmp_path / str(number))
        # Half of the flips go to the few files outside the checkpoints.
        files = [path for path in workdir.glob("**/*" if number % 2 else "*") if path.is_file() and path.stat().st_size]
        flip_bit(generator.choice(sorted(files)), generator)
        for found, wanted in zip(outcome(workdir, digits), expected, strict=True):
            if found is not None:
                np.testing.assert_equal(found, wanted)


def test_every_file_that_decides_a_result_has_its_checksum(copy):
    workdir, generator = as_path(copy), random.Random(0)
    manifest, shapes = Manifest.read(workdir), dict.fromkeys(("weights", "training"))

    def caught(path):
        if path.name.startswith("metrics"):
            return not metrics_are_intact(workdir)
        try:
            if path.name == "config.json":
                return Manifest.read(workdir) == manifest  # The bit may be in white space, or in the versions.
            Checkpoints(workdir).restore({item: None for item in shapes if item in path.parts})
        except UserError as error:
            return "damaged" in str(error) and "Cannot read" not in str(error)
        return False

    small = [copy / name for name in ("config.json", "metrics.jsonl", "metrics.checksum", "checkpoints/10/tally.json")]
    for path in [*small * 100, *filter(lambda path: path.is_file(), copy.glob("checkpoints/10/*/**/*"))]:
        contents = flip_bit(path, generator)
        assert caught(path), path
        path.write_bytes(contents)


def test_a_damaged_checkpoint_is_named_and_resuming_falls_back(copy, stored, capsys):
    flip_bit(max(copy.glob("checkpoints/10/weights/**/d/*"), key=lambda path: path.stat().st_size), random.Random(0))
    with pytest.raises(UserError, match="checkpoints/10 is damaged"):
        load(copy, model=Perceptron())
    run(copy, 10)
    assert "checkpoints/10 is damaged. Falling back to that of step 5." in capsys.readouterr().err
    np.testing.assert_array_equal(*(flat(load(each, model=Perceptron()).ema_variables) for each in (copy, stored)))


def test_with_no_good_checkpoint_nothing_is_touched(copy):
    for folder in copy.glob("checkpoints/*"):
        shutil.rmtree(folder / "weights")
    before = snapshot(copy / "checkpoints"), (copy / "metrics.jsonl").read_bytes()
    with pytest.raises(UserError, match=r"is damaged.*No earlier one is left"):
        run(copy, 15)
    assert (snapshot(copy / "checkpoints"), (copy / "metrics.jsonl").read_bytes()) == before


def test_the_report_marks_an_edited_log(copy):
    (copy / "metrics.jsonl").write_text(
        (copy / "metrics.jsonl").read_text().replace('"test_error": ', '"test_error": 1')
    )
    assert "damaged or edited: copy" in write_report([copy], copy / "report.html")


def test_a_table_model_with_a_flipped_bit_is_refused_or_predicts_the_same(tmp_path, rng):
    inputs, path, generator = rng.normal(size=(20, 2)), tmp_path / "model.npz", random.Random(0)
    model = MixupRegressor(hidden_width=4, epochs=2, alpha=0).fit(inputs, inputs[:, 0])
    model.model_.save(path)
    refusals = []
    for _ in range(300):
        contents = flip_bit(path, generator)
        try:
            np.testing.assert_array_equal(TableModel.load(path).predict(inputs), model.predict(inputs))
        except UserError as error:
            refusals.append(str(error))
        path.write_bytes(contents)
    assert len(refusals) > 150
    assert all("is damaged" in refusal for refusal in refusals)


def test_a_damaged_or_stale_cache_is_made_again(tmp_path):
    built = []

    def total(version):
        def build(folder):
            built.append(version)
            np.save(folder / "numbers.npy", np.arange(1000))

        return cached(tmp_path / "entry", build, lambda folder: np.load(folder / "numbers.npy").sum(), version)

    assert total("a") == total("a") == total("b") == 499_500
    flip_bit(tmp_path / "entry/numbers.npy", random.Random(0))
    assert (total("b"), built) == (499_500, ["a", "b", "b"])


def test_a_damaged_or_half_written_program_is_dropped(tmp_path):
    for name in ("whole-cache", "whole-atime", "flipped-cache", "flipped-atime", "cut-cache"):
        (tmp_path / name).write_bytes(b"a program")
    drop_damaged_programs(tmp_path, only_new=True)
    flip_bit(tmp_path / "flipped-cache", random.Random(0))
    drop_damaged_programs(tmp_path)
    assert [path.name for path in tmp_path.glob("*-cache")] == ["whole-cache"]


def test_a_changed_result_is_never_shown(copy):
    assert Result.read(copy).steps == 10
    (copy / "result.json").write_text((copy / "result.json").read_text().replace('"steps": 10', '"steps": 11'))
    with pytest.raises(UserError, match=r"result\.json is damaged"):
        Result.read(copy)
