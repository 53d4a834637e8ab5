"""Inference over any number of examples, with one compiled program."""

from collections.abc import Callable

import jax
import numpy as np

from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.data import Scaling
from mixmatch_jax.training.classifier import Classifier, Variables
from mixmatch_jax.training.devices import Devices

_CPU_VALUES_AT_ONCE = 2**17
_ACCELERATOR_VALUES_AT_ONCE = 2**21
_MOST_ROWS = 512


class RowMapper:
    """Applies `function(variables, rows)` on this host's devices.

    Each takes a fixed number of rows at a time, so results do not depend on the device count.
    """

    def __init__(self, function: Callable[[PyTree, jax.Array], jax.Array], devices: Devices) -> None:
        self._devices, self._mapped = devices, devices.share_rows(function)

    def __call__(self, variables: PyTree, inputs: np.ndarray, values_per_row: int = 0) -> np.ndarray:
        """`values_per_row` gives the size at which the function sees an example, if that is not the input's."""
        budget = _CPU_VALUES_AT_ONCE if self._devices.platform == "cpu" else _ACCELERATOR_VALUES_AT_ONCE
        rows = int(np.clip(budget // (values_per_row or np.prod(inputs.shape[1:])), 1, _MOST_ROWS))
        rows = 1 << rows.bit_length() - 1
        at_once = rows * len(self._devices.local)
        variables = self._devices.replicate(variables)
        results: list[jax.Array] = []
        for start in range(0, max(len(inputs), 1), at_once):
            part = inputs[start : start + at_once]
            padded = np.pad(part, [(0, at_once - len(part))] + [(0, 0)] * (part.ndim - 1))
            results.append(self._mapped(variables, padded.reshape(-1, rows, *part.shape[1:])))
            jax.block_until_ready(results[-2:-1])  # One call runs ahead, so inputs cannot pile up.
        return np.concatenate([np.asarray(result).reshape(at_once, -1) for result in results])[: len(inputs)]


class Predictor:
    def __init__(self, classifier: Classifier, scaling: Scaling, devices: Devices) -> None:
        self.function = lambda variables, inputs: jax.nn.softmax(classifier.infer(variables, scaling(inputs)))
        self._mapper = RowMapper(self.function, devices)

    def probabilities(self, variables: Variables, inputs: np.ndarray) -> np.ndarray:
        """Returns `[count, classes]` for raw inputs."""
        return self._mapper(variables, inputs)

    def error(self, variables: Variables, inputs: np.ndarray, labels: np.ndarray) -> float:
        """Returns the percentage of examples whose likeliest class is not their label."""
        return 100 * self.mistakes(variables, inputs, labels) / len(labels)

    def mistakes(self, variables: Variables, inputs: np.ndarray, labels: np.ndarray) -> int:
        return int((self.probabilities(variables, inputs).argmax(-1) != labels).sum())
