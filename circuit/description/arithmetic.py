"""The value of an expression in NumPy. It gives constants and diagnoses; no run is made of it."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{x: getattr(np, x) for x in ("abs", "cos", "exp", "floor", "log", "sign", "sin", "sqrt")},
    "tanh": np.tanh,
    "int": np.trunc,
    "rectify": lambda x: np.maximum(x, 0),
    "minimum": np.minimum,
    "maximum": np.maximum,
    "where": np.where,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}


@np.errstate(all="ignore")
def evaluate(
    tree: ast.expr,
    look_up: Callable[[str], Any],
    functions: Mapping[str, Callable[..., Any]] = ELEMENTWISE,
) -> np.ndarray:
    def value(node: Any) -> np.ndarray:
        match node:
            case ast.Name():
                found = look_up(node.id)
            case ast.Constant():
                found = node.value
            case ast.Call(func=ast.Name(function)):
                found = functions[function](*map(value, node.args))
            case ast.BinOp():
                found = _OPERATORS[type(node.op)](value(node.left), value(node.right))
            case ast.Compare():
                found = _OPERATORS[type(node.ops[0])](value(node.left), value(node.comparators[0]))
            case ast.BoolOp():
                found = reduce(_OPERATORS[type(node.op)], map(value, node.values))
            case _:
                found = _OPERATORS[type(node.op)](value(node.operand))
        return np.asarray(found, float)

    return value(tree)
