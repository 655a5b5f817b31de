"""How white noise enters a population. The back end and the Methods both take it from here."""

import ast
from collections.abc import Collection

from pwrl.circuit.description.expressions import parse, words


def with_noise_unrectified(drive: str, samples: Collection[str]) -> str | None:
    """The rectified drive plus its noise, which is `xi` or some `samples`. None if it has none.

    White noise has no size of its own, so rectifying it would make a result depend on the step.
    """
    if (noises := {"xi", *samples}).isdisjoint(words(drive)):
        return None
    quiet = _without(parse(drive), noises)
    return f"({drive})" if quiet is None else f"({drive}) + rectify(-({ast.unparse(quiet)}))"


def _without(node: ast.expr, noises: set[str]) -> ast.expr | None:
    """An expression that is linear in the noises, with those at 0. None stands for 0."""
    if noises.isdisjoint(words(ast.unparse(node))):
        return node
    match node:
        case ast.Name():
            return None
        case ast.UnaryOp():
            operand = _without(node.operand, noises)
            return operand and ast.UnaryOp(node.op, operand)
        case ast.BinOp():
            left, right = _without(node.left, noises), _without(node.right, noises)
            if left and right:
                return ast.BinOp(left, node.op, right)
            if isinstance(node.op, ast.Sub) and right:
                return ast.UnaryOp(ast.USub(), right)
            return (left or right) if isinstance(node.op, ast.Add | ast.Sub) else None
    assert isinstance(node, ast.Call)
    # A pooling's argument must keep its channels.
    arguments = [
        _without(x, noises) or ast.BinOp(ast.Constant(0), ast.Mult(), x) for x in node.args
    ]
    return ast.Call(node.func, arguments, [])
