"""`train`: starts, resumes or extends the run in a folder."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable

import flax.linen as nn
import jax
import optax
from etils import epath

from mixmatch_jax.config import Config
from mixmatch_jax.config.resolve import resolve
from mixmatch_jax.config.time_budget import Hardware
from mixmatch_jax.data import Dataset, Scaling, open_source
from mixmatch_jax.data.sources import absolute_source
from mixmatch_jax.data.summary import as_text, summarize
from mixmatch_jax.distributed import hosts
from mixmatch_jax.distributed.runtime import unused_accelerator
from mixmatch_jax.errors import warn
from mixmatch_jax.methods import Method
from mixmatch_jax.models.dinov2 import checksum_in
from mixmatch_jax.runs.identity import check_same_run, default_workdir, stored_choices, stored_ranges
from mixmatch_jax.runs.manifest import Manifest
from mixmatch_jax.runs.result import Result
from mixmatch_jax.runs.writer import RunWriter
from mixmatch_jax.settings import AUTO
from mixmatch_jax.support.failures import failures_explained
from mixmatch_jax.support.storage import as_path
from mixmatch_jax.training.loop import TrainingLoop
from mixmatch_jax.training.pretrained import apply_backbone
from mixmatch_jax.training.probes import Code, probe_shapes
from mixmatch_jax.training.time_budget import time_trial
from mixmatch_jax.training.trainer import Trainer


def train(
    config: Config,
    workdir: epath.PathLike | None = None,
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
        workdir: The run's folder, on disk or in `gs://`. One that holds a different run is refused. By default it is
            the folder in `runs/` that holds this run, or a new one there.
        data: Replaces `config.data`.
        model: Replaces the configured network. `model(inputs, train=...)` maps `[batch, ...]` to `[batch, classes]`.
        method: Replaces `config.method`.
        optimizer: Replaces the configured optimizer, with its learning rate and weight decay.
        quiet: Print nothing but warnings.
    """
    started, quiet = time.monotonic(), quiet or not hosts.is_primary()
    say: Callable[[str], None] = (lambda _: None) if quiet else functools.partial(print, file=sys.stderr)
    with failures_explained(), hosts.lost_host_named(), contextlib.ExitStack() as cleanup:
        cleanup.callback(jax.clear_caches)  # pmap keeps its programs, and fifty runs' worth exhausts a process.

        # Open the data.
        asked = config.replace(method=method or config.method, data="" if data else absolute_source(config.data))
        dataset = data or hosts.share_dataset(
            lambda: open_source(config.data, quiet=quiet, ranges=stored_ranges(workdir), **config.reading)
        )
        say(as_text(summarize(dataset), most_classes=10))

        # Resolve the configuration, and refuse a folder that holds another run.
        code = Code(asked.method, model, optimizer)
        hardware = Hardware(jax.default_backend(), config.devices or jax.device_count())
        weights = hosts.from_primary(lambda: checksum_in(config.backbone))
        manifest = Manifest.of(asked, resolve(asked, dataset, hardware), dataset, model, optimizer, weights)
        folder = as_path(workdir or hosts.from_primary(lambda: default_workdir(manifest, code.fingerprint)))
        stored, scaling = hosts.from_primary(lambda: stored_choices(folder, asked))
        scaling = Scaling(*scaling) if scaling else manifest.scaling
        manifest = manifest._replace(config=resolve(asked, dataset, hardware, stored), scaling=scaling)
        hosts.check_agreement(manifest.config.to_json() | manifest.identity())
        hosts.from_primary(lambda: check_same_run(folder, manifest))

        # Build the trainer. A new timed run takes its length from a trial.
        manifest, backbone, inputs = apply_backbone(manifest, dataset, folder, quiet)
        budget_started, scaling = time.monotonic(), manifest.network_scaling
        trainer = Trainer(manifest.config, inputs, model=model, optimizer=optimizer, backbone=backbone, scaling=scaling)
        manifest = manifest._replace(code=(fingerprint := code.fingerprint(probe_shapes(trainer, code))))
        hosts.check_agreement({f"the {part}'s code": trace for part, trace in fingerprint.traces.items()})
        if manifest.config.steps is AUTO:
            say(f"Compiling, and timing how many steps fit in {config.minutes:g} minutes.")
            timing = time_trial(trainer, budget_started)
            manifest = manifest._replace(config=resolve(asked, dataset, hardware, timing=timing))

        # Open the run, and loop.
        writer = cleanup.enter_context(RunWriter(folder, manifest, backbone))
        loop = TrainingLoop(trainer, writer, dataset, started)
        say(loop.describe())
        if warning := unused_accelerator():
            warn(warning)
        return loop.run(quiet)
