"""A run's result is the result of what was asked for, whoever wrote its parts."""

import csv
import re
import shutil
import sys

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from mixmatch_jax import UserError, configure, load, train
from mixmatch_jax.config.resolve import resolve
from mixmatch_jax.config.time_budget import Hardware
from mixmatch_jax.core import cross_entropy
from mixmatch_jax.methods import METHODS, Method, Outcome, find_method
from mixmatch_jax.report import write_report
from mixmatch_jax.runs.identity import default_workdir
from mixmatch_jax.runs.manifest import Manifest
from mixmatch_jax.training import probes
from mixmatch_jax.training.probes import Code
from tests.helpers import ROOT, Perceptron, small_config

SHAPES = dict(classes=3, batch_size=4, example=(5,), model_input=(5,), params={"a": {"kernel": "5 3", "bias": "3"}})
EXAMPLE = (ROOT / "examples/entropy_minimization.py").read_text()


@pytest.fixture
def method_of(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def written(source, name="mine.py"):
        (tmp_path / name).write_text(source)
        return find_method(f"{tmp_path / name}:EntropyMinimization")

    return written


def edited(old, new):
    assert old in EXAMPLE
    return EXAMPLE.replace(old, new)


def network(slope=0.0, momentum=0.9, dropout=0.1, init=nn.initializers.lecun_normal()):  # noqa: B008
    class Network(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            x = nn.BatchNorm(not train, momentum=momentum)(nn.Dense(8, kernel_init=init)(x.reshape(len(x), -1)))
            return nn.Dense(10)(nn.Dropout(dropout, deterministic=not train)(nn.leaky_relu(x, slope)))

    return Network()


def changed(before, after):
    return before.fingerprint(SHAPES).changed_parts(after.fingerprint(SHAPES))


def changed_across_an_upgrade(before, after):
    stored = before.fingerprint(SHAPES)
    stored = stored._replace(libraries="older", traces=dict.fromkeys(stored.traces, "traced otherwise"))
    return stored.changed_parts(after.fingerprint(SHAPES))


@pytest.mark.parametrize(
    ("old", "new", "computes_the_same"),
    [
        ("+ self.entropy_weight", "- 100 * self.entropy_weight", False),
        ("* entropy\n", "* entropy * 1.000001\n", False),
        ("* entropy\n", "* jax.lax.stop_gradient(entropy)\n", False),
        ("* entropy\n", "* entropy * (progress.examples_seen < 1e9)\n", False),
        ("networks.live(", "networks.ema(", False),
        ("        entropy = ", "        # A remark.\n\n        entropy = ", True),
        ("labeled, unlabeled)", "labeled, unlabeled,)", True),
        ('{"entropy": entropy}', '{"entropy": entropy, "largest": labeled.max()}', True),
        ("core.entropy(unlabeled)", "jax.jit(lambda renamed: core.entropy(renamed))(unlabeled)", True),
    ],
)
def test_a_method_is_known_by_what_it_computes(method_of, old, new, computes_the_same):
    before, after = method_of(EXAMPLE), method_of(edited(old, new), "moved.py")
    assert changed(Code(before()), Code(after())) == ([] if computes_the_same else ["method"])


@pytest.mark.parametrize(
    "change", [dict(slope=0.01), dict(momentum=0.91), dict(dropout=0.2), dict(init=nn.zeros_init())]
)
def test_a_model_is_known_by_what_it_computes(change):
    assert not changed(Code(model=network()), Code(model=network()))
    assert changed(Code(model=network()), Code(model=network(**change))) == ["model"]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: optax.adam(1e-3 * n),
        lambda n: optax.sgd(optax.piecewise_constant_schedule(0.1, {1_000_000 + n: 0.1})),
        lambda n: optax.adamw(1e-3, mask=lambda params: {"a": {"kernel": True, "bias": n == 1}}),
        lambda n: optax.inject_hyperparams(optax.sgd)(0.1 * n),
    ],
)
def test_an_optimizer_is_known_by_what_it_computes(make):
    assert not changed(Code(optimizer=make(1)), Code(optimizer=make(1)))
    assert changed(Code(optimizer=make(1)), Code(optimizer=make(2))) == ["optimizer"]


def method_that(logits_of):
    class Mine(Method):
        def loss(self, networks, batch, draws, progress):
            output = logits_of(networks, batch.labeled[None])
            return Outcome(cross_entropy(output.logits[0], batch.targets).mean(), output.statistics)

    return Mine()


def test_edits_are_seen_at_the_images_own_size_and_in_each_call_of_the_network():
    def traces(*ways):
        return {Code(method_that(way)).fingerprint(SHAPES | {"example": (64, 64, 1)}).traces["method"] for way in ways}

    def teacher(networks, x, twice):
        first = networks.frozen(x).logits
        return (out := networks.live(x))._replace(logits=out.logits + (networks.frozen(x).logits if twice else first))

    cut_off = [lambda networks, x, n=n: networks.live(x.at[:, :, n:].set(0)[:, :, 1:]) for n in (33, 60)]
    assert len(traces(*cut_off, *(lambda networks, x, n=n: teacher(networks, x, n) for n in (0, 1)))) == 4


