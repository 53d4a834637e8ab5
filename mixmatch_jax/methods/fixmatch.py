"""FixMatch (Sohn et al. 2020, arXiv:2001.07685): a confident prediction for a weak view labels a strong view."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.settings import setting


class Predictions(NamedTuple):
    labeled: jax.Array  # Logits
    guess: jax.Array  # The weak view's probabilities, which get no gradient.
    strong: jax.Array  # Logits
    statistics: PyTree


@dataclasses.dataclass(frozen=True)
class WeakToStrong(Method):
    """What FixMatch shares with FreeMatch, which differs in whom it trusts."""

    unlabeled_ratio: int = setting(7, "mu: unlabelled examples for each labelled one.", at_least=1, at_most=256)
    unlabeled_weight: float = setting(1.0, "The weight of the unlabelled loss.", at_least=0)

    @property
    def unlabeled_views(self) -> int:
        return 2

    @property
    def strong_views(self) -> int:
        return 1

    def predict(self, networks: Networks, batch: Batch) -> Predictions:
        """All rows go through in one pass, and so share their batch statistics."""
        (logits,), statistics = networks.live(jnp.concatenate([batch.labeled, *batch.unlabeled])[None])
        weak, strong = jnp.split(logits[len(batch.labeled) :], 2)
        return Predictions(
            logits[: len(batch.labeled)], jax.lax.stop_gradient(jax.nn.softmax(weak)), strong, statistics
        )

    def outcome(self, predictions: Predictions, batch: Batch, trusted: jax.Array) -> Outcome:
        """`trusted` says which guesses are trained on. The others still count in the mean."""
        labeled, guess, strong, statistics = predictions
        targets = trusted[:, None] * jax.nn.one_hot(guess.argmax(-1), guess.shape[-1])
        labeled_loss, unlabeled_loss = core.cross_entropy(labeled, batch.targets), core.cross_entropy(strong, targets)
        metrics = {"labeled_loss": labeled_loss, "unlabeled_loss": unlabeled_loss, "trusted_share": trusted.mean()}
        return Outcome(labeled_loss + self.unlabeled_weight * unlabeled_loss, statistics, metrics, guess)


@dataclasses.dataclass(frozen=True)
class FixMatch(WeakToStrong):
    threshold: float = setting(0.95, "The confidence from which a prediction is trained on.", at_least=0, at_most=1)

    def loss(self, networks: Networks, batch: Batch, draws: tuple[()], progress: Progress) -> Outcome:
        predictions = self.predict(networks, batch)
        return self.outcome(predictions, batch, predictions.guess.max(-1) >= self.threshold)
