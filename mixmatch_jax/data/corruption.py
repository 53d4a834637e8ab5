"""Label noise, for the mixup paper's experiment on memorisation."""

import numpy as np

from mixmatch_jax.data.dataset import Dataset


def corrupt(dataset: Dataset, indices: np.ndarray, *, share: float, seed: int) -> np.ndarray:
    """Returns the training labels, with a share of `indices` given a uniformly random class, which may be their own."""
    generator = np.random.RandomState(seed)  # Unlike Generator, it gives the same numbers in every NumPy release.
    chosen = generator.permutation(indices)[: round(share * len(indices))]
    labels = np.array(dataset.y_train)
    labels[chosen] = generator.randint(len(dataset.class_names), size=len(chosen))
    return labels
