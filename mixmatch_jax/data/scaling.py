"""How raw values become the network's inputs."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mixmatch_jax.errors import UserError

_VALUES_AT_ONCE = 2**22


class Scaling(NamedTuple):
    """`(x - center) / spread`, with one value for all channels or one for each."""

    center: list[float]
    spread: list[float]

    @classmethod
    def fit(cls, inputs: np.ndarray, rule: Literal["range", "standard"]) -> "Scaling":
        """Fits on training inputs. "standard" standardises each channel.

        "range" maps 0 to 255, or for types other than uint8 the smallest to the largest value, onto [-1, 1].

        >>> Scaling.fit(np.array([[0], [255]], np.uint8), "range")
        Scaling(center=[127.5], spread=[127.5])
        """
        if rule == "range":
            low, high = (0, 255) if inputs.dtype == np.uint8 else (float(inputs.min()), float(inputs.max()))
            return cls([(high + low) / 2], [(high - low) / 2 or 1.0])
        values = inputs.reshape(-1, inputs.shape[-1])
        mean = values.mean(0, dtype=np.float64)
        parts = np.array_split(values, -(-values.size // _VALUES_AT_ONCE))
        deviation = np.sqrt(sum(np.square(part - mean).sum(0) for part in parts) / len(values))
        return cls(mean.tolist(), np.where(deviation > 0, deviation, 1.0).tolist())

    def check_units(self, inputs: np.ndarray, name: str) -> None:
        """Refuses inputs that are plainly in other units, such as 0 to 1 for a model that knows 0 to 255."""
        usual = float(np.max(np.abs(self.center) + self.spread))
        sizes = np.abs(inputs[:: max(len(inputs) // 1000, 1)], dtype=np.float32)
        far_smaller = (sizes % 1).any() and sizes.max() < usual / 50  # Whole numbers may just be a dark image.
        if far_smaller or (sizes.size and sizes.mean() > usual * 10):
            raise UserError(
                f"The values in {name} reach {sizes.max():.3g}, but the training values reach about {usual:.3g}. "
                "Store both in the same units."
            )

    def __call__(self, inputs: jax.Array) -> jax.Array:
        return (inputs.astype(jnp.float32) - jnp.array(self.center)) / jnp.array(self.spread)
