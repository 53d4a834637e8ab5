"""Prepares a TFDS data set with its stock builder, and writes it as arrays in the archive's order.

`cache` runs this as a child process: `python -m mixmatch_jax.data.tfds.decode NAME FOLDER`.
"""

import hashlib
import importlib.util
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from mixmatch_jax.errors import UserError

# These builders key each record by its place in the archive, so TFDS's shuffle can be undone.
_KEYED_BY_POSITION = {"cifar10", "cifar100", "fashion_mnist", "mnist", "stl10", "svhn_cropped"}
_SIDE_FOR_MIXED_SIZES = 64
MAX_BYTES = 64 * 2**30


def decode(source: str, folder: Path) -> None:
    """Writes the arrays and details.json. `source` is `NAME`, any `+SPLIT` to train on too, and any `@SIDE`."""
    names, _, side = source.partition("@")
    name, *extra_splits = names.split("+")
    builder = _prepared_builder(name)
    splits = builder.info.splits
    train_splits = ["train", *extra_splits, *(split for split in ("unlabelled", "unlabeled") if split in splits)]
    for split in set(train_splits) - set(splits):
        raise UserError(f"The TFDS set {name} has no {split} split, only: {', '.join(splits)}.")

    shape = _example_shape(builder, int(side) if side else None)
    x_train, y_train = _read_splits(builder, list(dict.fromkeys(train_splits)), shape)
    # Some sets withhold their test labels, and offer a validation split to score on.
    scorable = (split for split in ("test", "validation") if split in splits and split not in train_splits)
    candidates = (_read_splits(builder, [split], shape) for split in scorable)
    x_test, y_test = next((pair for pair in candidates if pair[1].min() >= 0), (x_train[:0], y_train[:0]))
    class_names = builder.info.features[_keys(builder)[1]].names
    if builder.name == "svhn_cropped":  # The archive, and so the authors' split, puts the digit 0 last.
        y_train, y_test, class_names = (y_train - 1) % 10, (y_test - 1) % 10, [*class_names[1:], class_names[0]]

    for array_name, array in {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}.items():
        np.save(folder / f"{array_name}.npy", array)
    details = {"class_names": class_names, "folds": _stl10_folds(builder) if builder.name == "stl10" else []}
    (folder / "details.json").write_text(json.dumps(details), encoding="utf-8")


def archive_positions(split: str, count: int) -> list[int]:
    """Returns where each stored record stood in the archive. TFDS sorts records by this hash of their key."""
    return sorted(range(count), key=lambda index: hashlib.md5(f"{split}{index}".encode()).digest())


def _prepared_builder(name: str) -> Any:
    if importlib.util.find_spec("tensorflow_datasets") is None:
        raise UserError(f"{name} needs tensorflow-datasets, and so Python 3.14 at most. Or give --data FILE.npz.")
    import tensorflow_datasets as tfds

    # Otherwise a misspelt name sends TFDS to the network, to list the community's data sets.
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    try:
        builder = tfds.builder(name, try_gcs=False)
    except tfds.core.DatasetNotFoundError:
        raise UserError(f"{name} is neither a folder nor a TFDS data set. Check its spelling.") from None
    _keys(builder)  # Refuses an unsuitable set before it is downloaded.
    if not builder.is_prepared():
        _require_tensorflow(f"Preparing {name}")
        try:
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=config)  # In the format that other programs expect.
        except (OSError, tfds.download.DownloadError) as error:
            raise UserError(f"Could not download {name}: {error}\nWithout a network, give --data FILE.npz.") from None
    return builder


def _require_tensorflow(task: str) -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise UserError(
            f'{task} needs TensorFlow. In the mixmatch_jax folder, run: pip install ".[download]"\n'
            "Or give --data FILE.npz."
        )


def _keys(builder: Any) -> tuple[str, str]:
    """Returns the names of the image and the label."""
    import tensorflow_datasets as tfds

    features = (
        dict(builder.info.features.items()) if isinstance(builder.info.features, tfds.features.FeaturesDict) else {}
    )
    for image, label, *_ in (builder.info.supervised_keys or ("", ""), ("image", "label")):
        kinds = [type(features.get(key)) if isinstance(key, str) else None for key in (image, label)]
        if (
            kinds == [tfds.features.Image, tfds.features.ClassLabel]
            and builder.info.features[image].np_dtype == np.uint8
        ):
            return image, label
    raise UserError(
        f"The TFDS set {builder.name} is not for image classification: it needs an 8-bit image and a label."
    )


def _example_shape(builder: Any, side: int | None) -> tuple[int, ...]:
    height, width, channels = builder.info.features[_keys(builder)[0]].shape
    if side or None in (height, width):
        height = width = side or _SIDE_FOR_MIXED_SIZES
    return height, width, channels or 3


def _read_splits(builder: Any, splits: list[str], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Reads splits into one pair of arrays, one after another."""
    image_key, label_key = _keys(builder)
    counts = [builder.info.splits[split].num_examples for split in splits]
    if sum(counts) * np.prod(shape) > MAX_BYTES:
        raise UserError(f"Decoded, {builder.name} is over {MAX_BYTES >> 30} GiB. Shrink it, as in {builder.name}@32.")
    images, labels = np.empty((sum(counts), *shape), np.uint8), np.empty(sum(counts), np.int32)
    for split, count, start in zip(splits, counts, np.cumsum([0, *counts]), strict=False):
        positions = archive_positions(split, count) if builder.name in _KEYED_BY_POSITION else range(count)
        records = tqdm(_records(builder, split), f"Decoding {builder.name} {split}", count, disable=None)
        for position, record in zip(positions, records, strict=True):
            images[start + position], labels[start + position] = _fit(record[image_key], shape), record[label_key]
    return images, labels


def _fit(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Crops the centre to the wanted proportions, and resizes it."""
    if image.shape == shape:
        return image
    picture = Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
    picture = picture.convert({1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}[shape[2]])
    return np.asarray(ImageOps.fit(picture, (shape[1], shape[0]))).reshape(shape)


def _stl10_folds(builder: Any) -> list[list[int]]:
    """The prepared set lacks the folds, so they are read from the archive, which TFDS keeps among its downloads."""
    import tensorflow_datasets as tfds

    downloads = builder.data_dir_root / "downloads"
    folders = {"download_dir": downloads, "extract_dir": downloads / "extracted", "manual_dir": downloads / "manual"}
    manager = tfds.download.DownloadManager(**folders, dataset_name=builder.name, url_infos=builder.url_infos)
    (url,) = builder.url_infos
    lines = (manager.download_and_extract(url) / "stl10_binary" / "fold_indices.txt").read_text().splitlines()
    return [[int(index) for index in line.split()] for line in lines if line.strip()]


def _records(builder: Any, split: str) -> Iterable[dict[str, Any]]:
    """Returns a split's records in the order in which they are stored."""
    import tensorflow_datasets as tfds

    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        return builder.as_data_source(split)
    _require_tensorflow(f"Reading the tfrecords in {builder.data_dir}")
    one_shard_at_a_time = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    return tfds.as_numpy(builder.as_dataset(split, read_config=one_shard_at_a_time))


def main(name: str, folder: Path) -> None:
    try:
        decode(name, folder)
    except UserError as error:
        (folder / "error.txt").write_text(str(error), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
