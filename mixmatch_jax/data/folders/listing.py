"""Which of a folder's images are labelled, unlabelled, for validation and for testing."""

import bisect
import collections
import re
from collections.abc import Iterable
from typing import NamedTuple

from etils import epath

from mixmatch_jax.data.folders.images import is_image
from mixmatch_jax.data.folders.label_file import Listed, Untitled, read_label_file
from mixmatch_jax.data.folders.label_table import NoLabels
from mixmatch_jax.data.folders.layout import Folder, Layout, Place
from mixmatch_jax.data.folders.matching import Finder
from mixmatch_jax.data.reading import PassedOver, Reading, passed_over
from mixmatch_jax.data.vocabulary import FILLERS, NO_LABEL, SPLITS, split_named_by, words_in
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import folded, read_text, spelling
from mixmatch_jax.support.walking import is_hidden, walk

LABEL_FILES = (".csv", ".tsv", ".json", ".jsonl", ".txt")
_LABEL_FILE_WORDS = {"label", "labels", "classes", "metadata", "annotations", *FILLERS}
_LABEL_FILE_WORDS |= {word for word, split in SPLITS.items() if split != "prediction"}
_MASK_FILE = re.compile(r"(.*)[_-](mask|seg|segmentation|gt)(_\d+)?", re.IGNORECASE)


class Entry(NamedTuple):
    """One image file."""

    name: str  # The path within the folder.
    label: str  # Empty if there is none.


class Listing(NamedTuple):
    """A folder's images, before any is decoded."""

    root: epath.Path
    train: list[Entry]
    validation: list[Entry]
    test: list[Entry]
    notes: list[str]  # What the user should know of how the folder was read.
    passed_over: list[PassedOver]


def list_images(source: epath.Path, reading: Reading) -> Listing:
    """Takes a folder, or a label file that lies in one."""
    root = source if source.is_dir() else source.parent
    unused: dict[str, list[str]] = collections.defaultdict(list)
    images, others = _sort_files(walk(root), unused)
    if not images:
        raise UserError(f"{root} holds no images" + (f", only files such as {others[0]}." if others else "."))
    layout = Layout(by_folder := _by_folder(images), reading.class_depth)
    places = {name: place for folder, names in by_folder.items() for place in [layout.place(folder)] for name in names}
    for name in _masks(places):
        unused["masks and annotations"].append(name)
        del places[name]

    named = [] if root == source else [source.name]
    listed, notes, read = _read_label_files(root, named, others, places, reading, unused)
    unused["files that are not images"] = [name for name in others if name not in read]
    listed = _numbers_as_folder_names(places, listed, notes)
    classes = _class_folders(layout, places, listed, reading, notes)
    labels = _labels(places, classes, listed, notes)

    parts: dict[str, list[Entry]] = {"train": [], "validation": [], "test": []}
    for name, place in sorted(places.items()):
        split = (listed[name].split if name in listed else "") or place.split
        if split == "prediction" or (split in ("test", "validation") and not labels[name]):
            unused["images to predict" if split == "prediction" else f"{split} images without a label"].append(name)
        else:
            parts[split if split in parts else "train"].append(Entry(name, labels[name]))
    if parts["validation"] and not parts["test"]:
        notes.append("No test image has a label, so the validation images are the test set.")
        parts["validation"], parts["test"] = [], parts["validation"]
    return Listing(root, parts["train"], parts["validation"], parts["test"], notes, passed_over(unused))


def _sort_files(files: Iterable[str], unused: dict[str, list[str]]) -> tuple[list[str], list[str]]:
    """Returns the images, and the other files."""
    images: list[str] = []
    others: list[str] = []
    for name in files:
        if is_hidden(name) or name.endswith("/"):
            unused["hidden files and folders" if is_hidden(name) else "empty folders"].append(name)
        else:
            (images if is_image(name) else others).append(name)
    return images, others


def _by_folder(names: Iterable[str]) -> dict[Folder, list[str]]:
    by_folder = collections.defaultdict(list)
    for name in names:
        by_folder[tuple(name.split("/")[:-1])].append(name)
    return by_folder


def _masks(places: dict[str, Place]) -> list[str]:
    """Returns the images in folders of masks, and those named as the mask of an image beside them."""
    stems = {name: name.rpartition(".")[0] for name in places}
    known = set(stems.values())
    return [
        name
        for name, stem in stems.items()
        if places[name].split == "masks" or ((match := _MASK_FILE.fullmatch(stem)) and match[1] in known)
    ]


