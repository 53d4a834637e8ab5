"""Which of a folder's images are labelled, unlabelled and for testing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from etils import epath

from mixmatch_jax.data.folders.images import is_image
from mixmatch_jax.data.folders.label_file import PARTS, read_label_file
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.storage import names_in
from mixmatch_jax.support.text import folded

_HIDDEN = (".", "__MACOSX", "@eaDir")
_DEEPEST = 20


class Entry(NamedTuple):
    """One image file."""

    name: str  # The path within the folder.
    label: str  # Empty if there is none.


class Listing(NamedTuple):
    """A folder's images, before any is decoded."""

    root: epath.Path
    train: list[Entry]
    test: list[Entry]
    notes: list[str]  # What the user should know of how the folder was read.


def files_in(folder: epath.Path, prefix: str = "") -> Iterator[str]:
    """Yields the paths within a folder in sorted order, without hidden files. Links are followed."""
    if prefix.count("/") > _DEEPEST:
        raise UserError(f"{folder} is over {_DEEPEST} folders deep. Does a link lead back to its own folder?")
    for name in sorted(names_in(folder)):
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

    notes: list[str] = []
    places = _places(root, images, bool(listed))
    classes = _class_folders(places, {name: row.label for name, row in listed.items()})
    if passed := sorted({folder for name, (_, folder) in places.items() if name not in listed} - classes - {""}):
        notes.append(f"No row of the label file has the label {passed[0]!r}, so that folder is not taken for a class.")
    by_part: dict[str, list[Entry]] = {part: [] for part in PARTS.values()}
    spellings: dict[str, str] = {}
    for name, (part, folder) in sorted(places.items(), key=lambda item: item[1][0] != "train"):
        label = folder if folder in classes else ""
        if row := listed.get(name):
            label = row.label or label
            if row.split and folded(row.split) not in PARTS:
                raise UserError(f"{label_file}, line {row.line}: the split must be train or test, not {row.split!r}.")
            part = PARTS.get(folded(row.split), part)
        by_part[part].append(Entry(name, spellings.setdefault(_spelling(label), label)))

    if others := [name for name in files if not is_image(name) and root / name != label_file]:
        notes.append(f"Passed over {len(others):,} files that are not images, such as {others[0]}.")
    scored = [[entry for entry in by_part[part] if entry.label] for part in ("test", "validation")]
    if unused := len(by_part["test"]) + len(by_part["validation"]) - len(test := scored[0] or scored[1]):
        notes.append(f"Left out {unused:,} images: test images without a label, or validation beside test images.")
    return Listing(root, sorted(by_part["train"] + by_part["unlabeled"]), sorted(test), notes)


def _places(root: epath.Path, images: list[str], has_label_file: bool) -> dict[str, tuple[str, str]]:
    """Returns the part of the data that each file is in, and the folder that might name its class."""
    paths = {name: name.split("/")[:-1] for name in images}
    nesting = {folders[0] for folders in paths.values() if len(folders) > 1}
    parts = {top: _part_named_by(top) for top in {folders[0] for folders in paths.values() if folders}}
    has_train = any(part == "train" and (top in nesting or has_label_file) for top, part in parts.items())
    for top, part in parts.items():
        if has_train and not part and not has_label_file:
            raise UserError(f"Cannot tell what {root / top} holds. Name it unlabeled or test, or move it into train.")
        if not (has_train or top in nesting or part == "unlabeled" or PARTS.get(folded(top)) in ("test", "validation")):
            parts[top] = ""  # A class, such as train or test_tube.

    def place(folders: list[str]) -> tuple[str, str]:
        if folders and parts[folders[0]]:
            part, folder = parts[folders[0]], "".join(folders[1:2])
        else:  # The parts may be inside the classes' folders.
            part, folder = PARTS.get(folded("".join(folders[1:2])), "train"), "".join(folders[:1])
        return part, "" if "unlabeled" in (part, PARTS.get(folded(folder))) else folder.strip()

    return {name: place(folders) for name, folders in paths.items()}


def _part_named_by(folder: str) -> str:
    """Knows such names as Test, seg_train and unlabeled-images."""
    named = {PARTS[word] for word in re.findall("[a-z]+", folded(folder)) if word in PARTS}
    return "unlabeled" if "unlabeled" in named else named.pop() if len(named) == 1 else ""


def _class_folders(places: dict[str, tuple[str, str]], listed: dict[str, str]) -> set[str]:
    """Beside a label file, a folder such as `images` may be no class at all."""
    folders = {folder for _, folder in places.values()}
    labels = set(map(_spelling, listed.values())) | {""}
    if all(_spelling(places[name][1]) in labels for name in listed) and (not listed or len(folders - {""}) > 1):
        return folders  # The file only adds to a folder of classes.
    return {folder for folder in folders if _spelling(folder) in labels}


def _spelling(label: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", folded(label))  # pandas writes whole numbers so, in a column with blanks.
