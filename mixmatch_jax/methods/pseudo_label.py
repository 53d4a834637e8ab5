"""Pseudo-labelling (Lee 2013): a confident prediction becomes the example's label."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Networks, Outcome, Progress
from mixmatch_jax.methods.ramped import Ramped
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class PseudoLabel(Ramped):
    """Self-training with a confidence threshold. The defaults are the MixMatch paper's, for CIFAR-10."""

    recipes: ClassVar = {"svhn": dict(unlabeled_weight=2)}

    threshold: float = setting(0.95, "The confidence above which a prediction is trained on.", at_least=0, at_most=1)

    def loss(self, networks: Networks, batch: Batch, draws: tuple[()], progress: Progress) -> Outcome:
        output = networks.live(jnp.stack([batch.labeled, batch.unlabeled[0]]))

        # Equation 14: the pseudo-label is the likeliest class. Below the threshold it is zeros, which cost nothing.
        guess = jax.lax.stop_gradient(jax.nn.softmax(output.logits[1]))
        confident = guess.max(-1, keepdims=True) > self.threshold
        targets = confident * jax.nn.one_hot(guess.argmax(-1), guess.shape[-1])

        # Equation 15: cross-entropy on both kinds of example, the second ramped up.
        return self.outcome(output, batch, progress, core.cross_entropy(output.logits[1], targets), guess)
