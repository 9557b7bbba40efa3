"""The formula language of derived features and of rules.

A formula is parsed by Python's `ast`, checked against a few node types, and worked out on whole columns.
NaN stands for a missing number, and for a condition that cannot be told.
"""

import ast
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from wagonwatch_schemas.fields import MAX_MAGNITUDE

Floats = NDArray[np.float64]
Columns = Mapping[str, Floats]
Sort = Literal["number", "condition"]
_Node = Callable[[Columns], Any]

MAX_LENGTH = 1000
_MAX_DEPTH = 50

_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_EXTREMES: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum}
_ALLOWED = {
    "number": "Use features, numbers, + - * /, brackets, min, max and abs",
    "condition": "Compare numbers with < <= > >= == !=, and join comparisons with and, or, not",
}


class Formula:
    def __init__(self, text: str, sort: Sort = "number") -> None:
        """Raises `ValueError` with the cause."""
        self.text = " ".join(text.split())
        # The features that it reads, in the order in which it names them.
        self.names: list[str] = []
        self.tree = _parse(self.text)
        self._evaluate = self._compile(self.tree, sort, 0)
        if not self.names:
            raise ValueError("it names no feature")

    def __call__(self, columns: Columns) -> Floats:
        """A number, or for a condition 1 or 0, for each row. Either may be NaN."""
        with np.errstate(all="ignore"):
            return np.asarray(self._evaluate(columns), np.float64) + 0.0

    def _compile(self, node: ast.expr, sort: Sort, depth: int) -> _Node:
        if depth > _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")

        def inner(child: ast.expr, child_sort: Sort = "number") -> _Node:
            return self._compile(child, child_sort, depth + 1)

        compiled = self._number(node, inner) if sort == "number" else _condition(node, inner)
        if compiled is None:
            shown = ast.get_source_segment(self.text, node)
            raise ValueError(f"{shown!r} is not a {sort} that a formula can work out. {_ALLOWED[sort]}")
        return compiled

    def _number(self, node: ast.expr, inner: Callable[..., _Node]) -> _Node | None:
        match node:
            case ast.Name(name):
                self.names += [] if name in self.names else [name]
                return lambda columns: columns[name]
            case ast.Constant(int() | float() as value) if (
                not isinstance(value, bool) and value <= MAX_MAGNITUDE
            ):
                return lambda _columns: np.float64(value)
            case ast.UnaryOp(ast.UAdd(), operand):
                return inner(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return _applied(np.negative, [inner(operand)])
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                result = _applied(_ARITHMETIC[type(operator)], [inner(left), inner(right)])
                return _applied(_within_limits, [result])
            case ast.Call(ast.Name("abs"), [operand], []):
                return _applied(np.abs, [inner(operand)])
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as operands, []):
                return _folded(_EXTREMES[name], list(map(inner, operands)))
        return None


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    if "#" in text:
        raise ValueError("it has a #, which a formula cannot have")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(f"it cannot be read: {getattr(error, 'msg', None) or 'it is malformed'}") from None


def _condition(node: ast.expr, inner: Callable[..., _Node]) -> _Node | None:
    match node:
        case ast.Compare(first, operators, rest) if all(type(op) in _COMPARISONS for op in operators):
            sides = list(map(inner, [first, *rest]))
            tests = [_compared(_COMPARISONS[type(op)], *sides[i : i + 2]) for i, op in enumerate(operators)]
            return _folded(_both, tests)
        case ast.BoolOp(operator, operands):
            join = _both if isinstance(operator, ast.And) else _either
            return _folded(join, [inner(operand, "condition") for operand in operands])
        case ast.UnaryOp(ast.Not(), operand):
            return _applied(lambda truth: 1 - truth, [inner(operand, "condition")])
    return None


def _applied(function: Callable[..., Any], operands: list[_Node]) -> _Node:
    return lambda columns: function(*(operand(columns) for operand in operands))


def _folded(function: Callable[..., Any], operands: list[_Node]) -> _Node:
    return _applied(lambda *values: reduce(function, values), operands)


def _compared(test: np.ufunc, left: _Node, right: _Node) -> _Node:
    return _applied(lambda a, b: np.where(np.isnan(a + b), np.nan, test(a, b)), [left, right])


def _within_limits(values: Floats) -> Floats:
    """A division by zero gives a missing value."""
    return np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)


def _both(a: Floats, b: Floats) -> Floats:
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _either(a: Floats, b: Floats) -> Floats:
    return np.where((a == 1) | (b == 1), 1.0, a + b)
