"""Times contenders against each other. Each has its own process, and they take turns, so noise slows all alike."""

import contextlib
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from experiments.hardware import process_megabytes

OURS = "mixmatch_jax"
Work = Callable[[int], Any]  # Does its job that many times, and waits for the result.

_work: Work  # Set in each contender's process.


class Case(NamedTuple):
    name: str
    contenders: dict[str, Callable[[], Work]]  # Each is called in its own process. Ours comes first.
    round_seconds: float = 1.5  # 0 times the very first call, with its compilation.
    rounds: int = 3


def race(case: Case) -> dict[str, dict[str, Any]]:
    """Returns each contender's median time, its ratio to ours, and its process's peak memory."""
    times: dict[str, list[float]] = {name: [] for name in case.contenders}
    for _ in range(1 if case.round_seconds else case.rounds):
        with contextlib.ExitStack() as stack:
            spawn, cache = multiprocessing.get_context("spawn"), stack.enter_context(tempfile.TemporaryDirectory())
            workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in case.contenders}
            for started in [workers[name].submit(_start, make, cache) for name, make in case.contenders.items()]:
                started.result()
            counts = {name: worker.submit(_calibrate, case.round_seconds).result() for name, worker in workers.items()}
            for _ in range(case.rounds if case.round_seconds else 1):
                for name, worker in workers.items():
                    times[name].append(worker.submit(_time, counts[name]).result())
            memory = {name: worker.submit(process_megabytes, "VmHWM").result() for name, worker in workers.items()}
    medians = {name: statistics.median(some) for name, some in times.items()}
    return {
        name: {
            "seconds": median,
            "ratio": median / medians[OURS],
            "peak_megabytes": memory[name],
            "rounds": times[name],
        }
        for name, median in medians.items()
    }


def _start(make: Callable[[], Work], cache: str) -> None:
    global _work
    os.environ.update(MIXMATCH_CACHE=cache, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    _work = make()


def _calibrate(seconds: float) -> int:
    """Warms up, and returns how many times the job fits in a round."""
    if not seconds:
        return 1
    _work(1)
    once = _time(1)
    return max(round(seconds / (_time(10) if once < seconds / 30 else once)), 1)


def _time(count: int) -> float:
    started = time.perf_counter()
    _work(count)
    return (time.perf_counter() - started) / count
