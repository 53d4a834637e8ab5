"""The Pi-model (Laine and Aila 2017, arXiv:1610.02242): two views of an example should get the same prediction."""

import dataclasses

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Networks, Outcome, Output, Progress
from mixmatch_jax.methods.ramped import Ramped
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class PiModel(Ramped):
    unlabeled_weight: float = setting(20.0, "The weight of the consistency loss.", at_least=0)

    @property
    def unlabeled_views(self) -> int:
        return 2

    def teach(self, networks: Networks, passes: jax.Array) -> Output:
        return networks.frozen(passes)

    def loss(self, networks: Networks, batch: Batch, draws: tuple[()], progress: Progress) -> Outcome:
        guess = jax.nn.softmax(self.teach(networks, batch.unlabeled[:1]).logits[0])
        output = networks.live(jnp.stack([batch.labeled, batch.unlabeled[1]]))
        return self.outcome(output, batch, progress, core.squared_error(output.logits[1], guess), guess)
