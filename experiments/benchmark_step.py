"""Times the MixMatch step, with sampling and augmentation, against the same step in PyTorch.

Each contender lives in its own process. They take turns, so that a noisy machine slows them all alike.
"""

import contextlib
import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from experiments.hardware import describe_hardware, process_megabytes
from mixmatch_jax import Config, Dataset, configure, set_up
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.training.sitting import SECONDS_PER_CALL
from mixmatch_jax.training.trainer import STEPS_PER_BLOCK, Trainer

OURS = "mixmatch_jax"
CPU_BASELINES = ("eager", "channels_last", "compiled")
GPU_BASELINES = (*CPU_BASELINES, "compiled_graphed")

_take_steps: Callable[[int], float]  # Set in each contender's process. Returns the last loss.


def benchmark(config: Config, device: str, rounds: int, baselines: Sequence[str], size: int = 32) -> dict[str, Any]:
    """Returns each contender's median time a step, and its ratio to ours."""
    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in (OURS, *baselines)}
        counts = {
            name: worker.submit(_prepare, name, config, device, size).result() for name, worker in workers.items()
        }
        times: dict[str, list[float]] = {name: [] for name in workers}
        for _ in range(rounds):
            for name, worker in workers.items():
                times[name].append(worker.submit(_time_steps, counts[name]).result())
        memory = {name: worker.submit(process_megabytes, "VmHWM").result() for name, worker in workers.items()}
    rows = {
        name: {
            "seconds_per_step": statistics.median(times[name]),
            "ratio_to_ours": statistics.median(times[name]) / statistics.median(times[OURS]),
            "rounds": times[name],
            "steps_per_round": counts[name],
            "peak_host_megabytes": memory[name],
        }
        for name in workers
    }
    return {"device": device, "hardware": describe_hardware(("jax", "flax", "torch")), "contenders": rows}


def _prepare(name: str, config: Config, device: str, size: int) -> int:
    """Builds and warms up a contender. Returns how many steps it takes in a round, as a run would in one call."""
    global _take_steps
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    images = np.random.default_rng(0).integers(0, 256, (5000, size, size, 3), np.uint8)
    dataset = Dataset.from_arrays(images, np.arange(len(images)) % 10)
    _take_steps = _ours(config, dataset, device) if name == OURS else _pytorch(config, dataset, device, name)
    _take_steps(2)
    return int(np.clip(round(SECONDS_PER_CALL / _time_steps(3)), 1, STEPS_PER_BLOCK))


def _ours(config: Config, dataset: Dataset, device: str) -> Callable[[int], float]:
    import jax

    jax.config.update("jax_platforms", device)
    set_up(config)
    trainer = Trainer(config, dataset)
    state = trainer.initial_state()

    def take_steps(count: int) -> float:
        nonlocal state
        state, metrics = trainer.advance(state, count)
        return float(metrics["loss"][-1])

    return take_steps


def _pytorch(config: Config, dataset: Dataset, device: str, variant: Any) -> Callable[[int], float]:
    from experiments.torch_baseline import TorchMixMatch

    step = TorchMixMatch(config, dataset.x_train, dataset.y_train, variant, device)
    return lambda count: float([step() for _ in range(count)][-1])


def _time_steps(count: int) -> float:
    started = time.perf_counter()
    if not np.isfinite(_take_steps(count)):  # Reading the loss also waits for the device.
        raise ArithmeticError("The loss is not finite, so the timing means nothing.")
    return (time.perf_counter() - started) / count


def format_table(results: dict[str, Any]) -> str:
    lines = [f"{'':24}{'ms/step':>10}{'ratio':>8}{'host MB':>9}"]
    for name, row in results["contenders"].items():
        label = name if name == OURS else f"PyTorch {name}"
        milliseconds = 1000 * row["seconds_per_step"]
        lines.append(f"{label:24}{milliseconds:10.2f}{row['ratio_to_ours']:8.2f}{row['peak_host_megabytes']:9}")
    return "\n".join(lines)


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.benchmark_step", __doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--baselines", nargs="*", choices=GPU_BASELINES, help="(default: all that suit the device)")
    parser.add_argument("--out", type=Path, help="Also write the results to this JSON file.")
    given = parser.parse_args(arguments)
    baselines = given.baselines or (CPU_BASELINES if given.device == "cpu" else GPU_BASELINES)
    results = benchmark(
        configure("cifar10", devices=None if given.device == "cpu" else 1), given.device, given.rounds, baselines
    )
    print(format_table(results))
    if given.out:
        given.out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    run_program(main)
