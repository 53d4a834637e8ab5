"""The papers' optimizers."""

import jax
import optax

from mixmatch_jax.config import Config
from mixmatch_jax.core.labels import PyTree


def build_optimizer(config: Config) -> optax.GradientTransformation:
    return optax.chain(optax.adam(config.learning_rate), _shrink_kernels(config.weight_decay * config.learning_rate))


def _shrink_kernels(rate: float) -> optax.GradientTransformation:
    """Scales the kernels, and no other parameter, by `1 - rate` after their update."""

    def shrink(path: tuple[jax.tree_util.DictKey, ...], update: jax.Array, param: jax.Array) -> jax.Array:
        return update - rate * (param + update) if path[-1].key == "kernel" else update

    def shrink_all(updates: PyTree, params: PyTree) -> PyTree:
        return jax.tree.map_with_path(shrink, updates, params)

    return optax.stateless(shrink_all)
