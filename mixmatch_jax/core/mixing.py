"""mixup (Zhang et al. 2018, arXiv:1710.09412): convex combinations of examples and of their targets."""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mixmatch_jax.core.labels import PyTree, at_least_float32, one_hot


class Pairing(NamedTuple):
    """Example i is mixed with example `partners[i]`, and keeps the share `weights[i]` of itself."""

    weights: jax.Array
    partners: jax.Array


@jax.jit
def mix(examples: PyTree, weights: ArrayLike, partners: ArrayLike) -> PyTree:
    """Returns `weights * examples + (1 - weights) * examples[partners]` for every leaf.

    Args:
        examples: A pytree of `[batch, ...]` arrays. Integer leaves become float32; others keep their type.
        weights: `[batch]`, or one scalar for all examples.
        partners: `[batch]` indices into the batch.

    >>> inputs, targets = jnp.array([[0.0, 2.0], [2.0, 0.0]]), jnp.eye(2)
    >>> inputs, targets = mix((inputs, targets), 0.25, jnp.array([1, 0]))
    >>> print(inputs[0], targets[0])
    [1.5 0.5] [0.25 0.75]
    """
    own_share, partner_indices = jnp.asarray(weights), jnp.asarray(partners)
    chex.assert_rank(partner_indices, 1)
    chex.assert_rank(own_share, {0, 1})
    chex.assert_tree_shape_prefix(examples, partner_indices.shape)
    own_share = jnp.broadcast_to(own_share, partner_indices.shape)

    def mix_leaf(leaf: jax.Array) -> jax.Array:
        wide = at_least_float32(leaf)
        share = own_share.reshape(-1, *[1] * (leaf.ndim - 1))
        mixed = share * wide + (1 - share) * wide[partner_indices]
        return mixed.astype(leaf.dtype) if jnp.issubdtype(leaf.dtype, jnp.inexact) else mixed

    return jax.tree.map(mix_leaf, examples)


@functools.partial(jax.jit, static_argnames=("size", "per_example", "keep_dominant"))
def draw_weights(
    key: jax.Array, size: int, *, alpha: ArrayLike, per_example: bool = False, keep_dominant: bool = False
) -> jax.Array:
    """Draws `[size]` mixing weights from Beta(alpha, alpha). The options are those of `mixup`.

    >>> print(draw_weights(jax.random.key(0), 3, alpha=0.0))
    [1. 1. 1.]
    """
    chex.assert_rank(alpha, 0)
    mixing = jnp.asarray(alpha) > 0
    concentration = jnp.where(mixing, alpha, 1.0)
    weights = jax.random.beta(key, concentration, concentration, (size,) if per_example else ())
    if keep_dominant:
        weights = jnp.maximum(weights, 1 - weights)
    return jnp.broadcast_to(jnp.where(mixing, weights, 1.0), (size,))


@functools.partial(jax.jit, static_argnames=("size", "per_example", "keep_dominant"))
def draw_pairing(
    key: jax.Array, size: int, *, alpha: ArrayLike, per_example: bool = False, keep_dominant: bool = False
) -> Pairing:
    """Draws weights, and partners by a random permutation. The options are those of `mixup`.

    >>> print(draw_pairing(jax.random.key(0), 4, alpha=1.0).partners.sort())
    [0 1 2 3]
    """
    weight_key, partner_key = jax.random.split(key)
    weights = draw_weights(weight_key, size, alpha=alpha, per_example=per_example, keep_dominant=keep_dominant)
    return Pairing(weights, jax.random.permutation(partner_key, size))


@functools.partial(jax.jit, static_argnames="size")
def draw_reversed_pairing(key: jax.Array, size: int, *, alpha: ArrayLike) -> Pairing:
    """Pairs the batch with its reverse, with a dominant weight for each example, as the MixMatch paper's baselines do.

    >>> print(draw_reversed_pairing(jax.random.key(0), 4, alpha=1.0).partners)
    [3 2 1 0]
    """
    return Pairing(draw_weights(key, size, alpha=alpha, per_example=True, keep_dominant=True), jnp.arange(size)[::-1])


