"""The papers' optimizers."""

from typing import Any

import jax
import optax

from mixmatch_jax.config import Config
from mixmatch_jax.core.labels import PyTree


def build_optimizer(config: Config) -> optax.GradientTransformation:
    return optax.chain(
        _tensorflow_adam(),
        optax.scale_by_learning_rate(config.learning_rate),
        _shrink_kernels(config.weight_decay * config.learning_rate),
    )


def _tensorflow_adam(b2: float = 0.999, eps: float = 1e-8) -> optax.GradientTransformation:
    """Adam as the authors ran it, with epsilon added before the bias correction, not after."""

    def update(gradient: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, optax.OptState]:
        return optax.scale_by_adam(b2=b2, eps=eps / (1 - b2 ** (state.count + 1)) ** 0.5).update(gradient, state)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)


def _shrink_kernels(rate: float) -> optax.GradientTransformation:
    """Scales the kernels, and no other parameter, by `1 - rate` after their update."""

    def shrink(path: tuple[jax.tree_util.DictKey, ...], update: jax.Array, param: jax.Array) -> jax.Array:
        return update - rate * (param + update) if path[-1].key == "kernel" else update

    def shrink_all(updates: PyTree, params: PyTree) -> PyTree:
        return jax.tree.map_with_path(shrink, updates, params)

    return optax.stateless(shrink_all)
