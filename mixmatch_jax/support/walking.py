"""The many files of a folder, on disk or in a bucket, each at the least cost."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import fsspec
from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.support.storage import as_path, is_remote

_HIDDEN = (".", "__MACOSX", "@eaDir")
_DEEPEST = 20


def is_hidden(path: str) -> bool:
    """True for a name that starts with a dot, and for what a Mac or a Synology drive leaves behind."""
    return path.rpartition("/")[2].startswith(_HIDDEN)


def walk(folder: epath.Path) -> Iterator[str]:
    """Yields the paths within a folder, following links. An empty folder ends in "/". Hidden ones stay shut."""
    if is_remote(folder):
        for name in sorted(_objects_in(folder)):
            parts = name.split("/")
            hidden = next((depth for depth, part in enumerate(parts, 1) if is_hidden(part)), None)
            yield from ["/".join(parts[:hidden])] if parts[-1] else []
    else:
        yield from _walk_disk(os.fspath(folder), "")


def versions_of(folder: epath.Path, names: Iterable[str]) -> list[tuple[int, Any]]:
    """Returns each file's size, and something that changes whenever it is written."""
    if is_remote(folder):
        objects = _objects_in(folder)
        return [(objects[name]["size"], str(objects[name].get("generation"))) for name in names]
    root, versions = os.fspath(folder), []
    for name in names:
        try:
            versions.append(((stat := os.stat(f"{root}/{name}")).st_size, stat.st_ctime_ns))  # An archive sets mtime.
        except OSError:
            versions.append((0, 0))  # Reading it will name it.
    return versions


def read_bytes(path: str) -> bytes:
    """Reads a whole file, without the cost of a path object."""
    if is_remote(path):
        return as_path(path).read_bytes()
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _objects_in(folder: epath.Path) -> dict[str, dict[str, Any]]:
    filesystem, root = fsspec.filesystem("gcs"), os.fspath(folder).removeprefix("gs://").rstrip("/")
    return {name[len(root) + 1 :]: details for name, details in filesystem.find(root, detail=True).items()}


def _walk_disk(folder: str, prefix: str) -> Iterator[str]:
    if prefix.count("/") > _DEEPEST:
        raise UserError(f"{folder} is over {_DEEPEST} folders deep. Does a link lead back to its own folder?")
    with os.scandir(folder) as entries:
        names = sorted((entry.name, entry.is_dir()) for entry in entries)
    yield from [prefix] if prefix and not names else []
    for name, is_folder in names:
        if is_folder and not is_hidden(name):
            yield from _walk_disk(f"{folder}/{name}", f"{prefix}{name}/")
        else:
            yield prefix + name
