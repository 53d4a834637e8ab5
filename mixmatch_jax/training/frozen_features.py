"""A frozen backbone's features. Each image's are computed once, and kept in the cache under its pixels' hash."""

import contextlib
import dataclasses
import hashlib
import sqlite3
import zlib
from collections.abc import Iterator

import jax
import numpy as np
from tqdm.auto import tqdm

from mixmatch_jax.core.labels import PyTree
from mixmatch_jax.data import Dataset, Scaling
from mixmatch_jax.distributed.devices import Devices
from mixmatch_jax.errors import UserError
from mixmatch_jax.models.dinov2 import Backbone
from mixmatch_jax.support.cache import cache_dir
from mixmatch_jax.training.evaluation import BatchedMap

_IMAGES_PER_COMMIT = 128
_SECONDS_TO_WAIT_FOR_A_WRITER = 60


class FeatureExtractor:
    """Maps raw `[count, height, width, channels]` images to `[count, width]` features."""

    def __init__(self, backbone: Backbone, scaling: Scaling) -> None:
        self._model, self._scaling, devices = backbone.model, scaling, Devices(jax.local_devices())
        self.params = devices.replicate(backbone.params)
        self._mapper = BatchedMap(self.function, devices)
        name = hashlib.sha256(repr((backbone.checksum, backbone.model.grid, scaling)).encode()).hexdigest()[:16]
        self._path = cache_dir() / "features" / f"{name}.sqlite"

    def function(self, params: PyTree, images: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return jax.numpy.asarray(self._model.apply({"params": params}, self._scaling(images)))

    def compute(self, images: np.ndarray) -> np.ndarray:
        """Returns `[count, width]` features, without the cache."""
        return self._mapper(self.params, images, int(np.prod(self._model.grid)) * self._model.width)

    def features(self, images: np.ndarray, *, keep: bool = False) -> np.ndarray:
        """Computes only what the cache lacks. With `keep`, that is added to it."""
        if not keep and not self._path.exists():
            return self.compute(images)
        try:
            return self._through_cache(images, keep)
        except (sqlite3.DatabaseError, UnicodeDecodeError):  # The file is damaged, so it is begun again.
            self._path.unlink(missing_ok=True)
        try:
            return self._through_cache(images, keep)
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"Cannot use the cache {self._path}: {error}. Set MIXMATCH_CACHE to another folder."
            ) from None

    def _through_cache(self, images: np.ndarray, keep: bool) -> np.ndarray:
        keys = [hashlib.sha256(f"{image.shape}{image.dtype}".encode() + image.tobytes()).digest() for image in images]
        features = np.empty((len(images), self._model.width), np.float32)
        with self._store() as store:
            found = [_look_up(store, key) for key in keys]
            missing = [index for index, hit in enumerate(found) if hit is None]
            for index, hit in enumerate(found):
                features[index] = 0 if hit is None else hit
            if missing:
                features[missing] = self.compute(images[missing])
            if keep and missing:
                pairs = ((keys[index], features[index].tobytes()) for index in missing)
                entries = ((key, value, zlib.crc32(key + value)) for key, value in pairs)
                store.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", entries)
        return features

    def encode(self, dataset: Dataset, quiet: bool) -> Dataset:
        """Returns the data set with features in place of images. If it is interrupted, what was done is kept."""
        total = len(dataset.x_train) + len(dataset.x_val) + len(dataset.x_test)
        with tqdm(desc="Computing features", total=total, unit="image", disable=quiet, delay=2, mininterval=2) as bar:

            def of(images: np.ndarray) -> np.ndarray:
                parts = [np.empty((0, self._model.width), np.float32)]
                for start in range(0, len(images), _IMAGES_PER_COMMIT):
                    parts.append(self.features(images[start : start + _IMAGES_PER_COMMIT], keep=True))
                    bar.update(len(parts[-1]))
                return np.concatenate(parts)

            return dataclasses.replace(
                dataset, x_train=of(dataset.x_train), x_val=of(dataset.x_val), x_test=of(dataset.x_test)
            )

    @contextlib.contextmanager
    def _store(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(self._path, timeout=_SECONDS_TO_WAIT_FOR_A_WRITER)) as store, store:
            store.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB, checksum INTEGER)")
            yield store


def _look_up(store: sqlite3.Connection, key: bytes) -> np.ndarray | None:
    """An entry that fails its checksum counts as missing."""
    value, recorded = store.execute("SELECT value, checksum FROM features WHERE key = ?", (key,)).fetchone() or (0, 0)
    return (
        np.frombuffer(value, np.float32) if isinstance(value, bytes) and zlib.crc32(key + value) == recorded else None
    )
