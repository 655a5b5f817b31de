"""Which population excites or inhibits which, read from the equations."""

import ast

from pwrl.circuit.description import Structure


def connectome(structure: Structure) -> list[tuple[str, str, int]]:
    """Each (source, target, sign), where the sign is that of the source's first mention."""
    connections = []
    for target, population in structure.populations.items():
        signs: dict[str, int] = {}
        _collect_signs(ast.parse(population.drive), 1, signs)
        sources = [name for name in signs if name in structure.populations]
        connections += [(source, target, signs[source]) for source in sources]
    return connections


def _collect_signs(node: ast.AST, sign: int, signs: dict[str, int]) -> None:
    if isinstance(node, ast.Name):
        signs.setdefault(node.id, sign)
    for child in ast.iter_child_nodes(node):
        negated = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
        subtracted = (
            isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and child is node.right
        )
        _collect_signs(child, -sign if negated or subtracted else sign, signs)
