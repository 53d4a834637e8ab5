"""Makes a step's batch, on the device, from the arrays that live there."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mixmatch_jax.augment import Distortions, Moves, RandAugment, ShiftFlip
from mixmatch_jax.config import Config
from mixmatch_jax.data import Dataset, Scaling
from mixmatch_jax.data.sampling import sample_indices
from mixmatch_jax.distributed.collectives import gather_shards, local_shard
from mixmatch_jax.methods import Batch


class Pools(NamedTuple):
    """The training set, and which of its examples are drawn as labelled and as unlabelled."""

    inputs: jax.Array | np.ndarray  # When streaming, only the examples of one block of steps.
    labels: jax.Array | np.ndarray
    labeled: jax.Array | np.ndarray
    unlabeled: jax.Array | np.ndarray


class SampledIndices(NamedTuple):
    """The examples of one batch, with the random choices of their augmentation."""

    labeled: jax.Array  # [batch] indices into the training set
    unlabeled: jax.Array
    moves: Moves  # For the labelled examples, then for each view.
    distortions: Distortions | None  # For those of them that are strong.


@dataclasses.dataclass(frozen=True)
class InputPipeline:
    """Samples, augments and scales. `draw` makes the random choices, and `batch` applies them."""

    config: Config
    num_classes: int
    scaling: Scaling
    weak: ShiftFlip
    strong: RandAugment | None

    @classmethod
    def build(cls, config: Config, dataset: Dataset, scaling: Scaling) -> "InputPipeline":
        strong, wanted = None, config.method.strong_views or config.strong_labeled
        if wanted and (config.operations or config.cutout) and dataset.x_train.ndim == 4:
            (middle,), (reach,), *_ = Scaling.fit(dataset.x_train, "range")
            strong = RandAugment(config.operations, config.cutout, middle - reach, middle + reach)
        weak = ShiftFlip(config.shift, config.flip, config.border)
        return cls(config, len(dataset.class_names), scaling, weak, strong)

    @property
    def examples_per_step(self) -> int:
        return self.config.batch_size + (self.config.unlabeled_batch_size if self.config.method.unlabeled_views else 0)

    def draw(self, key: jax.Array, step: jax.Array, pools: Pools) -> SampledIndices:
        """`key` is the same for every step of a run."""
        labeled_key, unlabeled_key, move_key = jax.random.split(key, 3)
        labeled, unlabeled = (
            jnp.asarray(pool)[sample_indices(stream_key, step, batch_size=size, pool_size=len(pool))]
            for stream_key, size, pool in (
                (labeled_key, self.config.batch_size, pools.labeled),
                (unlabeled_key, self.config.unlabeled_batch_size, pools.unlabeled),
            )
        )
        step_key, is_strong = jax.random.fold_in(move_key, step), self._are_strong()
        distortions = self.strong.draw(jax.random.fold_in(step_key, 2), is_strong.sum()) if self.strong else None
        return SampledIndices(labeled, unlabeled, self.weak.draw(step_key, len(is_strong)), distortions)

    def indices(self, sampled: SampledIndices) -> jax.Array:
        """Returns the indices of the examples that a step reads."""
        return jnp.concatenate([sampled.labeled, sampled.unlabeled])[: self.examples_per_step]

    def batch(self, pools: Pools, sampled: SampledIndices, places: jax.Array | None = None) -> Batch:
        """`places` says where in `pools.inputs` the step's examples are, if that is not the whole training set."""
        size, views = self.config.batch_size, self.config.method.unlabeled_views
        labeled, unlabeled = jnp.split(self.indices(sampled) if places is None else places, [size])
        inputs = self.weak.apply(
            jnp.asarray(pools.inputs)[jnp.concatenate([labeled, *[unlabeled] * views])], sampled.moves
        )
        if self.strong:
            inputs = self._distort(self.strong, inputs, sampled.distortions)
        labeled, unlabeled = jnp.split(self.scaling(inputs), [size])
        targets = jax.nn.one_hot(pools.labels[sampled.labeled], self.num_classes)
        return Batch(labeled, targets, unlabeled.reshape(views, self.config.unlabeled_batch_size, *inputs.shape[1:]))

    def _are_strong(self) -> np.ndarray:
        """For the labelled examples, then for each view."""
        config, method = self.config, self.config.method
        views = np.arange(method.unlabeled_views) >= method.unlabeled_views - method.strong_views
        return np.append(np.full(config.batch_size, config.strong_labeled), views.repeat(config.unlabeled_batch_size))

    def _distort(self, strong: RandAugment, inputs: jax.Array, distortions: Distortions | None) -> jax.Array:
        """This costs enough to be shared out between the devices."""
        first = self.config.batch_size * self.config.strong_labeled
        leading, weak, trailing = jnp.split(inputs, [first, first + np.sum(~self._are_strong())])
        own = jax.tree.map(lambda part: local_shard(part[None])[0], (jnp.concatenate([leading, trailing]), distortions))
        leading, trailing = jnp.split(gather_shards(strong.apply(*own)[None])[0], [first])
        return jnp.concatenate([leading, weak, trailing])
