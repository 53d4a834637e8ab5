"""FreeMatch (Wang et al. 2023, arXiv:2205.07246): FixMatch with a threshold for each class that follows the model."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import optax

from mixmatch_jax.methods.base import Batch, Networks, Outcome, Progress
from mixmatch_jax.methods.fixmatch import WeakToStrong
from mixmatch_jax.settings import setting

Averages = dict[str, jax.Array]
_TINY = 1e-12


@dataclasses.dataclass(frozen=True)
class FreeMatch(WeakToStrong):
    """Self-adaptive thresholds and class fairness. The defaults are for CIFAR-10."""

    recipes: ClassVar = {"svhn": dict(threshold_cap=0.95)}

    threshold_decay: float = setting(0.999, "Of the thresholds' EMAs.", scales_with="batch", at_least=0, below=1)
    fairness_weight: float = setting(0.001, "The weight of the class-fairness term.", at_least=0)
    threshold_cap: float = setting(1.0, "The most that the global threshold rises to.", above=0, at_most=1)

    def initial_state(self, num_classes: int) -> Averages:
        return _summarize(jnp.full((1, num_classes), 1 / num_classes)) | {"votes": jnp.ones(num_classes) / num_classes}

    def loss(self, networks: Networks, batch: Batch, draws: tuple[()], progress: Progress) -> Outcome:
        predictions = self.predict(networks, batch)
        guess = predictions.guess

        # Equations 5, 6 and 10: EMAs of the mean confidence, the mean prediction and the pseudo-labels' histogram.
        averages = optax.incremental_update(_summarize(guess), progress.state, 1 - self.threshold_decay)
        averages["confidence"] = jnp.minimum(averages["confidence"], self.threshold_cap)  # As USB does on SVHN.

        # Equation 7: a class's threshold is the global one, scaled by how often the class is predicted.
        thresholds = averages["confidence"] * averages["prediction"] / averages["prediction"].max()
        trusted = guess.max(-1) >= thresholds[guess.argmax(-1)]

        # Equations 9 and 11: class fairness. As in the paper and its program, this is the negative of a cross-entropy.
        strong = _summarize(trusted[:, None] * jax.nn.softmax(predictions.strong))
        fairness = trusted.any() * (_share_per_vote(averages) * jnp.log(_share_per_vote(strong) + _TINY)).sum()

        # Equations 8 and 12: FixMatch's two losses at these thresholds, plus the fairness term.
        outcome = self.outcome(predictions, batch, trusted)
        metrics = {**outcome.metrics, "threshold": averages["confidence"], "fairness_loss": fairness}
        return outcome._replace(loss=outcome.loss + self.fairness_weight * fairness, metrics=metrics, state=averages)


def _summarize(probabilities: jax.Array) -> Averages:
    """A prediction of zeros has no vote."""
    confidence = probabilities.max(-1, keepdims=True)
    votes = (confidence > 0) * jax.nn.one_hot(probabilities.argmax(-1), probabilities.shape[-1])
    return {"confidence": confidence.mean(), "prediction": probabilities.mean(0), "votes": votes.mean(0)}


def _share_per_vote(summary: Averages) -> jax.Array:
    """Each class's probability over its votes, normalised. A class with no vote gets none."""
    ratios = (summary["votes"] > 0) * summary["prediction"] / jnp.maximum(summary["votes"], _TINY)
    return ratios / jnp.maximum(ratios.sum(), _TINY)
