"""FixMatch (Sohn et al. 2020, arXiv:2001.07685): a confident prediction for a weak view labels a strong view."""

import dataclasses
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.settings import setting


class Predictions(NamedTuple):
    """What one pass makes of the three parts of a batch, each as `[batch, classes]`."""

    labeled: jax.Array  # Logits
    guess: jax.Array  # The weak view's probabilities, which get no gradient.
    strong: jax.Array  # Logits
    statistics: PyTree


@dataclasses.dataclass(frozen=True)
class WeakToStrong(Method):
    """What FixMatch shares with FreeMatch, which differs in its thresholds."""

    recipes: ClassVar = {
        "cifar10": dict(optimizer="nesterov", learning_rate=0.03, weight_decay=5e-4, schedule="cosine"),
        "cifar100": dict(weight_decay=1e-3),
    }

    unlabeled_ratio: int = setting(7, "mu: unlabelled examples for each labelled one.", at_least=1, at_most=256)
    unlabeled_weight: float = setting(1.0, "The weight of the unlabelled loss.", at_least=0)

    @property
    def unlabeled_views(self) -> int:
        return 2

    @property
    def strong_views(self) -> int:
        return 1

    def predict(self, networks: Networks, batch: Batch) -> Predictions:
        """All examples go through in one pass, and so share their batch statistics."""
        (logits,), statistics = networks.live(jnp.concatenate([batch.labeled, *batch.unlabeled])[None])
        weak, strong = jnp.split(logits[len(batch.labeled) :], 2)
        guess = jax.lax.stop_gradient(jax.nn.softmax(weak))
        return Predictions(logits[: len(batch.labeled)], guess, strong, statistics)

    def outcome(self, predictions: Predictions, batch: Batch, trusted: jax.Array) -> Outcome:
        """`trusted` masks the `[batch]` pseudo-labels that are trained on. The others still count in the mean."""
        labeled, guess, strong, statistics = predictions
        # FixMatch's equation 4: the weak view's likeliest class is the strong view's pseudo-label.
        targets = trusted[:, None] * jax.nn.one_hot(guess.argmax(-1), guess.shape[-1])
        labeled_loss, unlabeled_loss = core.cross_entropy(labeled, batch.targets), core.cross_entropy(strong, targets)
        metrics = {"labeled_loss": labeled_loss, "unlabeled_loss": unlabeled_loss, "trusted_share": trusted.mean()}
        return Outcome(labeled_loss + self.unlabeled_weight * unlabeled_loss, statistics, metrics, guess)


@dataclasses.dataclass(frozen=True)
class FixMatch(WeakToStrong):
    """Pseudo-labels from a fixed confidence up. The defaults are for CIFAR-10."""

    threshold: float = setting(0.95, "The confidence from which a prediction is trained on.", at_least=0, at_most=1)

    def loss(self, networks: Networks, batch: Batch, draws: tuple[()], progress: Progress) -> Outcome:
        # Predict the labelled batch and both views.
        predictions = self.predict(networks, batch)

        # Equations 3 and 4: cross-entropy on the labels, and on the pseudo-labels that reach the threshold.
        return self.outcome(predictions, batch, predictions.guess.max(-1) >= self.threshold)
