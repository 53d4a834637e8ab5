"""Orbax checkpoints. They hold plain arrays, so any hosts, devices and convolution path can read them.

Orbax's own manager is not used: it would write to a bucket past `support.storage`, and it keeps no checksums.
"""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath

from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.errors import UserError, warn
from mixmatch_jax.support.checksums import file_checksums, is_intact, sealed
from mixmatch_jax.support.storage import make_folder, names_in, readable_on_disk, writable_on_disk, write_atomically

Items = dict[str, PyTree]  # Each is a folder of the checkpoint, and can be read without the others.

_KEPT = 3
_RECORD = "tally.json"  # Written last and deleted first, so a step's folder is whole if it has one.


class DamagedCheckpoint(UserError):
    """A checkpoint's files are not the ones that were written."""


class Checkpoints:
    """The `checkpoints` folder of a run, as one host reads and writes it."""

    def __init__(self, workdir: epath.Path) -> None:
        self._folder = workdir / "checkpoints"
        self._steps = [step for step in self._folders() if (self._folder / str(step) / _RECORD).exists()]

    @property
    def latest_step(self) -> int | None:
        return self._steps[-1] if self._steps else None

    def save(self, step: int, items: Items, counters: dict[str, Any]) -> None:
        """Saves arrays that are already on the host, with the loop's counters, and prunes older checkpoints."""
        folder, checksums = self._folder / str(step), {}
        self._prune()  # Of what is damaged, or what a kill left half-written.
        try:
            make_folder(folder)
            for item, arrays in items.items():
                with writable_on_disk(folder / item) as local:
                    _save(local, arrays)
                    checksums[item] = file_checksums(local)
            write_atomically(folder / _RECORD, json.dumps(sealed({"counters": counters, "files": checksums})) + "\n")
            self._steps = [*self._steps, step][-_KEPT:]
        finally:
            self._prune()

    def restore(self, shapes: Items) -> tuple[Items, dict[str, Any]]:
        """Returns those items of the latest checkpoint, on the host, and the counters that were saved with them."""
        folder, items = self._folder / str(self.latest_step), {}
        counters, checksums = self._read_record(folder)
        for item in shapes:
            if not (folder / item).exists():
                raise self._damaged(folder / item)
            with readable_on_disk(folder / item) as local:
                if checksums and not checksums[item].items() <= file_checksums(local).items():
                    raise self._damaged(folder / item)
                try:
                    items[item] = _restore(local, shapes[item])
                except Exception as error:  # Orbax raises plain Exception for an unreadable array.
                    cause = str(error).partition("\n")[0][:200]
                    cure = "If it is damaged, delete it to fall back on an older one."
                    raise UserError(
                        f"Cannot read {folder}: {cause}\nPass the model and optimizer that wrote it. {cure}"
                    ) from error
        return items, counters

    def restore_last_good(self, shapes: Items) -> tuple[Items, dict[str, Any]]:
        """Like `restore`, but passes over damaged checkpoints, and says so. `latest_step` is then the good one's."""
        while True:
            try:
                return self.restore(shapes)
            except DamagedCheckpoint:
                if len(self._steps) == 1:
                    raise
                damaged = self._folder / str(self._steps.pop())
                warn(f"The checkpoint {damaged} is damaged. Falling back to that of step {self.latest_step:,}.")

    def _read_record(self, folder: epath.Path) -> tuple[dict[str, Any], dict[str, dict[str, str]]]:
        """Returns the counters, and the checksums of each item's files. Format 1 has the counters alone."""
        try:
            record = json.loads((folder / _RECORD).read_bytes())
            if "steady_steps" in record:
                return record, {}
            if is_intact(record):
                return record["counters"], record["files"]
        except (ValueError, TypeError, AttributeError):
            pass
        raise self._damaged(folder / _RECORD)

    def _damaged(self, part: epath.Path) -> DamagedCheckpoint:
        cure = "Run the training command again, to go on from an earlier one."
        cure = cure if len(self._steps) > 1 else "No earlier one is left: restore it, or train in another --workdir."
        return DamagedCheckpoint(f"The checkpoint {part.parent} is damaged: {part.name} fails its checksum. {cure}")

    def _folders(self) -> list[int]:
        names = names_in(self._folder) if self._folder.exists() else []
        return sorted(int(name) for name in names if name.isdecimal())

    def _prune(self) -> None:
        for step in set(self._folders()) - set(self._steps):
            (self._folder / str(step) / _RECORD).unlink(missing_ok=True)
            (self._folder / str(step)).rmtree(missing_ok=True)


def zeros_like(shapes: PyTree) -> PyTree:
    """Returns NumPy zeros for a pytree of shapes."""
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def _save(folder: Path, arrays: PyTree) -> None:
    ocp, checkpointer = _orbax()
    checkpointer.save(folder, args=ocp.args.StandardSave(arrays))


def _restore(folder: Path, shapes: PyTree) -> PyTree:
    ocp, checkpointer = _orbax()
    return checkpointer.restore(folder, args=ocp.args.StandardRestore(zeros_like(shapes)))


def _orbax() -> tuple[Any, Any]:
    """Returns the module, which is slow to import, and a checkpointer that does not wait for the other hosts."""
    import orbax.checkpoint as ocp

    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(host, {host}, barrier_sync_key_prefix=f"host{host}")
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    return ocp, ocp.Checkpointer(handler, multiprocessing_options=alone)
