"""The error that the command line prints without a traceback, and warnings."""

import difflib
import sys
from collections.abc import Iterable

_MOST_LISTED = 60


class UserError(ValueError):
    """A problem that the user can fix. Its message names the cause and the cure."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """Returns an error that suggests the nearest known name, or lists them all."""
    known = list(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.75)
    more = " and others." if len(known) > _MOST_LISTED else "."
    cure = f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(known[:_MOST_LISTED])}{more}"
    return UserError(f"Unknown {kind} {name!r}. {cure}")


def warn(message: str) -> None:
    """Prints what the user must know, even of a quiet run."""
    print(f"warning: {message}", file=sys.stderr)
