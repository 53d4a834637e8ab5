"""Pure, jitted array functions. They need only JAX, chex and optax, so they fit any training loop."""

from mixmatch_jax.core.cutmix import cut_and_paste
from mixmatch_jax.core.guessing import guess_labels, sharpen
from mixmatch_jax.core.interleaving import interleave
from mixmatch_jax.core.losses import cross_entropy, entropy, kl_divergence, squared_error
from mixmatch_jax.core.mixing import Pairing, draw_pairing, draw_reversed_pairing, draw_weights, mix, mixup
from mixmatch_jax.core.ramps import linear_ramp, warmed_up_decay

__all__ = [
    "Pairing",
    "cross_entropy",
    "cut_and_paste",
    "draw_pairing",
    "draw_reversed_pairing",
    "draw_weights",
    "entropy",
    "guess_labels",
    "interleave",
    "kl_divergence",
    "linear_ramp",
    "mix",
    "mixup",
    "sharpen",
    "squared_error",
    "warmed_up_decay",
]