def _read_label_files(
    root: epath.Path,
    named: list[str],
    others: list[str],
    places: dict[str, Place],
    reading: Reading,
    unused: dict[str, list[str]],
) -> tuple[dict[str, Listed], list[str], list[str]]:
    """Returns what the label files say of each image, notes, and the files that were looked at."""
    folders = sorted({place.class_folder for place in places.values()} - {()})
    has_classes = len({folder[-1] for folder in folders}) > 1
    stems = {"".join(words_in(folder[-1])) for folder in folders}
    may_be_batches = has_classes and len(stems) == 1 and "" not in stems and not reading.class_depth  # part_1, part_2
    has_flag = bool(reading.label_column or reading.file_column)
    names = named or _label_files_among(others, has_classes, any_lone_table=may_be_batches or has_flag)
    listed: dict[str, Listed] = {}
    images, notes, failures, label_title = sorted(places), [], [], ""
    for name in sorted(names, key=lambda name: split_named_by(name) in ("test", "validation")):
        prefix, title = name[: name.rfind("/") + 1], name[name.rfind("/") + 1 :]
        below = images[bisect.bisect_left(images, prefix) : bisect.bisect_left(images, prefix + "\U0010ffff")]
        # A file that is named for a split is about that split's images, if the folders have one.
        split, scope = split_named_by(title), below or images
        in_split = [image for image in scope if split and places[image].split == split]
        finder = Finder(in_split or scope, prefix if below else "")
        is_meant = bool(named) or folded(title) == "labels.csv"
        try:
            text = read_text(root / name, reading.encoding)
            needs_title, is_scored = has_classes and not is_meant, split_named_by(name) in ("test", "validation")
            rows, note, own_title = read_label_file(
                name, text, finder, reading, needs_title=needs_title, title=label_title * is_scored
            )
        except NoLabels as error:
            if is_meant:
                raise
            if may_be_batches and isinstance(error, Untitled) and folders[0][-1] not in re.split(r'[\s,;|"]', text):
                raise UserError(
                    f"The classes may be the folders, such as {folders[0][-1]}, or a column of {name}. Give "
                    f"--class_depth {len(folders[0])} for the first, or --label_column for the second."
                ) from None
            failures.append(error)
            unused["tables without a column of labels"].append(name)
            continue
        notes.append(note)
        label_title = label_title or own_title * (not is_scored)
        for image, row in rows:
            listed[image] = _merged(image, listed.get(image), row._replace(split=row.split or split))
    if not listed and (has_flag or (failures and not has_classes)):
        raise (
            failures[0] if failures else UserError("A column is named, but no label file was found. Give it as --data.")
        )
    return listed, notes, names


def _label_files_among(files: list[str], has_classes: bool, any_lone_table: bool) -> list[str]:
    """Returns the tables whose names say that they are label files. Failing those, a lone table may be one."""

    def is_named_so(name: str) -> bool:
        title, _, extension = name.rpartition("/")[2].lower().rpartition(".")
        if extension == "txt":
            return title == "val_annotations"
        words = set(words_in(name.rpartition("/")[2].rpartition(".")[0]))
        return bool(words - FILLERS and words <= _LABEL_FILE_WORDS) or bool(re.match(r"project-\d+-at-", title))

    tables = [name for name in files if name.lower().endswith(LABEL_FILES) and "submission" not in name.lower()]
    if found := list(filter(is_named_so, tables)):
        return found
    tables = [name for name in tables if name.lower().endswith((".csv", ".tsv", ".jsonl"))]
    if has_classes:
        likely = [name for name in tables if {"metadata", "labels"} & set(words_in(name))] or tables
        return likely if any_lone_table and len(likely) == 1 else []
    if len(tables) > 1:
        raise UserError(f"Either of {tables[0]} and {tables[1]} may hold the labels. Give --data the one that does.")
    return tables


def _merged(image: str, earlier: Listed | None, row: Listed) -> Listed:
    if earlier is None:
        return row
    labels = {spelling(each.label) for each in (earlier, row)} - NO_LABEL
    if len(labels) > 1 or len({earlier.split, row.split} - {""}) > 1:
        what = "different labels" if len(labels) > 1 else "different splits"
        raise UserError(f"{earlier.where} and {row.where} give {image} {what}. An image takes one.")
    return (row if spelling(earlier.label) in NO_LABEL else earlier)._replace(split=earlier.split or row.split)


