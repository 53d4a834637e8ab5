"""A run's folder: what identifies the run, and the small files that describe it."""

import contextlib
import importlib.metadata
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from etils import epath

import mixmatch_jax
from mixmatch_jax.config import Config
from mixmatch_jax.data import Dataset, Scaling
from mixmatch_jax.errors import UserError
from mixmatch_jax.storage import make_folder, write_atomically
from mixmatch_jax.training.locks import locked

FORMAT = 1
BACKBONE = "backbone"  # The folder with a run's own copy of its pretrained weights.
TRAINED_ON = "trained_on.bin"  # Hashes of a folder's training images, which are never scored.
_RUN_FILES = ("split.json", "metrics.jsonl", "checkpoints", "result.json", BACKBONE)


class DataSummary(NamedTuple):
    fingerprint: str
    class_names: tuple[str, ...]
    example_shape: tuple[int, ...]
    train_size: int
    test_size: int
    dtype: str = "uint8"
    whites: dict[str, float] | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> "DataSummary":
        sizes = len(dataset.y_train), len(dataset.y_test)
        return cls(
            dataset.fingerprint(),
            dataset.class_names,
            dataset.x_train.shape[1:],
            *sizes,
            dataset.x_train.dtype.name,
            dataset.whites,
        )

    @property
    def takes_image_files(self) -> bool:
        return self.dtype == "uint8" and self.example_shape[2:] in ((1,), (3,))


class Manifest(NamedTuple):
    """The contents of config.json."""

    config: Config
    data: DataSummary
    scaling: Scaling
    own_model: Any  # A description of the model that was passed to `train`, or None.
    own_optimizer: bool
    suited: tuple[str, ...] = ()  # The settings that were chosen from the data.
    feature_scaling: Scaling | None = None  # Of a frozen backbone's features.

    @classmethod
    def read(cls, workdir: epath.Path) -> "Manifest":
        path = workdir / "config.json"
        if not path.exists():
            raise UserError(f"{workdir} holds no run: it has no config.json.")
        try:
            saved = json.loads(path.read_text())
            if saved["format"] > FORMAT:
                raise UserError(f"{workdir} was written by a newer mixmatch_jax. Upgrade to open it.")
            data = DataSummary(**saved["data"])
            data = data._replace(class_names=tuple(data.class_names), example_shape=tuple(data.example_shape))
            config, scaling = Config.from_json(saved["config"]), Scaling(**saved["scaling"])
            feature_scaling = Scaling(**saved["feature_scaling"]) if saved.get("feature_scaling") else None
            suited = tuple(saved.get("suited", ()))
            return cls(config, data, scaling, saved["own_model"], saved["own_optimizer"], suited, feature_scaling)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged, or belongs to another program ({error!r}).") from None

    def write(self, workdir: epath.Path) -> None:
        libraries = {name: importlib.metadata.version(name) for name in ("jax", "flax", "optax", "orbax-checkpoint")}
        saved = {
            "format": FORMAT,
            "config": self.config.to_json(),
            "suited": self.suited,
            "data": self.data._asdict(),
            "scaling": self.scaling._asdict(),
            "feature_scaling": self.feature_scaling and self.feature_scaling._asdict(),
            "own_model": self.own_model,
            "own_optimizer": self.own_optimizer,
            "versions": {"mixmatch_jax": mixmatch_jax.__version__} | libraries,
        }
        write_atomically(workdir / "config.json", json.dumps(saved, indent=2) + "\n")

    def identity(self) -> dict[str, Any]:
        others = {"data": self.data.fingerprint[:12], "own_model": self.own_model, "own_optimizer": self.own_optimizer}
        return self.config.identity() | others


@contextlib.contextmanager
def claim(workdir: epath.Path, manifest: Manifest) -> Iterator[Callable[[], None]]:
    """Holds a folder for one run, as `locked` does. One that holds anything else is refused and left untouched."""
    check_same_run(workdir, manifest)
    make_folder(workdir)
    with locked(workdir) as check_lock:
        check_same_run(workdir, manifest)
        yield check_lock


def check_same_run(workdir: epath.Path, manifest: Manifest, paced: bool = True) -> None:
    """`paced` is false while a run's minutes have yet to become steps."""
    if workdir.exists() and not workdir.is_dir():
        raise UserError(f"{workdir} is a file. --workdir must be a folder.")
    if not (workdir / "config.json").exists():
        if foreign := [name for name in _RUN_FILES if (workdir / name).exists()]:
            raise UserError(f"{workdir} has {foreign[0]} but no config.json. Choose another --workdir.")
        return
    saved_manifest = Manifest.read(workdir)
    # The length is added because the saved settings of an outside method cannot say if it matters.
    saved, wanted = {"steps": saved_manifest.config.steps} | saved_manifest.identity(), manifest.identity()
    if manifest.config.minutes and paced:  # Another process may have settled the length meanwhile.
        wanted["steps"] = manifest.config.steps
    differing = [name for name in wanted if name in saved and saved[name] != wanted[name]]
    if differing == ["steps"]:
        raise UserError(
            f"The run in {workdir} has a schedule stretched over its {saved['steps']:,} steps, so its length "
            "cannot change. Choose another --workdir."
        )
    if "data" in differing:
        raise UserError(
            f"The data is not what the run in {workdir} began with: it has changed, or is read with another "
            "--image_size or --hold_out. Restore it, or choose another --workdir."
        )
    if differing:
        details = "; ".join(f"{name} is {saved[name]} there and {wanted[name]} here" for name in differing)
        raise UserError(f"{workdir} holds a different run: {details}. Choose another --workdir.")
