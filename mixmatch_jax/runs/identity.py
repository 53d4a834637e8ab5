"""Whether a folder holds the run that is asked for, and which folder does."""

import glob
import itertools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from etils import epath

from mixmatch_jax.config import Config
from mixmatch_jax.data import Scaling
from mixmatch_jax.data.folders.pixels import Ranges
from mixmatch_jax.errors import UserError, warn
from mixmatch_jax.methods import method_name
from mixmatch_jax.runs.fingerprint import Fingerprint
from mixmatch_jax.runs.manifest import BACKBONE, LINEAR_MODEL, TRAINED_ON, Manifest
from mixmatch_jax.settings import AUTO, Settings
from mixmatch_jax.support.checksums import checksum
from mixmatch_jax.support.storage import as_path

_RUN_FILES = ("split.json", "metrics.jsonl", "metrics.checksum", "events.out.tfevents.mixmatch", "checkpoints")
_RUN_FILES += ("result.json", "mixed.npz", "mistakes.npz", "assessment.npz", LINEAR_MODEL, BACKBONE, TRAINED_ON)  # type: ignore[assignment]


def default_workdir(wanted: Manifest, fingerprint: Callable[[dict[str, Any]], Fingerprint]) -> str:
    """Returns the folder in `runs/` that holds this run, from this release or an earlier one, or else a new name.

    `fingerprint` probes the code at hand, at the shapes that it is given.
    """

    def leaving_open(names: Iterable[str]) -> Manifest:  # A run keeps its first start's choices.
        opened = dict.fromkeys(set(names) & set(wanted.automatic), AUTO)
        return wanted._replace(config=wanted.config.replace(**opened))

    prefix = f"runs/{Path(wanted.config.data).stem or 'arrays'}-{method_name(wanted.config.method)}-"
    taken = set()
    for folder in sorted(glob.glob(glob.escape(prefix) + "??????")):
        try:
            saved = Manifest.read(epath.Path(folder))
        except UserError as error:
            if Path(folder, "config.json").exists():  # Or it is only just being made.
                warn(f"{error} It cannot be resumed.")
            continue
        taken.add(folder)
        # A length that was given and one that was left to the data each keep a folder of their own.
        if ("steps" in saved.automatic) != ("steps" in wanted.automatic):
            continue
        if differences(saved, leaving_open(saved.automatic)):
            continue
        if not (saved.code and saved.code.changed_parts(fingerprint(saved.code.shapes))):
            return folder
    identity = leaving_open(wanted.automatic if wanted.config.minutes else ()).identity()
    identities = (json.dumps([identity, number], sort_keys=True) for number in itertools.count())
    return next(name for each in identities if (name := prefix + checksum(each.encode())[:6]) not in taken)


def stored_ranges(workdir: epath.PathLike | None) -> Ranges | None:
    """Returns how an earlier start scaled deep image files, which the run keeps."""
    has_begun = workdir and (as_path(workdir) / "config.json").exists()
    return Manifest.read(as_path(workdir)).data.ranges if workdir and has_begun else None


def stored_choices(workdir: epath.Path, asked: Config) -> tuple[Settings, Scaling | None]:
    """Returns what an earlier start chose, perhaps on other devices or in another release, and its scaling."""
    if not (workdir / "config.json").exists():
        return {}, None
    saved = Manifest.read(workdir)
    names = [name for name in asked.auto_settings if name in saved.automatic]
    if asked.minutes and asked.minutes == saved.config.minutes:
        names += ["steps", "median_of"]
    elif asked.minutes or saved.config.minutes:
        names = []
    else:
        names = [name for name in names if name != "eval_every"]  # It follows a length that is given.
    return {name: saved.config.values[name] for name in names if name in saved.config.values}, saved.scaling


def check_same_run(workdir: epath.Path, wanted: Manifest) -> None:
    """Refuses a folder that holds anything but this run, and leaves it untouched."""
    if workdir.exists() and not workdir.is_dir():
        raise UserError(f"{workdir} is a file. --workdir must be a folder.")
    if not (workdir / "config.json").exists():
        if foreign := [name for name in _RUN_FILES if (workdir / name).exists()]:
            raise UserError(f"{workdir} has {foreign[0]} but no config.json. Choose another --workdir.")
        return
    found = differences(saved := Manifest.read(workdir), wanted)
    if list(found) == ["steps"]:
        raise UserError(
            f"The run in {workdir} has a schedule stretched over its {saved.config.steps:,} steps, so its length "
            "cannot change. Choose another --workdir."
        )
    if "data" in found:
        raise UserError(
            f"The data is not what the run in {workdir} began with: it has changed, or is read with other "
            "settings, such as --image_size. Restore it, or choose another --workdir."
        )
    if found:
        details = "; ".join(found.values())
        raise UserError(f"{workdir} holds a different run: {details}. Choose another --workdir.")


def differences(saved: Manifest, wanted: Manifest) -> dict[str, str]:
    """Describes each part of the identity that differs. A setting that is still `AUTO` matches any value."""
    # The length is added because the saved settings of an outside method cannot say if it matters.
    there, here = {"steps": saved.config.steps} | saved.identity(), wanted.identity()
    if wanted.config.minutes:
        here["steps"] = wanted.config.steps
    found = {
        name: f"{name} is {there[name]} there and {value} here"
        for name, value in here.items()
        if name in there and value is not AUTO and there[name] != value
    }
    if len({saved.backbone_checksum, wanted.backbone_checksum} - {None}) == 2:
        found.setdefault("backbone", f"the weights in {wanted.config.backbone} have changed")
    if saved.code and wanted.code and not found:  # Other settings would change the traces too.
        for part in saved.code.changed_parts(wanted.code):
            found[part] = f"the {part}'s code or arguments have changed, so that it computes something else"
    return found
