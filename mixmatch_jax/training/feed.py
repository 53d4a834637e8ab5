"""Makes a step's batch, on the device, from the arrays that live there."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mixmatch_jax.augment import Moves, ShiftFlip
from mixmatch_jax.data import Scaling
from mixmatch_jax.data.sampling import stream_rows
from mixmatch_jax.methods import Batch


class Pools(NamedTuple):
    """The training set, and which of its rows are drawn as labelled and as unlabelled."""

    inputs: jax.Array | np.ndarray  # When streaming, only the examples of one block of steps.
    labels: jax.Array | np.ndarray
    labeled: jax.Array | np.ndarray
    unlabeled: jax.Array | np.ndarray


class Picks(NamedTuple):
    """The random choices behind one batch."""

    labeled: jax.Array  # [rows] indices into the training set
    unlabeled: jax.Array
    moves: Moves  # For the labelled rows, then for each view.


@dataclasses.dataclass(frozen=True)
class Feed:
    batch_size: int
    unlabeled_views: int
    num_classes: int
    augmentation: ShiftFlip
    scaling: Scaling

    def draw(self, key: jax.Array, step: jax.Array, pools: Pools) -> Picks:
        """`key` is the same for every step of a run."""
        labeled_key, unlabeled_key, move_key = jax.random.split(key, 3)
        labeled, unlabeled = (
            pool[stream_rows(stream_key, step, batch_size=self.batch_size, pool_size=len(pool))]
            for stream_key, pool in ((labeled_key, pools.labeled), (unlabeled_key, pools.unlabeled))
        )
        count = (1 + self.unlabeled_views) * self.batch_size
        return Picks(labeled, unlabeled, self.augmentation.draw(jax.random.fold_in(move_key, step), count))  # type: ignore[arg-type]

    @property
    def rows_per_step(self) -> int:
        return self.batch_size * (2 if self.unlabeled_views else 1)

    def rows(self, picks: Picks) -> jax.Array:
        """Returns the rows of the training set that a step reads."""
        return jnp.concatenate([picks.labeled, picks.unlabeled])[: self.rows_per_step]

    def batch(self, pools: Pools, picks: Picks, places: jax.Array | None = None) -> Batch:
        """`places` says where in `pools.inputs` the step's rows are, if that is not the whole training set."""
        labeled, unlabeled = jnp.split(self.rows(picks) if places is None else places, [self.batch_size])
        places = jnp.concatenate([labeled, *[unlabeled] * self.unlabeled_views])
        inputs = self.scaling(self.augmentation.apply(jnp.asarray(pools.inputs)[places], picks.moves))
        inputs = inputs.reshape(-1, self.batch_size, *inputs.shape[1:])
        return Batch(inputs[0], jax.nn.one_hot(pools.labels[picks.labeled], self.num_classes), inputs[1:])
