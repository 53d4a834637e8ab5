"""What a method is handed, and what it hands back.

A method sees the whole batch, whatever the number of devices, and never updates anything itself.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import jax

from mixmatch_jax.core import Pairing, mix
from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.settings import Settings, check_settings


class Batch(NamedTuple):
    """One step's augmented and scaled examples."""

    labeled: jax.Array  # [batch, ...]
    targets: jax.Array  # [batch, classes], one-hot
    unlabeled: jax.Array  # [views, batch * unlabeled_ratio, ...], with the strong views last.
    mixer: Callable[[jax.Array, Pairing], jax.Array] | None = None  # For inputs that do not simply interpolate.

    def mix(self, inputs: jax.Array, pairing: Pairing) -> jax.Array:
        """Mixes `[count, ...]` inputs. Use it in place of `core.mix`, so that a method also works on tables."""
        return self.mixer(inputs, pairing) if self.mixer else mix(inputs, *pairing)


class Output(NamedTuple):
    """What a network makes of `[passes, batch, ...]` inputs. Each pass has its own batch statistics."""

    logits: jax.Array  # [passes, batch, classes], float32
    statistics: PyTree  # The running statistics as the first pass would leave them.


class Networks(NamedTuple):
    """The model as pure functions, all in training mode."""

    live: Callable[[jax.Array], Output]  # The weights being trained.
    frozen: Callable[[jax.Array], Output]  # The same weights, which get no gradient.
    ema: Callable[[jax.Array], Output]  # Their EMA, which gets no gradient.


class Progress(NamedTuple):
    """Where the run stands before this step."""

    examples_seen: jax.Array  # Labelled ones.
    fraction_done: jax.Array  # From 0 to 1. Only for a method that sets `depends_on_length`; else NaN.
    state: PyTree  # The method's own, from `initial_state` or from the last `Outcome`.


class Outcome(NamedTuple):
    """What a method makes of a step."""

    loss: jax.Array
    statistics: PyTree  # `Output.statistics` of the call that should update the running statistics.
    metrics: Mapping[str, jax.Array] = MappingProxyType({})  # Averaged and logged.
    guess: jax.Array | None = None  # [batch, classes] for the unlabelled examples: the pseudo-labels, to be scored.
    state: PyTree = ()
    mixed: tuple[jax.Array, jax.Array] | None = None  # Inputs and targets, of which the report shows a few.


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to turn a batch into a loss. Subclass it as a frozen dataclass whose fields are its settings."""

    depends_on_length: ClassVar[bool] = False  # True if the loss reads `fraction_done`.
    unlabeled_ratio = 1  # Unlabelled examples for each labelled one. A subclass may make it a field.
    # By preset: settings of the method or of the run. They also hold for the presets that are based on that one.
    recipes: ClassVar[Mapping[str, Settings]] = {}

    def __post_init__(self) -> None:
        check_settings(self)

    @classmethod
    def recipe(cls, presets: Sequence[str]) -> Settings:
        """Returns the `recipes` for a preset's bases and then the preset, with those of the parent classes.

        A field that a subclass declares again keeps the subclass's default.
        """
        settings: Settings = {}
        for declared in map(vars, reversed(cls.__mro__)):
            settings = {name: value for name, value in settings.items() if name not in declared}
            for preset in presets:
                settings |= declared.get("recipes", {}).get(preset, {})
        return settings

    @property
    def unlabeled_views(self) -> int:
        """How many independently augmented views of each unlabelled example the loss needs."""
        return 0

    @property
    def strong_views(self) -> int:
        """How many of those views, the last ones, also get RandAugment and Cutout."""
        return 0

    @property
    def needs_float32(self) -> bool:
        """True if bfloat16 would give a wrong loss."""
        return False

    def initial_state(self, num_classes: int) -> PyTree:
        """Returns arrays to carry from step to step, and to save in checkpoints."""
        return ()

    def draw(self, key: jax.Array, batch_size: int) -> Any:
        """Makes one step's random choices, so that `loss` is deterministic and can be replayed."""
        return ()

    def loss(self, networks: Networks, batch: Batch, draws: Any, progress: Progress) -> Outcome:
        """Returns the loss to minimise, as a scalar in an `Outcome`. `draws` is what `draw` returned."""
        raise NotImplementedError(f"{type(self).__name__} must define loss.")
