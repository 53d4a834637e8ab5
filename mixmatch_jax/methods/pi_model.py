"""The Pi-model (Laine and Aila 2017, arXiv:1610.02242): two views of an example should get the same prediction."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Networks, Outcome, Output, Progress
from mixmatch_jax.methods.ramped import Ramped
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class PiModel(Ramped):
    """A consistency loss between two views. The defaults are the MixMatch paper's, for CIFAR-10."""

    recipes: ClassVar = {"svhn": dict(unlabeled_weight=5, weight_decay=0.2)}

    unlabeled_weight: float = setting(20.0, "The weight of the consistency loss.", at_least=0)

    @property
    def unlabeled_views(self) -> int:
        return 2

    def teach(self, networks: Networks, passes: jax.Array) -> Output:
        """Returns the predictions that serve as targets."""
        return networks.frozen(passes)

    def loss(self, networks: Networks, batch: Batch, draws: tuple[()], progress: Progress) -> Outcome:
        # The prediction for the first view is the target, with no gradient.
        guess = jax.nn.softmax(self.teach(networks, batch.unlabeled[:1]).logits[0])

        # The MixMatch paper's equation 1: the squared gap to the prediction for the second view.
        output = networks.live(jnp.stack([batch.labeled, batch.unlabeled[1]]))
        return self.outcome(output, batch, progress, core.squared_error(output.logits[1], guess), guess)
