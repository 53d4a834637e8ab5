"""A flag for each setting of a dataclass."""

import argparse
from collections.abc import Callable, Container
from typing import Any

from absl import flags

from mixmatch_jax.settings import Setting, settings_of


def add_flags(
    parser: argparse.ArgumentParser,
    title: str,
    defaults: Any,
    skip: tuple[str, ...] = (),
    left_open: Container[str] = (),
) -> None:
    """Adds flags that show `defaults` in their help, but appear in the result only if they are given."""
    group = parser.add_argument_group(title)
    for spec in settings_of(defaults):
        if spec.name in skip:
            continue
        default = getattr(defaults, spec.name)
        shown = "suited to the run" if spec.name in left_open else {None: "all", "": "none"}.get(default, default)
        help_text = f"{spec.help} (default: {shown})".replace("%", "%%")
        common: dict[str, Any] = {"dest": spec.name, "default": argparse.SUPPRESS}
        if spec.type is bool:
            group.add_argument(
                f"--{spec.name}",
                type=_reader(spec),
                nargs="?",
                const=True,
                metavar="true|false",
                help=help_text,
                **common,
            )
            group.add_argument(f"--no{spec.name}", action="store_false", help=argparse.SUPPRESS, **common)
        else:
            metavar = "|".join(spec.choices) or {int: "N", float: "X", str: "TEXT"}[spec.type]
            group.add_argument(f"--{spec.name}", type=_reader(spec), metavar=metavar, help=help_text, **common)


def _reader(spec: Setting) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        if spec.optional and text.lower() in ("all", "none"):
            return None
        return flags.BooleanParser().parse(text) if spec.type is bool else spec.type(text)

    read.__name__ = spec.type.__name__  # argparse names the type in its message.
    return read
