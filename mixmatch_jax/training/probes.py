"""Fingerprints a method, a model and an optimizer, each by running it alone on made-up inputs."""

import dataclasses
import functools
import itertools
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import chex
import flax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import mixmatch_jax
from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.distributed.collectives import AXIS
from mixmatch_jax.errors import warn
from mixmatch_jax.methods import METHODS, Batch, Method, Networks, Output, Progress
from mixmatch_jax.runs.fingerprint import Fingerprint
from mixmatch_jax.settings import settings_of
from mixmatch_jax.support.cache import cache_dir, cached
from mixmatch_jax.training.classifier import Classifier
from mixmatch_jax.training.traces import trace_hash
from mixmatch_jax.training.trainer import Trainer

Shapes = dict[str, Any]

_LIBRARIES = ", ".join(f"{each.__name__} {each.__version__}" for each in (mixmatch_jax, jax, flax, optax, chex, np))
_LIBRARIES += f", Python {sys.version_info.major}.{sys.version_info.minor}"
_STEPS = (0, 1, 2, 5, *(round(10 ** (power / 4)) for power in range(4, 25)))  # At which a schedule is sampled.
_WIDTH = 257  # A made-up network folds inputs of any size onto this many numbers.
_MOST_DRAWN = 1_000_003  # A larger made-up array repeats itself.


class _Probe(NamedTuple):
    trace: str
    run: Callable[[], list[PyTree]]  # Compiles, so it is called only where its outputs are needed.


class Code(NamedTuple):
    """The parts of a run that the user may have written."""

    method: Method | None = None
    model: nn.Module | None = None
    optimizer: optax.GradientTransformation | None = None

    def fingerprint(self, shapes: Shapes) -> Fingerprint:
        """`shapes` come from `probe_shapes`, or from the stored fingerprint that this is to be compared with."""
        makers: dict[str, Any] = {"method": _method_probe, "model": _model_probe, "optimizer": _optimizer_probe}
        traces: dict[str, str] = {}
        outputs: dict[str, list[list[float]]] = {}
        for name, part in ((name, part) for name, part in self._asdict().items() if part is not None):
            try:
                traces[name] = (probe := makers[name](part, shapes)).trace
                outputs |= {} if type(part) in METHODS.values() else {name: _outputs(probe)}
            except Exception as error:  # Code that needs the real network may still train. If not, training says why.
                traces.setdefault(name, "unknown")
                warn(f"The {name} cannot run on made-up inputs ({error!r:.200}), so edits to it will not be noticed.")
        return Fingerprint(_LIBRARIES, shapes, traces, outputs)


def probe_shapes(trainer: Trainer, code: Code) -> Shapes:
    """Returns the sizes at which a run's parts are probed, which are the run's own."""
    backbone, params = trainer.backbone, nn.unbox(trainer.state_shapes.weights.params) if code.optimizer else {}
    return {
        "classes": trainer.num_classes,
        "batch_size": trainer.config.batch_size,
        "example": trainer.example_shape,
        "model_input": (backbone.model.width,) if backbone else trainer.example_shape,
        "params": jax.tree.map(lambda leaf: " ".join(map(str, leaf.shape)), params),  # As text, each is one leaf.
    }


def _method_probe(method: Method, shapes: Shapes) -> _Probe:
    """The networks are three linear maps. Fields that may be `AUTO` take their defaults, as the settings cover them."""
    defaults = {field.name: field.default for field in dataclasses.fields(method)}
    method = dataclasses.replace(
        method, **{spec.name: defaults[spec.name] for spec in settings_of(method) if spec.auto}
    )
    size, classes, example = shapes["batch_size"], shapes["classes"], shapes["example"]
    unlabeled = method.unlabeled_views, size * method.unlabeled_ratio, *example
    arrays = [_shaped(*shape) for shape in ((3, _WIDTH, classes), (size, *example), unlabeled)]

    def step(weights: Any, labeled: Any, views: Any, labels: Any, key: Any, progress: Progress) -> PyTree:
        def loss(live: jax.Array) -> tuple[jax.Array, PyTree]:
            calls = itertools.count()

            def network(matrix: jax.Array, passes: jax.Array) -> Output:
                flat, call = passes.reshape(*passes.shape[:2], -1), next(calls)  # Calls differ, as under dropout.
                padded = jnp.pad(flat, [(0, 0), (0, 0), (0, -flat.shape[2] % _WIDTH)])
                folded = padded.reshape(*flat.shape[:2], -1, _WIDTH).sum(2) / flat.shape[2] ** 0.5
                return Output((3 + call / 4) * folded @ matrix, {"mean": passes[0].mean() + call})

            networks = Networks(*(functools.partial(network, matrix) for matrix in (live, *weights[1:])))
            batch = Batch(labeled, jax.nn.one_hot(labels, classes), views)
            outcome = method.loss(networks, batch, method.draw(key, size), progress)
            return outcome.loss, (outcome.statistics, outcome.state)

        (value, (statistics, state)), gradient = jax.value_and_grad(loss, has_aux=True)(weights[0])
        declared = np.array([method.strong_views, method.needs_float32, method.depends_on_length])
        return value, gradient, statistics, state, method.initial_state(classes), declared

    def progress_at(steps: int) -> Progress:
        seen, done = np.array([steps * size, np.log1p(steps) / 14], np.float32)
        return Progress(seen, done, method.initial_state(classes))

    def run() -> list[PyTree]:
        inputs, compiled = _made_up(arrays), _compiled(step)
        return [compiled(*inputs, labels, jax.random.key(steps), progress_at(steps)) for steps in _STEPS[::3]]

    labels, key = np.arange(size) % classes, jax.eval_shape(jax.random.key, 0)
    return _Probe(trace_hash(step, *arrays, labels, key, jax.eval_shape(lambda: progress_at(0))), run)


