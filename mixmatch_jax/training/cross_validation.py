"""Estimates a run's error without a test set, by training its whole recipe again without some of the labels."""

from collections.abc import Callable, Iterator

import numpy as np

from mixmatch_jax.data import Dataset
from mixmatch_jax.models.confidence import vote
from mixmatch_jax.models.linear import LinearModel
from mixmatch_jax.models.smoothing import Smoother
from mixmatch_jax.runs.assessment import Assessment
from mixmatch_jax.training.trainer import Trainer

_ENOUGH_HELD_OUT = 2000  # Further folds would narrow the interval little.
_SUSPECTS = 12


def cross_validate(trainer: Trainer, steps: int, images: Dataset, stop: Callable[[], int]) -> Assessment | None:
    """`images` is the data as the user knows it. Returns None on `stop`, or unless two classes can spare a label."""
    labeled, classes = trainer.split.labeled, trainer.num_classes
    labels, inputs = trainer.labels[labeled], trainer.dataset.x_train[labeled]
    vectors, (smoother, smoothed) = trainer.scaling(inputs), trainer.smoothing
    unsmoothed, found = Smoother.fit(vectors, neighbors=0), []
    for held in _folds(labels, trainer.config.folds, trainer.config.split_seed):
        if stop():
            return None
        fold = trainer.with_labels(labeled[~held])
        state, _ = fold.advance(fold.initial_state(), steps, steps)
        linear = LinearModel.fit(smoother, smoothed[~held], labels[~held], classes)
        network = trainer.predictor.probabilities(state.weights.ema_variables, inputs[held])
        mean, support = vote(network, smoothed[held] @ linear.kernel + linear.bias)
        baseline = LinearModel.fit(unsmoothed, vectors[~held], labels[~held], classes)(vectors[held])
        belief = mean[np.arange(len(mean)), labels[held]]
        found.append((labeled[held], labels[held], mean.argmax(1), support, baseline.argmax(1), belief))
    if not found:
        return None

    indices, labels, predictions, support, baseline, belief = map(np.concatenate, zip(*found, strict=True))
    wrong = np.flatnonzero(predictions != labels)
    suspects = wrong[np.argsort(belief[wrong], kind="stable")[:_SUSPECTS]]
    names = np.array([images.train_names[i] if images.train_names else f"x_train[{i}]" for i in indices[suspects]], str)
    kept_share = np.array(1 - len(indices) / len(found) / len(labeled))
    held_out = labels, predictions, support, baseline
    return Assessment(np.array(steps), kept_share, *held_out, suspects, names, images.x_train[indices[suspects]])


def _folds(labels: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
    """Yields masks that deal each class out evenly. A class's only label is never held out."""
    by_class = np.lexsort([np.random.RandomState(seed).rand(len(labels)), labels])
    dealt = by_class[np.bincount(labels)[labels[by_class]] > 1]
    for fold in range(min(count, len(dealt)) if len(set(labels[dealt])) > 1 else 0):
        if fold * len(dealt) / count < _ENOUGH_HELD_OUT:
            yield np.isin(np.arange(len(labels)), dealt[fold::count])
