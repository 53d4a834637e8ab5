"""A fitted model of a table: its preprocessing and its network, as plain data."""

import dataclasses
import functools
import io
import json
import warnings
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict
from scipy.special import softmax

from mixmatch_jax.errors import UserError
from mixmatch_jax.models import Perceptron
from mixmatch_jax.support.checksums import checksum, is_intact, sealed
from mixmatch_jax.support.storage import as_path, write_atomically
from mixmatch_jax.tabular.features.encoding import Encoding
from mixmatch_jax.tabular.features.frames import as_frame
from mixmatch_jax.tabular.features.layout import Layout
from mixmatch_jax.tabular.features.shift import columns_out_of_place
from mixmatch_jax.training.classifier import Classifier

FORMAT = 2  # Format 1 has no checksums.
_SOFT_LIMIT = 4.0  # Standard deviations
_VALUES_AT_ONCE = 2**17
_MOST_ROWS = 1024


def squash(features: jax.Array) -> jax.Array:
    """Bends standardised values, so that none is further out than a few deviations."""
    return features * jax.lax.rsqrt(1 + jnp.square(features / _SOFT_LIMIT))


class TableNetwork(nn.Module):
    """The MLP, on expanded rows whose outliers are squashed."""

    layout: Layout
    outputs: int
    width: int
    depth: int
    dropout: float = 0.0

    @nn.compact
    def __call__(self, rows: jax.Array, train: bool) -> jax.Array:
        squashed = squash(rows[:, : self.layout.features])
        return Perceptron(self.outputs, self.width, self.depth, self.dropout, name="perceptron")(squashed, train)


@dataclasses.dataclass(frozen=True, eq=False)
class TableModel:
    """An estimator's `model_`. It predicts, and is saved and loaded without pickle."""

    encoding: Encoding
    params: dict[str, Any]
    classes: list[Any]  # Empty for regression.
    target_center: float = 0.0
    target_spread: float = 1.0

    def predict(self, table: Any) -> np.ndarray:
        """Returns `[rows, classes]` probabilities, or for regression `[rows]`. Columns are found by name."""
        rows = self.encoding.transform(frame := as_frame(table))
        for name, problem in columns_out_of_place(self.encoding, frame).items():
            warnings.warn(f"The column {name!r} {problem}.", stacklevel=2)
        return self.predict_encoded(rows)

    def predict_encoded(self, rows: np.ndarray) -> np.ndarray:
        """Like `predict`, for rows from `encoding.transform`."""
        outputs = self.outputs(rows)
        return softmax(outputs, axis=1) if self.classes else outputs[:, 0] * self.target_spread + self.target_center

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """Returns `[rows, classes]` logits, or `[rows, 1]` standardised values."""
        layers = self.params["perceptron"]
        width = layers["Dense_0"]["bias"].size
        network = TableNetwork(self.encoding.layout, len(self.classes) or 1, width, len(layers) - 1)
        at_once = int(np.clip(_VALUES_AT_ONCE // rows.shape[1], 16, _MOST_ROWS))
        params, padded = jax.device_put(self.params), np.pad(rows, [(0, -len(rows) % at_once), (0, 0)])
        parts = [_outputs(network, params, part) for part in padded.reshape(-1, at_once, rows.shape[1])]
        return np.concatenate([np.empty((0, network.outputs)), *parts])[: len(rows)]

    def shrunk(self, trust: float, constant: np.ndarray) -> "TableModel":
        """Returns a model whose outputs lie `trust` times as far from the `constant` ones."""
        layers = dict(self.params["perceptron"])
        last = layers[name := f"Dense_{len(layers) - 1}"]
        bias = trust * last["bias"] + (1 - trust) * constant
        layers[name] = {"kernel": (trust * last["kernel"]).astype(np.float32), "bias": bias.astype(np.float32)}
        return dataclasses.replace(self, params={"perceptron": layers})

    def save(self, path: epath.PathLike) -> None:
        """Writes one `.npz` file of arrays and JSON."""
        description = {name: value for name, value in dataclasses.asdict(self).items() if name != "params"}
        arrays = flatten_dict(self.params, sep="/")
        text = json.dumps(sealed({"format": FORMAT, **description, "arrays": _checksums(arrays)}))
        np.savez(buffer := io.BytesIO(), description=text.encode(), **arrays)
        write_atomically(as_path(path), buffer.getvalue())

    @classmethod
    def load(cls, path: epath.PathLike) -> "TableModel":
        """Opens a model of any released format. One that fails its checksums is refused."""
        contents = as_path(path).read_bytes()
        try:
            arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(contents), allow_pickle=False))
            saved = json.loads(arrays.pop("description").item())
            if saved["format"] == FORMAT and not (is_intact(saved) and saved["arrays"] == _checksums(arrays)):
                raise ValueError("it fails its checksum")
            if saved["format"] <= FORMAT:
                targets = saved["classes"], saved["target_center"], saved["target_spread"]
                return cls(Encoding(**saved["encoding"]), unflatten_dict(arrays, sep="/"), *targets)
        except Exception as error:  # A damaged archive raises many kinds.
            raise UserError(f"{path} is damaged, or is no model of a table ({error!r}).") from None
        raise UserError(f"{path} was written by a newer mixmatch_jax. Upgrade to open it.")


def _checksums(arrays: dict[str, np.ndarray]) -> dict[str, str]:
    return {
        name: checksum(f"{array.dtype.str}{array.shape}".encode() + array.tobytes()) for name, array in arrays.items()
    }


@functools.partial(jax.jit, static_argnums=0)
def _outputs(network: TableNetwork, params: Any, rows: jax.Array) -> jax.Array:
    return Classifier(network).infer({"params": params}, network.layout.expand(rows))
