"""The one place where the parameters and their EMA change."""

import dataclasses
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from mixmatch_jax.config import Config
from mixmatch_jax.core import warmed_up_decay
from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.distributed.collectives import mean_over_devices
from mixmatch_jax.methods import Batch, Method, Networks, Outcome, Output, Progress
from mixmatch_jax.training.classifier import Classifier, Variables
from mixmatch_jax.training.ema import update_ema
from mixmatch_jax.training.optimizers import build_optimizer
from mixmatch_jax.training.state import TrainState, Weights


class Draws(NamedTuple):
    """The random choices that one update needs."""

    method: Any
    model_key: jax.Array  # For dropout and the like.


@dataclasses.dataclass(frozen=True)
class Learner:
    """A model, a method and an optimizer. Its functions run on every device, and see the whole batch."""

    classifier: Classifier
    method: Method
    optimizer: optax.GradientTransformation
    total_steps: int | jax.Array
    ema_decay: float
    warm_up_averages: bool
    statistics_pace: float = 1.0

    @classmethod
    def build(
        cls, config: Config, classifier: Classifier, optimizer: optax.GradientTransformation | None = None
    ) -> "Learner":
        """Takes the configured optimizer, unless one is given."""
        averages = config.ema_decay, config.warm_up_averages, config.statistics_pace
        return cls(classifier, config.method, optimizer or build_optimizer(config), config.steps, *averages)

    def initial_state(self, variables: Variables, num_classes: int) -> TrainState:
        """Returns the state at step 0, in which the EMA equals the parameters."""
        statistics = dict(variables)
        params = statistics.pop("params")
        weights = Weights(params, jax.tree.map(jnp.copy, params), statistics)
        return TrainState(jnp.int32(0), weights, self.optimizer.init(params), self.method.initial_state(num_classes))

    def draw(self, key: jax.Array, batch_size: int) -> Draws:
        """Makes the random choices of one `update`."""
        method_key, model_key = jax.random.split(key)
        return Draws(self.method.draw(method_key, batch_size), model_key)

    def update(self, state: TrainState, batch: Batch, draws: Draws) -> tuple[TrainState, Outcome]:
        """Takes one step: the gradient, the optimizer, and the EMA."""
        gradient, outcome = self.gradient(state, batch, draws)
        updates, optimizer_state = optax.with_extra_args_support(self.optimizer).update(
            gradient, state.optimizer_state, state.weights.params, total_steps=self.total_steps
        )
        params = optax.apply_updates(state.weights.params, updates)
        ema_params = update_ema(state.weights.ema_params, params, self._decay(self.ema_decay, state.step))
        weights = Weights(params, ema_params, outcome.statistics)
        return TrainState(state.step + 1, weights, optimizer_state, outcome.state), outcome

    def gradient(self, state: TrainState, batch: Batch, draws: Draws) -> tuple[PyTree, Outcome]:
        """Returns the gradient of the method's loss over the whole batch."""
        steps_done = state.step.astype(jnp.float32)
        # NaN makes it plain, at the first step, that a method reads the run's length without saying so.
        length = self.total_steps if self.method.depends_on_length else jnp.nan
        progress = Progress(steps_done * len(batch.labeled), steps_done / length, state.method_state)

        def loss(params: PyTree) -> tuple[jax.Array, Outcome]:
            outcome = self.method.loss(self._networks(state, params, draws.model_key), batch, draws.method, progress)
            return outcome.loss, outcome._replace(metrics=dict(outcome.metrics))

        gradient, outcome = jax.grad(loss, has_aux=True)(state.weights.params)
        return mean_over_devices(gradient), outcome

    def _networks(self, state: TrainState, params: PyTree, key: jax.Array) -> Networks:
        calls = itertools.count()  # Gives each call its own dropout masks.

        def run(params: PyTree, passes: jax.Array) -> Output:
            variables = {"params": params, **state.weights.statistics}
            call_key = jax.random.fold_in(key, next(calls))
            return self.classifier.train_passes(
                variables, passes, call_key, lambda momentum: self._decay(momentum**self.statistics_pace, state.step)
            )

        return Networks(
            live=lambda passes: run(params, passes),
            frozen=lambda passes: run(state.weights.params, passes),
            ema=lambda passes: run(state.weights.ema_params, passes),
        )

    def _decay(self, decay: float, step: jax.Array) -> jax.Array:
        return warmed_up_decay(decay, step) if self.warm_up_averages else jnp.float32(decay)
