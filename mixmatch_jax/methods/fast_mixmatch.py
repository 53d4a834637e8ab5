"""MixMatch for short budgets. docs/fast.md gives what each change is worth."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Method, Networks, Outcome, Progress
from mixmatch_jax.methods.mixmatch import GUESS_ALONE
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class FastMixMatch(Method):
    """The EMA weights guess from one weak view, and the guess labels a strong view, by cross-entropy."""

    depends_on_length: ClassVar[bool] = True

    unlabeled_ratio: int = setting(2, "Unlabelled examples for each labelled one.", at_least=1, at_most=256)
    temperature: float = setting(0.5, "T: how much guesses are sharpened. 1 leaves them alone.", at_least=0)
    alpha: float = setting(0.5, "Mixing weights come from Beta(alpha, alpha).", at_least=0)
    unlabeled_weight: float = setting(1.5, "The weight of the unlabelled loss.", at_least=0)
    ramp_fraction: float = setting(0.6, "The part of the run over which that weight rises.", at_least=0, at_most=1)
    guess_alone: bool = setting(True, GUESS_ALONE, scales_with="even_pool")
    alignment: float = setting(
        0.05, "The speed of distribution alignment. 0 is off.", scales_with="even_pool", at_least=0, at_most=1
    )

    @property
    def unlabeled_views(self) -> int:
        return 2

    @property
    def strong_views(self) -> int:
        return 1

    def initial_state(self, num_classes: int) -> jax.Array:
        """An offset for each class's logit, which grows for as long as the class is guessed too seldom."""
        return jnp.zeros(num_classes)

    def draw(self, key: jax.Array, batch_size: int) -> core.Pairing:
        count = (1 + self.unlabeled_ratio) * batch_size
        return core.draw_pairing(key, count, alpha=self.alpha, per_example=True, keep_dominant=True)

    def loss(self, networks: Networks, batch: Batch, draws: core.Pairing, progress: Progress) -> Outcome:
        batch_size, classes = batch.targets.shape

        # MixMatch's equations 6 and 7, from one weak view, with an offset on each class's logit.
        shown = batch.unlabeled[0] if self.guess_alone else jnp.concatenate([batch.unlabeled[0], batch.labeled])
        weak, statistics = networks.ema(shown[None])  # The pass that is most like what will be scored.
        guess = core.guess_labels(weak[:, : batch.unlabeled.shape[1]] + progress.state, self.temperature)

        # Distribution alignment: the offsets move until the guesses have the labels' class shares.
        offsets = progress.state + self.alignment * classes * (batch.targets.mean(0) - guess.mean(0))

        # Its equations 8 to 11: mixup of the labelled examples and the strong views.
        inputs = batch.mix(jnp.concatenate([batch.labeled, batch.unlabeled[1]]), draws)
        targets = core.mix(jnp.concatenate([batch.targets, guess]), *draws)
        (logits,), _ = networks.live(inputs[None])

        # Its equations 3 to 5, with cross-entropy in place of the squared error.
        labeled_loss = core.cross_entropy(logits[:batch_size], targets[:batch_size])
        unlabeled_loss = core.cross_entropy(logits[batch_size:], targets[batch_size:])
        weight = self.unlabeled_weight * core.linear_ramp(progress.fraction_done, self.ramp_fraction)
        metrics = {"labeled_loss": labeled_loss, "unlabeled_loss": unlabeled_loss, "unlabeled_weight": weight}
        return Outcome(labeled_loss + weight * unlabeled_loss, statistics, metrics, guess, offsets, (inputs, targets))
