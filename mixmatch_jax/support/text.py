"""Users' text, on its way from and to spreadsheets."""

import re
import unicodedata

from etils import epath

from mixmatch_jax.errors import UserError

SEPARATORS = ",;\t|"
MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null")
_FORMULA_START = r"\s*[=+\-@]|[\t\r]"
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?")


def read_text(path: epath.Path) -> str:
    """Reads UTF-8, with or without a byte order mark."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def folded(text: str) -> str:
    """Returns one spelling for text that differs only in case, spacing or how its accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def as_cell(text: str) -> str:
    """Keeps a spreadsheet from running text as a formula.

    >>> as_cell("=1+1"), as_cell("-1.5"), from_cell(as_cell("@home"))
    ("'=1+1", '-1.5', '@home')
    """
    return f"'{text}" if re.match(_FORMULA_START, text) and not _NUMBER.fullmatch(text) else text


def from_cell(cell: str) -> str:
    """Undoes `as_cell`."""
    return re.sub(f"^'(?={_FORMULA_START})", "", cell.strip())
