"""MixMatch (Berthelot et al. 2019, arXiv:1905.02249), as the authors' program runs it."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.settings import setting

_STEPS_AVERAGED = 64  # As a moving average, it lags as much as ReMixMatch's mean of the last 128 batches.
_LEAST_SHARE = 1e-6


@dataclasses.dataclass(frozen=True)
class MixMatch(Method):
    views: int = setting(2, "K: augmented views of each unlabelled example.", at_least=1, at_most=64)
    temperature: float = setting(0.5, "T: how much guesses are sharpened. 1 leaves them alone.", at_least=0)
    alpha: float = setting(0.75, "Mixing weights come from Beta(alpha, alpha).", at_least=0)
    unlabeled_weight: float = setting(75.0, "lambda_u: the weight of the unlabelled loss.", at_least=0)
    ramp_examples: int = setting(2**20, "Labelled examples over which that weight rises from 0.", at_least=0)
    guess_with_ema: bool = setting(False, "Guess labels with the averaged weights.")
    alignment: float = setting(
        0.0, "Steer the guesses' class shares to the labels'. 1 is ReMixMatch's distribution alignment.", at_least=0
    )
    mixing: Literal["all", "separate", "labeled", "unlabeled", "none"] = setting(
        "all", "Mix all rows together, each kind among itself, only one kind among itself, or none."
    )

    @property
    def unlabeled_views(self) -> int:
        return self.views

    def initial_state(self, num_classes: int) -> jax.Array | tuple[()]:
        """With alignment, the running class shares of the labels and of the predictions."""
        return jnp.full((2, num_classes), 1 / num_classes, jnp.float32) if self.alignment else ()

    def draw(self, key: jax.Array, rows: int) -> core.Pairing:
        def among(key: jax.Array, count: int, mixed: bool = True) -> core.Pairing:
            return core.draw_pairing(key, count, alpha=self.alpha * mixed, per_example=True, keep_dominant=True)

        if self.mixing == "all":
            return among(key, (1 + self.views) * rows)
        labeled_key, unlabeled_key = jax.random.split(key)
        labeled = among(labeled_key, rows, self.mixing in ("separate", "labeled"))
        unlabeled = among(unlabeled_key, self.views * rows, self.mixing in ("separate", "unlabeled"))
        return jax.tree.map(jnp.append, labeled, unlabeled._replace(partners=rows + unlabeled.partners))

    def loss(self, networks: Networks, batch: Batch, draws: core.Pairing, progress: Progress) -> Outcome:
        guesser = networks.ema if self.guess_with_ema else networks.frozen
        views, shares, class_weights = guesser(batch.unlabeled).logits, progress.state, 1.0
        if self.alignment:
            latest = jnp.stack([batch.targets.mean(0), jax.nn.softmax(views).mean((0, 1))])
            shares += (latest - shares) / _STEPS_AVERAGED
            class_weights = (shares[0] / jnp.maximum(shares[1], _LEAST_SHARE)) ** self.alignment
        guess = core.guess_labels(views, self.temperature, class_weights)

        inputs = jnp.concatenate([batch.labeled, *batch.unlabeled])
        targets = jnp.concatenate([batch.targets, *[guess] * self.views])
        mixed = batch.mix(inputs, draws), core.mix(targets, *draws)
        inputs, targets = (rows.reshape(1 + self.views, -1, *rows.shape[1:]) for rows in mixed)

        logits, statistics = networks.live(core.interleave(inputs))
        logits = core.interleave(logits)

        labeled_loss = core.cross_entropy(logits[0], targets[0])
        unlabeled_loss = core.squared_error(logits[1:], targets[1:])
        weight = self.unlabeled_weight * core.linear_ramp(progress.examples_seen, float(self.ramp_examples))
        metrics = {"labeled_loss": labeled_loss, "unlabeled_loss": unlabeled_loss, "unlabeled_weight": weight}
        return Outcome(labeled_loss + weight * unlabeled_loss, statistics, metrics, guess, shares, mixed)
