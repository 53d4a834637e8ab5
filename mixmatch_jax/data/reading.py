"""The settings for reading a source, and the record of what a reader left out."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from mixmatch_jax.settings import Settings, check_settings, setting

Channels = Literal["first", "last"] | None


def _reading(default: Any, help: str, **options: Any) -> Any:
    """These are no part of a run's identity, since the contents of its data are."""
    return setting(default, help, identity=False, **options)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """Each field is a flag of `train`, `eval` and `inspect`. Those after the first two settle an open reading."""

    image_size: int = setting(
        64, "A folder's images are shrunk to this side, and a backbone sees any at it.", at_least=4, at_most=1024
    )
    hold_out: float = _reading(
        0.2, "The share of labels tested on, if a folder has no test images.", at_least=0, below=1
    )
    class_depth: int | None = _reading(None, "The folders this far below the source are the classes.", at_least=1)
    file_column: str = _reading("", "A label file's column of images, by title or number.", metavar="COLUMN")
    label_column: str = _reading("", "Its column of labels, by title or number.", metavar="COLUMN")
    encoding: str = _reading("", "Its encoding, such as cp1252, if that is not UTF-8.", metavar="NAME")
    channels: Literal["first", "last"] | None = _reading(None, "Where an array of images has its channels.")

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def reading(self) -> Settings:
        """These settings alone, as `open_source` takes them."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Reading)}


class PassedOver(NamedTuple):
    """So many files or arrays of one kind that were not used."""

    reason: str
    number: int
    example: str

    def __str__(self) -> str:
        return (
            f"{self.reason}: {self.number:,}, such as {self.example}"
            if self.number > 1
            else f"{self.reason}: {self.example}"
        )


def passed_over(names_by_reason: dict[str, Sequence[str]] | dict[str, list[str]]) -> list[PassedOver]:
    """Counts the names under each reason that has any."""
    return [PassedOver(reason, len(names), min(names)) for reason, names in names_by_reason.items() if names]
