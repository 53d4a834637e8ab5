"""A method of your own: mixmatch train --method examples/entropy_minimization.py:EntropyMinimization."""

import dataclasses

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class EntropyMinimization(Method):
    entropy_weight: float = setting(0.3, "How hard predictions are pushed to be confident.", at_least=0)

    @property
    def unlabeled_views(self) -> int:
        return 1

    def loss(self, networks: Networks, batch: Batch, draws: tuple[()], progress: Progress) -> Outcome:
        (labeled, unlabeled), statistics = networks.live(jnp.stack([batch.labeled, batch.unlabeled[0]]))
        entropy = core.entropy(unlabeled)
        loss = core.cross_entropy(labeled, batch.targets) + self.entropy_weight * entropy
        guess = jax.lax.stop_gradient(jax.nn.softmax(unlabeled))  # Optional: lets the report score the guesses.
        return Outcome(loss, statistics, {"entropy": entropy}, guess)
