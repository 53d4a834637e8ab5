"""Cross-entropy on the labelled examples alone: the baseline that other methods must beat."""

import dataclasses

from mixmatch_jax.core import cross_entropy
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress


@dataclasses.dataclass(frozen=True)
class Supervised(Method):
    def loss(self, networks: Networks, batch: Batch, draws: tuple[()], progress: Progress) -> Outcome:
        (logits,), statistics = networks.live(batch.labeled[None])
        return Outcome(cross_entropy(logits, batch.targets), statistics)
