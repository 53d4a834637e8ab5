"""Arithmetic on columns, such as `price / earnings`. It is parsed, and never run as Python."""

import ast
import dataclasses
import functools
import operator
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from mixmatch_jax.errors import UserError

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS = ("abs", "exp", "log", "log1p", "sqrt")
_LONGEST = 500


@dataclasses.dataclass(frozen=True)
class Formula:
    """A column whose name is no identifier goes in backticks.

    >>> import numpy as np
    >>> print(Formula("-`net income` / sqrt(shares)").evaluate({"net income": 6.0, "shares": 4.0}, np))
    -3.0
    """

    text: str

    @functools.cached_property
    def _tree(self) -> ast.expr:
        quoted = re.sub(r"`([^`]*)`", lambda match: repr(match[1]), self.text.strip())
        try:
            if len(quoted) <= _LONGEST:
                return ast.parse(quoted, mode="eval").body
        except (SyntaxError, ValueError):
            pass
        raise self._unreadable()

    @property
    def columns(self) -> list[str]:
        functions = {id(node.func) for node in ast.walk(self._tree) if isinstance(node, ast.Call)}
        names = (_column_name(node) for node in ast.walk(self._tree) if id(node) not in functions)
        return list(dict.fromkeys(filter(None, names)))

    def evaluate(self, columns: Mapping[str, Any], arrays: ModuleType) -> Any:
        """`arrays` is `numpy` or `jax.numpy`."""

        def value(node: ast.expr) -> Any:
            if name := _column_name(node):
                return columns[name]
            match node:
                case ast.Constant(int() | float() as number):
                    return arrays.float32(number)
                case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](value(operand))
                case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](value(left), value(right))
                case ast.Call(ast.Name(function), [argument], []) if function in _FUNCTIONS:
                    return getattr(arrays, function)(value(argument))
            raise self._unreadable()

        return value(self._tree)

    def _unreadable(self) -> UserError:
        return UserError(
            f"Cannot read {self.text[:80]!r}. Use columns, numbers, + - * / ** and {', '.join(_FUNCTIONS)}."
        )


def _column_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Constant(str() as name):
            return name
    return None
