"""Prepares a TFDS data set with its stock builder, and writes it as arrays in the archive's order.

`tfds_cache` runs this as a child process: `python -m mixmatch_jax.data.tfds_decode NAME FOLDER`.
"""

import hashlib
import importlib.util
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mixmatch_jax.errors import UserError

# These builders key each record by its place in the archive, so TFDS's shuffle can be undone.
_KEYED_BY_POSITION = {"cifar10", "cifar100", "fashion_mnist", "mnist", "stl10", "svhn_cropped"}
MAX_BYTES = 64 * 2**30


def decode(name: str, folder: Path) -> None:
    """Writes the four arrays and details.json."""
    builder = _prepared_builder(name)
    splits = builder.info.splits
    if "train" not in splits:
        raise UserError(f"The TFDS set {name} has no train split, only: {', '.join(splits)}.")
    # Some sets withhold their test labels, and offer a validation split to score on.
    candidates = (_read_split(builder, split) for split in ("test", "validation") if split in splits)
    x_train, y_train = _read_split(builder, "train")
    x_test, y_test = next((pair for pair in candidates if pair[1].min() >= 0), (x_train[:0], y_train[:0]))

    for array_name, array in {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}.items():
        np.save(folder / f"{array_name}.npy", array)
    details = {"class_names": builder.info.features["label"].names}
    (folder / "details.json").write_text(json.dumps(details), encoding="utf-8")


def archive_positions(split: str, count: int) -> list[int]:
    """Returns where each stored record stood in the archive. TFDS sorts records by this hash of their key."""
    return sorted(range(count), key=lambda index: hashlib.md5(f"{split}{index}".encode()).digest())


def _prepared_builder(name: str) -> Any:
    import tensorflow_datasets as tfds

    # Otherwise a misspelt name sends TFDS to the network, to list the community's data sets.
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    try:
        builder = tfds.builder(name, try_gcs=False)
    except tfds.core.DatasetNotFoundError:
        raise UserError(f"{name} is not a TFDS data set. Check the name, or give the path of an .npz file.") from None
    features = builder.info.features
    if not ("image" in features and "label" in features and isinstance(features["label"], tfds.features.ClassLabel)):
        raise UserError(f"The TFDS set {name} is not for image classification: it needs an image and a label.")
    if not builder.is_prepared():
        _require_tensorflow(f"Preparing {name}")
        try:
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=config, file_format="array_record")
        except (OSError, tfds.download.DownloadError) as error:
            raise UserError(f"Could not download {name}: {error}\nWithout a network, give --data FILE.npz.") from None
    return builder


def _require_tensorflow(task: str) -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise UserError(
            f'{task} needs TensorFlow. In the mixmatch_jax folder, run: pip install ".[download]"\n'
            "Or give --data FILE.npz."
        )


def _read_split(builder: Any, split: str) -> tuple[np.ndarray, np.ndarray]:
    count = builder.info.splits[split].num_examples
    shape = builder.info.features["image"].shape
    if None in shape:
        raise UserError(f"The images of {builder.name} vary in size. Resize them, and save them as an .npz file.")
    if count * np.prod(shape) > MAX_BYTES:
        raise UserError(f"The {split} split of {builder.name} is over the limit of {MAX_BYTES >> 30} GiB, decoded.")
    images, labels = np.empty((count, *shape), np.uint8), np.empty(count, np.int32)
    positions = archive_positions(split, count) if builder.name in _KEYED_BY_POSITION else range(count)
    records = tqdm(_records(builder, split), f"Decoding {builder.name} {split}", count, disable=None)
    for position, record in zip(positions, records, strict=True):
        images[position], labels[position] = record["image"], record["label"]
    return images, labels


def _records(builder: Any, split: str) -> Iterable[dict[str, Any]]:
    """Returns a split's records in the order in which they are stored."""
    import tensorflow_datasets as tfds

    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        return builder.as_data_source(split)
    _require_tensorflow(f"Reading the tfrecords in {builder.data_dir}")
    one_shard_at_a_time = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    return tfds.as_numpy(builder.as_dataset(split, read_config=one_shard_at_a_time))


def main(name: str, folder: Path) -> None:
    folder.mkdir()
    try:
        decode(name, folder)
    except UserError as error:
        (folder / "error.txt").write_text(str(error), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
