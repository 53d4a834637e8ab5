"""Everything to measure on a GPU, in under eight minutes: numerics against the CPU, speed, and a short run."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from experiments.benchmark_step import GPU_BASELINES, benchmark, format_table
from mixmatch_jax import Config, Dataset, UserError, configure, set_up, train
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.data import open_source
from mixmatch_jax.training.devices import Devices
from mixmatch_jax.training.trainer import Trainer

# Of the first gradient, as a relative distance. bfloat16 keeps 8 bits, and rounding flips some activations' signs.
TOLERANCES = {"float32": 5e-3, "bfloat16": 0.25}


def compare_numerics(dataset: Dataset) -> dict[str, Any]:
    """Takes the same first step on the CPU and, in each precision, on the GPU."""

    def first_step(platform: str, precision: str) -> tuple[float, np.ndarray]:
        config = configure("cifar10", blocks=1, ramp_examples=0, precision=precision)
        trainer = Trainer(config, dataset, devices=Devices(jax.devices(platform)[:1]))
        state, metrics = trainer.advance(trainer.initial_state(), 1)
        # After one step, Adam's first moment is a multiple of the gradient.
        gradient = jax.device_get(optax.tree.get(state.optimizer_state, "mu"))
        return float(metrics["loss"][0]), np.asarray(ravel_pytree(gradient)[0])

    cpu_loss, cpu_gradient = first_step("cpu", "float32")
    results = {}
    for precision, tolerance in TOLERANCES.items():
        loss, gradient = first_step("gpu", precision)
        distance = float(np.linalg.norm(gradient - cpu_gradient) / np.linalg.norm(cpu_gradient))
        results[precision] = {"loss": abs(loss / cpu_loss - 1), "gradient": distance, "agrees": distance < tolerance}
    return results


def resumes_exactly(config: Config, dataset: Dataset) -> dict[str, Any]:
    """Compares 64 steps with 32, a trip through the host, and 32 more."""
    trainer = Trainer(config, dataset)
    whole, _ = trainer.advance(trainer.initial_state(), 64)
    half, _ = trainer.advance(trainer.initial_state(), 32)
    resumed, _ = trainer.advance(trainer.devices.replicate(jax.device_get(half)), 32)
    return {"bit_for_bit": jax.tree.all(jax.tree.map(np.array_equal, whole, resumed))}


def short_run(config: Config, dataset: Dataset) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as workdir:
        result = train(config, workdir, data=dataset)
    return {"labels": config.labels, "test_images": len(dataset.y_test), **vars(result)}


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.gpu_check", __doc__)
    parser.add_argument("--data", default="cifar10", help="CIFAR-10, as a TFDS name or an .npz file.")
    parser.add_argument("--steps", type=int, default=8192, help="The length of the short run.")
    parser.add_argument("--out", type=Path, default=Path("experiments/results/gpu.json"))
    given = parser.parse_args(arguments)

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Leaves room for the benchmark's processes.
    config = configure("cifar10", labels=4000, steps=given.steps, devices=1)
    set_up(config)
    if jax.default_backend() != "gpu":
        raise UserError('JAX sees no GPU. In the mixmatch_jax folder, run: pip install ".[cuda,benchmark]"')
    dataset = open_source(given.data)
    results: dict[str, Any] = {"gpu": jax.devices()[0].device_kind}

    def record(name: str, result: dict[str, Any]) -> None:
        results[name] = result
        given.out.write_text(json.dumps(results, indent=2) + "\n")
        print(name, format_table(result) if name == "benchmark" else result, sep="\n", flush=True)

    record("numerics", compare_numerics(dataset))
    record("resuming", resumes_exactly(config, dataset))
    record("run", short_run(config, dataset))
    record("benchmark", benchmark(config, "cuda", rounds=5, baselines=GPU_BASELINES))
    if not all(row["agrees"] for row in results["numerics"].values()):
        raise UserError(f"The GPU's gradient differs from the CPU's by more than rounding. See {given.out}.")


if __name__ == "__main__":
    run_program(main)
