"""Checks and times the paper's step on a GPU."""

import collections
import dataclasses
import re
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from experiments.benchmarks.cases import GPU_VARIANTS, ours, step_case
from experiments.benchmarks.race import OURS, Case, race
from experiments.hardware import describe_hardware
from mixmatch_jax import Config, Dataset, UserError, configure, train
from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.training.profiling import PROFILED_STEPS
from mixmatch_jax.training.trainer import Trainer

# Of the first gradient, as a relative distance. bfloat16 keeps 8 bits, and rounding flips some activations' signs.
TOLERANCES = {"float32": 5e-3, "bfloat16": 0.25}
_ALL_COMMANDS = "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONVOLUTION,DYNAMIC_SLICE_FUSION"
_GRAPHS = f"--xla_gpu_enable_command_buffer={_ALL_COMMANDS} --xla_gpu_graph_min_graph_size=1"
# Ways to run our step that might be faster than the default: settings, and XLA_FLAGS.
VARIANTS: dict[str, tuple[dict[str, Any], str]] = {
    "default": ({}, ""),
    "graphed_convolutions": ({}, _GRAPHS),
    "graphed_loop": ({}, _GRAPHS.replace("FUSION,", "WHILE,FUSION,", 1)),
    "streamed": ({"stream": "always"}, ""),
    "float32": ({"precision": "float32"}, ""),
}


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
        if not distance < tolerance:
            raise UserError(
                f"In {precision}, the GPU's gradient differs from the CPU's by more than rounding: {results}"
            )
    return results


def resumes_exactly(config: Config, dataset: Dataset) -> dict[str, Any]:
    """Compares 64 steps with 32, a trip through the host, and 32 more."""
    trainer = Trainer(config, dataset)
    whole, _ = trainer.advance(trainer.initial_state(), 64)
    half, _ = trainer.advance(trainer.initial_state(), 32)
    resumed, _ = trainer.advance(trainer.devices.replicate(jax.device_get(half)), 32)
    if not jax.tree.all(jax.tree.map(np.array_equal, whole, resumed)):
        raise UserError("A resumed run differs from one that was not interrupted.")
    return {"bit_for_bit": True}


def busiest_kernels(config: Config, dataset: Dataset, count: int = 30) -> dict[str, Any]:
    """Returns the microseconds a step in the device's busiest kernels, from what `--profile` writes."""
    with tempfile.TemporaryDirectory() as workdir:
        train(dataclasses.replace(config, steps=2 + PROFILED_STEPS, profile=True), workdir, data=dataset, quiet=True)
        (trace,) = Path(workdir).glob("profile/**/*.xplane.pb")
        planes = list(jax.profiler.ProfileData.from_file(str(trace)).planes)
    totals: collections.Counter[str] = collections.Counter()
    for plane in [plane for plane in planes if "GPU" in plane.name] or planes:
        for event in (event for line in plane.lines for event in line.events):
            totals[re.sub(r"[._]\d+$", "", event.name)[:80]] += event.duration_ns
    return {name: round(total / 1000 / PROFILED_STEPS, 1) for name, total in totals.most_common(count)}


def time_variant(name: str) -> dict[str, Any]:
    """Returns the seconds a step in each round."""
    settings, flags = VARIANTS[name]
    contender = ours("step", {"preset": "cifar10"} | settings, (32, 32, 3), 10, "cuda", xla_flags=flags)
    return {"rounds": race(Case(name, {OURS: contender}, rounds=5))[OURS]["rounds"]}


def race_pytorch() -> dict[str, Any]:
    paper = step_case("the paper's step", {"preset": "cifar10"}, device="cuda", variants=GPU_VARIANTS)
    return {"hardware": describe_hardware(("jax", "torch")), "contenders": race(paper._replace(rounds=5))}
