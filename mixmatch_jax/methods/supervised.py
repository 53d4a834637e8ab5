"""Cross-entropy on the labelled examples alone: the baseline that other methods must beat."""

import dataclasses
from typing import ClassVar

from mixmatch_jax.core import cross_entropy
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress


@dataclasses.dataclass(frozen=True)
class Supervised(Method):
    """It ignores the unlabelled examples."""

    # The fast recipe's network and augmentation, with a batch that costs about as much.
    recipes: ClassVar = {"cifar10_fast": dict(batch_size=128, strong_labeled=True, weight_decay=0.1)}

    def loss(self, networks: Networks, batch: Batch, draws: tuple[()], progress: Progress) -> Outcome:
        (logits,), statistics = networks.live(batch.labeled[None])
        return Outcome(cross_entropy(logits, batch.targets), statistics)
