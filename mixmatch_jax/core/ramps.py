"""Quantities that change over a run."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


@jax.jit
def linear_ramp(position: ArrayLike, length: ArrayLike) -> jax.Array:
    """Rises from 0 to 1 as `position` goes from 0 to `length`, and stays there. Length 0 means always 1.

    >>> print(linear_ramp(jnp.array([0, 25, 400]), 100))
    [0.   0.25 1.  ]
    """
    ramping = jnp.asarray(length) > 0
    return jnp.where(ramping, jnp.clip(jnp.divide(position, jnp.where(ramping, length, 1)), 0, 1), 1.0)


@jax.jit
def warmed_up_decay(decay: ArrayLike, step: ArrayLike) -> jax.Array:
    """Returns `min(decay, (1 + step) / (10 + step))`: an EMA that forgets its initial value.

    It spans about the last tenth of the run until it reaches `decay`, at step 8,990 for 0.999.

    >>> print(f"{warmed_up_decay(0.999, 0):.3f} {warmed_up_decay(0.999, 10_000):.3f}")
    0.100 0.999
    """
    return jnp.minimum(decay, jnp.divide(1 + step, 10 + step))
