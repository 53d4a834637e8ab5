"""Trains on a table with the images' `Learner` and methods.

The host draws rows, partners and weights for a block of steps while the device takes the last block. So the
compiled program does not depend on the number of rows, the pairing rule, alpha or the length of training. The
images' sampler cannot serve here, as it knows neither pairing rules nor sample weights.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mixmatch_jax import core
from mixmatch_jax.config import Config
from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.errors import UserError
from mixmatch_jax.methods import Batch, Method, Mixup, Outcome
from mixmatch_jax.runs.checkpoints import zeros_like
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.features.encoding import Encoding
from mixmatch_jax.tabular.model import TableNetwork
from mixmatch_jax.tabular.pairing import PairingRule, pair_batches
from mixmatch_jax.training.classifier import Classifier
from mixmatch_jax.training.state import TrainState
from mixmatch_jax.training.update import Draws, Learner

_MOST_STEPS_PER_BLOCK = 64
_VALUES_PER_BLOCK = 2**21


@dataclasses.dataclass(frozen=True)
class RegressionMixup(Mixup):
    """mixup on squared error."""

    def criterion(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return optax.l2_loss(outputs, targets).mean()


class Choices(NamedTuple):
    """One step's rows and random choices, or with a first axis a block's."""

    rows: Any  # The labelled ones, then any unlabelled ones.
    targets: Any
    pairing: core.Pairing
    coins: Any


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Everything that is compiled in."""

    network: TableNetwork
    method: Method
    batch_size: int
    learning_rate: float
    weight_decay: float
    whole_categories: bool

    @functools.cached_property
    def learner(self) -> Learner:
        config = Config(method=self.method, learning_rate=self.learning_rate, weight_decay=self.weight_decay)
        return Learner.build(config, Classifier(self.network))

    def step(
        self, state: TrainState, choices: Choices, scales: jax.Array, key: jax.Array
    ) -> tuple[TrainState, Outcome]:
        layout, views = self.network.layout, self.method.unlabeled_views
        labeled, unlabeled = jnp.split(layout.expand(choices.rows), [self.batch_size])
        regression = jnp.issubdtype(choices.targets.dtype, jnp.floating)
        targets = choices.targets[:, None] if regression else jax.nn.one_hot(choices.targets, self.network.outputs)
        mixer = functools.partial(layout.mix, coins=choices.coins if self.whole_categories else None, scales=scales)
        batch = Batch(labeled, targets, jnp.tile(unlabeled, (views, 1, 1)), mixer)
        return self.learner.update(state, batch, Draws(choices.pairing, jax.random.fold_in(key, state.step)))


@functools.lru_cache(maxsize=64)
def _compiled(recipe: Recipe) -> tuple[Callable[..., TrainState], TrainState, Devices]:
    """Returns the function that takes a block's steps, the state's shapes, and the device."""

    def take_steps(
        state: TrainState, block: Choices, scales: jax.Array, seed: jax.Array, count: jax.Array
    ) -> TrainState:
        def advance(row: jax.Array, state: TrainState) -> TrainState:
            return recipe.step(state, jax.tree.map(lambda leaf: leaf[row], block), scales, jax.random.key(seed))[0]

        return jax.lax.fori_loop(0, count, advance, state)

    def initial_state() -> TrainState:
        variables = recipe.learner.classifier.initialize(jax.random.key(0), (recipe.network.layout.features,))
        return recipe.learner.initial_state(variables, recipe.network.outputs)

    devices = Devices(jax.local_devices()[:1])  # A step this small would spend its time waiting for others.
    return devices.run_everywhere(take_steps), jax.eval_shape(initial_state), devices


