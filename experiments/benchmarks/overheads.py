"""What a run of the paper's recipe spends on other things than steps."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from experiments.benchmarks.inputs import images

_COMMAND = (sys.executable, "-m", "mixmatch_jax")


def measure_overheads() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (x_train, y_train), (x_test, y_test) = images(50_000, (32, 32, 3)), images(10_000, (32, 32, 3))
        np.savez(scratch / "cifar10.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
        started = time.perf_counter()
        subprocess.run([*_COMMAND, "--help"], check=True, capture_output=True)
        return {
            "help_seconds": time.perf_counter() - started,
            "cold_first_step_seconds": _until_first_step(scratch, "cold"),
            "warm_first_step_seconds": _until_first_step(scratch, "warm"),
            **_writing(scratch),
        }


def _until_first_step(scratch: Path, name: str) -> float:
    """From the command to the first step's line in the log."""
    command = [
        *_COMMAND,
        "train",
        "cifar10",
        f"--data={scratch}/cifar10.npz",
        "--log_every=1",
        f"--workdir={scratch / name}",
    ]
    log, started = scratch / name / "metrics.jsonl", time.perf_counter()
    with subprocess.Popen(command, env=os.environ | {"MIXMATCH_CACHE": str(scratch)}, stderr=subprocess.PIPE) as run:
        while not (log.exists() and log.stat().st_size):
            if run.poll() is not None:
                raise RuntimeError(run.communicate()[1].decode())
            time.sleep(0.02)
        run.kill()
        return time.perf_counter() - started


def _writing(scratch: Path) -> dict[str, float]:
    """Times a line and a whole checkpoint, though training waits only for the checkpoint's copy to the host."""
    import jax
    from etils import epath

    from mixmatch_jax.data import open_source
    from mixmatch_jax.runs.counters import LoopCounters
    from mixmatch_jax.runs.manifest import Manifest
    from mixmatch_jax.runs.metrics import read_metrics
    from mixmatch_jax.runs.writer import RunWriter, Snapshot
    from mixmatch_jax.training.trainer import Trainer

    workdir = epath.Path(scratch / "warm")
    manifest, line = Manifest.read(workdir), read_metrics(workdir)[0]
    trainer = Trainer(manifest.config, dataset := open_source(manifest.config.data))
    state = trainer.initial_state()._replace(step=np.int32(1))  # type: ignore[arg-type]
    with RunWriter(workdir, manifest, None) as writer:
        writer.open(trainer.split, trainer.state_shapes.as_items(), dataset)
        started = time.perf_counter()
        writer.log(line)
        logged = time.perf_counter()
        writer.save_last(1, lambda: Snapshot(1, jax.device_get(state).as_items(), LoopCounters()))
        saved = time.perf_counter()
    share = 100 * (saved - logged) / manifest.config.checkpoint_seconds
    return {"log_line_seconds": logged - started, "checkpoint_seconds": saved - logged, "checkpoint_percent": share}
