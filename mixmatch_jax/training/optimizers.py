"""The papers' optimizers."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from mixmatch_jax.config import Config
from mixmatch_jax.core import linear_ramp
from mixmatch_jax.core.labels import PyTree


def build_optimizer(config: Config) -> optax.GradientTransformation:
    if not config.fine_tune:
        return _papers_optimizer(config)
    slow_down = optax.masked(
        optax.scale(config.backbone_rate), lambda params: {key: key == "backbone" for key in params}
    )
    return optax.chain(_papers_optimizer(config), slow_down)


def _papers_optimizer(config: Config) -> optax.GradientTransformation:
    rate = _schedule(config)
    if config.optimizer == "sgd":
        return optax.chain(optax.add_decayed_weights(config.weight_decay), optax.sgd(rate, momentum=0.9))
    shrink = _shrink_kernels(lambda step: config.weight_decay * rate(step))
    return optax.chain(_tensorflow_adam(), optax.scale_by_learning_rate(rate), shrink)


def _schedule(config: Config) -> optax.Schedule:
    drops = [config.steps / 2, config.steps * 3 / 4] if config.schedule == "stepped" else []

    def rate(step: Any) -> jax.Array:
        warmed_up = linear_ramp(step + 1, config.warm_up_steps)
        return config.learning_rate * warmed_up * 0.1 ** sum(jnp.float32(step >= drop) for drop in drops)

    return rate


def _tensorflow_adam(b2: float = 0.999, eps: float = 1e-8) -> optax.GradientTransformation:
    """Adam as the authors ran it, with epsilon added before the bias correction, not after."""

    def update(gradient: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, optax.OptState]:
        return optax.scale_by_adam(b2=b2, eps=eps / (1 - b2 ** (state.count + 1)) ** 0.5).update(gradient, state)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)


def _shrink_kernels(rate: optax.Schedule) -> optax.GradientTransformation:
    """Scales the kernels, and no other parameter, by `1 - rate` after their update."""

    def shrink_all(updates: PyTree, step: Any, params: PyTree = None) -> tuple[PyTree, jax.Array]:
        def shrink(path: tuple[jax.tree_util.DictKey, ...], update: jax.Array, param: jax.Array) -> jax.Array:
            return update - rate(step) * (param + update) if path[-1].key == "kernel" else update

        return jax.tree.map_with_path(shrink, updates, params), step + 1

    return optax.GradientTransformation(lambda params: jnp.int32(0), shrink_all)
