"""Users' text, on its way from and to spreadsheets."""

import codecs
import functools
import re
import unicodedata

from etils import epath

from mixmatch_jax.errors import UserError

SEPARATORS = ",;\t|"
MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null")
_FORMULA_START = r"\s*[=+\-@]|[\t\r]"
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?")


def read_text(path: epath.Path, encoding: str = "") -> str:
    """Reads a file as `decoded` does."""
    return decoded(path.read_bytes(), encoding, str(path))


def decoded(contents: bytes, encoding: str, name: str) -> str:
    """Decodes UTF-8, or UTF-16 that starts with its byte order mark, unless an `encoding` is given."""
    is_wide = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return contents.decode("utf-16" if is_wide else encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"Unknown --encoding {encoding!r}. Give one such as cp1252 or shift_jis.") from None
    except UnicodeError:
        cure = "Give its --encoding, such as cp1252, or save it as CSV UTF-8."
        raise UserError(f"{name} is not {encoding or 'UTF-8'} text. {cure}") from None


def folded(text: str) -> str:
    """Returns one spelling for text that differs only in case, spacing or how its accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


@functools.lru_cache(maxsize=2**12)
def spelling(label: str) -> str:
    """Returns one spelling for each class. A single letter keeps its case, as A and a may be two classes.

    >>> spelling("Cat "), spelling("A"), spelling("3.0")
    ('cat', 'A', '3')
    """
    label = unicodedata.normalize("NFC", label).strip()
    return label if len(label) == 1 else re.sub(r"^(-?\d+)([.,]0+(e\+?0+)?|e\+0+)$", r"\1", folded(label))  # 3.0 is 3.


def as_cell(text: str) -> str:
    """Keeps a spreadsheet from running text as a formula.

    >>> as_cell("=1+1"), as_cell("-1.5"), from_cell(as_cell("@home"))
    ("'=1+1", '-1.5', '@home')
    """
    return f"'{text}" if re.match(_FORMULA_START, text) and not _NUMBER.fullmatch(text) else text


def from_cell(cell: str) -> str:
    """Undoes `as_cell`."""
    cell = cell.strip()
    return re.sub(f"^'(?={_FORMULA_START})", "", cell) if cell.startswith("'") else cell
