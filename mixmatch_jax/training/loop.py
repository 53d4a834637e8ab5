"""`train`: starts, resumes or extends the run in a folder."""

import contextlib
import dataclasses
import json
import sys
import time
from collections.abc import Iterator

import flax.linen as nn
import jax
import optax
from etils import epath
from tqdm.auto import tqdm

from mixmatch_jax.config import Config, plain_value
from mixmatch_jax.data import Dataset, open_source
from mixmatch_jax.data.sources import absolute_source
from mixmatch_jax.errors import UserError
from mixmatch_jax.methods import Method, method_name
from mixmatch_jax.training.checkpoints import Checkpoints
from mixmatch_jax.training.interrupts import Interrupted, deferred_signals
from mixmatch_jax.training.logs import Logs
from mixmatch_jax.training.result import Result
from mixmatch_jax.training.sitting import Sitting
from mixmatch_jax.training.trainer import Trainer
from mixmatch_jax.training.workdir import DataSummary, Manifest, claim, write_atomically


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

    Args:
        config: The run's settings, from `configure`.
        workdir: The run's folder. One that holds a different run is refused.
        data: Replaces `config.data`.
        model: Replaces the configured network. It is called as `model(inputs, train=...)`, and gives logits.
        method: Replaces `config.method`.
        optimizer: Replaces the configured optimizer, with its learning rate and weight decay.
        quiet: Print nothing.
    """
    started = time.monotonic()
    workdir = epath.Path(workdir).expanduser()
    dataset = open_source(config.data) if data is None else data
    config = dataclasses.replace(
        config, method=method or config.method, data="" if data else absolute_source(config.data)
    )
    trainer = Trainer(config, dataset, model=model, optimizer=optimizer)
    manifest = Manifest(config, DataSummary.of(dataset), trainer.scaling, plain_value(model), optimizer is not None)

    with claim(workdir, manifest), _compiled_programs_released(), deferred_signals() as signals:
        if not (workdir / "config.json").exists():  # It comes first, as it marks the folder as a run's.
            manifest.write(workdir)
        with contextlib.closing(Checkpoints(workdir)) as checkpoints:
            done, earlier_result = checkpoints.latest_step or 0, Result.read(workdir)
            if done > config.steps:
                raise UserError(
                    f"The run in {workdir} is already at step {done:,}. Ask for at least that many --steps."
                )
            if earlier_result and not done:
                raise UserError(f"{workdir} has results but no checkpoint to go on from. Choose another --workdir.")
            sitting = Sitting(trainer, workdir, checkpoints, started)
            if earlier_result and earlier_result.steps > done:  # Its checkpoint was deleted, so it is made again.
                (workdir / "result.json").unlink()
            manifest.write(workdir)
            split = {"labeled": trainer.split.labeled.tolist(), "validation": trainer.split.validation.tolist()}
            write_atomically(workdir / "split.json", json.dumps(split) + "\n")
            if not quiet:
                print(_describe(trainer, workdir, done), file=sys.stderr)
            with contextlib.closing(Logs(workdir, done)) as logs, _progress_bar(config, done, quiet) as bar:
                sitting.run(logs, bar, signals)
        if sitting.step == config.steps:
            result = Result.summarize(logs.lines, sitting.tally, config.median_of)
            result.write(workdir)
    if signals:  # Even a run that finished anyway must not let a script start its next one.
        raise Interrupted(sitting.step, signals[0])
    return result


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
    return (
        f"{action} in {workdir}: {method_name(config.method)} on {len(split.labeled):,} labelled{unlabeled} "
        f"examples of {trainer.num_classes} classes, with {trainer.devices}."
    )


def _progress_bar(config: Config, done: int, quiet: bool) -> tqdm:
    return tqdm(
        total=config.steps,
        initial=done,
        unit="step",
        postfix="compiling",
        disable=quiet or done == config.steps,
        mininterval=0.2 if sys.stderr.isatty() else 30,  # Spares a cluster's log files.
        maxinterval=60,
        smoothing=0.05,
        dynamic_ncols=True,
    )
