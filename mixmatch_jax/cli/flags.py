"""A flag for each setting of a dataclass."""

import argparse
from collections.abc import Callable
from typing import Any

from absl import flags

from mixmatch_jax.settings import AUTO, Setting, settings_of

_METAVARS = {bool: "true|false", int: "N", float: "X"}


def add_flags(parser: argparse.ArgumentParser, title: str, defaults: Any, skip: tuple[str, ...] = ()) -> None:
    """Adds flags that show `defaults` in their help, but appear in the result only if they are given."""
    group = parser.add_argument_group(title)
    for spec in (spec for spec in settings_of(defaults) if spec.name not in skip):
        default = getattr(defaults, spec.name)
        shown = "" if default in (None, "", (), {}) else f" (default: {default})"
        options: dict[str, Any] = dict(dest=spec.name, default=argparse.SUPPRESS)
        if spec.type is bool:
            group.add_argument(f"--no{spec.name}", action="store_false", help=argparse.SUPPRESS, **options)
            options |= dict(nargs="?", const=True)
        elif isinstance(default, tuple | dict):
            options |= dict(nargs="+", action="extend")
        metavar = spec.metavar or "|".join(map(str, spec.choices)) or _METAVARS.get(spec.type, "TEXT")
        help_text = f"{spec.help}{shown}".replace("%", "%%")
        group.add_argument(f"--{spec.name}", type=_reader(spec), metavar=metavar, help=help_text, **options)


def _reader(spec: Setting) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        if spec.type not in _METAVARS:
            return int(text) if spec.metavar == "SPAN" and text.isdecimal() else text
        if spec.auto and text.lower() == AUTO:
            return AUTO
        if spec.optional and text.lower() in ("all", "none"):
            return None
        return flags.BooleanParser().parse(text) if spec.type is bool else spec.type(text)

    read.__name__ = getattr(spec.type, "__name__", "")  # argparse names the type in its message.
    return read
