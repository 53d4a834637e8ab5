"""Whether a folder holds the run that is asked for, and which folder does."""

import contextlib
import glob
import hashlib
import json
from pathlib import Path

from etils import epath

from mixmatch_jax.config import Config
from mixmatch_jax.errors import UserError
from mixmatch_jax.methods import method_name
from mixmatch_jax.runs.manifest import BACKBONE, Manifest
from mixmatch_jax.settings import AUTO, Settings

_RUN_FILES = ("split.json", "metrics.jsonl", "checkpoints", "result.json", BACKBONE)


def default_workdir(asked: Manifest) -> str:
    """Returns the folder in `runs/` that the same request made, in this release or an earlier one, or a new name."""
    prefix = f"runs/{Path(asked.config.data).stem or 'arrays'}-{method_name(asked.config.method)}-"
    for folder in sorted(glob.glob(glob.escape(prefix) + "??????")):
        with contextlib.suppress(UserError):
            saved = Manifest.read(epath.Path(folder))
            # A length that was given and one that was left to the data each keep a folder of their own.
            alike = {*asked.automatic} <= {*saved.automatic} and "steps" not in {*saved.automatic} - {*asked.automatic}
            if alike and not _differences(saved, asked):
                return folder
    identity = json.dumps([asked.identity(), asked.automatic], sort_keys=True)
    return prefix + hashlib.sha256(identity.encode()).hexdigest()[:6]


def stored_choices(workdir: epath.Path, asked: Config) -> Settings:
    """Returns what an earlier start made of the same minutes, perhaps on other devices."""
    if not (asked.minutes and (workdir / "config.json").exists()):
        return {}
    saved = Manifest.read(workdir)
    names = ["steps", "median_of", *(name for name in asked.auto_settings if name in saved.automatic)]
    return {name: saved.config.values[name] for name in names} if saved.config.minutes == asked.minutes else {}


def check_same_run(workdir: epath.Path, wanted: Manifest) -> None:
    """Refuses a folder that holds anything but this run, and leaves it untouched."""
    if workdir.exists() and not workdir.is_dir():
        raise UserError(f"{workdir} is a file. --workdir must be a folder.")
    if not (workdir / "config.json").exists():
        if foreign := [name for name in _RUN_FILES if (workdir / name).exists()]:
            raise UserError(f"{workdir} has {foreign[0]} but no config.json. Choose another --workdir.")
        return
    differences = _differences(saved := Manifest.read(workdir), wanted)
    if list(differences) == ["steps"]:
        raise UserError(
            f"The run in {workdir} has a schedule stretched over its {saved.config.steps:,} steps, so its length "
            "cannot change. Choose another --workdir."
        )
    if "data" in differences:
        raise UserError(
            f"The data is not what the run in {workdir} began with: it has changed, or is read with another "
            "--image_size or --hold_out. Restore it, or choose another --workdir."
        )
    if differences:
        details = "; ".join(differences.values())
        raise UserError(f"{workdir} holds a different run: {details}. Choose another --workdir.")


def _differences(saved: Manifest, wanted: Manifest) -> dict[str, str]:
    """Describes each part of the identity that differs. A setting that is still `AUTO` matches any value."""
    # The length is added because the saved settings of an outside method cannot say if it matters.
    there, here = {"steps": saved.config.steps} | saved.identity(), wanted.identity()
    if wanted.config.minutes:
        here["steps"] = wanted.config.steps
    return {
        name: f"{name} is {there[name]} there and {value} here"
        for name, value in here.items()
        if name in there and value is not AUTO and there[name] != value
    }
