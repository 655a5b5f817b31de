"""Take `total(...)` and `least(...)` out of expressions, so that a layout can compute them."""

import ast
import hashlib
from dataclasses import dataclass

from pwrl.circuit.description import PAIR, POOL, Scope, Structure


@dataclass(frozen=True)
class Pooling:
    """A sum or minimum of `expression`, which has the scope `over`, onto `scope`."""

    operation: str
    expression: str
    over: Scope
    scope: Scope

    @property
    def name(self) -> str:
        return f"{self.operation}_{hashlib.sha256(repr(self).encode()).hexdigest()[:6]}"


def extract_poolings(
    structure: Structure, expression: str, reader: Scope
) -> tuple[str, list[Pooling]]:
    """Return the expression with each pooling replaced by its name, and the poolings.

    A pooling converges onto the reader's scope if that is coarser, otherwise onto one unit.
    """
    found: dict[str, Pooling] = {}

    class Extractor(ast.NodeTransformer):
        def visit_Call(self, call: ast.Call) -> ast.AST:
            operation = ast.unparse(call.func)
            if operation not in ("total", "least"):
                return self.generic_visit(call)
            inner = ast.unparse(call.args[0])
            axes = {a for x in structure.mentioned(inner) for a in structure.variables[x].scope}
            over = tuple(axis for axis in PAIR if axis in axes)
            pooling = Pooling(operation, inner, over, reader if set(reader) < axes else POOL)
            found[pooling.name] = pooling
            return ast.Name(pooling.name)

    return ast.unparse(Extractor().visit(ast.parse(expression))), list(found.values())
