"""Supervised mixup (Zhang et al. 2018, arXiv:1710.09412). The defaults are that paper's."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.settings import setting

PairingAndCenters = tuple[core.Pairing, jax.Array]


@dataclasses.dataclass(frozen=True)
class Mixup(Method):
    alpha: float = setting(1.0, "Mixing weights come from Beta(alpha, alpha). 0 turns mixing off.", at_least=0)
    per_example: bool = setting(False, "Draw a weight for each example, not one for the batch.")
    keep_dominant: bool = setting(False, "Replace each weight w by max(w, 1 - w).")
    cutmix: bool = setting(False, "Paste a box of the partner, in place of blending with it.")
    label_smoothing: float = setting(0.0, "The share of each target spread over all classes.", at_least=0, below=1)

    def draw(self, key: jax.Array, rows: int) -> PairingAndCenters:
        pairing_key, center_key = jax.random.split(key)
        options = {"per_example": self.per_example, "keep_dominant": self.keep_dominant}
        centers = jax.random.uniform(center_key, (rows if self.per_example else 1, 2))
        return core.draw_pairing(pairing_key, rows, alpha=self.alpha, **options), jnp.broadcast_to(centers, (rows, 2))

    def loss(self, networks: Networks, batch: Batch, draws: PairingAndCenters, progress: Progress) -> Outcome:
        pairing, centers = draws
        if self.cutmix:
            inputs, pairing = core.cut_and_paste(batch.labeled, pairing, centers)
        else:
            inputs = batch.mix(batch.labeled, pairing)
        targets = optax.smooth_labels(core.mix(batch.targets, *pairing), self.label_smoothing)
        (logits,), statistics = networks.live(inputs[None])
        return Outcome(self.criterion(logits, targets), statistics, mixed=(inputs, targets))

    def criterion(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return core.cross_entropy(outputs, targets)
