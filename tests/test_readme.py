import json
import re
import statistics

import pytest

from tests.helpers import ROOT, flags, mixmatch, python


def test_the_python_examples_run_and_learn(tmp_path):
    script = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (result,) = tmp_path.glob("runs/*/result.json")
    assert json.loads(result.read_text())["test_error"] < 20


@pytest.mark.evidence
def test_the_default_run_beats_supervised_training(tmp_path):
    def mean_error(method):
        for seed in (1, 2, 3):
            done = mixmatch("train", *flags(method=method, split_seed=seed, workdir=tmp_path / f"{method}{seed}"))
            assert done.returncode == 0, done.stderr
        return statistics.mean(json.loads(p.read_text())["test_error"] for p in tmp_path.glob(f"{method}?/result.json"))

    assert mean_error("mixmatch") <= min(6, mean_error("supervised") - 6)
