"""Interpolation consistency training (Verma et al. 2019, arXiv:1903.03825).

The prediction for a mixture should be the same mixture of the EMA teacher's predictions.
"""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Networks, Outcome, Progress
from mixmatch_jax.methods.ramped import Ramped
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class ICT(Ramped):
    """A consistency loss between examples. The defaults are the MixMatch paper's, for CIFAR-10."""

    recipes: ClassVar = {"svhn": dict(unlabeled_weight=20, alpha=0.5)}

    unlabeled_weight: float = setting(1000.0, "The weight of the consistency loss.", at_least=0)
    alpha: float = setting(0.75, "Mixing weights come from Beta(alpha, alpha).", at_least=0)

    def draw(self, key: jax.Array, batch_size: int) -> core.Pairing:
        return core.draw_reversed_pairing(key, batch_size, alpha=self.alpha)

    def loss(self, networks: Networks, batch: Batch, draws: core.Pairing, progress: Progress) -> Outcome:
        # Algorithm 1: the EMA teacher gives the pseudo-labels, and they are mixed as their examples are.
        guess = jax.nn.softmax(networks.ema(batch.unlabeled).logits[0])
        inputs, targets = batch.mix(batch.unlabeled[0], draws), core.mix(guess, *draws)

        # The consistency loss is the squared gap to the prediction for the mixture. Labelled examples stay unmixed.
        output = networks.live(jnp.stack([batch.labeled, inputs]))
        outcome = self.outcome(output, batch, progress, core.squared_error(output.logits[1], targets), guess)
        return outcome._replace(mixed=(inputs, targets))