@functools.partial(jax.jit, static_argnames=("num_classes", "per_example", "keep_dominant"))
def mixup(
    key: jax.Array,
    inputs: PyTree,
    targets: PyTree,
    *,
    alpha: ArrayLike = 1.0,
    num_classes: int | None = None,
    per_example: bool = False,
    keep_dominant: bool = False,
) -> tuple[PyTree, PyTree]:
    """Mixes each example with a random partner. Every leaf shares the weights and the partners.

    The defaults are the mixup paper's. MixMatch uses `per_example` and `keep_dominant`.

    Args:
        key: A random key.
        inputs: A pytree of `[batch, ...]` arrays. Integer labels and masks belong in `targets`.
        targets: A pytree of `[batch, ...]` arrays. Floats are probabilities or regression targets, and are averaged.
            Integers are class indices, such as labels or masks, and are made one-hot first.
        alpha: Weights come from Beta(alpha, alpha). 0 turns mixing off.
        num_classes: Needed with class indices. They gain a last axis of that size, in place of any of size 1.
        per_example: Draw a weight for each example, not one for the batch.
        keep_dominant: Replace w by max(w, 1 - w), so that an example stays nearer to itself than to its partner.

    >>> images, labels = jnp.ones((4, 8, 8, 3)), jnp.array([0, 1, 2, 1])
    >>> images, targets = mixup(jax.random.key(0), images, labels, num_classes=3)
    >>> images.shape, targets.shape
    ((4, 8, 8, 3), (4, 3))
    """
    _refuse_class_indices(inputs)
    examples = (inputs, _as_probabilities(targets, num_classes))
    size = len(jax.tree.leaves(examples)[0])
    pairing = draw_pairing(key, size, alpha=alpha, per_example=per_example, keep_dominant=keep_dominant)
    return mix(examples, *pairing)


def _as_probabilities(targets: PyTree, num_classes: int | None) -> PyTree:
    """Returns targets that can be averaged. Where a leaf may or may not hold class indices, it is refused."""

    def encode(leaf: jax.Array) -> jax.Array:
        has_class_axis = leaf.ndim > 1 and leaf.shape[-1] == num_classes
        flags = leaf.dtype == bool and leaf.ndim > 1 and (has_class_axis or num_classes is None)
        if flags or jnp.issubdtype(leaf.dtype, jnp.inexact):
            return leaf
        if num_classes is None:
            raise ValueError("Integer labels need num_classes. Pass one-hot or regression targets as floats.")
        if has_class_axis:
            raise ValueError(
                f"Integer targets of shape {leaf.shape} may be one-hot or class indices. Pass one-hot targets as "
                "floats, and indices as targets[..., None]."
            )
        return one_hot(leaf[..., 0] if leaf.ndim > 1 and leaf.shape[-1] == 1 else leaf, num_classes)

    encoded = jax.tree.map(encode, targets)
    if num_classes and not any(leaf.ndim > 1 and leaf.shape[-1] == num_classes for leaf in jax.tree.leaves(encoded)):
        raise ValueError("num_classes is given, but the targets are floats of another width. Pass labels as integers.")
    return encoded


def _refuse_class_indices(inputs: PyTree) -> None:
    """Beside other inputs, integers count as pixels only if they are unsigned and have several channels."""
    leaves = jax.tree.leaves_with_path(inputs)
    for path, leaf in leaves if len(leaves) > 1 else ():
        is_image = jnp.issubdtype(leaf.dtype, jnp.unsignedinteger) and leaf.ndim > 3 and leaf.shape[-1] > 1
        if jnp.issubdtype(leaf.dtype, jnp.integer) and not is_image:
            raise ValueError(
                f"inputs{jax.tree_util.keystr(path)} holds integers. If they are class indices, move them to the "
                "targets. If they are to be averaged, pass them as floats."
            )
