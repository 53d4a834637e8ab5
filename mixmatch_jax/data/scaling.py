"""How raw values become the network's inputs."""

from typing import Any, Literal, NamedTuple

import numpy as np

from mixmatch_jax.data.units import Units
from mixmatch_jax.errors import UserError

_VALUES_AT_ONCE = 2**22


class Scaling(NamedTuple):
    """`(x - center) / spread`, with one value for all channels or one for each."""

    center: list[float]
    spread: list[float]
    limits: list[float] | None = None  # Values are clipped to these first, if the training images had wild ones.
    unit: bool = False  # Whether each vector is then brought to a root mean square of 1.

    @classmethod
    def fit(cls, inputs: np.ndarray, rule: Literal["range", "standard", "unit"]) -> "Scaling":
        """Fits on training inputs. "range" maps their `Units` onto [-1, 1], and "standard" standardises each channel.

        "unit" gives every vector the same length. It does not centre them, which on a skewed pool would put the origin
        inside the largest class.

        >>> Scaling.fit(np.array([[0], [9]], np.uint8), "range")
        Scaling(center=[127.5], spread=[127.5], limits=None, unit=False)
        """
        if rule == "unit":
            if inputs.ndim != 2:
                raise UserError("--scaling unit is for [count, width] vectors. For images, give range or standard.")
            largest = max(float(inputs.max()), -float(inputs.min()))  # Dividing by it keeps the squares finite.
            return cls([0.0], [largest or 1.0], unit=True)
        low, high, _ = Units.of(inputs)
        limits = [low, high] if inputs.dtype != np.uint8 and (inputs.min() < low or inputs.max() > high) else None
        if rule == "range":
            return cls([(high + low) / 2], [(high - low) / 2 or 1.0], limits)
        values = (inputs.clip(low, high) if limits else inputs).reshape(-1, inputs.shape[-1])
        mean = values.mean(0, dtype=np.float64)
        parts = np.array_split(values, -(-values.size // _VALUES_AT_ONCE))
        deviation = np.sqrt(sum(np.square(part - mean).sum(0) for part in parts) / len(values))
        return cls(mean.tolist(), np.where(deviation > 0, deviation, 1.0).tolist(), limits)

    def __call__(self, inputs: Any) -> Any:
        """Scales a NumPy or JAX array of `[..., channels]`, to float32."""
        values = inputs.astype(np.float32).clip(*self.limits) if self.limits else inputs.astype(np.float32)
        values = (values - np.array(self.center, np.float32)) / np.array(self.spread, np.float32)
        return values / ((values * values).mean(-1, keepdims=True) + 1e-30) ** 0.5 if self.unit else values
