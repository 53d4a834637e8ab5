"""The one way to declare a setting: a dataclass field that carries its own help text and limits.

A field declared with `setting` becomes a command-line flag, is checked, and is saved with the run.
"""

import dataclasses
import enum
import functools
import math
import numbers
import operator
import os
import typing
from typing import Any, Literal, NamedTuple

import numpy as np

from mixmatch_jax.errors import UserError

Settings = dict[str, Any]

_LIMITS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}
_ACCEPTED: dict[type, tuple[Any, str]] = {
    bool: ((bool, np.bool_), "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: ((str, os.PathLike), "text"),
}
_type_hints: Any = functools.cache(typing.get_type_hints)


class _Auto(enum.StrEnum):
    AUTO = "auto"

    def __repr__(self) -> str:
        return self.name


AUTO: Any = _Auto.AUTO
"""The value of a setting that `train` is to choose, from the data or from the time budget."""


class Default(int):
    """A preset's number, which yields where one that the user gave would not: to minutes, or to other data."""


class Choice(NamedTuple):
    """A value that the user did not give, and why it was chosen."""

    name: str
    value: Any
    reason: str

    def __str__(self) -> str:
        shown = f"{self.value:.4g}" if isinstance(self.value, float) else "all" if self.value is None else self.value
        return f"{self.name} = {shown}: {self.reason}"


class Setting(NamedTuple):
    """What a field's declaration says about it."""

    name: str
    type: Any  # bool, int, float or str. Any other is not checked.
    choices: tuple[Any, ...]
    optional: bool
    limits: dict[str, float]
    help: str = ""
    identity: bool = True
    auto: bool = False
    scales_with: str | None = None
    metavar: str | None = None


def setting(
    default: Any,
    help: str,
    *,
    identity: bool = True,
    auto: bool = False,
    scales_with: Literal["batch", "classes", "data", "even_pool"] | None = None,
    metavar: str | None = None,
    **limits: float,
) -> Any:
    """Declares a field.

    Args:
        default: Its default value.
        help: One sentence for `--help`.
        identity: False if a run may be resumed with another value.
        auto: True if `resolve` has a rule for it, so that it may be `AUTO`.
        scales_with: For a method's field. "batch" is a decay for each step, which a batch k times the preset's
            raises to the power k. The presets for a user's own data leave the others `AUTO`: "classes" is a
            weight for ten classes that grows in proportion to them, "data" is a ramp's length in examples, and
            "even_pool" is 0 or false unless the unlabelled examples are known to be spread evenly over the classes.
        metavar: What `--help` calls its value.
        **limits: Any of `at_least`, `above`, `at_most` and `below`.
    """
    declared = dict(help=help, identity=identity, scales_with=scales_with, metavar=metavar, limits=limits)
    metadata = {"setting": declared | {"auto": auto or scales_with in ("classes", "data", "even_pool")}}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def settings_of(owner: Any) -> list[Setting]:
    """Lists the fields of a dataclass, or of its instance, that are bool, int, float or str, or use `setting`."""
    hints, found = _type_hints(owner if isinstance(owner, type) else type(owner)), []
    for field in dataclasses.fields(owner):
        hint, parts = hints[field.name], typing.get_args(hints[field.name])
        if (optional := type(None) in parts) and len(parts) == 2:
            hint = parts[0]
        choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
        kind = type(choices[0]) if choices else hint
        if kind in _ACCEPTED or "setting" in field.metadata:
            found.append(Setting(field.name, kind, choices, optional, **field.metadata.get("setting", {"limits": {}})))
    return found


def checked_settings(owner: Any) -> Settings:
    """Returns a dataclass's settings, with NumPy scalars and paths as plain values, or raises `UserError`."""
    return {spec.name: _checked(spec, getattr(owner, spec.name)) for spec in settings_of(owner)}


def check_settings(owner: Any) -> None:
    """Checks a frozen dataclass from its `__post_init__`, and gives it the plain values."""
    for name, value in checked_settings(owner).items():
        object.__setattr__(owner, name, value)


def replace_settings(owner: Any, changes: Settings) -> Any:
    """Like `dataclasses.replace`, but a user's own `__post_init__` sees a field's default in place of `AUTO`."""
    values = {spec.name: changes.get(spec.name, getattr(owner, spec.name)) for spec in settings_of(owner) if spec.auto}
    defaults = {field.name: field.default for field in dataclasses.fields(owner) if values.get(field.name) == AUTO}
    replaced = dataclasses.replace(owner, **changes | defaults)
    for name in defaults:
        object.__setattr__(replaced, name, AUTO)
    return replaced


def _checked(spec: Setting, value: Any) -> Any:
    if spec.type not in _ACCEPTED or (value is None and spec.optional):
        return value
    if spec.auto and value == AUTO:
        return AUTO
    accepted, described = _ACCEPTED[spec.type]
    if not isinstance(value, accepted):
        raise UserError(f"{spec.name} must be {described}, not {value!r}.")
    value = value if isinstance(value, Default) and spec.type is int else spec.type(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise UserError(f"{spec.name} must be finite, not {value}.")
    if spec.choices and value not in spec.choices:
        raise UserError(f"{spec.name} must be one of {', '.join(map(str, spec.choices))}, not {value!r}.")
    for relation, limit in spec.limits.items():
        if not _LIMITS[relation](value, limit):
            raise UserError(f"{spec.name} must be {relation.replace('_', ' ')} {limit}, not {value}.")
    return value
