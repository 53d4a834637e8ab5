import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from mixmatch_jax import UserError
from mixmatch_jax.tabular import TableModel
from mixmatch_jax.tabular.comparison.contest import Contest, Scored
from mixmatch_jax.tabular.comparison.verdict import Standings, verdict
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.scores import margins, score, scores_without_each_block
from mixmatch_jax.tabular.timeline import Timeline
from tests.helpers import flat, in_process


def study(folder, frame, *flags, name="run"):
    frame.to_csv(folder / f"{name}.csv", index=False)
    in_process("table", folder / f"{name}.csv", "--target=y", "--folds=2", "--workdir", folder / name, *flags)
    return json.loads((folder / name / "table.json").read_text())


def test_from_a_file_to_predictions(tmp_path, rng):
    frame = pd.DataFrame({"id": range(150), "x": rng.normal(size=150).round(1)})
    frame["y"] = np.where(frame.id % 4, np.where(frame.x > rng.normal(0, 0.5, 150), "=up", "down"), "")
    summary = study(tmp_path, frame)
    assert list(summary["folds"]) == ["constant", "boosting", "MLP", "mixup", "MixMatch"]
    assert summary["final"]["MLP"]["accuracy"]["value"] > 0.7
    assert "Not a feature: id" in summary["notes"][0]
    assert "duplicate" in summary["notes"][1]

    scored = pd.read_csv(tmp_path / "run/out_of_fold.csv").set_index("row")
    assert sorted(scored.index - 1) == list(np.flatnonzero(frame.y != ""))
    frame[["x"]].to_csv(tmp_path / "new.csv", index=False)
    in_process("predict", tmp_path / "run", tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    predicted, final = pd.read_csv(tmp_path / "out.csv"), scored[scored.fold == "final"]
    assert set(predicted.label) == {"'=up", "down"}
    np.testing.assert_allclose(
        predicted.confidence[final.index - 1], final.filter(like=summary["model"]).max(axis=1), atol=1e-5
    )
    with pytest.raises(UserError, match="another table or other flags"):
        study(tmp_path, frame, "--seed=1")


@pytest.mark.evidence
def test_noise_earns_no_gain_and_the_final_block_decides_nothing(tmp_path, rng):
    frame = pd.DataFrame({"day": range(240), "x": rng.normal(size=240), "y": rng.normal(size=240)})
    summary = study(tmp_path, frame, "--time=day", "--horizon=2")
    assert summary["verdict"][0].startswith("mixup did not help")
    assert summary["verdict"][1] == "In RMSE, no model clearly beats a constant guess."

    frame.loc[178:, ["x", "y"]] *= 5
    other = study(tmp_path, frame, "--time=day", "--horizon=2", name="other")
    assert (other["folds"], other["model"]) == (summary["folds"], summary["model"])
    assert other["final"] != summary["final"]
    np.testing.assert_array_equal(
        *(flat(TableModel.load(tmp_path / run / "model.npz").params) for run in ("run", "other"))
    )


@pytest.mark.parametrize(
    ("mlp", "mixup", "expected"),
    [
        (0.6, 0.9, "mixup helped"),
        (0.9, 0.6, "is higher than the plain"),
        (0.05, 0.5, "not clearly lower than a constant"),
    ],
)
def test_a_gain_is_claimed_only_over_both_the_mlp_and_a_constant(rng, mlp, mixup, expected):
    targets = rng.integers(0, 2, 400)
    right = {"constant": 0.5, "boosting": 0.5, "MLP": mlp, "mixup": mixup}
    predictions = {name: np.where(np.eye(2)[targets], chance, 1 - chance) for name, chance in right.items()}
    standings = Standings.of(Scored(np.arange(400), np.ones(400), np.arange(400) % 8, predictions, {}, []), targets)
    assert expected in verdict(standings, standings)[0]


def test_scores_agree_with_scikit_learn(rng):
    targets, probabilities = rng.integers(0, 3, 200), rng.dirichlet(np.ones(3), 200)
    scores = score(targets, probabilities, np.ones(200))
    assert scores["log-loss"] == pytest.approx(metrics.log_loss(targets, probabilities))
    assert scores["AUC"] == pytest.approx(metrics.roc_auc_score(targets, probabilities, multi_class="ovr"))
    assert score(np.array([0, 0, 0, 1]), np.tile([0.95, 0.05], (4, 1)), np.ones(4))[
        "calibration error"
    ] == pytest.approx(0.2)


def test_intervals_over_date_blocks_cover_the_truth_when_labels_overlap(rng):
    frame = pd.DataFrame({"day": range(600)})
    contest = Contest(Examples(frame, np.zeros(600), 0, timeline=Timeline.of(frame, "day", None, 20)), None, {})
    blocks, folds, covered = contest._blocks(np.arange(600)), np.ones(600), []
    assert np.bincount(blocks).min() >= 20
    for _ in range(40):
        targets = np.convolve(rng.normal(size=619), np.ones(20), "valid")
        up, down = (scores_without_each_block(targets, np.full(600, guess), folds, blocks) for guess in (1.0, -1.0))
        covered.append(abs((up - down)[:, 0].mean()) < margins(up, down)[0])
    assert np.mean(covered) > 0.8
