"""What the MixMatch paper's baselines share: a labelled loss, plus an unlabelled one that is ramped up."""

import dataclasses
from typing import ClassVar

import jax

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Method, Outcome, Output, Progress
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class Ramped(Method):
    """A base for methods whose unlabelled weight rises over a fraction of the run."""

    depends_on_length: ClassVar[bool] = True

    unlabeled_weight: float = setting(1.0, "The weight of the unlabelled loss.", at_least=0)
    ramp_fraction: float = setting(0.4, "The part of the run over which that weight rises.", at_least=0, at_most=1)

    @property
    def unlabeled_views(self) -> int:
        return 1

    def outcome(
        self, output: Output, batch: Batch, progress: Progress, unlabeled_loss: jax.Array, guess: jax.Array
    ) -> Outcome:
        """Adds up the losses. The first pass of `output` must be the labelled batch."""
        labeled_loss = core.cross_entropy(output.logits[0], batch.targets)
        weight = self.unlabeled_weight * core.linear_ramp(progress.fraction_done, self.ramp_fraction)
        metrics = {"labeled_loss": labeled_loss, "unlabeled_loss": unlabeled_loss, "unlabeled_weight": weight}
        return Outcome(labeled_loss + weight * unlabeled_loss, output.statistics, metrics, guess)
