"""Everything that defines a run. The defaults are the MixMatch paper's CIFAR-10 recipe."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Literal

from mixmatch_jax.data.reading import Reading
from mixmatch_jax.errors import UserError, unknown_name
from mixmatch_jax.methods import METHODS, Method, MixMatch, method_name
from mixmatch_jax.models import ConvolutionPath
from mixmatch_jax.settings import AUTO, Choice, Default, Settings, replace_settings, setting, settings_of


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Reading):
    """Build one with `configure`. Each field, and each field of the method, is a flag of `mixmatch train`."""

    preset: str = setting("cifar10", "The preset that a report describes this run against.", identity=False)
    method: Method = dataclasses.field(default_factory=MixMatch)

    # A run is tied to the contents of its data, not to where they are kept.
    data: str = setting("cifar10", "A folder, a label file, an .npz file, a TFDS name, or digits.", identity=False)
    labels: int | None = setting(
        None, "How many examples keep their label, or all, as on other data than the preset's.", at_least=1
    )
    validation: int = setting(0, "How many examples are held out to tune on.", at_least=0)
    split_seed: int = setting(1, "Chooses the labelled examples. 0 takes the first.", at_least=0, below=2**32)
    corrupt_labels: float = setting(0.0, "The share of training labels replaced at random.", at_least=0, at_most=1)
    balance: float = setting(
        0.0, "Draw rare classes' labelled examples more often. 1 evens them.", at_least=0, at_most=1
    )
    scaling: Literal["range", "standard", "unit"] = setting(
        "range", "Scale to [-1, 1], standardise each channel, or give vectors one length.", auto=True
    )
    shift: int = setting(4, "Shift images by up to this many pixels.", auto=True, at_least=0, at_most=1024)
    border: Literal["reflect", "zero"] = setting("reflect", "What a shift brings into view.")
    flip: bool = setting(True, "Mirror half of the images.", auto=True)
    operations: int = setting(3, "RandAugment's operations on a strong view of an image.", at_least=0, at_most=32)
    cutout: float = setting(0.5, "The largest share of each side that a strong view greys out.", at_least=0, at_most=1)
    strong_labeled: bool = setting(False, "Give the labelled images the strong augmentation too.")

    network: Literal["wide_resnet", "preact_resnet", "whitened", "perceptron"] = setting(
        "wide_resnet", "MixMatch's network, mixup's, a small quick one, or an MLP."
    )
    filters: int = setting(32, "The width of the network's first stage.", auto=True, at_least=1, at_most=2048)
    stages: int = setting(3, "Stages, each twice as wide as the last.", auto=True, at_least=1, at_most=8)
    blocks: int = setting(4, "Blocks in each stage, or the MLP's hidden layers.", auto=True, at_least=1, at_most=200)
    dropout: float = setting(0.0, "The share of the MLP's inputs that are dropped.", at_least=0, below=1)
    backbone: str = setting("", "DINOv2 weights, to train on: a folder, or a hub name with any @REVISION.")
    fine_tune: bool = setting(False, "Train the backbone too.")
    backbone_rate: float = setting(0.01, "The backbone's learning rate, as a share of the network's.", at_least=0)
    neighbors: int = setting(
        0, "For vectors: how many nearest ones smooth a linear model's inputs.", auto=True, at_least=0, at_most=1000
    )
    folds: int = setting(
        0, "For vectors: cross-validate over the labels in so many folds. 0 is off.", auto=True, at_least=0, at_most=100
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "Of the activations. auto is bfloat16 on accelerators and float32 on the CPU."
    )

    steps: int = setting(Default(2**20), "The run's length. More extends a run.", auto=True, at_least=1, below=2**31)
    minutes: float = setting(0.0, "In place of steps: as many as fit in this time. 0 is off.", at_least=0, at_most=1e6)
    batch_size: int = setting(
        64, "Labelled examples a step. More than the preset's rescales it.", auto=True, at_least=1, at_most=2**16
    )
    seed: int = setting(0, "Seeds the weights, batches, augmentation and mixing.", at_least=0, below=2**32)
    optimizer: Literal["adam", "sgd", "nesterov", "muon"] = setting(
        "adam", "sgd and nesterov have momentum 0.9. muon takes the convolutions, and leaves the rest to Adam."
    )
    schedule: Literal["constant", "stepped", "cosine", "linear"] = setting(
        "constant",
        "Of the learning rate. stepped is a tenth at 50% and again at 75%. cosine ends at a fifth.",
    )
    learning_rate: float = setting(0.002, "The optimizer's step size.", above=0)
    warm_up_steps: int = setting(
        0, "Steps in which the learning rate rises from 0. Under a schedule, a tenth at most.", at_least=0, below=2**31
    )
    weight_decay: float = setting(
        0.02,
        "adam, muon: kernels shrink by this times the learning rate. nesterov: L2 on them. sgd: on all.",
        at_least=0,
    )
    ema_decay: float = setting(0.999, "Of the weights' EMA, which is what is scored.", at_least=0, below=1)
    warm_up_averages: bool = setting(True, "Let the EMA and the running statistics forget their initial values.")
    statistics_pace: float = setting(1.0, "Batch norm's momentum is raised to this power.", above=0)

    devices: int | None = setting(
        None, "How many devices to use over all hosts. (default: all)", identity=False, at_least=1, at_most=2**16
    )
    stream: Literal["auto", "always", "never"] = setting(
        "auto", "Feed the devices from the host. auto does if they cannot hold the data.", identity=False
    )
    convolution: ConvolutionPath = setting(
        "auto", "tuned, which is the default, is for the CPU. Elsewhere it is plain.", identity=False
    )
    log_every: int = setting(128, "Steps between lines of metrics.", identity=False, at_least=1)
    eval_every: int = setting(Default(1024), "Steps between evaluations.", auto=True, identity=False, at_least=1)
    median_of: int = setting(20, "How many last evaluations the median error spans.", identity=False, at_least=1)
    profile: bool = setting(False, "Trace a few compiled steps into the workdir's profile folder.", identity=False)
    checkpoint_seconds: float = setting(120.0, "Seconds between checkpoints.", identity=False, at_least=0)

    # The values that were rescaled or resolved, each with its reason.
    choices: tuple[Choice, ...] = dataclasses.field(default=(), repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.method, Method):
            raise UserError(f"method must be a Method, not {self.method!r}. To name one, use configure(method=...).")
        if shared := vars(self).keys() & {field.name for field in dataclasses.fields(self.method)}:
            raise UserError(f"{method_name(self.method)} must rename its field {min(shared)}, which every run has.")
        super().__post_init__()
        for name in ("steps", "eval_every"):
            if self.minutes and isinstance(getattr(self, name), Default):
                object.__setattr__(self, name, AUTO)
        # A reason holds only for the value that it was given for.
        object.__setattr__(
            self, "choices", tuple(each for each in self.choices if self.values.get(each.name) == each.value)
        )
        if self.precision == "bfloat16" and self.method.needs_float32:
            raise UserError(f"With these settings, {method_name(self.method)} needs --precision float32.")
        if self.folds == 1:
            raise UserError("--folds must be 0, or at least 2.")
        if self.fine_tune and not self.backbone:
            raise UserError("--fine_tune needs a --backbone. Use the preset pretrained.")
        if self.backbone and self.network != "perceptron":
            raise UserError("A backbone gives features, so it needs --network perceptron. Use the preset pretrained.")
        if self.frozen_backbone and {self.shift, self.flip} - {0, AUTO}:
            raise UserError("Frozen features are computed once, so --shift and --flip need --fine_tune.")

    @property
    def values(self) -> Settings:
        """The settings of the run and of its method, by name."""
        return {
            field.name: getattr(each, field.name) for each in (self, self.method) for field in dataclasses.fields(each)
        }

    @property
    def auto_settings(self) -> list[str]:
        """The names of the settings that are `AUTO`."""
        return [name for name, value in self.values.items() if value is AUTO]

    @property
    def frozen_backbone(self) -> bool:
        """True if the network trains on features that are computed once."""
        return bool(self.backbone) and not self.fine_tune

    @property
    def has_linear_model(self) -> bool:
        """True if a linear model votes with the network, and gives the confidence."""
        return bool({self.neighbors, self.folds} - {0, AUTO})

    @property
    def unlabeled_batch_size(self) -> int:
        return self.batch_size * self.method.unlabeled_ratio

    @property
    def depends_on_length(self) -> bool:
        """True if a schedule is stretched over `steps`, so that the run cannot be extended."""
        return self.method.depends_on_length or self.schedule != "constant"

    def replace(self, **settings: Any) -> "Config":
        """Like `dataclasses.replace`, but it takes the method's settings too."""
        method = settings.pop("method", self.method)
        own = {field.name: settings.pop(field.name) for field in dataclasses.fields(method) if field.name in settings}
        for name in settings.keys() - vars(self).keys():
            raise unknown_name(f"setting for {method_name(method)}:", name, sorted(self.values))
        return dataclasses.replace(self, method=replace_settings(method, own) if own else method, **settings)

    def choose(self, choices: Iterable[Choice]) -> "Config":
        """Returns the configuration with these values, and with their reasons."""
        chosen = {choice.name: choice for choice in (*self.choices, *choices)}
        return self.replace(**{name: each.value for name, each in chosen.items()}, choices=tuple(chosen.values()))

    def to_json(self) -> dict[str, Any]:
        """Returns the settings as config.json holds them."""
        settings = {spec.name: getattr(self, spec.name) for spec in settings_of(Config)}
        method_settings = {
            field.name: plain_value(getattr(self.method, field.name)) for field in dataclasses.fields(self.method)
        }
        return {"method": method_name(self.method), "method_settings": method_settings, **settings}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Config":
        """Rebuilds a configuration. An outside method comes back as its settings alone: no code is imported."""
        settings = dict(saved)
        name, method_settings = settings.pop("method"), settings.pop("method_settings")
        fields = [(field, object) for field in method_settings]
        kind = METHODS.get(name) or dataclasses.make_dataclass(name, fields, bases=(Method,), frozen=True, kw_only=True)
        return cls(method=kind(**method_settings), **settings)

    def identity(self) -> dict[str, Any]:
        """Returns the settings that decide the result, and so must not change when a run is resumed."""
        saved = self.to_json()
        free = {spec.name for spec in settings_of(Config) if not spec.identity}
        if self.minutes or not self.depends_on_length:
            free.add("steps")
        method_settings = {f"method.{name}": value for name, value in saved.pop("method_settings").items()}
        return {name: value for name, value in saved.items() if name not in free} | method_settings


def plain_value(value: Any) -> Any:
    """Describes a field of a user's method or model in JSON, the same way in every process."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [plain_value(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain_value(item) for key, item in value.items()}
    if isinstance(value, type) or hasattr(value, "__name__"):
        return value.__name__
    if hasattr(value, "tolist"):
        return value.tolist()
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name not in ("parent", "name")]
        return {"class": type(value).__name__} | {name: plain_value(getattr(value, name)) for name in names}
    return type(value).__name__
