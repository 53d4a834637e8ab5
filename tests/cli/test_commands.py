import json
import re

import pytest

from mixmatch_jax import UserError, configure
from mixmatch_jax.cli.main import Parser
from mixmatch_jax.cli.train import parse
from mixmatch_jax.report import write_report
from tests.helpers import QUICK_TO_COMPILE, ROOT, TINY_NETWORK, flags, metric_lines, mixmatch, python


def parsed(command):
    return parse(Parser("mixmatch train", None), command.split())


def test_every_setting_is_a_flag():
    config, workdir, _ = parsed("cifar10 --labels all --temperature=0.3 --noflip --warm_up_averages false --workdir w")
    assert config == configure("cifar10", labels=None, temperature=0.3, flip=False, warm_up_averages=False)
    assert workdir == "w"


def test_a_preset_does_not_throw_away_the_labels_of_other_data():
    assert parsed("--data digits.npz")[0].labels is None
    assert parsed("cifar10 --data data/cifar10.npz")[0].labels == 250


def test_auto_can_be_asked_for():
    assert parsed("cifar10 --shift auto --flip AUTO")[0].auto_settings == ["shift", "flip"]


def test_the_preset_may_come_anywhere():
    assert parsed("--data cifar100 --noflip mixup_cifar10 --cutmix")[0].method.cutmix


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cifar1", "Did you mean cifar10"),
        ("--method MixMatch", "Did you mean mixmatch"),
        ("--method supervised --temperature 1", "unrecognized arguments: --temperature"),
        ("--steps many", "invalid int value: 'many'"),
        ("--steps 0", "steps must be at least 1"),
        ("--learning_rate nan", "must be finite"),
        ("--precision half", "one of auto, float32, bfloat16"),
    ],
)
def test_mistakes_are_named(command, message):
    with pytest.raises(UserError, match=message):
        parsed(command)


def test_train_then_eval(tmp_path):
    command = ["train", *flags(steps=10, batch_size=16, eval_every=3, validation=6, **TINY_NETWORK)]
    trained = mixmatch(*command, cwd=tmp_path, **QUICK_TO_COMPILE)
    assert trained.returncode == 0, trained.stderr
    assert re.search(r"10/10 \[.*<.*step/s", trained.stderr)
    (workdir,) = (tmp_path / "runs").iterdir()
    logged = f"test error {metric_lines(workdir)[-1]['test_error']:.2f}%"
    median, last, validation = map(str.strip, trained.stdout.splitlines()[1:])
    assert re.fullmatch(r"median test error .*% \(.* of 500, 95% interval .*\) over the last 4 evaluations", median)
    assert last.startswith(logged)
    assert " of 6, 95% interval " in validation
    assert mixmatch("eval", workdir, **QUICK_TO_COMPILE).stdout.splitlines() == [median, last]
    assert f" {median.split()[3][:-1]} " in write_report([workdir], tmp_path / "report.html")

    refused = mixmatch(*command, "--seed=1", "--workdir", workdir)
    assert refused.returncode == 1
    assert refused.stderr.splitlines()[2:] == [
        f"error: {workdir} holds a different run: seed is 0 there and 1 here. Choose another --workdir."
    ]


def test_an_accelerator_that_cannot_be_used_is_named_first_and_last(tmp_path):
    script = """
from jax._src import hardware_utils
hardware_utils.has_visible_nvidia_gpu = lambda: True
from mixmatch_jax.cli.main import run
run()
"""
    arguments = flags(steps=1, network="perceptron", method="supervised")
    done = python("-c", script, "train", *arguments, cwd=tmp_path, JAX_PLATFORMS="", **QUICK_TO_COMPILE)
    assert done.stderr.count("RUNNING ON THE CPU") == 2, done.stderr
    assert ".[cuda12]" in done.stderr.splitlines()[-1]


def test_help_and_import_load_nothing_heavy():
    helped = python("-X", "importtime", "-m", "mixmatch_jax", "--help")
    assert "train" in helped.stdout
    assert not re.search(r"\| +(jax|numpy)$", helped.stderr, re.MULTILINE)


def test_importing_sets_no_option_touches_no_device_and_core_stands_alone():
    script = """
import json, sys, jax
before = dict(jax.config.values)
from mixmatch_jax import mixup
alone = not {"flax", "orbax", "sklearn"} & sys.modules.keys()
from mixmatch_jax import load, set_up, train
unchanged = all(jax.config.values[name] == value for name, value in before.items())
set_up()  # It fails if a device has been touched.
print(json.dumps([alone, unchanged, "tensorflow" in sys.modules]))
"""
    assert json.loads(python("-c", script).stdout) == [True, True, False]


def test_a_method_from_a_file_brings_its_own_flags():
    config, *_ = parsed(f"--method {ROOT}/examples/entropy_minimization.py:EntropyMinimization --entropy_weight 2")
    assert config.to_json()["method_settings"] == {"entropy_weight": 2.0}
    with pytest.raises(UserError, match="no subclass of Method named Missing"):
        parsed(f"--method {ROOT}/examples/entropy_minimization.py:Missing")
