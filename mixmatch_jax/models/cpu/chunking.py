"""Maps a function over a batch a few rows at a time, so that its intermediate values stay in the CPU's cache.

`lax.map` under `jax.checkpoint` computes the same. But its results start as zeros, which depend on nothing, so
XLA allocates and clears those of every layer at the start of a step.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from mixmatch_jax.core.labels import PyTree

ChunkFunction = Callable[[PyTree, PyTree], jax.Array]


def map_rows(
    function: ChunkFunction, shared: PyTree, rows: PyTree, *, about: int, onto: jax.Array | None = None
) -> jax.Array:
    """Returns `function(shared, rows)`, plus `onto` if given, taking about so many rows at a time."""
    like = jax.tree.leaves(rows)[0]
    batch, count = len(like), _chunk_count(len(like), about)

    def to_chunks(leaf: jax.Array) -> jax.Array:
        return jnp.pad(leaf, [(0, -batch % count)] + [(0, 0)] * (leaf.ndim - 1)).reshape(count, -1, *leaf.shape[1:])

    # Under shard_map, this marks every argument as varying between devices, as its hand-written gradient does.
    shared, rows = jax.tree.map(lambda leaf: leaf + jnp.zeros_like(like, leaf.dtype, shape=()), (shared, rows))
    outputs = _map_chunks(function, shared, *jax.tree.map(to_chunks, (rows, onto)))
    return outputs.reshape(-1, *outputs.shape[2:])[:batch]


def _chunk_count(batch: int, about: int) -> int:
    """Prefers a size that divides the batch, as filling up the last chunk copies them all."""
    about = max(about, 2)  # XLA reduces over a single image many times more slowly than over two.
    even = [size for size in range(max(about // 2, 1) + 1, about + 1) if batch % size == 0]
    return -(-batch // max(even, default=about))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _map_chunks(function: ChunkFunction, shared: PyTree, chunks: PyTree, onto: jax.Array | None) -> jax.Array:
    def fill(number: jax.Array, outputs: jax.Array) -> jax.Array:
        output = function(shared, _take(chunks, number))
        return _put(outputs, output if onto is None else output + _take(outputs, number), number)

    like = jax.tree.leaves(chunks)[0]
    if onto is not None:
        return lax.fori_loop(0, len(like), fill, onto)
    one = jax.eval_shape(function, shared, _take(chunks, 0))
    return lax.fori_loop(0, len(like), fill, _blank((len(like), *one.shape), one.dtype, after=like))


def _forward(
    function: ChunkFunction, shared: PyTree, chunks: PyTree, onto: jax.Array | None
) -> tuple[jax.Array, PyTree]:
    return _map_chunks(function, shared, chunks, onto), (shared, chunks, None if onto is None else ())


def _backward(function: ChunkFunction, saved: PyTree, gradient: jax.Array) -> tuple[PyTree, PyTree, jax.Array | None]:
    shared, chunks, onto = saved

    def fill(number: jax.Array, so_far: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
        of_shared, of_chunk = jax.vjp(function, shared, _take(chunks, number))[1](_take(gradient, number))
        return jax.tree.map(jnp.add, so_far[0], of_shared), _put(so_far[1], of_chunk, number)

    blanks = jax.tree.map(lambda leaf: _blank(leaf.shape, leaf.dtype, after=gradient), chunks)
    of_shared, of_chunks = lax.fori_loop(0, len(gradient), fill, (jax.tree.map(jnp.zeros_like, shared), blanks))
    return of_shared, of_chunks, None if onto is None else gradient


_map_chunks.defvjp(_forward, _backward)


def _blank(shape: tuple[int, ...], dtype: jnp.dtype, after: jax.Array) -> jax.Array:
    """An array to be overwritten, which cannot be allocated until `after` has been computed."""
    return jnp.full(shape, lax.stop_gradient(after)[(0,) * after.ndim], dtype)


def _take(chunks: PyTree, number: jax.Array | int) -> PyTree:
    return jax.tree.map(
        lambda leaf: lax.dynamic_index_in_dim(leaf, number, 0, False, allow_negative_indices=False), chunks
    )


def _put(chunks: PyTree, chunk: PyTree, number: jax.Array) -> PyTree:
    update = functools.partial(lax.dynamic_update_index_in_dim, index=number, axis=0, allow_negative_indices=False)
    return jax.tree.map(update, chunks, chunk)
