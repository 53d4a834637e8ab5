"""Gathers the runs that differ only in their seeds, and sets each group beside its published figure."""

import collections
import dataclasses
import functools
import json
from pathlib import PurePath
from typing import Any

import numpy as np

from mixmatch_jax.config import Config
from mixmatch_jax.config.papers import BENCHMARKS, TABLES, Benchmark, Cell
from mixmatch_jax.config.presets import FROM_BUDGET, PRESETS, configure, with_preset_values
from mixmatch_jax.errors import warn
from mixmatch_jax.methods import METHODS, method_name
from mixmatch_jax.report.records import Record
from mixmatch_jax.runs.manifest import DataSummary, Manifest
from mixmatch_jax.support.error_rate import ErrorRate

_INCIDENTAL = ("seed", "split_seed", "steps")
_ALIKE_LENGTHS = 1.25


@dataclasses.dataclass(frozen=True)
class Group:
    """One row of the report."""

    runs: list[Record]
    tells_code: bool = False  # Whether another row has the same settings, with other code.

    @property
    def config(self) -> Config:
        return self.runs[0].manifest.config

    @property
    def data(self) -> DataSummary:
        return self.runs[0].manifest.data

    @property
    def labels(self) -> str:
        return str(self.config.labels or "all")

    @functools.cached_property
    def preset(self) -> Config:
        """The configuration that this group departs from."""
        name, method = self.config.preset, method_name(self.config.method)
        return configure(name if name in PRESETS else "cifar10", method=method if method in METHODS else "supervised")

    @property
    def data_name(self) -> str:
        benchmark = BENCHMARKS.get(self.preset.data)
        if benchmark and _looks_like(self.data, benchmark):
            return benchmark.name
        return PurePath(self.config.data).name or "arrays"

    @functools.cached_property
    def name(self) -> str:
        """The method, and whatever else tells this group from its preset."""
        manifest, usual = self.runs[0].manifest, (preset := with_preset_values(self.preset)).identity()
        sized = FROM_BUDGET if self.config.network == "whitened" else ()  # They differ with the hardware.
        unremarkable = ("method", "labels", *_INCIDENTAL, *{*manifest.automatic} - {*sized})
        changes = [
            f"{name.removeprefix('method.')}={f'{value:g}' if isinstance(value, float) else value}"
            for name, value in self.config.identity().items()
            if name.removeprefix("method.") not in unremarkable and usual.get(name) != value
        ]
        if self.config.preset != self.preset.data.removesuffix("_cropped"):
            changes.insert(0, self.config.preset)
        changes += [f"model={manifest.own_model['class']}"] if manifest.own_model else []
        changes += ["own optimizer"] if manifest.own_optimizer else []
        changes += [f"code of {self.runs[0].workdir.name}"] if self.tells_code else []
        if self.config.steps != preset.steps and "steps" not in manifest.automatic and not self.config.minutes:
            changes.append(f"steps={self.config.steps}")
        return method_name(self.config.method) + (f" ({', '.join(changes)})" if changes else "")

    @property
    def errors(self) -> list[float]:
        return [run.error for run in self.runs if run.error is not None]

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.errors)) if self.errors else None

    @property
    def error_rate(self) -> ErrorRate | None:
        """The mean, as so many mistakes on the test set that the runs share."""
        return None if self.mean is None else ErrorRate.from_percent(self.mean, self.data.test_size)

    @property
    def spread(self) -> float | None:
        """The standard deviation over runs, dividing by their number."""
        return float(np.std(self.errors)) if len(self.errors) > 1 else None

    @functools.cached_property
    def cell(self) -> Cell | None:
        """The paper's cell with this recipe on this data, at any length."""
        manifest = self.runs[0].manifest
        if manifest.own_model or manifest.own_optimizer:
            return None
        for cell, config in _published_cells():
            if _recipe(config) == _recipe(self.config) and _looks_like(self.data, BENCHMARKS[config.data]):
                return cell
        return None

    @functools.cached_property
    def caveats(self) -> list[str]:
        """Everything that keeps this group from being a finished run of its recipe."""
        full = self.cell.config() if self.cell else self.preset
        caveats = [f"damaged or edited: {run.workdir.name}" for run in self.runs if not run.is_intact]
        if unfinished := [run for run in self.runs if not run.finished]:
            steps = " and ".join(f"{run.step:,}" for run in unfinished)
            caveats.append(
                f"unfinished: {len(unfinished)} of {len(self.runs)} runs, at step {steps} of {self.config.steps:,}"
            )
        lengths = sorted(run.manifest.config.steps for run in self.runs)
        if lengths[-1] > _ALIKE_LENGTHS * lengths[0]:
            caveats.append(f"timed runs of {lengths[0]:,} to {lengths[-1]:,} steps")
        if not full.auto_settings and self.config.steps < full.steps:
            caveats.append(f"shortened: {self.config.steps:,} of {full.steps:,} steps")
        if not self.data.test_size:
            caveats.append("no test data")
        if self.cell:
            if self.config.steps > full.steps:
                caveats.append(f"longer than the paper's {full.steps:,} steps")
            if self.data.test_size != (expected := BENCHMARKS[full.data].test_size):
                caveats.append(f"{self.data.test_size:,} of {expected:,} test images")
            if (seeds := sorted(run.manifest.config.split_seed for run in self.runs)) != list(self.cell.split_seeds):
                caveats.append(f"split seeds {_listed(seeds)} for the paper's {_listed(self.cell.split_seeds)}")
            if not all(
                _scored_like(full, run) for run in self.runs if run.finished and self.config.steps == full.steps
            ):
                caveats.append("scored on another schedule")
        return caveats

    @property
    def status(self) -> str:
        return "; ".join(self.caveats) or ("reproduction" if self.cell else "finished")


