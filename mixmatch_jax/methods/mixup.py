"""Supervised mixup (Zhang et al. 2018, arXiv:1710.09412). The defaults are that paper's."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class Mixup(Method):
    """Trains on convex combinations of labelled examples and of their targets."""

    # The MixMatch paper's reference that trains on every label.
    recipes: ClassVar = {"cifar10": dict(alpha=0.5, per_example=True, keep_dominant=True, weight_decay=0.002)}

    alpha: float = setting(1.0, "Mixing weights come from Beta(alpha, alpha). 0 turns mixing off.", at_least=0)
    per_example: bool = setting(False, "Draw a weight for each example, not one for the batch.")
    keep_dominant: bool = setting(False, "Replace each weight w by max(w, 1 - w).")
    cutmix: bool = setting(False, "Paste a box of the partner, in place of blending with it.")
    label_smoothing: float = setting(0.0, "The share of each target spread over all classes.", at_least=0, below=1)

    def draw(self, key: jax.Array, batch_size: int) -> Any:
        """Returns a `Pairing`, and with CutMix also each box's centre."""
        pairing_key, center_key = jax.random.split(key)
        options = {"per_example": self.per_example, "keep_dominant": self.keep_dominant}
        pairing = core.draw_pairing(pairing_key, batch_size, alpha=self.alpha, **options)
        centers = jax.random.uniform(center_key, (batch_size if self.per_example else 1, 2))
        return (pairing, jnp.broadcast_to(centers, (batch_size, 2))) if self.cutmix else pairing

    def loss(self, networks: Networks, batch: Batch, draws: Any, progress: Progress) -> Outcome:
        # Section 2: x = w * x_i + (1 - w) * x_j. CutMix pastes a box of x_j, and corrects w to its area.
        if self.cutmix:
            inputs, draws = core.cut_and_paste(batch.labeled, *draws)
        else:
            inputs = batch.mix(batch.labeled, draws)

        # y = w * y_i + (1 - w) * y_j, with the same weight and partner.
        targets = optax.smooth_labels(core.mix(batch.targets, *draws), self.label_smoothing)
        (logits,), statistics = networks.live(inputs[None])
        return Outcome(self.criterion(logits, targets), statistics, mixed=(inputs, targets))

    def criterion(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        """The loss of `[batch, classes]` logits against mixed targets."""
        return core.cross_entropy(outputs, targets)
