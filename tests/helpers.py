"""Small models and runs that compile quickly."""

import importlib
import json
import os
import subprocess
import sys
import time
import unittest.mock
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from mixmatch_jax import configure, set_up, train
from mixmatch_jax.cli.main import Parser
from mixmatch_jax.runs.metrics import MetricsLog

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
QUICK_TO_COMPILE = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}  # For a subprocess, as conftest.py has it here.
TINY_NETWORK = dict(filters=4, stages=1, blocks=1)


class Perceptron(nn.Module):
    classes: int = 10
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x, train):
        x = nn.Dense(64, use_bias=False)(x.reshape(len(x), -1))
        x = nn.relu(nn.BatchNorm(not train, momentum=0.999)(x))
        return nn.Dense(self.classes)(nn.Dropout(self.dropout, deterministic=not train)(x))


def small_config(**overrides):
    return configure("digits", **dict(steps=20, batch_size=16, devices=1, log_every=5, eval_every=10) | overrides)


def flat(tree):
    return np.asarray(ravel_pytree(jax.device_get(tree))[0])


def metric_lines(workdir):
    """Returns the lines without their timings."""
    lines = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in line.items() if name != "seconds"} for line in lines]


def after_logging(monkeypatch, step, action):
    write = MetricsLog.write

    def write_and_act(self, line):
        write(self, line)
        if line["step"] == step:
            monkeypatch.setattr(MetricsLog, "write", write)
            action()

    monkeypatch.setattr(MetricsLog, "write", write_and_act)


def train_in_child_process(workdir, steps):
    config = small_config(steps=steps, checkpoint_seconds=0)
    set_up(config)
    train(config, workdir, model=Perceptron(), quiet=True)


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def flags(**settings):
    return [f"--{name}={value}" for name, value in settings.items() if value is not None]


def python(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=500)


def mixmatch(*arguments, **options):
    return python("-m", "mixmatch_jax", *arguments, **options)


def in_process(command, *arguments):
    """Runs a command without the seconds that a new process takes, on the devices that the tests have."""
    module = importlib.import_module(f"mixmatch_jax.cli.{command}")
    with unittest.mock.patch.object(module, "set_up", create=True):
        module.main(Parser(f"mixmatch {command}", None), list(map(str, arguments)))


def sleeper(seconds):
    """A contender for a race."""
    return lambda count: time.sleep(count * seconds)


def flip_bit(path, generator):
    """Returns the contents from before."""
    contents = bytearray(before := path.read_bytes())
    contents[generator.randrange(len(contents))] ^= 1 << generator.randrange(8)
    path.write_bytes(contents)
    return before