def group_runs(runs: list[Record]) -> list[Group]:
    """Returns groups in the order of a table: by data, method and label count."""
    alike = collections.defaultdict(list)
    for run in runs:
        steps = None if run.manifest.config.minutes else run.manifest.config.steps
        identity = run.manifest.identity() | {"seed": None, "split_seed": None, "steps": steps}
        alike[json.dumps(identity, sort_keys=True)].append(run)
    groups = []
    for same_settings in alike.values():
        versions = _by_code(same_settings)
        groups += [Group(_without_copies(some), tells_code=len(versions) > 1) for some in versions]

    def place(group: Group) -> tuple[Any, ...]:
        method = method_name(group.config.method)
        rank = list(METHODS).index(method) if method in METHODS else len(METHODS)
        return group.data_name, group.data.fingerprint, rank, group.name, group.config.labels or np.inf

    return sorted(groups, key=place)


def _by_code(runs: list[Record]) -> list[list[Record]]:
    """Sorts runs with the same settings by their code and their backbone's weights."""

    def agree(one: Manifest, other: Manifest) -> bool:
        if one.code and other.code:
            return one.backbone_checksum == other.backbone_checksum and not one.code.changed_parts(other.code)
        return not one.has_own_code or one.code == other.code  # Format 1 cannot vouch for a user's code.

    versions: list[list[Record]] = []
    for run in runs:
        if home := next((some for some in versions if all(agree(run.manifest, each.manifest) for each in some)), None):
            home.append(run)
        else:
            versions.append([run])
    return versions


def _without_copies(runs: list[Record]) -> list[Record]:
    """Runs with the same seeds and length are one run. The one that has got furthest counts."""
    distinct: dict[tuple[int, ...], Record] = {}
    for run in sorted(runs, key=lambda run: (not run.is_intact, -run.step)):
        config = run.manifest.config
        if (first := distinct.setdefault((config.seed, config.split_seed, config.steps), run)) is not run:
            warn(f"{run.workdir} is the same run as {first.workdir}, so it counts once.")
    return [run for run in runs if any(run is kept for kept in distinct.values())]


@functools.cache
def _published_cells() -> list[tuple[Cell, Config]]:
    return [(cell, cell.config()) for cells in TABLES.values() for cell in cells if cell.published]


def _recipe(config: Config) -> dict[str, Any]:
    """Leaves out what changes only rounding, or only the first hundredth of a paper's run."""
    ignored = (*_INCIDENTAL, "minutes", "precision", "warm_up_averages")
    return {name: value for name, value in config.identity().items() if name not in ignored}


def _looks_like(data: DataSummary, benchmark: Benchmark) -> bool:
    return benchmark.fits(data.example_shape, len(data.class_names), data.train_size)


def _scored_like(paper: Config, run: Record) -> bool:
    """Goes by the log, as the settings of a run may have changed when it was resumed."""
    last_steps = list(run.series("test_error"))[-paper.median_of :]
    return run.manifest.config.median_of == paper.median_of and set(np.diff(last_steps)) <= {paper.eval_every}


def _listed(numbers: Any) -> str:
    return ", ".join(map(str, numbers))
