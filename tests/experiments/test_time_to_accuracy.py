import json
from types import SimpleNamespace

from experiments import time_to_accuracy
from mixmatch_jax.cli import train as command
from mixmatch_jax.cli.main import Parser
from mixmatch_jax.methods import method_name


def test_it_runs_each_recipe_once_without_the_cache_and_plots_its_log(tmp_path, monkeypatch):
    configs = []

    def run(arguments, env):
        config, workdir, _ = command.parse(Parser("train", None), arguments[4:])
        configs.append((method_name(config.method), config.network, config.minutes, config.validation))
        assert env["JAX_ENABLE_COMPILATION_CACHE"] == "false"
        (folder := tmp_path / workdir).mkdir()
        lines = [dict(step=1, seconds=30), dict(step=2, seconds=60, validation_error=len(configs))]
        (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        (folder / "result.json").touch()
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr(time_to_accuracy.subprocess, "run", run)
    for _ in range(2):
        time_to_accuracy.main([f"--root={tmp_path}", f"--out={tmp_path}/plot.svg", "--minutes=2"])
    assert [config[:2] for config in configs] == [
        ("fast_mixmatch", "whitened"),
        ("supervised", "whitened"),
        *[(method, "wide_resnet") for method in ("mixmatch", "fixmatch", "freematch")],
    ]
    assert {config[2:] for config in configs} == {(2, 5000)}
    assert (tmp_path / "plot.csv").read_text().splitlines()[1:3] == ["fast,60,2,1", "supervised,60,2,2"]
    assert "FreeMatch" in (tmp_path / "plot.svg").read_text()
