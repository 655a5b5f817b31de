"""Expressions as Brian2 can take them: poolings become variables, and truth becomes a number."""

import ast
import hashlib
from typing import Any

from pwrl.circuit.backend.structure import Pooling, Structure
from pwrl.circuit.description.expressions import (
    POOLINGS,
    join,
    parse,
    pooled_axes,
    require_defined,
    scope_of,
)

_JUMPING = ("floor", "int", "sign")


def translate(structure: Structure, expression: str) -> str:
    """Rewrite an expression, and add its poolings to the structure."""
    require_defined(tree := parse(expression))
    return ast.unparse(_Translator(structure).visit(tree))


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function), list(arguments), [])


def _is_true(number: ast.expr) -> ast.expr:
    return ast.Compare(number, [ast.NotEq()], [ast.Constant(0)])


class _Translator(ast.NodeTransformer):
    """Under a function that jumps, the last digit of a quotient decides, so it is kept exact."""

    def __init__(self, structure: Structure) -> None:
        self._structure, self._is_exact = structure, False

    def _exactly(self, node: ast.expr) -> ast.expr:
        before, self._is_exact = self._is_exact, True
        node = self.visit(node)
        self._is_exact = before
        return node

    def visit_Constant(self, node: Any) -> ast.AST:
        return ast.Constant(float(node.value))  # C++ would overflow a large integer

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.Mod):
            return _call("pwrl_modulo", self._exactly(node.left), self._exactly(node.right))
        if isinstance(node.op, ast.Div) and self._is_exact:
            return _call("pwrl_divide", self.visit(node.left), self.visit(node.right))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        left, right = map(self._exactly, (node.left, *node.comparators))
        return _call("int", ast.Compare(left, node.ops, [right]))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return _call("int", ast.BoolOp(node.op, [_is_true(self._exactly(x)) for x in node.values]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return self.visit(ast.Compare(node.operand, [ast.Eq()], [ast.Constant(0)]))
        return self.generic_visit(node)

    def visit_Call(self, call: ast.Call) -> ast.AST:
        structure, function = self._structure, ast.unparse(call.func)
        if function in structure.tables:
            # A table is a TimedArray, whose rows lie a time step apart.
            row, column = map(self._exactly, call.args)
            moment = ast.BinOp(row, ast.Mult(), ast.Name("pwrl_step"))
            return _call(function, moment, _call("int", column))
        if function in _JUMPING:
            # Brian2's own give integers, which overflow and hide a NaN.
            return _call(f"pwrl_{function}", self._exactly(call.args[0]))
        if function == "where":
            return _call(function, self._exactly(call.args[0]), *map(self.visit, call.args[1:]))
        if function not in POOLINGS:
            return self.generic_visit(call)
        if function not in ("total", "least"):
            return self.visit(self._by_least(call))
        inner = ast.unparse(self.visit(call.args[0]))
        over = join(
            ["subject", *(a for x in structure.mentioned(inner) for a in structure.scopes[x])]
        )
        scope = tuple(axis for axis in over if axis not in pooled_axes(call, over))
        pooling = Pooling(function, inner, over)
        name = f"{function}__{hashlib.sha256(repr((pooling, scope)).encode()).hexdigest()[:10]}"
        structure.poolings[name], structure.scopes[name] = pooling, scope
        return ast.Name(name)

    def _by_least(self, call: ast.Call) -> ast.expr:
        """The greatest value, or the number of the first channel that has the greatest or least."""
        function, s = ast.unparse(call.func), self._structure
        x = ast.unparse(call.args[0])
        x = f"({x})" if function == "argmin" else f"-({x})"
        axes = pooled_axes(call, scope_of(call.args[0], s.scopes.__getitem__, s.tables))
        least = f"least({x}, {', '.join(axes)})"
        if function == "greatest":
            return parse(f"-{least}")
        return parse(
            f"least(where({x} > {least}, pwrl_infinity, pwrl_number_{axes[0]}), {axes[0]})"
        )
