"""Which of a folder's images are labelled, unlabelled and for testing."""

from collections.abc import Iterator
from typing import NamedTuple

from etils import epath

from mixmatch_jax.data.images import is_image
from mixmatch_jax.data.label_file import read_label_file
from mixmatch_jax.errors import UserError
from mixmatch_jax.text import folded

_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_PARTS |= dict.fromkeys(("val", "valid", "validation"), "validation")
_PARTS |= dict.fromkeys(("unlabeled", "unlabelled"), "unlabeled")
_HIDDEN = (".", "__MACOSX", "@eaDir")
_DEEPEST = 20


class Entry(NamedTuple):
    name: str  # The path within the folder.
    label: str  # Empty if there is none.


class Listing(NamedTuple):
    root: epath.Path
    train: list[Entry]
    test: list[Entry]
    notes: list[str]  # What the user should know of how the folder was read.


def files_in(folder: epath.Path, prefix: str = "") -> Iterator[str]:
    """Yields the paths within a folder in sorted order, without hidden files. Links are followed."""
    if prefix.count("/") > _DEEPEST:
        raise UserError(f"{folder} is over {_DEEPEST} folders deep. Does a link lead back to its own folder?")
    for name in sorted(child.name for child in folder.iterdir()):
        if name.startswith(_HIDDEN):
            continue
        if not is_image(name) and (folder / name).is_dir():
            yield from files_in(folder / name, f"{prefix}{name}/")
        else:
            yield prefix + name


def list_images(source: epath.Path) -> Listing:
    """Takes a folder, or a label file that lies in one."""
    root = source if source.is_dir() else source.parent
    files = list(files_in(root))
    images = [name for name in files if is_image(name)]
    if not images:
        raise UserError(f"{root} holds no images.")
    label_file = (
        next((root / name for name in files if folded(name) == "labels.csv"), None) if root == source else source
    )
    listed = read_label_file(label_file, images) if label_file else {}

    places = {name: _place(name) for name in images}
    classes = _class_folders(places, {name: row.label for name, row in listed.items()})
    by_part: dict[str, list[Entry]] = {part: [] for part in _PARTS.values()}
    spellings: dict[str, str] = {}
    for name, (part, folder) in sorted(places.items(), key=lambda item: item[1][0] != "train"):
        label = folder if folder in classes else ""
        if row := listed.get(name):
            label = row.label or label
            if row.split and folded(row.split) not in _PARTS:
                raise UserError(f"{label_file}, line {row.line}: the split must be train or test, not {row.split!r}.")
            part = _PARTS.get(folded(row.split), part)
        by_part[part].append(Entry(name, spellings.setdefault(folded(label), label)))

    notes = []
    if others := [name for name in files if not is_image(name) and root / name != label_file]:
        notes.append(f"Passed over {len(others):,} files that are not images, such as {others[0]}.")
    scored = [[entry for entry in by_part[part] if entry.label] for part in ("test", "validation")]
    if unused := len(by_part["test"]) + len(by_part["validation"]) - len(test := scored[0] or scored[1]):
        notes.append(f"Left out {unused:,} images: test images without a label, or validation beside test images.")
    return Listing(root, sorted(by_part["train"] + by_part["unlabeled"]), sorted(test), notes)


def _place(name: str) -> tuple[str, str]:
    """Returns the part of the data that a file is in, and the folder that might name its class."""
    *folders, _ = name.split("/")
    part = _PARTS[folded(folders.pop(0))] if folders and folded(folders[0]) in _PARTS else "train"
    folder = folders[0].strip() if folders else ""
    return part, "" if "unlabeled" in (part, _PARTS.get(folded(folder))) else folder


def _class_folders(places: dict[str, tuple[str, str]], listed: dict[str, str]) -> set[str]:
    """Beside a label file, a folder such as `images` may be no class at all."""
    folders = {folder for _, folder in places.values()}
    if not listed:
        return folders
    labels = set(map(folded, listed.values()))
    if all(places[name][0] == "unlabeled" or folded(places[name][1]) in labels - {""} for name in listed):
        return folders  # The file only adds to a folder of classes.
    return {folder for folder in folders if folded(folder) in labels}
