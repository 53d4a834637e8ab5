"""Checksums for what is stored, so that damage is found before it becomes a wrong result."""

import hashlib
import json
from pathlib import Path
from typing import Any

_SEAL = "checksum"


def checksum(contents: bytes) -> str:
    """Returns the SHA-256, in hexadecimal."""
    return hashlib.sha256(contents).hexdigest()


def file_checksums(folder: Path) -> dict[str, str]:
    """Returns the checksum of each file at any depth of a local folder, by its path there."""
    checksums = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as file:
            checksums[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums


def sealed(record: dict[str, Any]) -> dict[str, Any]:
    """Returns a JSON object with a checksum of its own contents, which does not depend on how it is laid out."""
    contents = {name: value for name, value in json.loads(json.dumps(record)).items() if name != _SEAL}
    return contents | {_SEAL: checksum(json.dumps(contents, sort_keys=True).encode())}


def is_intact(record: dict[str, Any]) -> bool:
    """Says whether a `sealed` object is as it was written."""
    return bool(record.get(_SEAL) == sealed(record)[_SEAL])
