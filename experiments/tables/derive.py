"""Columns made from others by arithmetic, comparisons and a conditional. Nothing else is run."""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pwrl.circuit.description.expressions import parse
from pwrl.errors import InputError
from pwrl.experiments.tables.sheet import MISSING, Sheet, composed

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
_TEXT_NODES = (ast.Subscript, ast.Slice, ast.In, ast.NotIn)
_STEPS = {"next": 1, "previous": -1}
_LONGEST = 500
_TOKENS = r"""'[^']*'|"[^"]*"|`[^`]*`|\w+"""


class Formula:
    """`NAME=EXPRESSION`. A column whose name is no identifier goes between backticks."""

    def __init__(self, text: str) -> None:
        name, _, expression = text.partition("=")
        self.name, self._quoted = name.strip(), list[str]()
        expression = re.sub(_TOKENS, self._stand_in, composed(expression))
        try:
            self._tree = parse(expression.strip()[: _LONGEST + 1])
            nodes = list(ast.walk(self._tree))
        except (SyntaxError, ValueError):
            nodes = []
        if not (
            self.name and nodes and len(expression) <= _LONGEST and all(map(_is_allowed, nodes))
        ):
            raise InputError(
                f"Cannot derive {text[:80]!r}. Write NAME=EXPRESSION in up to {_LONGEST} "
                "characters, with columns, numbers, quoted labels, arithmetic, comparisons, and, "
                "or, not, `a if condition else b`, next(COLUMN), previous(COLUMN), 'text' in "
                "COLUMN, and COLUMN[0] or COLUMN[2:4] for some of its letters. Put a column "
                "between backticks if its name has a dot, a space or a sign, as in "
                "s=`Target.RT` / 1000."
            )
        calls: list[Any] = [x for x in nodes if isinstance(x, ast.Call)]
        names = [x for x in nodes if isinstance(x, ast.Name) and x not in [y.func for y in calls]]
        self.columns, self.reads_neighbours = list(map(self._column, names)), bool(calls)
        self.own_columns = [self._column(x) for x in names if x not in [y.args[0] for y in calls]]

    def evaluate(self, sheet: Sheet, whole: Sheet) -> np.ndarray:
        """The new column's cells for some rows of a `whole` table, which has their neighbours.

        What depends on a sum or a comparison with an empty cell is empty.
        """
        self._whole = whole
        with np.errstate(all="ignore"):
            cells = self._cells(self._tree, sheet)
        return np.broadcast_to(cells, len(sheet.cells))

    def _stand_in(self, match: re.Match) -> str:
        """Hide from Python's parser a name that it would refuse, or respell as it does x³."""
        token = match[0]
        if token[0] in "'\"" or (token[0] != "`" and token.isascii()):
            return token
        self._quoted.append(token.strip("`"))
        return f" _quoted_{len(self._quoted) - 1} "

    def _column(self, node: Any) -> str:
        quoted = re.fullmatch(r"_quoted_(\d+)", node.id)
        return (
            self._quoted[int(quoted[1])]
            if quoted and int(quoted[1]) < len(self._quoted)
            else node.id
        )

    def _cells(self, node: Any, sheet: Sheet) -> Any:
        if isinstance(node, ast.Name):
            return sheet.intact(self._column(node)).to_numpy()
        if isinstance(node, ast.Call):
            name, step = self._column(node.args[0]), _STEPS[ast.unparse(node.func)]
            cells = self._whole.neighbours(name, step).loc[sheet.cells.index].to_numpy()
            return sheet.with_column(ast.unparse(node), cells).intact(ast.unparse(node)).to_numpy()
        if isinstance(node, ast.Subscript):
            letters, whole = _letters(node.slice), np.atleast_1d(self._cells(node.value, sheet))
            return np.array([x[letters] * (x.lower() not in MISSING) for x in whole], object)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return np.array(node.value, object)
        if isinstance(node, ast.IfExp):
            return self._either(node, sheet, self._cells, "")
        codes, values = pd.factorize(
            np.atleast_1d(self._numbers(node, sheet) + 0.0), use_na_sentinel=False
        )
        texts = [repr(float(x)).removesuffix(".0") if np.isfinite(x) else "" for x in values]
        return np.array([text.replace(".", sheet.decimal) for text in texts], object)[codes]

    def _truth(self, node: ast.expr, sheet: Sheet) -> Any:
        """1, 0 or NaN for unknown. A column by itself asks whether it is filled, as in Python."""
        numbers = self._numbers(node, sheet)
        return np.abs(np.sign(np.nan_to_num(numbers) if isinstance(node, ast.Name) else numbers))

    def _either(self, node: ast.IfExp, sheet: Sheet, read: Callable, unknown: Any) -> Any:
        truth = self._truth(node.test, sheet)
        body, orelse = (read(x, sheet) for x in (node.body, node.orelse))
        return np.where(
            truth == 1, body, np.where((truth == 0) | (body == orelse), orelse, unknown)
        )

    def _numbers(self, node: Any, sheet: Sheet) -> Any:
        if isinstance(node, ast.Name):
            return sheet.numbers(self._column(node), may_lack=True)
        if isinstance(node, ast.Call | ast.Subscript):
            cells = np.broadcast_to(self._cells(node, sheet), len(sheet.cells))
            return sheet.with_column(ast.unparse(node), cells).numbers(ast.unparse(node), True)
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                raise InputError(
                    f"In deriving {self.name}, {node.value!r} is a label and no number."
                )
            return np.array(node.value, float)
        if isinstance(node, ast.IfExp):
            return self._either(node, sheet, self._numbers, np.nan)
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
            return 1 - self._truth(node.operand, sheet)
        operands = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.operand,)
        return _OPERATORS[type(node.op)](*(self._numbers(x, sheet) for x in operands))

    def _compare(self, test: ast.cmpop, left: Any, right: Any, sheet: Sheet) -> Any:
        if isinstance(test, ast.In | ast.NotIn):
            part, text = (np.atleast_1d(self._cells(x, sheet)).astype(str) for x in (left, right))
            is_in = np.char.find(np.char.lower(text), np.char.lower(part)) >= 0
            return np.where(sheet.as_labels(text) == "", np.nan, is_in == isinstance(test, ast.In))
        if isinstance(test, ast.Eq | ast.NotEq):  # of labels, so that it serves text too
            first, second = (sheet.as_labels(self._cells(x, sheet)) for x in (left, right))
            is_open = (first == "") | (second == "")
            is_open &= "" not in (getattr(left, "value", None), getattr(right, "value", None))
        else:
            first, second = (self._numbers(x, sheet) for x in (left, right))
            is_open = np.isnan(first + second)
        return np.where(is_open, np.nan, _OPERATORS[type(test)](first, second))


def _letters(node: ast.expr) -> slice:
    """An index or a slice of whole numbers, as a slice."""
    ends = [int(x) if x else None for x in ast.unparse(node).split(":")]
    return slice(*ends) if len(ends) == 2 else slice(ends[0], (ends[0] or 0) + 1 or None)


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        is_of_a_column = [type(x) for x in (*node.args, *node.keywords)] == [ast.Name]
        return is_of_a_column and ast.unparse(node.func) in _STEPS
    if isinstance(node, ast.Subscript):
        return bool(re.fullmatch(r"-?\d+|(-?\d+)?:(-?\d+)?", ast.unparse(node.slice)))
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) or (
            isinstance(node.value, int | float) and abs(node.value) < 1e300
        )
    return isinstance(node, (*_NODES, *_TEXT_NODES, *_OPERATORS, ast.And, ast.Or, ast.Not))
