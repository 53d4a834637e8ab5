"""The train step (sample, augment, update) and its loop, as one device runs them."""

import dataclasses
import functools

import jax
import jax.numpy as jnp

from mixmatch_jax.data import UNLABELED
from mixmatch_jax.runs.artifacts import MixedExamples
from mixmatch_jax.training.input_pipeline import InputPipeline, Pools, SampledIndices
from mixmatch_jax.training.state import TrainState
from mixmatch_jax.training.update import Draws, Learner

Metrics = dict[str, jax.Array]
Stepped = tuple[TrainState, Metrics, MixedExamples | None]


@dataclasses.dataclass(frozen=True)
class TrainStep:
    """Runs under `pmap` or `shard_map` over the axis `collectives.AXIS`, with every argument replicated."""

    pipeline: InputPipeline
    learner: Learner
    block: int  # The most steps in one call. With 1 there is no loop.
    streamed: bool = False  # Whether `pools.inputs` holds just the examples that `indices_of_block` names.

    def __call__(self, state: TrainState, pools: Pools, key: jax.Array, count: jax.Array, length: jax.Array) -> Stepped:
        """Takes `count` of a run's `length` steps. They must not cross a multiple of `block`.

        Both numbers are traced, so neither a short last call nor another length needs a second compilation.
        Entry `step % block` of each metric belongs to that step, and the mixed examples to the last.
        """
        # Drawing for the whole block at once keeps the samplers' small loops out of the step. Blocks start
        # at fixed steps, so that a step's arithmetic does not depend on where a run was resumed.
        first = state.step % self.block
        choices = jax.vmap(lambda step: self._draw(key, step, pools))(state.step - first + jnp.arange(self.block))
        learner = dataclasses.replace(self.learner, total_steps=length)
        train_step = jax.jit(functools.partial(self._step, learner))  # Traced once, for the shapes and for the loop.

        def choices_at(place: jax.Array) -> tuple[SampledIndices, Draws]:
            return jax.tree.map(lambda leaf: leaf[place], choices)

        def advance(place: jax.Array, carry: Stepped) -> Stepped:
            state, table, _ = carry
            state, metrics, mixed = train_step(state, pools, *choices_at(place))
            return state, jax.tree.map(lambda column, value: column.at[place].set(value), table, metrics), mixed

        _, shapes, mixed_shapes = train_step.eval_shape(state, pools, *choices_at(first))
        table = {name: jnp.zeros((self.block, *metric.shape), metric.dtype) for name, metric in shapes.items()}
        start = state, table, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), mixed_shapes)
        if self.block == 1:
            return advance(first, start)
        return jax.lax.fori_loop(first, first + count, advance, start)

    def indices_of_block(self, pools: Pools, key: jax.Array, block: jax.Array) -> jax.Array:
        """Returns the indices of the examples that a block's steps read, in order."""
        steps = block * self.block + jnp.arange(self.block)
        return jax.vmap(lambda step: self.pipeline.indices(self._draw(key, step, pools)[0]))(steps).ravel()

    def _draw(self, key: jax.Array, step: jax.Array, pools: Pools) -> tuple[SampledIndices, Draws]:
        pipeline_key, update_key = jax.random.split(key)
        draws = self.learner.draw(jax.random.fold_in(update_key, step), self.pipeline.config.batch_size)
        return self.pipeline.draw(pipeline_key, step, pools), draws

    def _step(
        self, learner: Learner, state: TrainState, pools: Pools, sampled: SampledIndices, draws: Draws
    ) -> Stepped:
        count = self.pipeline.examples_per_step
        places = state.step % self.block * count + jnp.arange(count) if self.streamed else None
        state, outcome = learner.update(state, self.pipeline.batch(pools, sampled, places), draws)
        metrics = {"loss": outcome.loss, **outcome.metrics}
        if outcome.guess is not None:
            metrics |= _score_guesses(outcome.guess, jnp.asarray(pools.labels)[sampled.unlabeled])
        mixed = MixedExamples.of(*outcome.mixed) if outcome.mixed else None
        return state, {name: jnp.asarray(value, jnp.float32) for name, value in metrics.items()}, mixed


def _score_guesses(guess: jax.Array, hidden_labels: jax.Array) -> Metrics:
    """The only use of the labels that a split hides. No method sees them."""
    guessed = guess.argmax(-1)
    return {
        "guesses_right": (guessed == hidden_labels).mean(),
        "guesses_checkable": (hidden_labels != UNLABELED).mean(),
        "guess_shares": jax.nn.one_hot(guessed, guess.shape[-1]).mean(0),
    }
