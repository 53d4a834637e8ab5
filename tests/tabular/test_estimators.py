import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from mixmatch_jax import UserError
from mixmatch_jax.tabular import (
    MixMatchClassifier,
    MixupClassifier,
    MixupRegressor,
    PurgedWalkForward,
    TableModel,
    fitting,
)
from mixmatch_jax.tabular.features.encoding import Encoding
from tests.helpers import flat

SMALL = dict(hidden_width=16, hidden_layers=1, batch_size=32, learning_rate=0.02)
IN_TIME = dict(time="date", horizon=5, **SMALL)


def table(count=300, seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=count), "x": generator.normal(size=count)})
    frame["kind"] = generator.choice(["a", "b", None], count)
    values = frame.x + 2 * (frame.kind == "a")
    frame["gappy"] = pd.array(np.where(generator.random(count) < 0.3, None, generator.integers(0, 5, count)), "Int64")
    return frame, np.where(values > 0.7, "up", "down"), values.to_numpy()


def passes_the_checks(estimator, **expected):
    expected["check_sample_weight_equivalence_on_dense_data"] = "Weights act through random sampling."
    expected["check_sample_weight_equivalence_on_sparse_data"] = "Likewise."
    results = check_estimator(estimator, expected_failed_checks=expected, on_skip=None)
    return sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.evidence
@pytest.mark.parametrize("kind", [MixupClassifier, MixupRegressor, MixMatchClassifier])
def test_scikit_learns_checks(kind):
    reason = "-1 marks an unlabelled row, as in scikit-learn's own semi-supervised estimators, which it exempts."
    assert passes_the_checks(kind(), **dict(check_classifiers_classes=reason) if kind is MixMatchClassifier else {})


def test_text_and_gaps_in_a_pipeline_and_a_search():
    frame, labels, _ = table()
    pipeline = make_pipeline(FunctionTransformer(), MixupClassifier(epochs=10, **IN_TIME))
    folds = PurgedWalkForward(2, time="date", horizon=5)
    search = GridSearchCV(pipeline, {"mixupclassifier__alpha": [0, 1]}, cv=folds).fit(frame, labels)
    new, new_labels, _ = table(seed=1)
    assert search.score(new[["kind", "gappy", "x"]], new_labels) > 0.9
    assert search.predict(new.assign(kind="never seen", x=1e30)).shape == (300,)


def test_only_training_rows_shape_the_model():
    frame, labels, _ = table()
    train, test = next(PurgedWalkForward(2, time="date", horizon=5).split(frame))

    def fitted(changed_rows):
        changed, other_labels = frame.copy(), labels.copy()
        changed.loc[changed_rows, ["x", "kind"]], other_labels[changed_rows] = [99.0, "z"], "down"
        search = GridSearchCV(MixupClassifier(**IN_TIME), {}, cv=[(train, test)], refit=False, scoring=keep)
        search.fit(changed, other_labels)
        return models[-1].encoding, flat(models[-1].params).tobytes()

    models = []

    def keep(estimator, *_):
        return models.append(estimator.model_) or 0

    assert fitted([]) == fitted(np.arange(train.max() + 1, 300))
    assert fitted([])[1] != fitted(train[:1])[1]


def test_inner_validation_is_purged_for_labelled_and_unlabelled_rows(monkeypatch):
    frame, labels, _ = table()
    fit, seen = Encoding.fit, []
    monkeypatch.setattr(Encoding, "fit", lambda rows, *rest: seen.append(rows.index) or fit(rows, *rest))
    partly = np.where(np.arange(300) % 3, None, labels)
    model = MixMatchClassifier(alpha=[0.75], embargo=2, **IN_TIME).fit(frame, partly)
    assert [list(rows) for rows in seen] == [list(range(300)), list(range(255 - 5 - 2))]
    assert list(model.validation_losses_) == [0, 0.75]
    assert model.alpha_ == min(model.validation_losses_, key=model.validation_losses_.get)
    assert model.score(frame, partly) > 0.85


def test_folds_of_different_sizes_share_one_program():
    MixupClassifier(**IN_TIME).fit(*table()[:2])
    before = fitting._compiled.cache_info().misses
    for count in (207, 501):
        MixupClassifier(**IN_TIME | dict(window=30, alpha=0.3)).fit(*table(count)[:2])
    assert fitting._compiled.cache_info().misses == before


def test_a_regressor_learns_in_any_units_and_is_saved_without_pickle(tmp_path):
    frame, _, values = table()
    model = MixupRegressor(bandwidth=0.5, alpha=1, **IN_TIME).fit(frame, 1e6 + 1e3 * values)
    assert model.score(frame, 1e6 + 1e3 * values) > 0.95
    model.model_.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(TableModel.load(tmp_path / "model.npz").predict(frame), model.predict(frame))


def test_a_row_of_no_weight_changes_nothing():
    frame, labels, _ = table()
    weights = np.arange(300) % 3
    other = frame.assign(x=frame.x.where(weights > 0, 99))
    fits = [MixupClassifier(**IN_TIME).fit(each, labels, sample_weight=weights) for each in (frame, other)]
    np.testing.assert_array_equal(*(fit.predict_proba(frame) for fit in fits))


@pytest.mark.evidence
def test_mixmatch_beats_the_plain_mlp_on_few_labels():
    inputs, labels = load_digits(return_X_y=True)
    plain = MixupClassifier(alpha=0).fit(inputs[:50], labels[:50])
    mixmatch = MixMatchClassifier().fit(inputs[:1200], np.where(np.arange(1200) < 50, labels[:1200], -1))
    assert mixmatch.score(inputs[1200:], labels[1200:]) > plain.score(inputs[1200:], labels[1200:])


