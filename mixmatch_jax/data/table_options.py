"""The flags for reading a table's file, which `table` and `predict` share."""

import dataclasses
from typing import Literal

from mixmatch_jax.settings import check_settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileOptions:
    """Each settles something that a file may leave open."""

    decimal: Literal[".", ","] | None = setting(None, "The decimal mark, if the file leaves it open.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(None, "Likewise for dates such as 01/02/03.")
    date_format: str = setting("", "How any other dates are written, such as %b-%y.", metavar="FORMAT")
    encoding: str = setting("", "Such as cp1252, if it is not UTF-8.", metavar="NAME")
    sheet: str = setting("", "Of a workbook that has several.", metavar="NAME")
    keep_na: bool | None = setting(None, "Among text, NA is a value, such as North America, and not a blank.")

    def __post_init__(self) -> None:
        check_settings(self)
