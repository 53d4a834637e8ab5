"""Chooses the inputs most worth labelling: in turn, one that stands for many far from any label, and a doubtful one."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

_SAMPLE = 4000  # Inputs whose vectors are kept and compared with each other.
_THUMBNAIL_SIDE = 16


class Scored(NamedTuple):
    """A batch of inputs."""

    names: list[str]
    probabilities: np.ndarray  # [count, classes]
    vectors: np.ndarray | None = None  # [count, width], in which alike inputs are near. Without them, doubt decides.


def as_vectors(inputs: np.ndarray) -> np.ndarray:
    """Returns vectors as they are, and `[count, height, width, channels]` images as flat thumbnails."""
    for axis in range(1, inputs.ndim - 1):
        starts = np.unique(np.arange(_THUMBNAIL_SIDE) * inputs.shape[axis] // _THUMBNAIL_SIDE)
        inputs = np.add.reduceat(inputs, starts, axis)
    return inputs.reshape(len(inputs), math.prod(inputs.shape[1:]))


class Candidates(NamedTuple):
    """What is kept of a stream of inputs: a few numbers for each, and the vectors of a random sample."""

    names: list[str]
    guesses: np.ndarray
    confidences: np.ndarray
    margins: np.ndarray  # Between the two likeliest classes.
    sampled: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, batches: Iterable[Scored]) -> "Candidates":
        names: list[str] = []
        guesses, leaders, generator = [np.empty(0, int)], [np.empty((0, 2))], np.random.RandomState(0)
        sampled, lots, vectors = np.empty(0, int), np.empty(0), np.empty((0, 0), np.float32)
        for batch in batches:
            if batch.vectors is not None:
                sampled = np.r_[sampled, len(names) + np.arange(len(batch.names))]
                lots = np.r_[lots, generator.rand(len(batch.names))]
                kept = np.argsort(lots)[:_SAMPLE]
                vectors = np.concatenate([vectors.reshape(-1, batch.vectors.shape[1]), batch.vectors])[kept]
                sampled, lots = sampled[kept], lots[kept]
            names += batch.names
            guesses.append(batch.probabilities.argmax(1))
            leaders.append(np.sort(batch.probabilities)[:, -2:])
        second, first = np.concatenate(leaders).T
        return cls(names, np.concatenate(guesses), first, first - second, sampled, vectors)

    def pick(self, count: int, is_settled: np.ndarray, labeled_vectors: np.ndarray) -> list[int]:
        """Returns up to `count` places. `is_settled` marks the inputs that have a label, or have been asked for."""
        taken = is_settled.copy()

        def new(places: Iterable[int]) -> Iterator[int]:
            for place in (int(place) for place in places if not taken[place]):
                taken[place] = True
                yield place

        turns = itertools.zip_longest(new(self._covering(taken, labeled_vectors)), new(self._doubtful(is_settled)))
        return list(itertools.islice((place for pair in turns for place in pair if place is not None), count))

    def _doubtful(self, is_settled: np.ndarray) -> np.ndarray:
        """The narrowest margins first. The predicted classes take turns, so that one confusion cannot fill the list."""
        places = np.flatnonzero(~is_settled)
        places = places[np.lexsort([self.margins[places], self.guesses[places]])]
        turns = np.arange(len(places)) - np.searchsorted(self.guesses[places], self.guesses[places])
        return places[np.lexsort([self.margins[places], turns])]

    def _covering(self, taken: np.ndarray, labeled_vectors: np.ndarray) -> Iterator[int]:
        """Greedy facility location: each most shortens the others' distances to a label, as a new class's centre does.

        A lone outlier shortens only its own. `taken` may change between picks.
        """
        from sklearn.metrics.pairwise import euclidean_distances  # Slow to import.

        if not len(self.sampled):
            return
        between = euclidean_distances(self.vectors, squared=True)
        reach = np.full(len(between), between.max())
        if len(labeled_vectors):
            reach = euclidean_distances(self.vectors, labeled_vectors, squared=True).min(1)
        while not (done := taken[self.sampled]).all():
            reach = np.minimum(reach, between[done].min(0, initial=np.inf))
            gains = np.where(done, -1, np.maximum(reach - between, 0).sum(1))
            yield self.sampled[gains.argmax()]