def test_a_fit_that_purging_leaves_no_validation_says_so():
    with pytest.warns(UserWarning, match="no inner validation"):
        MixupClassifier(**IN_TIME | dict(horizon=280)).fit(*table()[:2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(time="date"), "label_end and horizon"),
        (dict(window=5), "give time too"),
        (dict(alpha=-1), "alpha must be"),
        (dict(epochs=0.5), "epochs must be a whole number"),
        (dict(ignore="date", numeric="kind"), "'kind' must hold numbers"),
        (dict(ignore="date", derived={"y": "(x + 1e9) - 1e9"}), "lost in float32"),
        (dict(ignore="date", derived={"y": "x / kind"}), "raw columns of numbers"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(UserError, match=message):
        MixupClassifier(**options).fit(*table()[:2])


def test_polars_and_levels_of_an_index_serve_as_columns_do():
    frame, labels, _ = table()
    frame, folds = frame.drop(columns=["kind", "gappy"]), PurgedWalkForward(2, time="date", horizon="5D")
    expected = MixupClassifier(**IN_TIME | dict(horizon="5D")).fit(frame, labels).predict_proba(frame)
    for other in (pl.from_pandas(frame), frame.assign(ticker="A").set_index(["date", "ticker"])):
        np.testing.assert_equal(list(folds.split(other)), list(folds.split(frame)))
        model = MixupClassifier(**IN_TIME | dict(horizon="5D")).fit(other, labels)
        np.testing.assert_array_equal(model.predict_proba(other), expected)


def test_a_sparse_matrix_fits_as_its_array_does():
    matrix, labels = sparse.random(100, 6, 0.3, "csc", random_state=0), np.arange(100) % 2
    fits = [MixupClassifier(**SMALL).fit(each, labels).predict_proba(each) for each in (matrix, matrix.toarray())]
    np.testing.assert_array_equal(*fits)
    with pytest.raises(UserError, match="TruncatedSVD"):
        MixupClassifier().fit(sparse.csr_array((100, 10**8)), labels)


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_wild_cell_costs_nothing_and_is_named(column):
    frame, _, values = table()
    spoiled = frame.assign(y=values)
    spoiled.loc[100, column] = 9999999
    with pytest.warns(UserWarning, match="9999999 in .*row 101"):
        model = MixupRegressor(**IN_TIME).fit(spoiled.drop(columns="y"), spoiled.y)
    assert model.score(frame, values) > 0.95


def test_text_like_numbers_and_other_units_are_named():
    frame, labels, _ = table()
    with pytest.warns(UserWarning, match="'fee' looks like numbers"):
        model = MixupClassifier(epochs=1, alpha=0, **IN_TIME).fit(
            frame.assign(fee=[f"${n % 9}" for n in range(300)]), labels
        )
    with pytest.warns(UserWarning, match="'x' seems to be in other units"):
        model.predict(frame.assign(fee="$1", x=frame.x * 100))


@pytest.mark.parametrize("signal", [0, 3])
def test_a_few_labels_try_mixup_and_do_no_worse_than_a_constant(signal):
    losses = []
    for seed in range(5):
        inputs = (rng := np.random.default_rng(seed)).normal(size=(500, 4))
        labels = signal * inputs[:, 0] + rng.logistic(size=500) > 0
        model = MixupClassifier(**SMALL).fit(inputs[:24], labels[:24])
        guesses = model.predict_proba(inputs[24:]), np.full(476, labels[:24].mean())
        losses.append([log_loss(labels[24:], each) for each in guesses])
        assert list(model.validation_losses_) == [0, 0.2, 1]
    assert np.subtract(*np.mean(losses, 0)) < (-0.1 if signal else 0.02)


def test_minus_one_is_never_guessed_at(rng):
    truth = np.arange(90) % 3 - 1.0
    inputs, half = truth[:, None] + rng.normal(0, 0.1, (90, 1)), np.where(np.arange(90) < 45, truth, np.nan)
    with pytest.raises(UserError, match="both blanks and -1"):
        MixMatchClassifier(**SMALL).fit(inputs, half)
    model = MixMatchClassifier(minus_one="class", **SMALL).fit(inputs, half)
    assert model.classes_.tolist() == [-1, 0, 1]
    assert model.score(-inputs, truth) == (model.predict(-inputs) == truth).mean() < 0.4
    with pytest.warns(UserWarning, match="-1 is taken for a class"):
        MixupClassifier(epochs=1, alpha=0, **SMALL).fit(inputs, truth)


@pytest.mark.evidence
def test_small_tables_keep_up_with_logistic_regression():
    logistic, gaps = make_pipeline(StandardScaler(), LogisticRegression()), []
    inputs, labels = load_breast_cancer(return_X_y=True)
    for seed in range(10):
        few = np.random.RandomState(seed).permutation(len(labels)) < 20
        models = MixMatchClassifier().fit(inputs, np.where(few, labels, -1)), logistic.fit(inputs[few], labels[few])
        gaps.append(np.subtract(*(model.score(inputs[~few], labels[~few]) for model in models)))
    assert np.mean(gaps) > 0
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    ours, theirs = (
        cross_val_score(each, *load_iris(return_X_y=True), cv=folds).mean() for each in (MixupClassifier(), logistic)
    )
    assert ours > theirs - 0.015
