"""The rows of the benchmark."""

import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from experiments.benchmarks.inputs import Shape
from experiments.benchmarks.race import OURS, Case, Work

CPU_VARIANTS = ("eager", "channels_last", "compiled")
GPU_VARIANTS = (*CPU_VARIANTS, "compiled_graphed")
_CIFAR = (32, 32, 3)
_SHALLOW = dict(preset="cifar10", blocks=1)  # WRN-10-2, which has every kind of layer and compiles soonest.
_FAST = dict(
    preset="cifar10_fast", steps=5000, filters=64, stages=2, batch_size=56, optimizer="adam", learning_rate=0.004
)
_FAST |= dict(alignment=0.05, guess_alone=True)
_DINOV2 = "facebook/dinov2-small"
_PHOTOS, _ICONS = dict(size=(1600, 1200), suffix=".jpg"), dict(size=(32, 32), suffix=".png")


def step_case(
    name: str,
    settings: dict[str, Any],
    shape: Shape = _CIFAR,
    classes: int = 10,
    *,
    device: str = "cpu",
    variants: Sequence[str] = ("channels_last",),
    own: bool = False,
) -> Case:
    peers = {f"PyTorch {each}": _peer("step", _saved(settings), shape, classes, device, each, own) for each in variants}
    return Case(name, {OURS: ours("step", settings, shape, classes, device, own), **peers})


def cases() -> Iterator[Case]:
    from mixmatch_jax.methods import METHODS
    from mixmatch_jax.training.loop import SECONDS_PER_CALL

    paper = step_case("step: the paper's", dict(preset="cifar10"), variants=CPU_VARIANTS)
    yield paper._replace(round_seconds=SECONDS_PER_CALL, rounds=5)
    for method in METHODS:
        # The peer has only Adam. A batch of 16 is already 240 rows in FixMatch's pass.
        settings = dict(optimizer="adam", batch_size=16) if METHODS[method]().strong_views else {}
        yield step_case(f"step: {method}", _SHALLOW | dict(method=method) | settings)
    yield step_case("step: digits preset, 8x8", dict(preset="digits"), (8, 8, 1))
    yield step_case("step: fashion_mnist preset, 28x28", dict(preset="fashion_mnist"), (28, 28, 1))
    yield step_case("step: the fast recipe's network, with Adam", _FAST)
    yield step_case("step: large network, batch 8", dict(preset="cifar10_large", batch_size=8, labels=250))
    yield step_case("step: 96x96 network, batch 8", dict(preset="stl10", batch_size=8), (96, 96, 3))
    yield step_case("step: own Linen module", _SHALLOW, own=True)
    yield step_case("step: 48x48", _SHALLOW, (48, 48, 3))
    yield step_case("step: 50x70, batch 16", _SHALLOW | dict(batch_size=16), (50, 70, 3))
    yield step_case("step: batch 16, 100 classes", _SHALLOW | dict(batch_size=16), classes=100)
    yield step_case("step: batch 256", _SHALLOW | dict(batch_size=256))
    # The kernels were never tuned on these.
    yield step_case("untuned step: 40x40, 24 filters", _SHALLOW | dict(filters=24, batch_size=32), (40, 40, 3))
    yield step_case("untuned step: 19x33 grey, 50 filters", _SHALLOW | dict(filters=50, blocks=2), (19, 33, 1))
    yield step_case("untuned step: 128x128, 20 filters", _SHALLOW | dict(filters=20, batch_size=8), (128, 128, 3))

    for name, preset, shape, count in (
        ("evaluation: the paper's network, 1,000 images", "cifar10", _CIFAR, 1000),
        ("evaluation: the paper's network, 1 image", "cifar10", _CIFAR, 1),
        ("evaluation: small network, 1,000 of 50x70", "fashion_mnist", (50, 70, 3), 1000),
    ):
        peer = _peer("evaluation", _saved(dict(preset=preset)), shape, count)
        yield Case(name, {OURS: ours("evaluation", dict(preset=preset), shape, count), "PyTorch": peer})
    for name, side, shape, count, files in (
        ("2,000 PNG of 32x32", 32, _CIFAR, 2000, _ICONS),
        ("200 JPEG of 1600x1200", 64, (55, 74, 3), 200, _PHOTOS),
    ):
        small = dict(preset="fashion_mnist")
        peer = _peer("prediction", _saved(small), shape, count, **files)
        yield Case(f"prediction: {name}", {OURS: ours("prediction", small, shape, count, **files), "PyTorch": peer})
        peer = _peer("loading", shape, count, **files)
        yield Case(f"loading: {name}", {OURS: ours("loading", side, count, **files), "PyTorch DataLoader": peer})
    peers = {f"transformers, batch {size}": _peer("features", _DINOV2, 32, size) for size in (2, 8)}
    yield Case("features: DINOv2 small, 32 images", {OURS: ours("features", _DINOV2, 32), **peers})
    for batch, shape in ((64, _CIFAR), (128, (224, 224, 3))):
        contenders = {OURS: ours("mixing", batch, shape), "PyTorch": _peer("mixing", batch, shape)}
        yield Case(f"mixup alone: {batch} of {shape[0]}x{shape[1]}", contenders, round_seconds=0.5)

    for estimator, peer_name, rows, *network, epochs in (
        ("MixupClassifier", "MLPClassifier", 100_000, 100, 1, 200, 200),  # scikit-learn's defaults.
        ("MixupClassifier", "MLPClassifier", 100_000, 128, 2, 128, 20),
        ("MixupClassifier", "MLPClassifier", 100_000, 100, 1, 200, 20),
        ("MixupClassifier", "MLPClassifier", 1_000_000, 100, 1, 200, 20),
        ("MixupClassifier", "MLPClassifier", 2000, 128, 2, 128, 200),
        ("MixupRegressor", "MLPRegressor", 100_000, 128, 2, 128, 20),
    ):
        contenders = {OURS: ours("table_fit", estimator, rows, *network, epochs)}
        contenders[peer_name] = _peer("table_fit", peer_name, rows, *network, epochs)
        name = f"fit: {estimator}, {rows:,} rows, {network[1]}x{network[0]} units, {epochs} epochs"
        yield Case(name, contenders, round_seconds=0, rounds=1)


def ours(function: str, *arguments: Any, **options: Any) -> Callable[[], Work]:
    return functools.partial(_call, "ours", function, *arguments, **options)


def _peer(function: str, *arguments: Any, **options: Any) -> Callable[[], Work]:
    return functools.partial(_call, "peers", function, *arguments, **options)


def _call(side: str, function: str, *arguments: Any, **options: Any) -> Work:
    """Imports late, so that a contender's process holds only its own libraries."""
    return getattr(importlib.import_module(f"{__package__}.{side}"), function)(*arguments, **options)


def _saved(settings: dict[str, Any]) -> dict[str, Any]:
    from mixmatch_jax import configure

    return configure(**settings).to_json()
