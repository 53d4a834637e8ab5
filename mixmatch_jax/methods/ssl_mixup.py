"""The MixMatch paper's mixup baseline: unlabelled examples are mixed too, with the model's predictions as targets."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class SSLMixup(Method):
    """Mixes each kind of example among itself. The defaults are for CIFAR-10."""

    recipes: ClassVar = {"svhn": dict(alpha=0.25)}

    alpha: float = setting(0.75, "Mixing weights come from Beta(alpha, alpha).", at_least=0)

    @property
    def unlabeled_views(self) -> int:
        return 1

    def draw(self, key: jax.Array, batch_size: int) -> list[core.Pairing]:
        return [core.draw_reversed_pairing(part, batch_size, alpha=self.alpha) for part in jax.random.split(key)]

    def loss(self, networks: Networks, batch: Batch, draws: list[core.Pairing], progress: Progress) -> Outcome:
        # Section 4.2.1: the pseudo-label is the prediction itself, unsharpened and with no gradient.
        guess = jax.nn.softmax(networks.frozen(batch.unlabeled).logits[0])

        # Mix each batch with its own reverse.
        labeled, targets = batch.mix(batch.labeled, draws[0]), core.mix(batch.targets, *draws[0])
        unlabeled, guessed_targets = batch.mix(batch.unlabeled[0], draws[1]), core.mix(guess, *draws[1])
        logits, statistics = networks.live(jnp.stack([labeled, unlabeled]))

        # Cross-entropy on both, with equal weights and no ramp.
        labeled_loss = core.cross_entropy(logits[0], targets)
        unlabeled_loss = core.cross_entropy(logits[1], guessed_targets)
        metrics = {"labeled_loss": labeled_loss, "unlabeled_loss": unlabeled_loss}
        return Outcome(labeled_loss + unlabeled_loss, statistics, metrics, guess, mixed=(unlabeled, guessed_targets))
