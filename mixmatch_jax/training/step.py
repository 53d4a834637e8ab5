"""The train step (sample, augment, update) and its loop, as one device runs them."""

import dataclasses
import functools

import jax
import jax.numpy as jnp

from mixmatch_jax.data import UNLABELED
from mixmatch_jax.training.feed import Feed, Picks, Pools
from mixmatch_jax.training.samples import Sample
from mixmatch_jax.training.state import TrainState
from mixmatch_jax.training.update import Draws, Learner

Metrics = dict[str, jax.Array]
Stepped = tuple[TrainState, Metrics, Sample | None]


@dataclasses.dataclass(frozen=True)
class Stepper:
    """Runs under `pmap` or `shard_map` over the axis `collectives.AXIS`, with every argument replicated."""

    feed: Feed
    learner: Learner
    block: int  # The most steps in one call. With 1 there is no loop.
    streamed: bool = False  # Whether `pools.inputs` holds just the rows that `rows_of_block` names.

    def __call__(self, state: TrainState, pools: Pools, key: jax.Array, count: jax.Array, length: jax.Array) -> Stepped:
        """Takes `count` of a run's `length` steps. They must not cross a multiple of `block`.

        Both numbers are traced, so neither a short last call nor another length needs a second compilation.
        Row `step % block` of each metric belongs to that step, and the sample to the last.
        """
        # Drawing for the whole block at once keeps the samplers' small loops out of the step. Blocks start
        # at fixed steps, so that a step's arithmetic does not depend on where a run was resumed.
        first = state.step % self.block
        choices = jax.vmap(lambda step: self._draw(key, step, pools))(state.step - first + jnp.arange(self.block))
        learner = dataclasses.replace(self.learner, total_steps=length)
        train_step = jax.jit(functools.partial(self._step, learner))  # Traced once, for the shapes and for the loop.

        def choices_at(row: jax.Array) -> tuple[Picks, Draws]:
            return jax.tree.map(lambda leaf: leaf[row], choices)

        def advance(row: jax.Array, carry: Stepped) -> Stepped:
            state, table, _ = carry
            state, metrics, sample = train_step(state, pools, *choices_at(row))
            return state, jax.tree.map(lambda column, value: column.at[row].set(value), table, metrics), sample

        _, shapes, sample_shapes = train_step.eval_shape(state, pools, *choices_at(first))
        table = {name: jnp.zeros((self.block, *metric.shape), metric.dtype) for name, metric in shapes.items()}
        start = state, table, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), sample_shapes)
        if self.block == 1:
            return advance(first, start)
        return jax.lax.fori_loop(first, first + count, advance, start)

    def rows_of_block(self, pools: Pools, key: jax.Array, block: jax.Array) -> jax.Array:
        """Returns the rows of the training set that a block's steps read, in order."""
        steps = block * self.block + jnp.arange(self.block)
        return jax.vmap(lambda step: self.feed.rows(self._draw(key, step, pools)[0]))(steps).ravel()

    def _draw(self, key: jax.Array, step: jax.Array, pools: Pools) -> tuple[Picks, Draws]:
        feed_key, update_key = jax.random.split(key)
        draws = self.learner.draw(jax.random.fold_in(update_key, step), self.feed.config.batch_size)
        return self.feed.draw(feed_key, step, pools), draws

    def _step(self, learner: Learner, state: TrainState, pools: Pools, picks: Picks, draws: Draws) -> Stepped:
        count = self.feed.rows_per_step
        places = state.step % self.block * count + jnp.arange(count) if self.streamed else None
        state, outcome = learner.update(state, self.feed.batch(pools, picks, places), draws)
        metrics = {"loss": outcome.loss, **outcome.metrics}
        if outcome.guess is not None:
            metrics |= _score_guesses(outcome.guess, jnp.asarray(pools.labels)[picks.unlabeled])
        sample = Sample.of(*outcome.mixed) if outcome.mixed else None
        return state, {name: jnp.asarray(value, jnp.float32) for name, value in metrics.items()}, sample


def _score_guesses(guess: jax.Array, hidden_labels: jax.Array) -> Metrics:
    """The only use of the labels that a split hides. No method sees them."""
    guessed = guess.argmax(-1)
    return {
        "guesses_right": (guessed == hidden_labels).mean(),
        "guesses_checkable": (hidden_labels != UNLABELED).mean(),
        "guess_shares": jax.nn.one_hot(guessed, guess.shape[-1]).mean(0),
    }
