"""Inference over any number of examples, with one compiled program."""

from collections.abc import Callable

import jax
import numpy as np

from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.data import Scaling
from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.training.classifier import Classifier, Variables

_CPU_VALUES_AT_ONCE = 2**17
_ACCELERATOR_VALUES_AT_ONCE = 2**21
_LARGEST_BATCH = 512
_CPU_BATCHES_PER_CALL = 16  # Each call maps its working memory afresh, which can take a third as long as a batch.


class BatchedMap:
    """Applies `function(replicated variables, batch)` on this host's devices, in batches of one size."""

    def __init__(self, function: Callable[[PyTree, jax.Array], jax.Array], devices: Devices) -> None:
        self._devices, self._function = devices, jax.jit(function)
        self._mapped = devices.map_locally(self._map_batches)
        self._compiled: set[int] = set()

    def __call__(self, variables: PyTree, inputs: np.ndarray, values_per_example: int = 0) -> np.ndarray:
        """`values_per_example` gives the size at which the function sees an example, if that is not the input's."""
        on_cpu, devices = self._devices.platform == "cpu", len(self._devices.local)
        budget = _CPU_VALUES_AT_ONCE if on_cpu else _ACCELERATOR_VALUES_AT_ONCE
        size = int(np.clip(budget // (values_per_example or np.prod(inputs.shape[1:])), 1, _LARGEST_BATCH))
        size = 1 << size.bit_length() - 1
        # Padding a few examples would take most of their time. But a last short batch is not worth compiling for.
        if 0 < len(inputs) <= size * devices // 8 and self._compiled != {size}:
            size = 1
        self._compiled.add(size)
        at_once = size * devices * (_CPU_BATCHES_PER_CALL if on_cpu else 1)
        results: list[jax.Array] = []
        for start in range(0, max(len(inputs), 1), at_once):
            part = inputs[start : start + at_once]
            # JAX would copy a strided array itself, but a byte at a time.
            batches = np.zeros((devices, at_once // size // devices, size, *part.shape[1:]), part.dtype)
            for number, first in enumerate(firsts := range(0, len(part), size)):
                batches[number % devices, number // devices, : len(part) - first] = part[first : first + size]
            counts = np.array([len(firsts[device::devices]) for device in range(devices)], np.int32)
            results.append(self._mapped(variables, (batches, counts)))
            jax.block_until_ready(results[-2:-1])  # One call runs ahead, so inputs cannot pile up.
        in_order = [np.asarray(result).swapaxes(0, 1).reshape(at_once, -1) for result in results]
        return np.concatenate(in_order)[: len(inputs)]

    def _map_batches(self, variables: PyTree, share: tuple[jax.Array, jax.Array]) -> jax.Array:
        """Only the first so many of a device's batches hold inputs."""
        batches, count = share
        one = self._function.eval_shape(variables, batches[0])

        def fill(number: jax.Array, outputs: jax.Array) -> jax.Array:
            return outputs.at[number].set(self._function(variables, batches[number]))

        return jax.lax.fori_loop(0, count, fill, jax.numpy.zeros((len(batches), *one.shape), one.dtype))


class Predictor:
    """A classifier in inference mode, behind its scaling."""

    def __init__(self, classifier: Classifier, scaling: Scaling, devices: Devices) -> None:
        self.function = lambda variables, inputs: jax.nn.softmax(classifier.infer(variables, scaling(inputs)))
        self._mapper = BatchedMap(self.function, devices)

    def probabilities(self, variables: Variables, inputs: np.ndarray) -> np.ndarray:
        """Returns `[count, classes]` for raw inputs."""
        return self._mapper(variables, inputs)
