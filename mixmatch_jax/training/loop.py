"""`train`: starts, resumes or extends the run in a folder."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Iterator

import flax.linen as nn
import jax
import optax
from etils import epath

from mixmatch_jax.config import Config, plain_value
from mixmatch_jax.data import Dataset, open_source
from mixmatch_jax.data.dataset import ARRAYS
from mixmatch_jax.data.sources import absolute_source
from mixmatch_jax.methods import Method, method_name
from mixmatch_jax.storage import as_path
from mixmatch_jax.training import hosts
from mixmatch_jax.training.interrupts import deferred_signals
from mixmatch_jax.training.journal import Journal
from mixmatch_jax.training.result import Result
from mixmatch_jax.training.sitting import Sitting
from mixmatch_jax.training.trainer import Trainer
from mixmatch_jax.training.workdir import DataSummary, Manifest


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
    """Trains until `config.steps`, going on from the latest checkpoint in `workdir` if there is one.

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
        dataset = _open_once(config.data) if data is None else data
        config = dataclasses.replace(
            config, method=method or config.method, data="" if data else absolute_source(config.data)
        )
        trainer = Trainer(config, dataset, model=model, optimizer=optimizer)
        summary = DataSummary.of(dataset)
        manifest = Manifest(config, summary, trainer.scaling, plain_value(model), optimizer is not None)
        hosts.check_agreement(config.to_json() | manifest.identity())

        with Journal(workdir, manifest) as journal, deferred_signals() as signals:
            sitting = Sitting(trainer, journal, started)
            if not quiet:
                print(_describe(trainer, workdir, sitting.step), file=sys.stderr)
            return sitting.run(signals, quiet)


def _open_once(source: str) -> Dataset:
    """Host 0 prepares the data while the others wait, and then sends it to them."""
    if jax.process_count() == 1:
        return open_source(source)
    opened: list[Dataset] = []

    def prepare() -> dict[str, tuple]:
        opened.append(open_source(source))
        return {"class_names": opened[0].class_names, "folds": opened[0].folds}

    details = hosts.from_primary(prepare)
    arrays = {name: hosts.share_array(getattr(opened[0], name) if opened else None) for name in ARRAYS}
    return Dataset(**arrays, class_names=tuple(details["class_names"]), folds=tuple(map(tuple, details["folds"])))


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
    return (
        f"{action} in {workdir}: {method_name(config.method)} on {len(split.labeled):,} labelled{unlabeled} "
        f"examples of {trainer.num_classes} classes, with {trainer.devices}{streamed}."
    )
