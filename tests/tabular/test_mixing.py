import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixmatch_jax import UserError, core
from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.methods import MixMatch, Mixup
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.features.encoding import Encoding
from mixmatch_jax.tabular.features.formulas import Formula
from mixmatch_jax.tabular.features.layout import Layout
from mixmatch_jax.tabular.features.roles import assign_roles
from mixmatch_jax.tabular.fitting import Choices, Fitting, Recipe
from mixmatch_jax.tabular.model import TableNetwork
from mixmatch_jax.tabular.pairing import PairingRule, pair_batches


def mixed_by_the_step(recipe, state, choices, scales):
    step = Devices(jax.devices()[:1]).run_everywhere(recipe.step)
    return jax.device_get(step(state, choices, scales, jax.random.key(0))[1].mixed)


def test_the_worked_example():
    recipe = Recipe(TableNetwork(Layout(2, (), (), ()), 2, 4, 1), Mixup(), 2, 0.1, 0, True)
    state = recipe.learner.initial_state(recipe.learner.classifier.initialize(jax.random.key(0), (2,)), 2)
    choices = Choices(
        np.float32([[0, 2], [2, 0]]), np.arange(2), core.Pairing(np.full(2, 0.25), np.array([1, 0])), None
    )
    inputs, targets = mixed_by_the_step(recipe, state, choices, None)
    assert (inputs[0].tolist(), targets[0].tolist()) == ([1.5, 0.5], [0.25, 0.75])


@pytest.mark.parametrize(("method", "whole"), [(Mixup(), True), (MixMatch(), True), (Mixup(), False)])
def test_in_the_step_categories_stay_whole_ratios_hold_and_groups_stay_apart(rng, method, whole):
    frame = pd.DataFrame({"price": rng.uniform(1, 99, 90), "earnings": rng.uniform(1, 9, 90)})
    frame = frame.assign(regime=rng.integers(0, 3, 90), sector=rng.choice(list("abc"), 90))
    encoding = Encoding.fit(frame, assign_roles(frame, derived={"pe": "price / earnings"}))
    recipe = Recipe(TableNetwork(encoding.layout, 2, 4, 1), method, 64, 0.1, 0, whole)
    examples, rule = Examples(frame, rng.integers(-1, 2, 90), 2), PairingRule(groups=frame.regime.to_numpy())
    fitting = Fitting(recipe, encoding, encoding.transform(frame), examples, rule, alpha=4, seed=0)
    inputs, _ = mixed_by_the_step(
        recipe, fitting.state, jax.tree.map(lambda x: x[0], fitting.draw_block()), fitting.scales
    )

    ratio, price, earnings, regime = (inputs[:, :4] * encoding.spreads + encoding.centers).T
    assert np.mean(np.abs(price[:, None] - frame.price.to_numpy()).min(1) > 1e-3) > 0.7
    np.testing.assert_allclose(ratio, price / earnings, rtol=1e-4)
    np.testing.assert_allclose(regime, regime.round(), atol=1e-5)
    one_hot = inputs[:, 8 : encoding.layout.features]
    np.testing.assert_allclose(one_hot.sum(1), 1, atol=1e-6)
    assert np.isin(one_hot, (0, 1)).all() == whole


@given(st.integers(0, 1000), st.integers(1, 300), st.tuples(st.booleans(), st.booleans(), st.booleans()))
def test_pairs_obey_their_rule_and_every_row_comes_once_an_epoch(seed, half, conditions):
    generator = np.random.default_rng(seed)
    values = generator.integers(0, 3, 2 * half), generator.uniform(0, 5, 2 * half), generator.normal(0, 9, 2 * half)
    rule = PairingRule(*(each if used else None for each, used in zip(values, conditions, strict=True)))
    rows, allowed = next(pair_batches(np.arange(2 * half), None, rule, 2 * half, generator))
    assert sorted(rows) == list(range(2 * half))
    for each, used, limit in zip(values, conditions, (0.5, 1, 3), strict=True):
        assert not used or (np.abs(np.diff(each[rows[allowed]].reshape(-1, 2))) <= limit).all()
    assert half < 100 or allowed.mean() > 0.4


def test_labels_pair_as_under_a_gaussian_kernel(rng):
    labels = rng.uniform(0, 200, 20_000)
    rows, _ = next(pair_batches(np.arange(20_000), None, PairingRule(labels=labels), 20_000, rng))
    assert np.diff(labels[rows].reshape(-1, 2)).std() == pytest.approx(1, abs=0.05)


def test_rows_come_up_in_proportion_to_their_weights(rng):
    rows, _ = next(pair_batches(np.arange(4), np.array([1, 0, 2, 5]), PairingRule(), 8000, rng))
    np.testing.assert_allclose(np.bincount(rows) / 1000, [1, 0, 2, 5], atol=0.1)


def test_identifiers_and_times_are_no_features_unless_named(rng):
    features = dict(paid=rng.normal(size=50), time_on_site=rng.integers(0, 9, 50), kind=["a", "b"] * 25)
    features = dict(sales_to_date=rng.normal(size=50), **features, has_id=[True, False] * 25)
    dates = pd.date_range("2024-01-01", periods=50)
    others = dict(customerId=rng.integers(0, 9, 50), n=range(50), email=list(map("{}@x".format, range(50))))
    others |= dict(when=dates, written=dates[:2].repeat(25).strftime("%d/%m/%Y"), trade_date=[20240101] * 50)
    others |= dict(account=pd.array([None, *range(10**9, 10**9 + 49 * 7, 7)]), month=["1980-01", "1980-02"] * 25)
    roles = assign_roles(frame := pd.DataFrame(features | others))
    assert (roles.numbers + roles.categories, list(roles.ignored)) == (list(features), list(others))
    assert "customerId" in assign_roles(frame, categorical=["customerId"]).categories


@pytest.mark.parametrize("text", ["__import__('os')", "a.real", "a if a else 1", "a +", "[a]"])
def test_a_formula_is_only_arithmetic(text):
    with pytest.raises(UserError, match="Cannot read"):
        Formula(text).evaluate({"a": 1.0}, np)
