"""`train`: starts, resumes or extends the run in a folder."""

import contextlib
import dataclasses
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import optax
from etils import epath

from mixmatch_jax.config import Config, plain_value
from mixmatch_jax.data import Dataset, Scaling, open_source
from mixmatch_jax.data.dataset import ARRAYS
from mixmatch_jax.data.sources import absolute_source
from mixmatch_jax.methods import Method, method_name
from mixmatch_jax.models.dinov2 import Backbone
from mixmatch_jax.models.vision_transformer import VisionTransformer
from mixmatch_jax.sizing import sized_to_budget
from mixmatch_jax.storage import as_path
from mixmatch_jax.suiting import open_names, suit_to_data
from mixmatch_jax.training import hosts
from mixmatch_jax.training.encoder import Encoder
from mixmatch_jax.training.interrupts import deferred_signals
from mixmatch_jax.training.journal import Journal
from mixmatch_jax.training.pacing import paced, settled_in, with_one_length
from mixmatch_jax.training.result import Result
from mixmatch_jax.training.sitting import Sitting
from mixmatch_jax.training.trainer import Trainer
from mixmatch_jax.training.workdir import BACKBONE, DataSummary, Manifest, check_same_run


def train(
    config: Config,
    workdir: epath.PathLike,
    *,
    data: Dataset | None = None,
    model: nn.Module | None = None,
    method: Method | None = None,
    optimizer: optax.GradientTransformation | None = None,
    quiet: bool = False,
) -> Result:
    """Trains for `config.steps` or `config.minutes`, going on from the latest checkpoint in `workdir` if there is one.

    On several hosts, each makes the same call and gets the same result.

    Args:
        config: The run's settings, from `configure`.
        workdir: The run's folder, on disk or in `gs://`. One that holds a different run is refused.
        data: Replaces `config.data`.
        model: Replaces the configured network. It is called as `model(inputs, train=...)`, and gives logits.
        method: Replaces `config.method`.
        optimizer: Replaces the configured optimizer, with its learning rate and weight decay.
        quiet: Print nothing.
    """
    started, workdir, quiet = time.monotonic(), as_path(workdir), quiet or not hosts.is_primary()
    with hosts.lost_host_named(), _compiled_programs_released():
        options: dict[str, Any] = {"image_size": config.image_size, "hold_out": config.hold_out, "quiet": quiet}
        source = config.data if data is None else ""
        dataset = data or _made_once(functools.partial(open_source, source, **options))
        if not quiet and dataset.notes:
            print(*dataset.notes, sep="\n", file=sys.stderr)
        config = dataclasses.replace(config, method=method or config.method, data=absolute_source(source))
        config = with_one_length(config)
        suited, settled = tuple(sorted(open_names(config))), hosts.from_primary(lambda: settled_in(workdir, config))
        config = sized_to_budget(config, jax.default_backend(), config.devices or jax.device_count())
        config = dataclasses.replace(suit_to_data(config, dataset), **settled)
        scaling = Scaling.fit(dataset.x_train, "range" if config.backbone else config.scaling)
        scaling.check_units(dataset.x_test, "x_test")
        manifest = Manifest(config, DataSummary.of(dataset), scaling, plain_value(model), optimizer is not None, suited)
        hosts.check_agreement(config.to_json() | manifest.identity())
        hosts.from_primary(lambda: check_same_run(workdir, manifest, paced=bool(settled)))  # Features can take minutes.

        backbone = _load_backbone(config, workdir, dataset) if config.backbone else None
        inputs = dataset
        if backbone and not config.fine_tune:
            inputs = _made_once(lambda: Encoder(backbone, manifest.scaling).encode(dataset, quiet))
            scaling = Scaling.fit(inputs.x_train, config.scaling)
            manifest = manifest._replace(feature_scaling=scaling)
        prepared = time.monotonic()  # A first download must not shorten a timed run for good.
        trainer = Trainer(config, inputs, model=model, optimizer=optimizer, backbone=backbone, scaling=scaling)
        if config.minutes and not settled:
            if not quiet:
                print(f"Compiling, and timing how many steps fit in {config.minutes:g} minutes.", file=sys.stderr)
            trainer.config = paced(trainer, prepared, space_evaluations="eval_every" in suited)
            manifest = manifest._replace(config=trainer.config)

        with Journal(workdir, manifest, backbone) as journal, deferred_signals() as signals:
            sitting = Sitting(trainer, journal, dataset, started)
            if not quiet:
                print(_describe(trainer, workdir, sitting.step), file=sys.stderr)
            return sitting.run(signals, quiet)


def _made_once(make: Callable[[], Dataset]) -> Dataset:
    """Host 0 prepares the data while the others wait, and then sends it to them."""
    if jax.process_count() == 1:
        return make()
    made: list[Dataset] = []

    def prepare() -> dict[str, tuple]:
        made.append(make())
        return {"class_names": made[0].class_names, "folds": made[0].folds}

    details = hosts.from_primary(prepare)
    arrays: dict[str, Any] = {name: hosts.share_array(getattr(made[0], name) if made else None) for name in ARRAYS}
    class_names, folds = tuple(details["class_names"]), tuple(map(tuple, details["folds"]))
    return made[0] if made else Dataset(**arrays, class_names=class_names, folds=folds)


def _load_backbone(config: Config, workdir: epath.Path, dataset: Dataset) -> Backbone:
    """A run that has begun goes on with its own copy. Hosts other than 0 get only the architecture."""
    loaded: list[Backbone] = []

    def load() -> dict[str, Any]:
        source = workdir / BACKBONE if (workdir / BACKBONE / "config.json").exists() else config.backbone
        loaded.append(Backbone.load(source, dataset.x_train.shape[1:], config.image_size))
        return {name: value for name, value in plain_value(loaded[0].model).items() if name not in ("class", "dtype")}

    fields = hosts.from_primary(load)
    return (
        loaded[0]
        if loaded
        else Backbone(VisionTransformer(**fields | {"grid": tuple(fields["grid"])}), {}, workdir, "")
    )


@contextlib.contextmanager
def _compiled_programs_released() -> Iterator[None]:
    """pmap keeps its programs for good, and some fifty runs' worth exhausts a process's memory maps."""
    try:
        yield
    finally:
        jax.clear_caches()


def _describe(trainer: Trainer, workdir: epath.Path, done: int) -> str:
    config, split = trainer.config, trainer.split
    unlabeled = f" and {len(split.unlabeled):,} unlabelled" if config.method.unlabeled_views else ""
    action = "Starting" if not done else f"Resuming at step {done:,}" if done < config.steps else "Already finished"
    streamed = ", streaming from the host" if trainer.stepper.streamed else ""
    undistorted = config.method.strong_views and len(trainer.example_shape) != 3
    note = " These inputs are not images, so strong views differ by dropout alone." if undistorted else ""
    return (
        f"{action} in {workdir}: {method_name(config.method)} on {len(split.labeled):,} labelled{unlabeled} "
        f"examples of {trainer.num_classes} classes, with {trainer.devices}{streamed}.{note}"
    )
