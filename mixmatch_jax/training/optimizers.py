"""The papers' optimizers and schedules, and Muon."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from mixmatch_jax.config import Config
from mixmatch_jax.core import linear_ramp
from mixmatch_jax.core.labels import PyTree

_LONGEST_WARM_UP = 0.1  # Of the run.
_SCHEDULES = {  # From the share of the run that is done to a factor for the learning rate.
    "constant": lambda done: 1.0,
    "stepped": lambda done: 0.1 ** (jnp.float32(done >= 0.5) + jnp.float32(done >= 0.75)),
    "cosine": lambda done: jnp.cos(7 / 16 * jnp.pi * done),
    "linear": lambda done: 1 - done,
}


def build_optimizer(config: Config) -> optax.GradientTransformationExtraArgs:
    """Its `update` also takes the run's length, so that one compiled step serves any."""

    def update(
        gradient: PyTree, state: Any, params: PyTree = None, *, total_steps: ArrayLike = config.steps, **_: Any
    ) -> tuple[PyTree, optax.OptState]:
        return _for_length(config, total_steps).update(gradient, state, params)

    return optax.GradientTransformationExtraArgs(_for_length(config, 0).init, update)


def _for_length(config: Config, total_steps: ArrayLike) -> optax.GradientTransformation:
    def learning_rate(step: Any) -> jax.Array:
        # A run that has been cut short must still leave its warm-up. Without a schedule it may yet be extended.
        longest = jnp.inf if config.schedule == "constant" else jnp.ceil(_LONGEST_WARM_UP * total_steps)
        warmed_up = linear_ramp(step + 1, jnp.minimum(config.warm_up_steps, longest))
        return config.learning_rate * warmed_up * _SCHEDULES[config.schedule](linear_ramp(step, total_steps))

    optimizer = _named_optimizer(config, learning_rate)
    if not config.fine_tune:
        return optimizer
    slow_down = optax.masked(
        optax.scale(config.backbone_rate), lambda params: {key: key == "backbone" for key in params}
    )
    return optax.chain(optimizer, slow_down)


def _named_optimizer(config: Config, learning_rate: optax.Schedule) -> optax.GradientTransformation:
    if config.optimizer == "sgd":
        return optax.chain(optax.add_decayed_weights(config.weight_decay), optax.sgd(learning_rate, momentum=0.9))
    if config.optimizer == "nesterov":
        decay = optax.add_decayed_weights(config.weight_decay, mask=_are_kernels)
        return optax.chain(decay, optax.sgd(learning_rate, momentum=0.9, nesterov=True))
    shrink = _shrink_kernels(lambda step: config.weight_decay * learning_rate(step))
    if config.optimizer == "muon":
        return optax.chain(_muon(learning_rate), shrink)
    return optax.chain(_tensorflow_adam(), optax.scale_by_learning_rate(learning_rate), shrink)


def _muon(learning_rate: optax.Schedule) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for convolution kernels, with updates as large as Adam's, and Adam for the rest."""
    as_matrix = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)

    def convolutions(params: PyTree) -> PyTree:
        return jax.tree.map(lambda param: as_matrix if param.ndim == 4 else None, params)

    return optax.contrib.muon(
        learning_rate, ns_steps=3, beta=0.9, consistent_rms=0.2, muon_weight_dimension_numbers=convolutions
    )


def _tensorflow_adam(b2: float = 0.999, eps: float = 1e-8) -> optax.GradientTransformation:
    """Adam as the authors ran it, with epsilon added before the bias correction, not after."""

    def update(gradient: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, optax.OptState]:
        return optax.scale_by_adam(b2=b2, eps=eps / (1 - b2 ** (state.count + 1)) ** 0.5).update(gradient, state)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)


def _shrink_kernels(learning_rate: optax.Schedule) -> optax.GradientTransformation:
    """Scales the kernels, and no other parameter, by `1 - rate` after their update."""

    def shrink_all(updates: PyTree, step: Any, params: PyTree = None) -> tuple[PyTree, jax.Array]:
        def shrink(is_kernel: bool, update: jax.Array, param: jax.Array) -> jax.Array:
            return update - learning_rate(step) * (param + update) if is_kernel else update

        return jax.tree.map(shrink, _are_kernels(params), updates, params), step + 1

    return optax.GradientTransformation(lambda params: jnp.int32(0), shrink_all)


def _are_kernels(params: PyTree) -> PyTree:
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)
