"""Works through parts in order until the time is up, and goes on from there at the next call."""

import contextlib
import json
import math
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mixmatch_jax import Config, Dataset, train
from mixmatch_jax.runs.metrics import read_metrics
from mixmatch_jax.support.storage import as_path, write_atomically
from mixmatch_jax.training.interrupts import Interrupted

Record = dict[str, Any]


class Part(NamedTuple):
    name: str
    run: Callable[[], Record]
    minutes: float  # It starts only with so much time left. For a run that resumes, that is time to compile and gain.


def work_through(parts: Sequence[Part], results: Record, out: Path, minutes: float) -> list[str]:
    """Takes the parts that `results` does not have as finished, and saves after each. Returns any that failed."""
    deadline, failed = time.monotonic() + 60 * minutes, []
    for part in (part for part in parts if not is_finished(results.get(part.name))):
        if (left := deadline - time.monotonic()) < 60 * part.minutes:
            print(f"{part.name} needs {part.minutes:g} minutes, so it waits for the next call.", file=sys.stderr)
            continue
        try:
            with _interrupted_after(left):
                results[part.name] = part.run()
        except KeyboardInterrupt:
            if time.monotonic() < deadline:
                raise
            break
        except Exception as error:  # The device's time is too short to stop for one part.
            results[part.name] = results.get(part.name, {}) | {"finished": False, "error": repr(error)}
            failed.append(part.name)
        write_atomically(as_path(out), json.dumps(results, indent=2) + "\n")
        print(part.name, json.dumps(results[part.name]), flush=True)
        if results[part.name].get("stopped"):
            break
    return failed


def is_finished(record: Record | None) -> bool:
    return record is not None and record.get("finished", True)


def resumable_run(config: Config, dataset: Dataset, workdir: Path) -> Record:
    """Trains, or goes on training, and returns the curve so far even if it is stopped."""
    try:
        outcome = vars(train(config, workdir, data=dataset)) | {"finished": True}
    except Interrupted:
        outcome = {"finished": False, "stopped": True}
    lines = (line for line in read_metrics(as_path(workdir)) if "test_error" in line)
    curve = {line["step"]: round(line["test_error"], 2) for line in lines}
    return outcome | {"test_images": len(dataset.y_test), "curve": curve}


@contextlib.contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    """As by Ctrl-C, on which a run saves."""
    # A background job starts with SIGINT ignored.
    handlers: dict[int, Any] = {signal.SIGINT: signal.default_int_handler}
    handlers[signal.SIGALRM] = lambda *_: signal.raise_signal(signal.SIGINT)
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    signal.alarm(math.ceil(seconds))
    try:
        yield
    finally:
        signal.alarm(0)
        for number, handler in previous.items():
            signal.signal(number, handler)