class Fitting:
    """One network on its way. `examples.targets` are already standardised, if they are numbers."""

    def __init__(
        self,
        recipe: Recipe,
        encoding: Encoding,
        rows: np.ndarray,
        examples: Examples,
        rule: PairingRule,
        alpha: float,
        seed: int,
    ) -> None:
        self._recipe, self._rows, self._alpha, self._seed = recipe, rows, alpha, np.uint32(seed)
        self._rule = rule if alpha else PairingRule()
        self._targets = examples.targets.astype(np.int32 if examples.classes else np.float32)
        derived = len(encoding.derived)
        self.scales = np.array([encoding.centers[:derived], encoding.spreads[:derived]], np.float32)
        self._take_steps, shapes, devices = _compiled(recipe)
        method_state = recipe.method.initial_state(recipe.network.outputs)
        for_weights, self._generator, *for_pools = np.random.default_rng(seed).spawn(4)
        self.state = devices.replicate(_initial_state(shapes, for_weights)._replace(method_state=method_state))
        self.steps = 0

        pools = [np.flatnonzero(examples.is_labeled)]
        if recipe.method.unlabeled_views:  # If every row has a label, they serve as both.
            pools.append(pools[0] if examples.is_labeled.all() else np.flatnonzero(~examples.is_labeled))
        values_per_step = len(pools) * recipe.batch_size * rows.shape[1]
        self._block_steps = int(np.clip(_VALUES_PER_BLOCK // values_per_step, 1, _MOST_STEPS_PER_BLOCK))
        size = self._block_steps * recipe.batch_size
        self._streams = [
            pair_batches(pool, examples.weights, self._rule, size, generator)
            for pool, generator in zip(pools, for_pools, strict=False)
        ]

    def advance(self, steps: int) -> None:
        for done in range(0, steps, self._block_steps):
            block, count = self.draw_block(), np.int32(min(steps - done, self._block_steps))
            self.state.step.block_until_ready()  # Or the host would run ahead, and its blocks pile up.
            self.state = self._take_steps(self.state, block, self.scales, self._seed, count)
        self.steps += steps

    @property
    def params(self) -> dict[str, Any]:
        """The EMA of the weights, on the host."""
        params = jax.tree.map(np.array, self.state.weights.ema_params)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
            raise UserError(f"Training stopped being finite within {self.steps:,} steps. Lower the learning_rate.")
        return dict(params)

    def draw_block(self) -> Choices:
        recipe, generator = self._recipe, self._generator
        drawn = [[part.reshape(self._block_steps, -1) for part in next(stream)] for stream in self._streams]
        allowed = np.hstack([drawn[0][1], *[drawn[-1][1]] * recipe.method.unlabeled_views])
        weights = np.ones(allowed.shape, np.float32)
        if self._alpha:
            weights[allowed] = generator.beta(self._alpha, self._alpha, allowed.sum())
        partners = np.broadcast_to(np.arange(allowed.shape[1], dtype=np.int32) ^ 1, allowed.shape)
        if recipe.method.unlabeled_views:  # A mixture must stay nearest to its own row, whose loss it takes.
            weights = np.maximum(weights, 1 - weights)
            if self._rule.is_free:  # Under a rule, labelled and unlabelled rows each pair among themselves.
                partners = generator.permuted(partners, axis=1)
        coins = generator.random((*allowed.shape, len(recipe.network.layout.category_sizes)), np.float32)
        rows = self._rows.take(np.hstack([rows for rows, _ in drawn]), axis=0)
        return Choices(rows, self._targets[drawn[0][0]], core.Pairing(weights, partners), coins)  # type: ignore[arg-type]


def _initial_state(shapes: TrainState, generator: np.random.Generator) -> TrainState:
    """Drawn on the host: compiling JAX's initialisers would take longer than fitting a small table."""
    state = zeros_like(shapes)
    layers = state.weights.params["perceptron"]
    for name in (f"Dense_{number}" for number in range(len(layers) - 1)):  # The last starts at zero.
        kernel = layers[name]["kernel"]
        kernel[:] = state.weights.ema_params["perceptron"][name]["kernel"][:] = generator.normal(
            0, len(kernel) ** -0.5, kernel.shape
        )
    return TrainState(*state)
