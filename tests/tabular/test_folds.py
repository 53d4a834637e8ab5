import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsRegressor

from mixmatch_jax import UserError
from mixmatch_jax.tabular import PurgedWalkForward
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.folds import make_folds
from mixmatch_jax.tabular.timeline import Timeline

DAY = pd.Timedelta("1D")


def panel(seed):
    """Unsorted, with gaps, several rows a date at different hours, and a label end of each row's own."""
    generator = np.random.default_rng(seed)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 24 * 120, 150), "h")
    return pd.DataFrame({"date": times, "end": times + pd.to_timedelta(generator.integers(0, 24 * 9, 150), "h")})


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(0, 3), st.sampled_from(["end", "duration", "dates"]))
def test_the_folds_equal_a_brute_force_check_of_intervals(seed, splits, embargo, kind):
    frame = panel(seed)
    days = frame.date.dt.normalize()
    dates = sorted(set(days))
    options, ends = {
        "end": (dict(label_end="end"), list(frame.end)),
        "duration": (dict(horizon="36h"), list(frame.date + 1.5 * DAY)),
        "dates": (dict(horizon=3), [[*dates, *[pd.Timestamp.max] * 3][dates.index(day) + 3] for day in days]),
    }[kind]
    folds = list(PurgedWalkForward(splits, time="date", embargo=embargo * DAY, **options).split(frame))
    assert len(folds) == splits
    for train, test in folds:
        assert list(test) == [row for row, day in enumerate(days) if days[test].min() <= day <= days[test].max()]
        assert list(train) == [
            row for row, end in enumerate(ends) if all(end < day - embargo * DAY for day in days[test])
        ]
    tested = np.concatenate([test for _, test in folds])
    assert sorted(tested) == list(np.flatnonzero(days >= days[tested].min()))


def test_a_model_finds_signal_in_noise_only_without_purging(rng):
    walk = rng.normal(size=(1520, 4)).cumsum(0)
    frame, target = pd.DataFrame(walk[:-20]).assign(day=range(1500)), walk[20:, 0] - walk[:-20, 0]

    def correlation(horizon):
        folds = list(PurgedWalkForward(200, time="day", horizon=horizon, test_dates=5).split(frame))
        fits = ((KNeighborsRegressor(1).fit(walk[train], target[train]), test) for train, test in folds)
        return np.corrcoef(np.concatenate([model.predict(walk[test]) for model, test in fits]), target[-1000:])[0, 1]

    assert correlation(horizon=0) > 0.6
    assert abs(correlation(horizon=20)) < 0.2


def test_a_row_without_a_label_end_trains_only_if_it_is_unlabelled_and_early():
    frame = pd.DataFrame({"t": range(6), "end": [1, None, None, 9, None, 9]})
    ((train, test),) = PurgedWalkForward(1, time="t", label_end="end").split(frame, [1, 1, np.nan, 1, np.nan, 1])
    assert (list(train), list(test)) == ([0, 2], [3, 4, 5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of label_end and horizon"),
        (dict(horizon=60), "Fold 1 has no training rows"),
        (dict(horizon=1, n_splits=200), "too few for 200 test blocks"),
        (dict(horizon="1M"), "whole number of the table's dates"),
        (dict(horizon=2.5), "whole number of the table's dates"),
        (dict(horizon=-1), "at least 0"),
        (dict(time="end", label_end="date"), "ends before that row's time"),
        (dict(time="dat", horizon=1), "Did you mean date"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(UserError, match=message):
        PurgedWalkForward(**dict(time="date") | options).split(panel(0))


def test_no_fold_trains_on_unlabelled_rows_from_its_future():
    frame, targets = pd.DataFrame({"day": range(200)}), np.resize([0, 1, -1], 200)
    folds, final = make_folds(Examples(frame, targets, 2, timeline=Timeline.of(frame, "day", None, 3)), 3, 1, 0)
    assert all(train.max() + 3 + 1 < test.min() and (targets[train] == -1).any() for train, test in [*folds, final])
    assert max(test.max() for _, test in folds) <= final[0].max()
