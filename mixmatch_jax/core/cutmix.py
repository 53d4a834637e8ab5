"""CutMix (Yun et al. 2019, arXiv:1905.04899): mixup that pastes a box of the partner in place of blending."""

import chex
import jax
import jax.numpy as jnp

from mixmatch_jax.core.mixing import Pairing


@jax.jit
def cut_and_paste(images: jax.Array, pairing: Pairing, centers: jax.Array) -> tuple[jax.Array, Pairing]:
    """Pastes into each image a box of its partner, with the image's proportions and the area `1 - weight`.

    Args:
        images: `[batch, height, width, channels]`.
        pairing: As for `mix`.
        centers: `[batch, 2]`: where each box is, as fractions of the height and width.

    Returns:
        The images, and the pairing to mix their targets with. Its weights are the shares of the pixels
        that were really kept, since a box is cut off at the edge.

    >>> images = jnp.stack([jnp.zeros((4, 4, 1)), jnp.ones((4, 4, 1))])
    >>> pairing = Pairing(weights=jnp.array([0.75, 0.75]), partners=jnp.array([1, 0]))
    >>> print(cut_and_paste(images, pairing, jnp.array([[0.5, 0.5], [0.0, 0.0]]))[1].weights)
    [0.75   0.9375]
    """
    chex.assert_rank(images, 4)
    chex.assert_shape(centers, (len(images), 2))
    half_side = jnp.sqrt(1 - pairing.weights)[:, None] / 2
    rows, columns = (
        jnp.abs((jnp.arange(size) + 0.5) / size - centers[:, axis, None]) < half_side
        for axis, size in enumerate(images.shape[1:3])
    )
    in_box = rows[:, :, None] & columns[:, None, :]
    pasted = jnp.where(in_box[..., None], images[pairing.partners], images)
    return pasted, pairing._replace(weights=1 - in_box.mean((1, 2)))
