"""The MixMatch paper's mixup baseline: unlabelled rows are mixed too, with the model's predictions as targets."""

import dataclasses

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class SSLMixup(Method):
    alpha: float = setting(0.75, "Mixing weights come from Beta(alpha, alpha).", at_least=0)

    @property
    def unlabeled_views(self) -> int:
        return 1

    def draw(self, key: jax.Array, rows: int) -> list[core.Pairing]:
        return [core.draw_reversed_pairing(part, rows, alpha=self.alpha) for part in jax.random.split(key)]

    def loss(self, networks: Networks, batch: Batch, draws: list[core.Pairing], progress: Progress) -> Outcome:
        guess = jax.nn.softmax(networks.frozen(batch.unlabeled).logits[0])
        labeled, targets = core.mix((batch.labeled, batch.targets), *draws[0])
        unlabeled, guessed_targets = core.mix((batch.unlabeled[0], guess), *draws[1])
        logits, statistics = networks.live(jnp.stack([labeled, unlabeled]))

        labeled_loss = core.cross_entropy(logits[0], targets)
        unlabeled_loss = core.cross_entropy(logits[1], guessed_targets)
        metrics = {"labeled_loss": labeled_loss, "unlabeled_loss": unlabeled_loss}
        return Outcome(labeled_loss + unlabeled_loss, statistics, metrics, guess, mixed=(unlabeled, guessed_targets))
