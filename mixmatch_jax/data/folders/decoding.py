"""A folder of images as a data set, decoded once and kept in the cache."""

import collections
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from tqdm.auto import tqdm

from mixmatch_jax.data.dataset import MAX_CLASSES, UNLABELED, Dataset
from mixmatch_jax.data.folders.images import Decoded, read_images, refuse_other_units, shape_and_ranges
from mixmatch_jax.data.folders.listing import Entry, Listing, list_images
from mixmatch_jax.data.folders.near_duplicates import Pairs, closer_look, digests, find_near_duplicates
from mixmatch_jax.data.folders.pixels import Ranges
from mixmatch_jax.data.reading import PassedOver, Reading, passed_over
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.cache import cache_dir, cached
from mixmatch_jax.support.checksums import checksum
from mixmatch_jax.support.walking import versions_of

_DECODING_VERSION = 3
_PARTS = ("train", "validation", "test")
_FEWEST_TO_HOLD_OUT_FROM = 100
_FEWEST_IN_A_TYPICAL_CLASS = 10
_MOST_NAMED = 10


def open_folder(source: epath.Path, reading: Reading, ranges: Ranges | None = None, quiet: bool = False) -> Dataset:
    """Opens a folder, or a label file in one. `ranges` are those of a stored run, which keeps its scale."""
    listing = checked_listing(source, reading)
    entries = [getattr(listing, part) for part in _PARTS]
    versions = versions_of(listing.root, [entry.name for some in entries for entry in some])

    def read(folder: Path) -> Dataset:
        details = json.loads((folder / "details.json").read_text())
        images = [np.load(folder / f"{part}.npy", mmap_mode="r") for part in _PARTS]
        kept = [[some[index] for index in indices] for some, indices in zip(entries, details["kept"], strict=True)]
        notes, passed = (
            listing.notes + details["notes"],
            listing.passed_over + [PassedOver(*each) for each in details["passed_over"]],
        )
        return as_dataset(Listing(listing.root, *kept, notes, passed), images, details["ranges"])  # type: ignore[call-arg]

    def build(folder: Path) -> None:
        (folder / "details.json").write_text(json.dumps(_decode(listing, reading.image_size, ranges, folder, quiet)))

    name = _digest([str(source), reading.image_size, reading.hold_out])[:16]
    return cached(cache_dir() / "folders" / name, build, read, _digest([_DECODING_VERSION, entries, versions, ranges]))


def checked_listing(source: epath.Path, reading: Reading) -> Listing:
    """Lists a folder that can be trained on, with test images held out if it has none."""
    listing = list_images(source, reading)
    classes = {entry.label for entry in listing.train} - {""}
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UserError(
            f"{listing.root} must have labelled images of 2 to {MAX_CLASSES:,} classes, but has {len(classes):,}. "
            "Put them in a folder for each class, such as train/cat/, or give --class_depth or a label file."
            + "".join(f"\n{note}" for note in listing.notes)
            + "".join(f"\nPassed over {each}." for each in listing.passed_over)
        )
    for entry in listing.validation + listing.test:
        if entry.label not in classes:
            raise UserError(
                f"{listing.root / entry.name} is to be scored as {entry.label!r}, which no image trains on."
            )
    return _with_test_images(listing, reading.hold_out)


def as_dataset(listing: Listing, images: list[np.ndarray], ranges: Ranges) -> Dataset:
    """Joins a listing with the decoded images of its training, validation and test parts."""
    labels = {entry.label for entry in listing.train} - {""}
    names = tuple(sorted(labels, key=lambda name: (not name.isdecimal(), name.isdecimal() and int(name), name)))
    positions = {name: position for position, name in enumerate(names)} | {"": UNLABELED}
    y_train, y_val, y_test = (np.array([positions[e.label] for e in getattr(listing, p)], np.int32) for p in _PARTS)
    x_train, x_val, x_test = (x[: len(y)] for x, y in zip(images, (y_train, y_val, y_test), strict=True))
    read: dict[str, Any] = dict(ranges=ranges, notes=tuple(listing.notes), passed_over=tuple(listing.passed_over))
    read |= {f"{part}_names": tuple(entry.name for entry in getattr(listing, part)) for part in ("train", "test")}
    return Dataset(x_train, y_train, x_test, y_test, names, x_val=x_val, y_val=y_val, **read)


def _with_test_images(listing: Listing, share: float) -> Listing:
    """Without test images, holds a share of each class out, if labels are not too scarce for that."""
    by_class = collections.defaultdict(list)
    for entry in listing.train:
        by_class[entry.label].append(entry)
    by_class.pop("", None)
    sizes = list(map(len, by_class.values()))
    if (
        listing.test
        or not share
        or sum(sizes) < _FEWEST_TO_HOLD_OUT_FROM
        or np.median(sizes) < _FEWEST_IN_A_TYPICAL_CLASS
    ):
        return listing
    held = {entry for some in by_class.values() for entry in sorted(some, key=_digest)[: int(share * len(some))]}
    notes = [f"There are no test images, so {len(held):,} labelled ones are held out. --hold_out 0 trains on all."]
    train = [entry for entry in listing.train if entry not in held]
    return listing._replace(train=train, test=sorted(held), notes=listing.notes + notes) if held else listing