def _numbers_as_folder_names(
    places: dict[str, Place], listed: dict[str, Listed], notes: list[str]
) -> dict[str, Listed]:
    """Where a file lists some images and only numbers their class folders, each number stands for its folder."""
    pairs = {(row.label, "".join(places[name].class_folder[-1:])) for name, row in listed.items()}
    names, is_partial = dict(pairs), any(place.class_folder and name not in listed for name, place in places.items())
    are_numbers = all(number.isdecimal() and name and not name.isdecimal() for number, name in pairs)
    if not (is_partial and are_numbers and len(pairs) == len(names) == len(set(names.values())) > 1):
        return listed
    notes.append("The label file numbers the class folders, so their names are used.")
    return {name: row._replace(label=names[row.label]) for name, row in listed.items()}


def _class_folders(
    layout: Layout, places: dict[str, Place], listed: dict[str, Listed], reading: Reading, notes: list[str]
) -> set[Folder]:
    """Beside a label file, folders such as batch1 may be no classes at all."""
    sizes = collections.Counter(place.class_folder for place in places.values() if place.class_folder)
    folders = set(sizes)
    if listed and not reading.class_depth:
        used = {spelling(row.label) for row in listed.values()}
        relabeled = collections.Counter(places[name].class_folder for name in listed)
        names = {spelling(folder[-1]) for folder in sizes}
        if not names & used and (relabeled.keys() & sizes.keys() or len(names) < 2):
            folders = set()
        # A few rows correct a class. A folder that is mostly listed, and never under its own name, is none.
        mostly_listed = {
            each for each in folders if 2 * relabeled[each] > sizes[each] and spelling(each[-1]) not in used
        }
        folders -= mostly_listed | layout.beside_training_folders() & relabeled.keys()
        if lost := [folder for folder in sizes.keys() - folders if sizes[folder] > relabeled[folder]]:
            notes.append(
                f"No row has the label {min(lost)[-1]!r}, so that folder is not taken for a class, and its unlisted "
                f"images are unlabelled. If it is one, give --class_depth {len(min(lost))}."
            )
    if any(name not in listed and place.class_folder in folders for name, place in places.items()):
        layout.check(_by_folder(listed))
        inner = [each for each in layout.inside_classes() if layout.place(each).class_folder in folders]
        notes += [
            f"{len(inner):,} folders such as {'/'.join(first)} count as part of the class above them. If they are "
            f"the classes, give --class_depth {len(first)}."
            for first in inner[:1]
        ]
    return folders


def _labels(
    places: dict[str, Place], classes: set[Folder], listed: dict[str, Listed], notes: list[str]
) -> dict[str, str]:
    """Returns each image's label, or "". Spellings that differ in case are one, unless two folders side by side do."""
    twins = collections.Counter((folder[:-1], spelling(folder[-1])) for folder in classes)
    kept_apart = {name for (_, name), count in twins.items() if count > 1}
    folder_names = {spelling(folder[-1]) for folder in classes}
    chosen: dict[str, str] = {}
    respelled: dict[str, str] = {}

    def one_spelling(label: str) -> str:
        if label not in respelled:
            key = spelling(label)
            respelled[label] = label if key in kept_apart else chosen.setdefault(key, label)
        return respelled[label]

    in_training_first = sorted(places, key=lambda name: (places[name].split in ("test", "validation"), name))
    labels = {
        name: one_spelling(folder[-1].strip()) if (folder := places[name].class_folder) in classes else ""
        for name in in_training_first
    }
    corrected, marks = [], collections.Counter[str]()
    for name, row in listed.items():
        if (key := spelling(row.label)) in NO_LABEL and key not in folder_names:
            marks[row.label] += bool(row.label)
        else:
            corrected += [name] * (labels[name] not in ("", one_spelling(row.label)))
            labels[name] = one_spelling(row.label)
    notes += [f"The label {mark!r} marks {count:,} rows as unlabelled." for mark, count in marks.items() if count]
    if corrected:
        notes.append(f"The label file overrules the folder of {len(corrected):,} images, such as {corrected[0]}.")
    if merged := [(label, other) for label, other in respelled.items() if label != other]:
        notes.append(
            f"{len(merged):,} labels were merged with another spelling, such as {merged[0][0]!r} with {merged[0][1]!r}."
        )
    return labels
