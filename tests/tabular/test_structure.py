"""No split parts rows that depend on each other."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_val_score

from mixmatch_jax import UserError
from mixmatch_jax.tabular import MixupClassifier
from mixmatch_jax.tabular.comparison.study import Study
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.features.encoding import Encoding
from mixmatch_jax.tabular.timeline import Timeline

DAYS = pd.date_range("2023-11-01", periods=120)
OWNERS = np.arange(120) % 30


def prepared(rng, labels=None, flags=None, **columns):
    frame = pd.DataFrame({"x": rng.normal(size=120), "z": rng.normal(size=120), **columns})
    examples = Examples(frame, np.arange(120) // 7 % 2 if labels is None else labels, 2)
    return Study(target="y", **flags or {}).prepare(examples, [])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *(("when", DAYS.strftime(form)) for form in ("%F", "%d.%m.%Y", "%m/%d/%y", "%b-%y", "%B %d, %Y", "%d %b %Y")),
        *(("when", DAYS.strftime(form)) for form in ("%a %d/%m/%Y", "%Y-W%W", "%m/%Y", "%Y年%m月%d日", "%Y%m%dT%H%M")),
        *(("when", DAYS), ("when", DAYS.date), ("when", DAYS.to_period("Q").astype(str))),
        *(("when", DAYS.strftime(form).astype(int)) for form in ("%Y%m%d", "%Y%m")),
        *(("created_at", DAYS.as_unit("s").astype("int64")), ("Datum", 45000 + np.arange(120))),
        *(("fiscal_year", (1990 + OWNERS).astype(str)), ("year", [f"FY{1990 + n}" for n in OWNERS])),
        *(("unix", 1.6e9 + OWNERS / 3), ("time_idx", OWNERS), ("when", DAYS.strftime("%Y%m%d%H").astype(int))),
        *(("day", np.arange(120)), ("year", 1990 + OWNERS), ("time", np.arange(120) / 7)),
    ],
)
def test_a_table_with_times_is_never_shuffled_unasked(rng, name, values):
    column = {name: pd.Series(values).sample(frac=1, random_state=0).to_numpy()}
    for flags in ({}, {"ignore": [name]}):
        with pytest.raises(UserError, match=f"--time {name} with .*--horizon.*--independent_rows"):
            prepared(rng, flags=flags, **column)
    assert len(prepared(rng, flags={"independent_rows": True}, **column)[1]) == 5


def test_what_comes_round_again_is_no_time(rng):
    cyclic = dict(month=DAYS.strftime("%b"), weekday=DAYS.day_name(), day=DAYS.day, date_month=DAYS.month)
    others = dict(up_to_date=OWNERS % 2, price=200_000 + 1000 * OWNERS, version=[f"1.{n % 4}.2" for n in OWNERS])
    others |= dict(shop=[f"Market {n % 3}" for n in OWNERS], gender_id=OWNERS % 2, rank=np.arange(120) // 4)
    assert prepared(rng, np.arange(120) // 60, **cyclic, **others)[0].examples.groups is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        (dict(customer_id=OWNERS), {}),
        (dict(Patient=[f"p{n}" for n in OWNERS]), {"independent_rows": True}),
        (dict(who=[f"p{n}" for n in OWNERS]), {}),  # It is known by settling the label.
        (dict(flock=OWNERS), {}),
        (dict(flock=OWNERS), {"entity": "flock"}),
        (dict(x=np.sin(OWNERS), z=np.cos(OWNERS), w=OWNERS / 7), {}),
    ],
)
def test_an_entity_or_a_copy_is_in_one_fold_one_block_and_one_inner_split(columns, flags, seed):
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random(120) < 0.1, -1, rng.permutation(30)[OWNERS] % 2)
    contest, folds, final = prepared(rng, labels, flags | {"seed": seed}, **columns)
    for train, test in (*folds, final, *contest.examples.validation_splits(0.15, 0, seed)):
        assert not set(OWNERS[train]) & set(OWNERS[test])
    assert sorted(np.concatenate([test for _, test in (*folds, final)])) == list(np.flatnonzero(labels >= 0))
    assert len(set(zip(OWNERS, contest._blocks(np.arange(120)), strict=True))) == 30


def test_rows_that_must_recur_are_no_copies_and_too_few_entities_stop(rng):
    assert prepared(rng, x=OWNERS % 5, z=OWNERS % 3)[0].examples.groups is None
    with pytest.raises(UserError, match=r"share site_id.*--entity.*--independent_rows"):
        prepared(rng, site_id=OWNERS % 5)


def test_an_estimator_gets_groups_as_scikit_learn_routes_them(rng, monkeypatch):
    frame, fit, seen = pd.DataFrame({"x": rng.normal(size=120)}), Encoding.fit, []
    monkeypatch.setattr(Encoding, "fit", lambda rows, *rest: seen.append(rows.index) or fit(rows, *rest))
    model = MixupClassifier(epochs=1, hidden_width=16, hidden_layers=1, batch_size=32, learning_rate=0.02)
    with sklearn.config_context(enable_metadata_routing=True):
        cross_val_score(model, frame, frame.x > 0, cv=GroupKFold(2), params={"groups": OWNERS})
    assert len(seen) > 2
    assert all(set(np.bincount(OWNERS[rows])) == {0, 4} for rows in seen)
    with pytest.raises(UserError, match="independent_rows"):
        model.fit(frame.set_index(DAYS), OWNERS % 2)


def test_validation_spread_over_time_overlaps_no_training_label(rng):
    frame = pd.DataFrame({"day": rng.permutation(600) // 2})
    timeline = Timeline.of(frame, "day", None, 3)
    ((train, held),) = Examples(frame, np.zeros(600), 0, timeline=timeline).validation_splits(0.15, 0, 0, spread=True)
    assert np.abs(np.subtract.outer(*(frame.day.to_numpy()[rows] for rows in (train, held)))).min() == 4
    assert frame.day[held].min() < 100 < 280 < frame.day[train].max() < frame.day[held].max()


def test_a_year_stays_a_feature_of_independent_rows(rng):
    assert "year" in prepared(rng, flags={"independent_rows": True}, year=1990 + OWNERS)[0].roles.numbers
