"""Arithmetic on columns inside a formula. Syntax trees are walked, never executed."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from minrisk.errors import InputError, listed


@dataclass(frozen=True)
class Cycle:
    """A date's place in a period of so many days, in units of which a day has `per_day`."""

    period: float
    shift: float = 0.0
    per_day: float = 1.0
    nin = 1

    def __call__(self, days: np.ndarray) -> np.ndarray:
        if self.per_day == 1:
            return np.floor((np.floor(days) + self.shift) % self.period)
        return np.round(days % self.period * self.per_day, 6)


# Dates count in days from 1 January 1970, a Thursday. Monday is 0, and day_of_year can be a day off.
CYCLES = {"day_of_year": Cycle(365.2425, 0.5), "weekday": Cycle(7, 3), "hour": Cycle(1, per_day=24)}
FUNCTIONS: dict[str, Callable[..., Any]] = CYCLES | {
    "I": np.positive,
    "abs": np.abs,
    "arcsinh": np.arcsinh,
    "cos": np.cos,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "square": np.square,
    "tanh": np.tanh,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}

# An expression is a number, ["column", position], or [operation, *arguments]: plain data, fit for a file.
Expression = Any
_OPERATIONS = FUNCTIONS | {kind.__name__: function for kind, function in _OPERATORS.items()}


def function_name(node: ast.expr) -> str | None:
    """The name in `f(...)` or `np.f(...)`."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="np"), attr=name)):
            return name
    return None


def translate(node: ast.expr, position_of: Callable[[str], int]) -> Expression:
    def operation(name: str, *arguments: ast.expr) -> Expression:
        return [name, *(translate(argument, position_of) for argument in arguments)]

    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str() as name)]):
            return ["column", position_of(name)]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return operation(type(op).__name__, operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return operation(type(op).__name__, left, right)
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _OPERATORS:
            return operation(type(op).__name__, left, right)
        case ast.Call(args=arguments, keywords=[]) if (called := function_name(node)) in FUNCTIONS:
            if len(arguments) == getattr(FUNCTIONS[called], "nin", None):
                return operation(called, *arguments)
    raise InputError(
        f"A formula cannot hold {ast.unparse(node)!r}. It allows numbers, columns, arithmetic, comparisons, "
        f"{listed(FUNCTIONS, 20)}, and as whole factors C, s, bs, ns, poly, center and scale."
    )


def positions_in(expression: Expression) -> list[int]:
    if not isinstance(expression, list):
        return []
    if expression[0] == "column":
        return [expression[1]]
    return [position for argument in expression[1:] for position in positions_in(argument)]


def evaluate(expression: Expression, numbers: Mapping[Any, np.ndarray]) -> np.ndarray:
    """In float64, so that small integers cannot overflow. `numbers` may set a (cycle, position) apart."""
    match expression:
        case float():
            return np.asarray(expression)
        case [str() as cycle, ["column", int() as position]] if (cycle, position) in numbers:
            return numbers[cycle, position]
        case ["column", int() as position] if position in numbers:
            return np.asarray(numbers[position], dtype=np.float64)
        case [str() as name, *arguments] if len(arguments) == getattr(_OPERATIONS.get(name), "nin", None):
            with np.errstate(all="ignore"):
                return np.asarray(
                    _OPERATIONS[name](*(evaluate(a, numbers) for a in arguments)), dtype=np.float64
                )
    raise InputError(f"{expression!r} is not an allowed formula term.")
