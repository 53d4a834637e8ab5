"""MixMatch (Berthelot et al. 2019, arXiv:1905.02249), as the authors' program runs it."""

import dataclasses
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.settings import setting

_STEPS_AVERAGED = 64  # As a moving average, it lags as much as ReMixMatch's mean of the last 128 batches.
_LEAST_SHARE = 1e-6
# Batch norm centres a skewed pool on its largest class, which the guesses then split. Labelled examples prevent that.
GUESS_ALONE = "Guess in passes of unlabelled examples alone, and not among labelled ones."


@dataclasses.dataclass(frozen=True)
class MixMatch(Method):
    """Guesses a label for each unlabelled example, and mixes everything. The defaults are for CIFAR-10."""

    recipes: ClassVar = {
        "cifar10_ablation": dict(unlabeled_weight=100, ramp_examples=2048 * 64),
        "cifar100": dict(unlabeled_weight=150),
        "svhn": dict(unlabeled_weight=250),
        "svhn_extra": dict(alpha=0.25),
        "stl10": dict(unlabeled_weight=50),
        "digits": dict(unlabeled_weight=25, ramp_examples=16_000),
        "fashion_mnist": dict(unlabeled_weight=25, ramp_examples=16_000),
        "scratch": dict(unlabeled_weight=25, ramp_examples=16_000, alignment=0.2),
        "pretrained": dict(unlabeled_weight=15, ramp_examples=32_000, alignment=0.2),
    }

    views: int = setting(2, "K: augmented views of each unlabelled example.", at_least=1, at_most=64)
    temperature: float = setting(0.5, "T: how much guesses are sharpened. 1 leaves them alone.", at_least=0)
    alpha: float = setting(0.75, "Mixing weights come from Beta(alpha, alpha).", at_least=0)
    unlabeled_weight: float = setting(
        75.0, "lambda_u: the unlabelled loss's weight.", scales_with="classes", at_least=0
    )
    ramp_examples: int = setting(2**20, "Labelled examples in which it rises from 0.", scales_with="data", at_least=0)
    guess_with_ema: bool = setting(False, "Guess labels with the EMA weights.")
    guess_alone: bool = setting(True, GUESS_ALONE, scales_with="even_pool")
    alignment: float = setting(
        0.0, "The strength of distribution alignment. 1 is ReMixMatch's.", scales_with="even_pool", at_least=0
    )
    mixing: Literal["all", "separate", "labeled", "unlabeled", "none"] = setting(
        "all", "Mix all examples together, each kind among itself, only one kind among itself, or none."
    )

    @property
    def unlabeled_views(self) -> int:
        return self.views

    def initial_state(self, num_classes: int) -> jax.Array | tuple[()]:
        """With alignment, the running class shares of the labels and of the predictions."""
        return jnp.full((2, num_classes), 1 / num_classes, jnp.float32) if self.alignment else ()

    def draw(self, key: jax.Array, batch_size: int) -> core.Pairing:
        def among(key: jax.Array, count: int, mixed: bool = True) -> core.Pairing:
            return core.draw_pairing(key, count, alpha=self.alpha * mixed, per_example=True, keep_dominant=True)

        if self.mixing == "all":
            return among(key, (1 + self.views) * batch_size)
        labeled_key, unlabeled_key = jax.random.split(key)
        labeled = among(labeled_key, batch_size, self.mixing in ("separate", "labeled"))
        unlabeled = among(unlabeled_key, self.views * batch_size, self.mixing in ("separate", "unlabeled"))
        return jax.tree.map(jnp.append, labeled, unlabeled._replace(partners=batch_size + unlabeled.partners))

    def loss(self, networks: Networks, batch: Batch, draws: core.Pairing, progress: Progress) -> Outcome:
        """Algorithm 1 of the paper, and then its equations 3 to 5. `batch` comes augmented, by lines 3 to 6."""
        # Predict each view as a batch of its own, with no gradient: [views, batch, classes].
        guesser = networks.ema if self.guess_with_ema else networks.frozen
        shares, class_weights = progress.state, 1.0
        if self.guess_alone:
            views = guesser(batch.unlabeled).logits
        else:  # Not in the paper: passes that are made up as the training passes are.
            everything = jnp.concatenate([batch.labeled[None], batch.unlabeled])
            views = core.interleave(guesser(core.interleave(everything)).logits)[1:]

        # Not in the paper: ReMixMatch's distribution alignment, by the labels' class shares over the predictions'.
        if self.alignment:
            latest = jnp.stack([batch.targets.mean(0), jax.nn.softmax(views).mean((0, 1))])
            shares += (latest - shares) / _STEPS_AVERAGED
            class_weights = (shares[0] / jnp.maximum(shares[1], _LEAST_SHARE)) ** self.alignment

        # Lines 7 and 8, equations 6 and 7: average the views' predictions, and sharpen them into a guessed label.
        guess = core.guess_labels(views, self.temperature, class_weights)

        # Lines 10 to 12: join the labelled and unlabelled examples. `draws.partners` is the shuffle W.
        inputs = jnp.concatenate([batch.labeled, *batch.unlabeled])
        targets = jnp.concatenate([batch.targets, *[guess] * self.views])

        # Lines 13 and 14, equations 8 to 11: mixup, in which each example keeps the larger share of itself.
        mixed = batch.mix(inputs, draws), core.mix(targets, *draws)
        inputs, targets = (each.reshape(1 + self.views, -1, *each.shape[1:]) for each in mixed)

        # Only in the authors' program: interleave, so that the running statistics see both kinds of example.
        logits, statistics = networks.live(core.interleave(inputs))
        logits = core.interleave(logits)

        # Equations 3 to 5: cross-entropy, plus a squared-error consistency loss whose weight ramps up.
        labeled_loss = core.cross_entropy(logits[0], targets[0])
        unlabeled_loss = core.squared_error(logits[1:], targets[1:])
        weight = self.unlabeled_weight * core.linear_ramp(progress.examples_seen, float(self.ramp_examples))
        metrics = {"labeled_loss": labeled_loss, "unlabeled_loss": unlabeled_loss, "unlabeled_weight": weight}
        return Outcome(labeled_loss + weight * unlabeled_loss, statistics, metrics, guess, shares, mixed)
