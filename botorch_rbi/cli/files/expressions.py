"""Arithmetic that a TOML file states as text: constraints and costs."""

import ast
import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import numpy as np
from simpleeval import InvalidExpression, SimpleEval

from botorch_rbi.cli.files.section import suggestion

_OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_UNARY = "abs sqrt exp log log10 sin cos tan asin acos atan floor ceil"
_FUNCTIONS = {
    **{name: getattr(np, name) for name in _UNARY.split()},
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
}
_SIGNS = str.maketrans({"^": "**", "≤": "<=", "≥": ">=", "−": "-", "×": "*"})
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, ast.Constant, *_OPERATORS)
# For each comparison, the sign of left - right that satisfies it, and whether a tie does not.
_COMPARISONS = {ast.GtE: (1, False), ast.Gt: (1, True), ast.LtE: (-1, False), ast.Lt: (-1, True)}


class Formula:
    """A function of `variables` by name, for numbers or arrays. `^` and `**` are both powers.

    Raises:
        ValueError: With what is wrong, worded to follow the name of the key.
    """

    def __init__(self, text: str, variables: Sequence[str], constants: Mapping[str, float]) -> None:
        self._text, self._constants = " ".join(text.split()), {"pi": math.pi, **constants}
        try:
            self._tree = ast.parse(self._text.translate(_SIGNS), mode="eval").body
            known = {_as_parsed(name): name for name in [*variables, *self._constants]}
            for part in self._parts():
                _check_syntax(part, known)
            self(**dict.fromkeys(variables, 1.0))
        except (SyntaxError, TypeError, ValueError, OverflowError, InvalidExpression) as error:
            cause = error.msg if isinstance(error, SyntaxError) else error
            raise ValueError(f"cannot be read as {self._text[:100]!r}: {cause}") from None
        except (RecursionError, MemoryError):
            raise ValueError("is too long or too deeply nested") from None

    def __call__(self, /, **values: Any) -> Any:
        return self._values(values)[0]

    def __repr__(self) -> str:
        return self._text

    def _parts(self) -> list[ast.expr]:
        return [self._tree]

    def _values(self, values: Mapping[str, Any]) -> list[Any]:
        names = {_as_parsed(name): 1.0 * v for name, v in {**self._constants, **values}.items()}
        evaluator = SimpleEval(_OPERATORS, _FUNCTIONS, names)
        with np.errstate(all="ignore"):
            return [evaluator.eval(self._text, part) for part in self._parts()]


class Inequality(Formula):
    """A comparison, such as `1 <= b / h <= 3`, as a function that is ≥ 0 where it holds."""

    def __call__(self, /, **values: Any) -> Any:
        assert isinstance(self._tree, ast.Compare)
        rules = [_COMPARISONS[type(op)] for op in self._tree.ops]
        margins = [
            sign * (left - right) - strict * np.finfo(float).tiny
            for (left, right), (sign, strict) in zip(
                pairwise(self._values(values)), rules, strict=True
            )
        ]
        return reduce(np.minimum, margins)

    def _parts(self) -> list[ast.expr]:
        tree = self._tree
        if not (isinstance(tree, ast.Compare) and {*map(type, tree.ops)} <= _COMPARISONS.keys()):
            raise ValueError("it must be a comparison with <=, >=, < or >")
        return [tree.left, *tree.comparators]


def _as_parsed(name: str) -> str:
    # Python's parser reads the micro sign as a Greek mu, and so on.
    return normalize("NFKC", name)


def _check_syntax(tree: ast.expr, known: Mapping[str, str]) -> None:
    called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for node in ast.walk(tree):
        is_text = isinstance(node, ast.Constant) and type(node.value) not in (int, float)
        if is_text or not isinstance(node, _SYNTAX):
            raise ValueError("it may hold only numbers, names, functions and + - * / ^")
        if isinstance(node, ast.Call) and len(node.args) != 1:
            if getattr(node.func, "id", None) in _UNARY.split():
                raise ValueError(f"{ast.unparse(node.func)} takes one number")
        elif isinstance(node, ast.Constant):
            # Whole numbers would wrap around in numpy.
            node.value = float(node.value)  # type: ignore[arg-type]
        elif isinstance(node, ast.Name):
            kind, names = ("function", _FUNCTIONS) if node in called else ("design variable", known)
            if node.id not in names:
                raise ValueError(f"{node.id!r} is not a {kind}; {suggestion(node.id, names)}")
