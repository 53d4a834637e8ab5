"""What the processes of one run tell each other. With one process, each function is trivial.

Every host holds the same state, so host 0 alone reads the data and touches the workdir. All hosts must call
these functions in the same order.
"""

import contextlib
import itertools
import json
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.data.dataset import ARRAYS, Dataset
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.cache import cache_dir

_BYTES_AT_ONCE = 2**25
_POLL_MILLISECONDS = 2000
_message_numbers = itertools.count()


def is_primary() -> bool:
    """True on host 0."""
    return jax.process_index() == 0


def from_primary(job: Callable[[], Any]) -> Any:
    """Runs `job` on host 0, for as long as it takes. Every host gets its JSON result, or its error."""
    if jax.process_count() == 1:
        return job()
    from jax._src import distributed  # JAX offers its key-value store nowhere else. Orbax reads it here too.

    store: Any = distributed.global_state.client
    key = f"mixmatch/{next(_message_numbers)}"
    if is_primary():
        try:
            result = job()
        except BaseException as error:
            store.key_value_set(key, json.dumps({"error": str(error) or repr(error)}))
            raise
        store.key_value_set(key, json.dumps({"result": result}))
        return result
    while True:  # Unlike a collective, this never times out, and lets Ctrl-C through.
        try:
            message = json.loads(store.blocking_key_value_get(key, _POLL_MILLISECONDS))
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise
        else:
            if "error" in message:
                raise UserError(f"On host 0: {message['error']}")
            return message["result"]


def gather(number: int) -> list[int]:
    """Returns every host's number."""
    return [number] if jax.process_count() == 1 else multihost_utils.process_allgather(np.int32(number)).tolist()


def check_agreement(description: dict[str, Any]) -> None:
    """Stops every host if any describes the run otherwise than host 0 does."""
    own = json.loads(json.dumps(description))
    primary = from_primary(lambda: own)
    differing = [f"{name} is {own.get(name)}, not {value}" for name, value in primary.items() if own.get(name) != value]
    if any(counts := gather(len(differing))):
        details = f" Here {'; '.join(differing)}." if differing else ""
        raise UserError(f"Host {np.argmax(counts)} was given another run than host 0.{details} Start all alike.")


def share_tree(tree: PyTree) -> PyTree:
    """Returns host 0's arrays. The other hosts pass any arrays of the same shapes."""
    return tree if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(jax.device_get(tree))


def share_dataset(make: Callable[[], Dataset]) -> Dataset:
    """Host 0 makes the data set while the others wait, and then sends it to them."""
    if jax.process_count() == 1:
        return make()
    made: list[Dataset] = []
    class_names, folds = from_primary(lambda: made.append(make()) or (made[0].class_names, made[0].folds))  # type: ignore[func-returns-value]
    arrays: dict[str, Any] = {
        name: _share_array(getattr(made[0], name) if made else None) for name in (*ARRAYS, "x_val", "y_val")
    }
    return made[0] if made else Dataset(**arrays, class_names=tuple(class_names), folds=tuple(map(tuple, folds)))


def _share_array(array: np.ndarray | None) -> np.ndarray:
    """Returns host 0's array, of any size. The other hosts pass None, and receive it into a temporary file."""
    shape, dtype = from_primary(lambda: array is not None and (array.shape, array.dtype.str))
    if not np.prod(shape):
        return np.empty(shape, dtype)
    if array is None:
        cache_dir().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_dir()) as file:
            for part in _shared_parts(np.broadcast_to(np.zeros((), dtype), shape)):
                file.write(part.tobytes())
            file.flush()
            return np.memmap(file, dtype, "r", shape=tuple(shape))
    for _ in _shared_parts(array):
        pass
    return array


def _shared_parts(array: np.ndarray) -> Iterator[np.ndarray]:
    count = max(_BYTES_AT_ONCE // array[0].nbytes, 1)
    for start in range(0, len(array), count):
        yield share_tree(np.ascontiguousarray(array[start : start + count]).view(np.uint8))


@contextlib.contextmanager
def lost_host_named() -> Iterator[None]:
    """Turns a collective that failed for lack of a partner into a short message."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or not any(sign in str(error).lower() for sign in ("gloo", "nccl", "unavailable")):
            raise
        cause = str(error).splitlines()[0][:200]
        raise UserError(f"Lost contact with another host. Start all of them again to resume. ({cause})") from None