def test_whatever_can_train_does_so_even_if_it_cannot_be_probed(tmp_path, capsys):
    class Unusual(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            gain, shift = self.param("a/pair", lambda _: (np.ones(()), np.zeros(64)))
            x = x.reshape(-1, 4, 64).cumsum(1) if train else x
            x = nn.BatchNorm(not train)(x.reshape(-1, 64))
            return nn.Dense(10, kernel_init=nn.with_partitioning(nn.zeros_init(), (None, None)))(gain * x + shift)

    def reading_statistics(networks, x):
        output = networks.live(x)
        assert "batch_stats" in output.statistics
        return output

    config = small_config(method=method_that(reading_statistics), steps=2)
    assert train(config, tmp_path, model=Unusual(), optimizer=optax.sgd(0.1), quiet=True).steps == 2
    assert re.findall(r"The (\w+) cannot run on made-up inputs", capsys.readouterr().err) == ["method"]


def test_a_timed_run_does_not_take_a_value_that_was_given_for_one_that_was_chosen(digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left_open = Manifest.of(*[configure("scratch", minutes=1)] * 2, digits, None, None, None)
    wanted = left_open._replace(config=resolve(left_open.config, digits, Hardware("cpu", 1)))
    given = wanted._replace(config=wanted.config.replace(shift=0), automatic=("steps",))
    for saved, is_found in ((given, False), (given._replace(automatic=wanted.automatic), True)):
        monkeypatch.setattr(Manifest, "read", lambda _, saved=saved: saved)
        (tmp_path / "runs/digits-mixmatch-000000").mkdir(parents=True, exist_ok=True)
        assert default_workdir(wanted, None).endswith("000000") == is_found


def test_after_a_library_upgrade_the_outputs_decide(method_of):
    def code(source=EXAMPLE, slope=0.0, drop_at=5000):
        schedule = optax.piecewise_constant_schedule(0.1, {drop_at: 0.1})
        return Code(method_of(source)(), network(slope), optax.adam(schedule))

    assert not changed_across_an_upgrade(code(), code())
    other = code(edited("+ self.entropy", "+ 1.1 * self.entropy"), slope=0.3, drop_at=50_000)
    assert changed_across_an_upgrade(code(), other) == ["method", "model", "optimizer"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", METHODS.values())
def test_any_subclass_of_a_built_in_method_can_be_probed(kind):
    assert np.array(Code(type("Mine", (kind,), {})()).fingerprint(SHAPES).outputs["method"])[0, 0] > 0


def test_edited_code_is_refused_and_gets_its_own_folder_and_row(method_of, tmp_path, monkeypatch):
    def run(workdir=None, **settings):
        config = small_config(method=method_of(source), steps=2, **settings)
        return train(config, workdir, model=Perceptron(), quiet=True)

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "imported.py").write_text("def twist(x):\n    return x\n")
    source = edited("* entropy\n", "* __import__('imported').twist(entropy)\n")
    first = run()
    (folder,) = tmp_path.glob("runs/*")

    with monkeypatch.context() as patch:
        patch.setattr("imported.twist", lambda x: -100 * x)
        with pytest.raises(UserError, match="the method's code or arguments have changed"):
            run(folder)
        assert run() == run() != first
    monkeypatch.setattr(probes, "_LIBRARIES", "newer")
    assert run() == first
    assert len(list(tmp_path.glob("runs/*"))) == 2

    shutil.copytree(folder, tmp_path / "runs/copy")
    write_report(["runs"], "report.html")
    rows = list(csv.DictReader((tmp_path / "report.table.csv").read_text().splitlines()))
    assert ([row["runs"] for row in rows], len({row["method"] for row in rows})) == (["1", "1"], 2)


def test_another_optimizer_is_refused_and_so_is_loading_another_model(tmp_path):
    def run(optimizer):
        return train(small_config(steps=1), tmp_path, model=Perceptron(), optimizer=optimizer, quiet=True)

    run(optax.adam(1e-2))
    for other in (optax.adam(1e-6), optax.sgd(1e-2)):
        with pytest.raises(UserError, match="different run: the optimizer's"):
            run(other)
    with pytest.raises(UserError, match=r"another model: dropout is 0\.0 there and 0\.5 here"):
        load(tmp_path, model=Perceptron(dropout=0.5))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nn, "relu", jax.nn.gelu)
        with pytest.raises(UserError, match="another model: its code has changed"):
            load(tmp_path, model=Perceptron())


def test_the_same_request_finds_the_same_folder(tmp_path, monkeypatch):
    def folders_after(**settings):
        config = configure(method="supervised", batch_size=16, devices=1, **dict(steps=1) | settings)
        train(config, model=Perceptron(), quiet=True)
        return len(list(tmp_path.glob("runs/digits-supervised-*/result.json")))

    monkeypatch.chdir(tmp_path)
    assert [folders_after(), folders_after(steps=2, log_every=1), folders_after(split_seed=2)] == [1, 1, 2]
