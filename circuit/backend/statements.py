"""Expressions as Brian2 can take them: poolings become variables, and truth becomes a number."""

import ast
import hashlib
from typing import Any

from pwrl.circuit.backend.structure import Pooling, Structure
from pwrl.circuit.description.expressions import POOLINGS, join, parse, pooled_axes


def translate(structure: Structure, expression: str) -> str:
    """Rewrite an expression, and add its poolings to the structure."""
    return ast.unparse(_Translator(structure).visit(parse(expression)))


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function), list(arguments), [])


def _is_true(number: ast.expr) -> ast.expr:
    return ast.Compare(number, [ast.NotEq()], [ast.Constant(0)])


class _Translator(ast.NodeTransformer):
    def __init__(self, structure: Structure) -> None:
        self._structure = structure

    def visit_Constant(self, node: Any) -> ast.AST:
        return ast.Constant(float(node.value))  # C++ would overflow a large integer

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        return _call("int", node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return _call("int", ast.BoolOp(node.op, [_is_true(self.visit(x)) for x in node.values]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return self.visit(ast.Compare(node.operand, [ast.Eq()], [ast.Constant(0)]))
        return self.generic_visit(node)

    def visit_Call(self, call: ast.Call) -> ast.AST:
        structure, function = self._structure, ast.unparse(call.func)
        if function in structure.tables:
            # A table is a TimedArray, whose rows lie a time step apart.
            row, column = map(self.visit, call.args)
            moment = ast.BinOp(row, ast.Mult(), ast.Name("pwrl_step"))
            return _call(function, moment, _call("int", column))
        if function not in POOLINGS:
            return self.generic_visit(call)
        inner = ast.unparse(self.visit(call.args[0]))
        over = join(
            ["subject", *(a for x in structure.mentioned(inner) for a in structure.scopes[x])]
        )
        scope = tuple(axis for axis in over if axis not in pooled_axes(call, over))
        pooling = Pooling(function, inner, over)
        name = f"{function}__{hashlib.sha256(repr((pooling, scope)).encode()).hexdigest()[:10]}"
        structure.poolings[name], structure.scopes[name] = pooling, scope
        return ast.Name(name)