def _model_probe(model: nn.Module, shapes: Shapes) -> _Probe:
    classifier, inputs = Classifier(model), _shaped(shapes["batch_size"], *shapes["model_input"])

    def everything(inputs: jax.Array, key: jax.Array) -> PyTree:
        def trained(params: PyTree) -> tuple[jax.Array, PyTree]:
            return (*classifier.train_passes(variables | {"params": params}, inputs[None], key, jnp.float32),)

        variables = classifier.initialize(key, inputs.shape[1:])
        logits, pull_back, statistics = jax.vjp(trained, variables["params"], has_aux=True)
        return variables, logits, statistics, pull_back(logits), classifier.infer(variables, inputs)

    def run() -> list[PyTree]:
        def as_weights(leaf: np.ndarray) -> np.ndarray:  # A variance must be positive.
            return leaf / math.prod(leaf.shape[:-1]) ** 0.5 if leaf.ndim > 1 else 0.5 + np.abs(leaf)

        variables = _made_up(jax.eval_shape(lambda: classifier.initialize(jax.random.key(0), inputs.shape[1:])))
        two = _made_up(_shaped(2, *inputs.shape[1:]))
        return [[_compiled(classifier.infer)(jax.tree.map(as_weights, variables), two)]]

    on_one_device = jax.vmap(everything, in_axes=None, axis_name=AXIS, axis_size=1)
    return _Probe(trace_hash(on_one_device, inputs, jax.eval_shape(jax.random.key, 0)), run)


def _optimizer_probe(optimizer: optax.GradientTransformation, shapes: Shapes) -> _Probe:
    params = jax.tree.map(lambda sizes: _shaped(*map(int, sizes.split())), shapes["params"])

    def step(params: PyTree, gradient: PyTree, state: PyTree, total_steps: jax.Array) -> PyTree:
        updates, state = optax.with_extra_args_support(optimizer).update(
            gradient, state, params, total_steps=total_steps
        )
        return updates, state, optimizer.init(params)

    def run() -> list[PyTree]:
        (values, gradient), compiled, outputs = _made_up([params, params]), _compiled(step), []
        state = jax.device_get(_compiled(optimizer.init)(values))
        for steps in _STEPS:  # Each of the state's counters is set to that step.
            state = jax.tree.map(
                lambda leaf, n=steps: np.int32(n) if leaf.shape == () and leaf.dtype == np.int32 else leaf, state
            )
            updates, state, _ = compiled(values, gradient, state, np.int32(_STEPS[-1]))
            outputs.append([_summary(updates)])
        return outputs

    return _Probe(trace_hash(step, params, params, jax.eval_shape(optimizer.init, params), np.int32(0)), run)


def _outputs(probe: _Probe) -> list[list[float]]:
    """The same trace gives the same outputs, so they are computed once."""

    def build(folder: Path) -> None:
        with jax.default_matmul_precision("highest"):
            (folder / "outputs.json").write_text(json.dumps([_summary(each) for run in probe.run() for each in run]))

    return cached(cache_dir() / "probes" / probe.trace, build, lambda at: json.loads((at / "outputs.json").read_text()))


def _summary(tree: PyTree) -> list[float]:
    """Returns the length of a pytree's numbers, and their projection on a fixed direction."""
    numbers = (
        leaf for leaf in jax.tree.leaves(tree) if not jax.dtypes.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)
    )
    flat = np.nan_to_num(
        np.concatenate([[], *(np.ravel(leaf).astype(np.float32) for leaf in numbers)]), posinf=0, neginf=0
    )
    return [float(np.linalg.norm(flat)), float(flat @ np.cos(np.arange(len(flat)) ** 2.0))]


def _made_up(shapes: PyTree) -> PyTree:
    generator = np.random.RandomState(0)  # Unlike Generator, it gives the same numbers in every NumPy release.

    def drawn(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        return np.resize(generator.standard_normal(min(leaf.size, _MOST_DRAWN)).astype(leaf.dtype), leaf.shape)

    return jax.tree.map(drawn, shapes)


def _shaped(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _compiled(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
