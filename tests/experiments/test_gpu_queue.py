import functools
import json
import signal
import time

from experiments import gpu_check
from experiments.gpu.work_queue import Part, resumable_run, work_through
from mixmatch_jax.runs.metrics import MetricsLog
from tests.helpers import TINY_NETWORK, small_config


def test_the_queue_starts_with_a_published_figure_and_ends_with_the_run_that_takes_any_time(digits, tmp_path):
    names = [part.name for part in gpu_check.queue(digits, tmp_path)]
    assert (names[:3], names[-1]) == (["mixup", "no_mixup", "fast"], "mixmatch")


def test_it_skips_what_is_done_or_too_long_outlives_a_failure_and_stops_in_time(tmp_path):
    parts = [
        Part("done", lambda: {"again": True}, 0),
        Part("long", dict, 5),
        Part("broken", lambda: 1 / 0, 0),
        Part("quick", lambda: {"error_rate": 3}, 0),
        Part("endless", lambda: time.sleep(600), 0),
        Part("late", dict, 0),
    ]
    assert work_through(parts, {"done": {}}, tmp_path / "out.json", minutes=1 / 30) == ["broken"]
    saved = json.loads((tmp_path / "out.json").read_text())
    assert (list(saved), saved["done"], saved["broken"]["finished"]) == (["done", "broken", "quick"], {}, False)


def test_a_run_that_meets_the_deadline_keeps_its_curve_and_goes_on_at_the_next_call(digits, tmp_path, monkeypatch):
    def write_and_ring(log, line, write=MetricsLog.write):
        write(log, line)
        if line["step"] == 10:
            signal.raise_signal(signal.SIGALRM)

    monkeypatch.setattr(MetricsLog, "write", write_and_ring)
    run = functools.partial(resumable_run, small_config(**TINY_NETWORK), digits, tmp_path / "run")
    results, parts = {}, [Part("run", run, 0), Part("next", dict, 0)]
    work_through(parts, results, tmp_path / "out.json", minutes=10)
    assert (list(results), results["run"]["finished"], list(results["run"]["curve"])) == (["run"], False, [10])
    work_through(parts, results, tmp_path / "out.json", minutes=10)
    assert (list(results), results["run"]["finished"], list(results["run"]["curve"])) == (
        ["run", "next"],
        True,
        [10, 20],
    )
