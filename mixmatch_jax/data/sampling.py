"""Endless shuffled streams of indices, with no state: any step's examples follow from the key alone."""

import jax
import jax.numpy as jnp

MAX_STREAM_LENGTH = 2**32  # Positions in a stream are uint32.
_ROUNDS = 32


def sample_indices(key: jax.Array, step: jax.Array, *, batch_size: int, pool_size: int) -> jax.Array:
    """Returns the `[batch_size]` indices of one step. Each epoch visits every example once, in a fresh order.

    >>> indices = [sample_indices(jax.random.key(0), jnp.int32(step), batch_size=2, pool_size=6) for step in range(3)]
    >>> print(jnp.concatenate(indices).sort())
    [0 1 2 3 4 5]
    """
    positions = step.astype(jnp.uint32) * batch_size + jnp.arange(batch_size, dtype=jnp.uint32)
    epochs, places = jnp.divmod(positions, jnp.uint32(pool_size))
    return _shuffle(places, _hash(epochs + jax.random.bits(key, (), jnp.uint32)), pool_size).astype(jnp.int32)


def _shuffle(places: jax.Array, seeds: jax.Array, size: int) -> jax.Array:
    """Looks places up in the permutation of `range(size)` that each seed names, without building it.

    This is the swap-or-not shuffle (Hoang, Morris and Rogaway 2012, arXiv:1208.1176). Each round pairs
    all places off around a pivot, and a coin that both members of a pair share decides whether they swap.
    """

    def swap_or_not(number: jax.Array, places: jax.Array) -> jax.Array:
        round_seeds = _hash(seeds ^ _hash(number.astype(jnp.uint32)))
        partners = (round_seeds % size + size - places) % size
        swap = _hash(jnp.maximum(places, partners) + _hash(round_seeds)) >> 31
        return jnp.where(swap, partners, places)

    return jax.lax.fori_loop(0, _ROUNDS, swap_or_not, places)


def _hash(values: jax.Array) -> jax.Array:
    """Scrambles uint32 values with MurmurHash3's finaliser."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        values = (values ^ (values >> shift)) * jnp.uint32(multiplier)
    return values ^ (values >> 16)
