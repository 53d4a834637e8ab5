"""Encoded rows on the device, and how two of them mix."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from mixmatch_jax import core
from mixmatch_jax.tabular.features.formulas import Formula

FARTHEST = 1e4  # Standard deviations. It keeps a wild value finite in float32.


@dataclasses.dataclass(frozen=True)
class Layout:
    """A row holds standardised numbers, of which the derived come first, then category codes, then raw sources."""

    numbers: int
    category_sizes: tuple[int, ...]
    sources: tuple[str, ...]  # The columns that the formulas read. The network does not see these raw copies.
    formulas: tuple[Formula, ...]

    @property
    def stored_width(self) -> int:
        return self.numbers + len(self.category_sizes) + len(self.sources)

    @property
    def features(self) -> int:
        """How many columns of an expanded row the network sees."""
        return self.numbers + sum(self.category_sizes)

    def expand(self, rows: jax.Array) -> jax.Array:
        """Turns each code into a one-hot block."""
        if not self.category_sizes:
            return rows
        numbers, codes, sources = jnp.split(rows, [self.numbers, self.numbers + len(self.category_sizes)], axis=-1)
        one_hot = self._for_each_value(codes) == np.concatenate([np.arange(size) for size in self.category_sizes])
        return jnp.concatenate([numbers, one_hot, sources], axis=-1)

    def mix(self, rows: jax.Array, pairing: core.Pairing, coins: jax.Array | None, scales: jax.Array) -> jax.Array:
        """Mixes expanded rows. Numbers interpolate, and derived columns are computed afresh from the mixture.

        Args:
            rows: `[batch, width]`.
            pairing: Their weights and partners.
            coins: Uniform `[batch, categories]`. Each category comes whole from one parent, with that parent's
                weight as its chance. With None, categories interpolate too.
            scales: `[2, derived]`, the centres and spreads of the derived columns.
        """
        mixed = core.mix(rows, *pairing)
        if coins is not None and self.category_sizes:
            own = rows[:, self.numbers : self.features]
            keep = self._for_each_value(coins < pairing.weights[:, None])
            mixed = mixed.at[:, self.numbers : self.features].set(jnp.where(keep, own, own[pairing.partners]))
        if self.formulas:
            sources = dict(zip(self.sources, mixed[:, self.features :].T, strict=True))
            derived = jnp.stack([formula.evaluate(sources, jnp) for formula in self.formulas], axis=1)
            standard = jnp.where(jnp.isfinite(derived), (derived - scales[0]) / scales[1], 0)
            mixed = mixed.at[:, : len(self.formulas)].set(standard.clip(-FARTHEST, FARTHEST))
        return mixed

    def _for_each_value(self, by_category: jax.Array) -> jax.Array:
        return by_category[..., np.repeat(np.arange(len(self.category_sizes)), self.category_sizes)]
