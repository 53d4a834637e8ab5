"""Draws each vector towards its nearest neighbours in a pool. It runs on NumPy's arrays and on JAX's."""

from typing import Any, NamedTuple

import numpy as np

_MOST_ANCHORS = 10_000  # A larger pool is sampled, so that time and memory grow only in proportion to it.
_OWN_SHARE = 0.3  # In each of two rounds.
_BANDWIDTH = 0.35  # Of the usual squared distance to the nearest neighbour.
_SAME = 1e-4  # Of the pool's variance. So near, a neighbour is the vector itself, or a copy.
_DISTANCES_AT_ONCE = 2**22


class Smoother(NamedTuple):
    """A vector's result is a share of itself, plus a weighted mean of its nearest anchors' values."""

    anchors: np.ndarray  # [count, width], less the centre
    values: np.ndarray  # [count, any]
    center: np.ndarray  # It is taken from every vector, as far from 0 rounding would swamp the distances.
    neighbors: int = 0
    bandwidth: float = 1.0
    own_share: float = 1.0

    @classmethod
    def fit(cls, pool: np.ndarray, neighbors: int) -> "Smoother":
        """Returns two rounds of smoothing over `[count, width]`, as one. With no neighbours, it changes nothing."""
        if not (neighbors := min(neighbors, len(pool) - 2)) > 0:
            return cls(pool[:0], pool[:0], pool[0])
        anchors = pool[np.sort(np.random.RandomState(0).permutation(len(pool))[:_MOST_ANCHORS])]
        first = cls(
            anchors - (center := anchors.mean(0)), (1 - _OWN_SHARE) * anchors, center, neighbors, own_share=_OWN_SHARE
        )
        nearest = first._nearest(anchors[:: -(-len(anchors) // 500)])[1].min(1)
        first = first._replace(bandwidth=_BANDWIDTH * float(np.median(nearest)) or 1.0)
        values = (1 - _OWN_SHARE) * (_OWN_SHARE * anchors + first(anchors, anchors))
        return first._replace(values=values, own_share=_OWN_SHARE**2)

    def __call__(self, vectors: Any, own_values: Any) -> Any:
        """`own_values` are to `vectors` what `values` are to the anchors."""
        if not self.neighbors or not len(vectors):
            return own_values
        xp, size = vectors.__array_namespace__(), max(_DISTANCES_AT_ONCE // len(self.anchors), 1)
        means = []
        for start in range(0, len(vectors), size):
            places, distances = self._nearest(vectors[start : start + size])
            weights = xp.exp((distances.min(1, keepdims=True) - distances) / self.bandwidth)[:, None]
            means.append((weights / weights.sum(2, keepdims=True) @ xp.asarray(self.values)[places])[:, 0])
        return self.own_share * own_values + xp.concatenate(means)

    def _nearest(self, vectors: Any) -> tuple[Any, Any]:
        """Returns the places and the squared distances of each vector's neighbours, in no order."""
        xp, vectors, anchors = vectors.__array_namespace__(), vectors - self.center, self.anchors
        lengths = np.einsum("ij,ij->i", anchors, anchors)
        distances = (-2 * vectors) @ anchors.T + lengths + (vectors * vectors).sum(1, keepdims=True)
        distances = xp.where(distances > _SAME * lengths.mean(), distances, 4 * lengths.max())
        places = xp.argpartition(distances, self.neighbors, 1)[:, : self.neighbors]
        return places, xp.take_along_axis(distances, places, 1)
