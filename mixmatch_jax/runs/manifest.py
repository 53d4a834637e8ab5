"""config.json, which says what a run is: its settings, its data, and whatever the user passed to `train`."""

import importlib.metadata
import json
from typing import Any, NamedTuple

import numpy as np
from etils import epath

import mixmatch_jax
from mixmatch_jax.config.config import Config, plain_value
from mixmatch_jax.data import Dataset, Scaling
from mixmatch_jax.data.folders.pixels import Ranges
from mixmatch_jax.data.units import Units
from mixmatch_jax.errors import UserError
from mixmatch_jax.methods import METHODS, method_name
from mixmatch_jax.models import NETWORKS
from mixmatch_jax.runs.fingerprint import Fingerprint
from mixmatch_jax.support.checksums import is_intact, sealed
from mixmatch_jax.support.storage import write_atomically

FORMAT = 2  # Format 1 has no checksums and no fingerprint.
# These are now left to the data. In format 1, the presets gave them one of these values.
_ONCE_FIXED = dict(alignment=(0.2, 0.05), guess_alone=(True,), scaling=("standard",), neighbors=(0,), folds=(0,))
BACKBONE = "backbone"  # The folder with a run's own copy of its pretrained weights.
LINEAR_MODEL = "linear.npz"
TRAINED_ON = "trained_on.bin"  # Hashes of a folder's training images, which are never scored.


class DataSummary(NamedTuple):
    """What a run remembers of its data."""

    fingerprint: str
    class_names: tuple[str, ...]
    example_shape: tuple[int, ...]
    train_size: int
    test_size: int
    dtype: str = "uint8"
    ranges: Ranges | None = None
    validation_size: int = 0
    units: Units | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> "DataSummary":
        sizes = dataset.x_train.shape[1:], len(dataset.y_train), len(dataset.y_test)
        pixels = dataset.x_train.dtype.name, dataset.ranges
        return cls(
            dataset.fingerprint(), dataset.class_names, *sizes, *pixels, len(dataset.y_val), Units.of(dataset.x_train)
        )

    @classmethod
    def from_json(cls, saved: dict[str, Any], scaling: Scaling, is_standard: bool) -> "DataSummary":
        """Format 1 has only the white of deep images, and its scaling in place of its units."""
        saved = dict(saved)
        if "whites" in saved:
            saved["ranges"] = {depth: [0, white] for depth, white in (saved.pop("whites") or {}).items()}
            reach = np.multiply(scaling.spread, 6 if is_standard else 1)
            low, high = float(np.min(scaling.center - reach)), float(np.max(scaling.center + reach))
            saved["units"] = low, high, (high - low) / (72 if is_standard else 12)
        saved |= {name: tuple(saved[name]) for name in ("class_names", "example_shape")}
        return cls(**saved)._replace(units=saved["units"] and Units(*saved["units"]))

    def check_units(self, inputs: np.ndarray, name: str) -> None:
        """Refuses inputs that are plainly in other units than the training data. 8-bit images are in the same."""
        if self.units and not inputs.dtype == self.dtype == "uint8":
            self.units.check(inputs, name)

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
    automatic: tuple[str, ...] = ()  # The settings that were `AUTO`.
    feature_scaling: Scaling | None = None  # Of a frozen backbone's features.
    code: Fingerprint | None = None
    backbone_checksum: str | None = None
    trained_on_checksum: str | None = None
    is_intact: bool = True

    @classmethod
    def of(
        cls, asked: Config, config: Config, dataset: Dataset, model: Any, optimizer: Any, backbone_checksum: str | None
    ) -> "Manifest":
        """`config` is what `asked` resolves to."""
        scaling = Scaling.fit(dataset.x_train, "range" if config.backbone else config.scaling)
        own, automatic = (plain_value(model), optimizer is not None), tuple(sorted(asked.auto_settings))
        return cls(config, DataSummary.of(dataset), scaling, *own, automatic, backbone_checksum=backbone_checksum)

    @property
    def has_own_code(self) -> bool:
        """True if the user wrote the method, the model or the optimizer."""
        return bool(self.own_model or self.own_optimizer) or method_name(self.config.method) not in METHODS

    @property
    def network_scaling(self) -> Scaling:
        """The scaling of what the trained network sees."""
        return self.feature_scaling or self.scaling

    @classmethod
    def read(cls, workdir: epath.Path, *, even_if_changed: bool = False) -> "Manifest":
        """Opens a run of any released format. One that fails its checksum is refused, or else marked."""
        path = workdir / "config.json"
        if not path.exists():
            raise UserError(f"{workdir} holds no run: it has no config.json.")
        try:
            saved = json.loads(path.read_text())
            saved.pop("versions", None)
            intact = is_intact(saved) or (saved["format"] == 1 and "code" not in saved)
            if not (intact or even_if_changed):
                raise UserError(f"{path} is damaged, or has been edited: it fails its checksum. Restore it.")
            if saved["format"] > FORMAT:
                raise UserError(f"{workdir} was written by a newer mixmatch_jax. Upgrade to open it.")
            config, scaling = Config.from_json(saved["config"]), Scaling(**saved["scaling"])
            data = DataSummary.from_json(saved["data"], scaling, config.scaling == "standard" and not config.backbone)
            feature_scaling = Scaling(**saved["feature_scaling"]) if saved.get("feature_scaling") else None
            automatic = tuple(saved.get("suited", ()))
            if "folds" not in saved["config"] and config.preset in ("pretrained", "scratch", "cifar10_fast"):
                automatic += tuple(name for name, was in _ONCE_FIXED.items() if config.values.get(name) in was)
            own, code = (saved["own_model"], saved["own_optimizer"]), saved.get("code") and Fingerprint(**saved["code"])
            if own[0] and own[0].get("class") in (kind.__name__ for kind in NETWORKS.values()):
                own[0].pop("convolution", None)  # It was a field of this package's networks.
            checksums = saved.get("backbone_checksum"), saved.get("trained_on_checksum")
            return cls(config, data, scaling, *own, automatic, feature_scaling, code, *checksums, intact)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged, or belongs to another program ({error!r}).") from None

    def write(self, workdir: epath.Path) -> None:
        libraries = {name: importlib.metadata.version(name) for name in ("jax", "flax", "optax", "orbax-checkpoint")}
        saved = {
            "format": FORMAT,
            "config": self.config.to_json(),
            "suited": self.automatic,
            "choices": {choice.name: choice.reason for choice in self.config.choices},
            "data": self.data._asdict(),
            "scaling": self.scaling._asdict(),
            "feature_scaling": self.feature_scaling and self.feature_scaling._asdict(),
            "own_model": self.own_model,
            "own_optimizer": self.own_optimizer,
            "code": self.code and self.code._asdict(),
            "backbone_checksum": self.backbone_checksum,
            "trained_on_checksum": self.trained_on_checksum,
        }
        saved = sealed(saved) | {"versions": {"mixmatch_jax": mixmatch_jax.__version__} | libraries}
        write_atomically(workdir / "config.json", json.dumps(saved, indent=2) + "\n")

    def identity(self) -> dict[str, Any]:
        """Returns what decides the result, but for the code and the backbone, which format 1 does not record."""
        others = {"data": self.data.fingerprint[:12], "own_model": self.own_model, "own_optimizer": self.own_optimizer}
        return self.config.identity() | others
