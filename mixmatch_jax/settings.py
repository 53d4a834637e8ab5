"""Dataclass fields that carry their own help text and limits.

A field declared with `setting` becomes a command-line flag, is checked on construction and is saved
with the run.
"""

import dataclasses
import math
import numbers
import operator
import os
import typing
from typing import Any, Literal, NamedTuple

import numpy as np

from mixmatch_jax.errors import UserError

_LIMITS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}
_ACCEPTED: dict[type, Any] = {
    bool: (bool, np.bool_),
    int: numbers.Integral,
    float: numbers.Real,
    str: (str, os.PathLike),
}


def setting(default: Any, help: str, *, identity: bool = True, **limits: float) -> Any:
    """Declares a field.

    Args:
        default: Its default value.
        help: One sentence for `--help`.
        identity: False if a run may be resumed with another value.
        **limits: Any of `at_least`, `above`, `at_most` and `below`.
    """
    return dataclasses.field(default=default, metadata={"help": help, "identity": identity, "limits": limits})


class Setting(NamedTuple):
    """What a field's declaration says about it."""

    name: str
    type: type
    choices: tuple[Any, ...]
    optional: bool
    help: str
    identity: bool
    limits: dict[str, float]


def settings_of(owner: Any) -> list[Setting]:
    """Lists the bool, int, float and str fields of a dataclass or of its instance."""
    hints = typing.get_type_hints(owner if isinstance(owner, type) else type(owner))
    found = []
    for field in dataclasses.fields(owner):
        hint = hints[field.name]
        optional = type(None) in typing.get_args(hint)
        if optional:
            hint = typing.get_args(hint)[0]
        choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
        kind = type(choices[0]) if choices else hint
        if kind in _ACCEPTED:
            declared: dict[str, Any] = {"help": "", "identity": True, "limits": {}} | dict(field.metadata)
            details = (declared["help"], declared["identity"], declared["limits"])
            found.append(Setting(field.name, kind, choices, optional, *details))
    return found


def check_settings(owner: Any) -> None:
    """Checks a frozen dataclass's settings, and turns NumPy scalars and paths into plain values."""
    for spec in settings_of(owner):
        value = getattr(owner, spec.name)
        if value is None and spec.optional:
            continue
        if not isinstance(value, _ACCEPTED[spec.type]):
            raise UserError(f"{spec.name} must be of type {spec.type.__name__}, not {value!r}.")
        value = spec.type(value)
        if isinstance(value, float) and not math.isfinite(value):
            raise UserError(f"{spec.name} must be finite, not {value}.")
        if spec.choices and value not in spec.choices:
            raise UserError(f"{spec.name} must be one of {', '.join(spec.choices)}, not {value!r}.")
        for relation, limit in spec.limits.items():
            if not _LIMITS[relation](value, limit):
                raise UserError(f"{spec.name} must be {relation.replace('_', ' ')} {limit}, not {value}.")
        object.__setattr__(owner, spec.name, value)
