"""What the folders of a source say of each image: its split and its class. docs/data.md states the rules."""

import collections
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from mixmatch_jax.data.vocabulary import FILLERS, IMAGES, MASKS, SPLITS, split_named_by, words_in
from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import folded

Folder = tuple[str, ...]  # The names on the way to it from the source.

_PLAIN, _WRAPPING, _IMAGES, _MASKS = "plain", "wrapping", "images", "masks"
_NEVER_A_CLASS = ("test", "testing", "val", "validation")


class Place(NamedTuple):
    """What a folder's path says of the images in it."""

    split: str = ""  # A value of `SPLITS`, "masks", or "" if it names none.
    class_folder: Folder = ()


class Layout:
    """The role of each folder that has images in or below it. Only a plain name can be a class."""

    def __init__(self, folders: Iterable[Folder], class_depth: int | None) -> None:
        self._folders, self._class_depth = sorted(set(folders)), class_depth
        self._children: dict[Folder, list[Folder]] = collections.defaultdict(list)
        for folder in sorted({ancestor for each in self._folders for ancestor in _path_to(each)}):
            self._children[folder[:-1]].append(folder)
        self._roles: dict[Folder, str] = {}
        for parent in list(self._children):
            self._assign_roles(parent)
        while class_depth is None and self._unwrap():
            pass

    def place(self, folder: Folder) -> Place:
        """The innermost split holds, and the outermost plain name is the class."""
        split, class_folder = "", ()
        for ancestor in _path_to(folder):
            role = self._roles[ancestor]
            if role == _MASKS or (role == "unlabeled" and split in ("test", "validation")):
                return Place(_MASKS if role == _MASKS else split)
            if role in SPLITS.values() and split != "unlabeled" and (role != "labeled" or not split):
                split = role
            elif role == _PLAIN and not class_folder and split != "unlabeled":
                class_folder = ancestor  # type: ignore[assignment]
        return Place(split, () if split == "unlabeled" else class_folder)

    def inside_classes(self) -> list[Folder]:
        """Returns the plain folders that are merged into the class above them."""
        plain = (folder for folder, role in self._roles.items() if role == _PLAIN)
        return [folder for folder in plain if self.place(folder).class_folder not in (folder, ())]

    def beside_training_folders(self) -> set[Folder]:
        """Returns the plain folders beside a `train` or `labeled` folder, outside any class."""
        return {plain for plain, other in self._neighbors() if self._roles[other] in ("train", "labeled")}

    def check(self, listed: Collection[Folder]) -> None:
        """Stops where class folders can be read in two ways. A label file settles the `listed` folders."""
        if self._class_depth:
            return
        settled = {ancestor for folder in listed for ancestor in _path_to(folder)}
        for plain, other in self._neighbors():
            role, path, flag = self._roles[other], "/".join(other), f"give --class_depth {len(other)}"
            inside = {child[-1] for child in self._children.get(other, ())}
            is_flat = not inside
            if role in ("train", "labeled") and not is_flat and plain not in settled:
                raise UserError(
                    f"Cannot tell what {'/'.join(plain)} holds, beside {path}. Name it unlabeled or test, or move it. "
                    f"If both are classes, {flag}, and if the folders in them are, {len(other) + 1}."
                )
            may_be_class = role != "unlabeled" and not set(words_in(other[-1])) & set(_NEVER_A_CLASS)
            if role in (_IMAGES, _MASKS):  # It is no class if it repeats the classes or the splits inside.
                may_be_class = not any((*other[:-1], name) in self._roles for name in inside)
                may_be_class &= not (role == _MASKS and listed and folded(other[-1]) != "mask")
            if may_be_class and (is_flat or role in (_IMAGES, _MASKS)) and other not in settled:
                kind = "split" if role in SPLITS.values() else "kind of file"
                cure = f"For a class, {flag}. Otherwise move it, or name it unlabeled or test"
                raise UserError(f"The folder {path} may be a class, as {plain[-1]} beside it is, or a {kind}. {cure}.")
        self._check_inner_folders()

    def _check_inner_folders(self) -> None:
        """Folders inside a class are fine, unless they look like classes themselves."""
        inner: dict[str, dict[str, Folder]] = collections.defaultdict(dict)
        for folder in self._folders:
            outer, *others = [each for each in _path_to(folder) if self._roles[each] == _PLAIN] or [()]
            if outer and self.place(folder).class_folder:
                inner[folded(outer[-1])].update({folded(each[-1]): each for each in others[:1]})
        owners = collections.Counter(name for some in inner.values() for name in some)
        for name, some in inner.items():
            shared = [folder for own, folder in some.items() if owners[own] > 1]
            suspects = shared * (len(shared) > 1) + [
                folder for own, folder in some.items() if own != name and own in inner
            ]
            suspects += [
                each
                for each in some.values()
                if self.place(each).split != self.place(self.place(each).class_folder).split
            ]
            for folder in suspects[:1]:
                outer = self.place(folder).class_folder
                raise UserError(
                    f"In {'/'.join(folder)}, either {outer[-1]} or {folder[-1]} may be the class. Give --class_depth "
                    f"{len(outer)} for the first, or --class_depth {len(folder)} for the second."
                )

    def _assign_roles(self, parent: Folder) -> None:
        children, outer = self._children[parent], self.place(parent)
        rests = collections.Counter(_without_split(child[-1]) for child in children if split_named_by(child[-1]))
        roles = {child: _role(child[-1], has_partner=rests[_without_split(child[-1])] > 1) for child in children}
        if len(children) == 1 and outer.split and not outer.class_folder and children[0][-1] == parent[-1]:
            roles[children[0]] = self._roles[parent]  # Kaggle's archives unpack as cars_train/cars_train.
        for child, role in roles.items():
            if self._class_depth and role != "unlabeled":
                above = split_named_by(child[-1]) if len(child) < self._class_depth else ""
                role = _PLAIN if len(child) == self._class_depth else (above or _WRAPPING) if role == _PLAIN else role
            elif outer.split and not outer.class_folder and role in SPLITS.values():
                # The split is known already, so among classes, train and valid are classes too.
                among_classes = _PLAIN in roles.values() or (role == "train" and outer.split in ("test", "validation"))
                is_class = among_classes and child not in self._children and folded(child[-1]) not in _NEVER_A_CLASS
                role = _PLAIN if is_class and role not in ("unlabeled", "labeled") else role
            self._roles[child] = role

    def _unwrap(self) -> bool:
        """A name that every image would have for its class is wrapping, if there are folders inside it to go by."""
        outermost = {self.place(folder).class_folder for folder in self._folders} - {()}
        if len({folded(folder[-1]) for folder in outermost}) != 1:
            return False
        inside = {folder[-1] for folder in self.inside_classes()}
        below = [child for folder in outermost for child in self._children.get(folder, ())]
        if len(inside) < 2 and not any(self._roles[child] in SPLITS.values() for child in below):
            return False
        self._roles |= dict.fromkeys(outermost, _WRAPPING)
        for parent in list(self._children):
            if any(ancestor in outermost for ancestor in _path_to(parent)):
                self._assign_roles(parent)
        return True

    def _neighbors(self) -> Iterator[tuple[Folder, Folder]]:
        """Yields each would-be class with each folder beside it that has a reserved name."""
        for children in self._children.values():
            classes = [child for child in children if self.place(child).class_folder == child]
            reserved = [child for child in children if self._roles[child] not in (_PLAIN, _WRAPPING)]
            yield from ((plain, other) for other in reserved for plain in classes)


def _role(name: str, has_partner: bool) -> str:
    """`has_partner` says that a neighbour's name differs only in its split, as birds_train does from birds_test."""
    rest = set(_without_split(name)) - FILLERS
    if (
        rest
        and (rest <= MASKS or rest == {"ground", "truth"})
        and (split_named_by(name) or not any(map(str.isdigit, name)))
    ):
        return _MASKS
    if (split := split_named_by(name)) and (not rest or has_partner or split == "unlabeled"):
        return split
    return _IMAGES if not rest and IMAGES & set(words_in(name)) else _PLAIN


def _without_split(name: str) -> tuple[str, ...]:
    return tuple(word for word in words_in(name) if word not in SPLITS)


def _path_to(folder: Folder) -> Iterator[Folder]:
    return (folder[:depth] for depth in range(1, len(folder) + 1))
