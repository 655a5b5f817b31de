"""Columns made from others by arithmetic, comparisons and a conditional. Nothing else is run."""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pwrl.errors import InputError
from pwrl.experiments.tables.sheet import Sheet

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
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_NODES = (ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.BoolOp)
_LONGEST = 500


class Formula:
    """`NAME=EXPRESSION`. A column whose name is no identifier goes between backticks."""

    def __init__(self, text: str) -> None:
        name, _, expression = text.partition("=")
        self.name, self._quoted = name.strip(), re.findall(r"`([^`]*)`", expression)
        for number, column in enumerate(self._quoted):
            expression = expression.replace(f"`{column}`", f" _quoted_{number} ")
        try:
            self._tree = ast.parse(expression.strip()[: _LONGEST + 1], mode="eval").body
            nodes = list(ast.walk(self._tree))
        except (SyntaxError, ValueError):
            nodes = []
        if not (
            self.name and nodes and len(expression) <= _LONGEST and all(map(_is_allowed, nodes))
        ):
            raise InputError(
                f"Cannot derive {text[:80]!r}. Write NAME=EXPRESSION in up to {_LONGEST} "
                "characters, with columns, numbers, quoted labels, arithmetic, comparisons, and, "
                "or, not, and `a if condition else b`."
            )
        self.columns = [self._column(x) for x in nodes if isinstance(x, ast.Name)]

    def evaluate(self, sheet: Sheet) -> np.ndarray:
        """The new column's cells. An empty cell makes a sum empty, and a condition false."""
        with np.errstate(all="ignore"):
            cells = self._cells(self._tree, sheet)
        return np.broadcast_to(cells, len(sheet.cells))

    def _column(self, node: ast.Name) -> str:
        quoted = re.fullmatch(r"_quoted_(\d+)", node.id)
        return (
            self._quoted[int(quoted[1])]
            if quoted and int(quoted[1]) < len(self._quoted)
            else node.id
        )

    def _cells(self, node: ast.expr, sheet: Sheet) -> Any:
        if isinstance(node, ast.Name):
            return sheet.column(self._column(node)).to_numpy()
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return np.array(node.value, object)
        if isinstance(node, ast.IfExp):
            branches = (self._cells(x, sheet) for x in (node.body, node.orelse))
            return np.where(self._holds(node.test, sheet), *branches)
        codes, values = pd.factorize(
            np.atleast_1d(self._numbers(node, sheet) + 0.0), use_na_sentinel=False
        )
        texts = [repr(float(x)).removesuffix(".0") if np.isfinite(x) else "" for x in values]
        return np.array([text.replace(".", sheet.decimal) for text in texts], object)[codes]

    def _holds(self, node: ast.expr, sheet: Sheet) -> Any:
        return np.nan_to_num(self._numbers(node, sheet)) != 0

    def _numbers(self, node: Any, sheet: Sheet) -> Any:
        if isinstance(node, ast.Name):
            return sheet.numbers(self._column(node), may_lack=True)
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                raise InputError(
                    f"In deriving {self.name}, {node.value!r} is a label and no number."
                )
            return np.array(node.value, float)
        if isinstance(node, ast.IfExp):
            branches = (self._numbers(x, sheet) for x in (node.body, node.orelse))
            return np.where(self._holds(node.test, sheet), *branches)
        if isinstance(node, ast.BoolOp):
            # As in Python, so `left or 0` stands in for an empty cell.
            def combine(first: Any, second: Any) -> Any:
                return np.where(
                    (np.nan_to_num(first) != 0) == isinstance(node.op, ast.Or), first, second
                )

            return reduce(combine, (self._numbers(x, sheet) for x in node.values))
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            pairs = zip(node.ops, sides, sides[1:], strict=False)
            return reduce(np.multiply, (self._compare(*pair, sheet) for pair in pairs))
        if isinstance(node.op, ast.Not):
            return 1.0 * ~self._holds(node.operand, sheet)
        operands = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.operand,)
        return _OPERATORS[type(node.op)](*(self._numbers(x, sheet) for x in operands))

    def _compare(self, test: ast.cmpop, left: Any, right: Any, sheet: Sheet) -> Any:
        if isinstance(test, ast.Eq | ast.NotEq):  # of labels, so that it serves text too
            first, second = (sheet.as_labels(self._cells(x, sheet)) for x in (left, right))
            is_open = (first == "") | (second == "")
            is_open &= "" not in (getattr(left, "value", None), getattr(right, "value", None))
        else:
            first, second = (self._numbers(x, sheet) for x in (left, right))
            is_open = np.isnan(first + second)
        return np.where(is_open, np.nan, _OPERATORS[type(test)](first, second))


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) or (
            isinstance(node.value, int | float) and abs(node.value) < 1e300
        )
    return isinstance(node, (*_NODES, *_OPERATORS, ast.And, ast.Or, ast.Not))
