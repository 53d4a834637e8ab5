import json

import numpy as np
import pandas as pd
import pytest
from etils import epath
from scipy import stats
from sklearn import metrics

from mixmatch_jax import UserError
from mixmatch_jax.tabular import TableModel
from mixmatch_jax.tabular.comparison.contest import Contest, Scored
from mixmatch_jax.tabular.comparison.study import Study
from mixmatch_jax.tabular.comparison.verdict import Standings, verdict
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.scores import margins, score, scores_without_each_block
from mixmatch_jax.tabular.timeline import Timeline
from tests.helpers import in_process


def study(folder, frame, *flags, name="run"):
    frame.to_csv(folder / f"{name}.csv", index=False)
    in_process("table", folder / f"{name}.csv", "--target=y", "--folds=2", "--workdir", folder / name, *flags)
    return json.loads((folder / name / "table.json").read_text())


def test_from_a_file_to_predictions(tmp_path, rng):
    frame = pd.DataFrame({"id": range(150), "x": rng.normal(size=150).round(1)})
    frame["y"] = np.where(frame.id % 4, np.where(frame.x > rng.normal(0, 0.5, 150), "=up", "down"), "")
    summary = study(tmp_path, frame)
    assert list(summary["folds"]) == ["constant", "linear", "boosting", "MLP", "mixup", "MixMatch"]
    assert summary["final"]["MLP"]["accuracy"]["value"] > 0.7
    assert "Not a feature: id" in summary["notes"][0]
    scored = pd.read_csv(tmp_path / "run/out_of_fold.csv").set_index("row")
    assert sorted(scored.index - 1) == list(np.flatnonzero(frame.y != ""))

    (tmp_path / "new.csv").write_text("id,x,remark\n007,2,a\n,,\n\n=1,-2,b\n")
    for _ in range(2):  # Predictions replace their own kind.
        in_process("predict", tmp_path / "run", tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    partly = pd.DataFrame({"x": [0.0, 1.0, 2.0], "y": ["down", "", ""]})
    partly.to_csv(tmp_path / "partly.csv", index=False)
    for _ in range(2):
        in_process("predict", tmp_path / "run", tmp_path / "partly.csv", "--to_label=5", "--out", tmp_path / "next.csv")
    assert sorted(pd.read_csv(tmp_path / "next.csv").input.str[-2:]) == [":2", ":3"]
    predicted = pd.read_csv(tmp_path / "out.csv")
    assert list(predicted) == ["input", "label", "confidence", "id", "p_=up", "p_down"]
    assert predicted.input.str[-2:].tolist() == [":1", ":4"]
    assert predicted[["label", "id"]].to_numpy().tolist() == [["'=up", "007"], ["down", "'=1"]]
    np.testing.assert_allclose(
        predicted.iloc[:, -2:],
        TableModel.load(tmp_path / "run/model.npz").predict(pd.DataFrame({"x": [2, -2]})),
        atol=1e-6,
    )
    with pytest.raises(UserError, match="another table or other flags"):
        study(tmp_path, frame, "--seed=1")


@pytest.mark.evidence
def test_noise_earns_no_gain_and_the_final_block_decides_nothing(tmp_path, rng):
    frame = pd.DataFrame({"day": range(240), "x": rng.normal(size=240), "y": rng.normal(size=240)})
    summary = study(tmp_path, frame, "--time=day", "--horizon=2")
    assert summary["verdict"][0].startswith("mixup did not help")
    assert summary["verdict"][1].startswith("In RMSE, no model clearly beats a constant guess")

    frame.loc[178:, ["x", "y"]] *= 5
    other = study(tmp_path, frame, "--time=day", "--horizon=2", name="other")
    assert (other["folds"], other["model"]) == (summary["folds"], summary["model"])
    assert other["final"] != summary["final"]


@pytest.mark.evidence
def test_the_saved_model_knows_the_newest_rows_and_refuses_other_units(tmp_path, rng):
    frame = pd.DataFrame({"date": pd.bdate_range("2020-01-01", periods=1400), "a": rng.normal(size=1400)})
    frame = frame.assign(b=rng.normal(size=1400), is_new=(frame.index >= 1040) & (rng.random(1400) < 0.8))
    frame["y"] = np.int32(3 * frame.a + 8 * frame.is_new * frame.b + rng.logistic(size=1400) > 0)
    frame["product"] = np.where(frame.pop("is_new"), "new", "old")
    summary = study(tmp_path, frame[:1200].assign(y=frame.y[:1195]), "--time=date", "--horizon=1")
    assert "MixMatch" not in summary["folds"]
    assert summary["verdict"][0].startswith("No verdict on MixMatch: no fold trains on an unlabelled row")

    def predicted(rows, *flags):
        rows.to_csv(tmp_path / "next.csv", index=False)
        in_process("predict", tmp_path / "run", tmp_path / "next.csv", "--out", tmp_path / "out.csv", *flags)
        return pd.read_csv(tmp_path / "out.csv")

    out = predicted(later := frame[1200:].reset_index(drop=True))
    assert (out.label == later.y).mean() > 0.82
    assert list(pd.to_datetime(out.date)) == list(later.date)
    for name, column in (("a", 100 * later.a), ("b", later.b / 100), ("product", "tier 1")):
        with pytest.raises(UserError, match=f"The column '{name}' (seems to be in other units|has unseen)"):
            predicted(later.assign(**{name: column}))
        assert len(predicted(later.assign(**{name: column}), "--shifted", name)) == 200


@pytest.mark.evidence
def test_recurring_customers_with_random_labels_score_as_chance(tmp_path, rng):
    customers = np.repeat(np.arange(120), 5)
    frame = pd.DataFrame(rng.normal(size=(120, 6))[customers] + rng.normal(0, 0.1, (600, 6))).add_prefix("x")
    summary = study(tmp_path, frame.assign(customer_id=customers, y=rng.integers(2, size=120)[customers]))
    assert abs(summary["folds"]["mixup"]["AUC"]["value"] - 0.5) < 0.15
    assert not any("helped" in sentence for sentence in summary["verdict"])


def test_minus_one_beside_0_and_1_needs_a_word(tmp_path):
    (path := epath.Path(tmp_path / "a.csv")).write_text("x,y\n1,-1\n2,0\n3,1\n4,\n")
    with pytest.raises(UserError, match="--minus_one class or --minus_one unlabeled"):
        Study(target="y").read(path)
    readings = (Study(target="y", minus_one=word).read(path).examples.targets for word in ("class", "unlabeled"))
    assert list(map(list, readings)) == [[0, 1, 2, -1], [-1, 0, 1, -1]]


def test_a_panel_is_ranked_within_each_date_and_a_better_baseline_is_named(rng):
    dates, rows = np.arange(400) // 10, np.arange(400)
    targets = (market := 10 * rng.normal(size=40)[dates]) + rng.normal(size=400)
    predictions = {"constant": np.zeros(400), "linear": targets, "MLP": market + rng.normal(size=400)}
    standings = Standings.of(Scored(rows, np.ones(400), dates // 5, predictions, [], dates), targets)
    by_date = [stats.spearmanr(targets[dates == n], predictions["MLP"][dates == n]).statistic for n in range(40)]
    within = [scores["rank correlation within dates"] for scores in standings.scores.values()]
    assert within == pytest.approx([0, 1, np.mean(by_date)])
    assert standings.differences("linear")["rank correlation within dates"][1] > 0
    assert verdict(standings, standings, {}) == ["The linear model beats every network here."]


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
    standings = Standings.of(Scored(np.arange(400), np.ones(400), np.arange(400) % 8, predictions, []), targets)
    assert expected in verdict(standings, standings, {})[0]
    assert verdict(standings, standings, {"mixup": "why"})[0] == "No verdict on mixup: why."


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
