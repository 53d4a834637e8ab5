"""Finds the image that a cell of a label file names."""

import collections
import functools
import re
import urllib.parse
from collections.abc import Sequence

from mixmatch_jax.support.text import folded

_UPLOAD = re.compile(r".*upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)")  # Label Studio puts a random tag before a file's name.


class Finder:
    """Finds an image by either end of a path: the cell may be an end of the image's, or the image's of the cell."""

    def __init__(self, images: Sequence[str], prefix: str = "") -> None:
        """`images` are paths in the source, which all start with the `prefix` of the label file's own folder."""
        self._images, self._prefix, self._exact = images, prefix, set(images)

    def find(self, cell: str) -> list[str]:
        """Returns every image that fits. Letter case, the extension and a number's leading zeros may differ."""
        written = cell.replace("\\", "/").removeprefix("./")
        if self._prefix + written in self._exact:
            return [self._prefix + written]
        unquoted = urllib.parse.unquote(written.rpartition("?d=")[2].partition("?")[0]) if "/" in written else written
        uploaded = _UPLOAD.fullmatch(unquoted)
        for spelling in (written, unquoted, *(uploaded.groups() if uploaded else ())):
            key = _key(spelling)
            wholes = (self._index[0].get(end) for end in _ends(key))
            if found := self._index[0].get(key) or self._index[1].get(key) or next(filter(None, wholes), None):
                return found
        number = re.fullmatch(r"0*(\d+)(\.0+)?", written)
        return self._index[2].get(number[1], []) if number else []

    @functools.cached_property
    def _index(self) -> list[dict[str, list[str]]]:
        """The images by their whole path, by each end of it, and by the number that names them."""
        index: list[dict[str, list[str]]] = [collections.defaultdict(list) for _ in range(3)]
        wholes, ends, numbers = index
        for image in self._images:
            path = _key(image.removeprefix(self._prefix))
            for key in (path, stem := path.rpartition(".")[0]):
                wholes[key].append(image)
                for end in _ends(key):
                    ends[end].append(image)
            if (name := stem.rpartition("/")[2]).isdecimal():
                numbers[name.lstrip("0") or "0"].append(image)
        return index


def _key(path: str) -> str:
    return folded(path).replace(" ", "_")  # An upload replaces the spaces in a name.


def _ends(path: str) -> list[str]:
    """Returns the shorter ends of a path, longest first."""
    return [path[slash.end() :] for slash in re.finditer("/", path)]
