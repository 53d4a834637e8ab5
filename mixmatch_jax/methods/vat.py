"""Virtual adversarial training (Miyato et al. 2018, arXiv:1704.03976), with entropy minimisation.

A prediction should survive the small change of its input that disturbs it most.
"""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp

from mixmatch_jax import core
from mixmatch_jax.methods.base import Batch, Networks, Outcome, Progress
from mixmatch_jax.methods.ramped import Ramped
from mixmatch_jax.settings import setting


@dataclasses.dataclass(frozen=True)
class VAT(Ramped):
    """A consistency loss under an adversarial change. The defaults are the MixMatch paper's, for CIFAR-10."""

    # The small presets' radii keep CIFAR-10's change for each pixel.
    recipes: ClassVar = {"cifar10": dict(probe=1e-6), "digits": dict(radius=0.87), "fashion_mnist": dict(radius=3)}

    unlabeled_weight: float = setting(0.3, "The weight of the adversarial loss.", at_least=0)
    radius: float = setting(6.0, "The length of the change, on inputs scaled to [-1, 1].", at_least=0)
    probe: float = setting(0.0, "xi: the finite difference that finds its direction. 0 is the exact limit.", at_least=0)
    entropy_weight: float = setting(0.06, "The weight of the predictions' entropy, not ramped.", at_least=0)

    @property
    def needs_float32(self) -> bool:
        return self.probe > 0

    def draw(self, key: jax.Array, batch_size: int) -> jax.Array:
        return key  # The noise is as large as the batch, so it is made where it is used.

    def loss(self, networks: Networks, batch: Batch, draws: jax.Array, progress: Progress) -> Outcome:
        # The prediction for the clean input is the target, with no gradient.
        (clean,) = batch.unlabeled
        output = networks.live(jnp.stack([batch.labeled, clean]))
        teacher = jax.lax.stop_gradient(output.logits[1])

        # Section 3.3: one step of power iteration finds the adversarial direction.
        direction = self._power_step(networks, clean, teacher, _unit(jax.random.normal(draws, clean.shape)))
        (student,), _ = networks.live((clean + self.radius * _unit(direction))[None])

        # The paper's local smoothness, LDS. The MixMatch authors' program has the divergence the other way round.
        divergence = core.kl_divergence(student, teacher)
        outcome = self.outcome(output, batch, progress, divergence, jax.nn.softmax(teacher))

        # Entropy minimisation, as in the paper's VAT+EntMin.
        entropy = core.entropy(output.logits[1])
        metrics = {**outcome.metrics, "entropy": entropy}
        return outcome._replace(loss=outcome.loss + self.entropy_weight * entropy, metrics=metrics)

    def _power_step(self, networks: Networks, clean: jax.Array, teacher: jax.Array, noise: jax.Array) -> jax.Array:
        """Returns a multiple of the gradient of KL(teacher, prediction), a step of `probe` along the noise."""
        logits, pull_back = jax.vjp(lambda x: networks.frozen(x[None]).logits[0], clean + self.probe * noise)
        if self.probe:
            change = jax.nn.softmax(logits) - jax.nn.softmax(teacher)
        else:  # Pulling back the pull-back pushes the noise forward, without a forward-mode derivative.
            (logit_change,) = jax.vjp(pull_back, jnp.zeros_like(logits))[1]((noise,))
            _, change = jax.jvp(jax.nn.softmax, (logits,), (logit_change,))
        return pull_back(change)[0]


def _unit(examples: jax.Array) -> jax.Array:
    """Scales each example to length 1, and leaves one of zeros alone."""
    flat = examples.reshape(len(examples), -1)
    flat /= jnp.maximum(jnp.abs(flat).max(1, keepdims=True), 1e-30)  # So that the squares cannot underflow.
    return (flat / jnp.maximum(jnp.linalg.norm(flat, axis=1, keepdims=True), 1e-30)).reshape(examples.shape)
