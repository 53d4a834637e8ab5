"""A folder of images as a data set, decoded once and kept in the cache."""

import collections
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from tqdm.auto import tqdm

from mixmatch_jax.data.dataset import MAX_CLASSES, UNLABELED, Dataset
from mixmatch_jax.data.folders.images import read_images, typical_shape, white_levels
from mixmatch_jax.data.folders.listing import Entry, Listing, list_images
from mixmatch_jax.data.folders.near_duplicates import find_near_duplicates
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.cache import cache_dir, cached
from mixmatch_jax.support.storage import is_remote

_DECODING_VERSION = 1
_FEWEST_TO_HOLD_OUT_FROM = 100
_FEWEST_IN_A_TYPICAL_CLASS = 10
_MOST_NAMED = 10


def open_folder(source: epath.Path, *, image_size: int, hold_out: float, quiet: bool = False) -> Dataset:
    """Opens a folder, or a label file in one. Images are shrunk to at most `image_size` squared pixels."""
    listing = _with_test_images(_checked(list_images(source)), hold_out)
    versions = [_version(listing.root / entry.name) for entry in listing.train + listing.test]
    key = _digest([_DECODING_VERSION, listing[1:], versions])

    def read(folder: Path) -> Dataset:
        details = json.loads((folder / "details.json").read_text())
        x_train, x_test = (np.load(folder / f"{part}.npy", mmap_mode="r") for part in ("train", "test"))
        return _as_dataset(x_train, x_test, details)

    def build(folder: Path) -> None:
        details = _decode(listing, image_size, folder, quiet)
        (folder / "details.json").write_text(json.dumps(details))

    return cached(cache_dir() / "folders" / _digest([str(source), image_size, hold_out])[:16], build, read, key)


def _version(path: epath.Path) -> tuple[int, int]:
    if is_remote(path):
        return (remote := path.stat()).length, remote.mtime
    try:
        return (stat := os.stat(path)).st_size, stat.st_ctime_ns  # Unpacking an archive can restore any mtime.
    except OSError:
        return 0, 0  # Decoding will name it.


def _checked(listing: Listing) -> Listing:
    classes = {entry.label for entry in listing.train} - {""}
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UserError(
            f"{listing.root} must have labelled images of 2 to {MAX_CLASSES:,} classes, but has {len(classes):,}. "
            "Put them in a folder for each class, such as train/cat/, or list them in labels.csv."
        )
    for entry in listing.test:
        if entry.label not in classes:
            raise UserError(f"{listing.root / entry.name} is a test image of {entry.label!r}, which none trains on.")
    return listing


def _with_test_images(listing: Listing, share: float) -> Listing:
    """Without test images, holds a share of each class out, if labels are not too scarce for that."""
    by_class = collections.defaultdict(list)
    for entry in listing.train:
        by_class[entry.label].append(entry)
    by_class.pop("", None)
    sizes = list(map(len, by_class.values()))
    if listing.test or sum(sizes) < _FEWEST_TO_HOLD_OUT_FROM or np.median(sizes) < _FEWEST_IN_A_TYPICAL_CLASS:
        return listing
    held = {entry for some in by_class.values() for entry in sorted(some, key=_digest)[: int(share * len(some))]}
    notes = [f"There are no test images, so {len(held):,} labelled ones are held out. --hold_out 0 trains on all."]
    train = [entry for entry in listing.train if entry not in held]
    return Listing(listing.root, train, sorted(held), listing.notes + notes) if held else listing


def _decode(listing: Listing, image_size: int, folder: Path, quiet: bool) -> dict[str, Any]:
    """Writes train.npy and test.npy. Returns the entries of their first rows, which are the ones in use."""
    paths = [listing.root / entry.name for entry in listing.train + listing.test]
    shape = typical_shape(paths[: len(listing.train)], image_size)
    if (needed := len(paths) * np.prod(shape)) > shutil.disk_usage(folder).free:
        raise UserError(
            f"The decoded images need {needed / 2**30:.1f} GiB, more than is free in {cache_dir()}. "
            "Lower --image_size, or set MIXMATCH_CACHE."
        )
    x_train, x_test = (
        np.lib.format.open_memmap(folder / f"{part}.npy", "w+", np.uint8, (len(entries), *shape))
        for part, entries in {"train": listing.train, "test": listing.test}.items()
    )
    errors, whites = [], white_levels(paths[: len(listing.train)])
    for row, image in enumerate(tqdm(read_images(paths, shape, whites), "Decoding", len(paths), disable=quiet or None)):
        if isinstance(image, UserError):
            errors.append(str(image))
        elif row < len(x_train):
            x_train[row] = image
        else:
            x_test[row - len(x_train)] = image
    if errors:
        more = [f"So it is with {len(errors) - _MOST_NAMED:,} more files."] * (len(errors) > _MOST_NAMED)
        raise UserError("\n".join(errors[:_MOST_NAMED] + more))

    from_train, from_test = _overlap(listing.train, find_near_duplicates(x_train, x_test))
    notes = [
        f"Left {len(rows):,} images out of {part}, as they are in both training and test data, such as "
        f"{entries[min(rows)].name}."
        for part, entries, rows in (("training", listing.train, from_train), ("testing", listing.test, from_test))
        if rows
    ]
    train, test = _compact(x_train, listing.train, from_train), _compact(x_test, listing.test, from_test)
    return {"train": train, "test": test, "whites": whites, "notes": listing.notes + notes}


def _overlap(train: list[Entry], copies: np.ndarray) -> tuple[set[int], set[int]]:
    """Returns the rows to drop from training and from testing. Training gives way, unless it would lose a class."""
    copied = set(copies[:, 0].tolist())
    safe_classes = {""} | {entry.label for row, entry in enumerate(train) if row not in copied}
    dropped = {row for row in copied if train[row].label in safe_classes}
    return dropped, {test_row for row, test_row in copies.tolist() if row not in dropped}


def _compact(images: np.ndarray, entries: list[Entry], dropped: set[int]) -> list[Entry]:
    kept = [row for row in range(len(entries)) if row not in dropped]
    for place, row in enumerate(kept):
        if place != row:
            images[place] = images[row]
    return [entries[row] for row in kept]


def _as_dataset(x_train: np.ndarray, x_test: np.ndarray, details: dict[str, Any]) -> Dataset:
    labels = {label for _, label in details["train"]} - {""}
    names = tuple(sorted(labels, key=lambda name: (not name.isdecimal(), name.isdecimal() and int(name), name)))
    positions = {name: position for position, name in enumerate(names)} | {"": UNLABELED}
    y_train, y_test = (
        np.array([positions[label] for _, label in details[part]], np.int32) for part in ("train", "test")
    )
    counts = [f"{name} {count:,}" for name, count in zip(names, np.bincount(y_train[y_train >= 0]), strict=True)]
    summary = f"Labelled images: {', '.join(counts[:_MOST_NAMED])}{' and more' * (len(names) > _MOST_NAMED)}."
    extras = dict(test_names=tuple(name for name, _ in details["test"]), whites=details["whites"])
    extras["notes"] = (*details["notes"], summary)
    return Dataset(x_train[: len(y_train)], y_train, x_test[: len(y_test)], y_test, names, **extras)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