def _decode(listing: Listing, image_size: int, ranges: Ranges | None, folder: Path, quiet: bool) -> dict[str, Any]:
    """Writes each part's images to a file, with those that are kept first. Returns their indices, with notes."""
    entries: list[list[Entry]] = [getattr(listing, part) for part in _PARTS]
    root = str(listing.root)
    paths = [[f"{root}/{entry.name}" for entry in some] for some in entries]
    shape, own_ranges, notes = shape_and_ranges(paths[0], image_size)
    ranges, notes = (ranges, []) if ranges else (own_ranges, notes)
    if (needed := sum(map(len, paths)) * np.prod(shape)) > shutil.disk_usage(folder).free:
        raise UserError(
            f"The decoded images need {needed / 2**30:.1f} GiB, more than is free in {cache_dir()}. "
            "Lower --image_size, or set MIXMATCH_CACHE."
        )

    images, errors = [], []
    files: list[list[Decoded]] = []
    with tqdm(desc="Decoding", total=sum(map(len, paths)), disable=quiet or None) as bar:
        for part, some in zip(_PARTS, paths, strict=True):
            stored = np.lib.format.open_memmap(folder / f"{part}.npy", "w+", np.uint8, (len(some), *shape))
            images.append(array := np.asarray(stored))  # A plain view is far quicker to index.
            files.append(decoded := [])
            for index, each in enumerate(read_images(some, shape, ranges)):
                if isinstance(each, UserError):
                    errors.append(str(each))
                else:
                    array[index] = each.pixels
                    decoded.append(each._replace(pixels=array[index]))
                bar.update()
    if errors:
        more = [f"So it is with {len(errors) - _MOST_NAMED:,} more files."] * (len(errors) > _MOST_NAMED)
        raise UserError("\n".join(errors[:_MOST_NAMED] + more))

    labeled = [
        [each for each, entry in zip(files[0], entries[0], strict=True) if bool(entry.label) == n] for n in (1, 0)
    ]
    for some_files in (*labeled, *files[1:]):
        refuse_other_units(some_files)
    notes += _check_pictures([entry for some in entries for entry in some], [each for some in files for each in some])
    codings = [[each.coding for each in some] for some in files]

    def copies_in(part: int) -> Pairs:
        def enlarged(index: int, other: int) -> list[Any]:
            larger = closer_look(shape, codings[0][index][0], codings[part][other][0])
            return [each.pixels for each in read_images([paths[0][index], paths[part][other]], larger, ranges)]  # type: ignore[union-attr]

        return find_near_duplicates(images[0], codings[0], images[part], codings[part], enlarged)

    dropped = _overlaps(entries[0], copies_in(1), copies_in(2))
    reasons = (
        "training images that are also test images",
        "validation images that are also trained on",
        "test images that are a class's only training images",
    )
    names = {
        reason: [some[index].name for index in gone]
        for reason, some, gone in zip(reasons, entries, dropped, strict=True)
    }
    kept = [_compact(array, gone) for array, gone in zip(images, dropped, strict=True)]
    return {"kept": kept, "ranges": ranges, "notes": notes, "passed_over": passed_over(names)}


def _check_pictures(entries: list[Entry], files: list[Decoded]) -> list[str]:
    """Stops if reading has erased the differences between files. Returns notes on what else stands out."""
    by_picture, remarks, conflicts = collections.defaultdict(list), collections.defaultdict(list), []
    for index, digest in enumerate(digests(each.pixels for each in files).tolist()):
        by_picture[digest].append(index)
        remarks[files[index].remark].append(entries[index].name)
    for alike in (alike for alike in by_picture.values() if len(alike) > 1):
        distinct = list({files[index].checksum: entries[index].name for index in alike}.values())
        labels = {entries[index].label: entries[index].name for index in alike if entries[index].label}
        if len(distinct) > 2 and (len(labels) > 1 or 10 * len(distinct) > len(entries)):
            raise UserError(
                f"{len(distinct):,} different files, such as {distinct[0]} and {distinct[1]}, decode to one "
                "picture. What tells them apart may be outside the centre, in a later frame, or too small for "
                "--image_size. Crop or convert them, or remove them if they are blank."
            )
        conflicts += [" and ".join(list(labels.values())[:2])] * (len(labels) > 1)
    notes = [f"{remark} in {len(names):,} files, such as {names[0]}." for remark, names in remarks.items() if remark]
    return notes + [f"{len(conflicts):,} pictures occur under two labels, such as {first}." for first in conflicts[:1]]


def _overlaps(train: list[Entry], validation_pairs: Pairs, pairs: Pairs) -> list[set[int]]:
    """Returns the indices to drop from each part. Training gives way to testing, unless it would lose a class."""
    copied = {index for index, _ in pairs}
    safe_classes = {""} | {entry.label for index, entry in enumerate(train) if index not in copied}
    dropped = {index for index in copied if train[index].label in safe_classes}
    return [dropped, *({other for index, other in some if index not in dropped} for some in (validation_pairs, pairs))]


def _compact(images: np.ndarray, dropped: set[int]) -> list[int]:
    kept = [index for index in range(len(images)) if index not in dropped]
    for place, index in enumerate(kept):
        if place != index:
            images[place] = images[index]
    return kept


def _digest(value: object) -> str:
    return checksum(json.dumps(value).encode())
