"""Take out of the fused time step all that need not be there. No result changes but by rounding."""

import ast
import copy
import graphlib
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from pwrl.circuit.backend.narrowing import narrow
from pwrl.circuit.backend.structure import Assignment, Structure
from pwrl.circuit.description.expressions import join, parse
from pwrl.circuit.description.graphs import cycles

_CHAINS = {ast.Add: (ast.Add, ast.Sub), ast.Mult: (ast.Mult, ast.Div)}

Term = tuple[bool, ast.expr]  # whether it is subtracted or divided by, and the term


def hoist(structure: Structure) -> Structure:
    """Compute at each tick whatever stays constant until the next, such as a gated input.

    The slopes become changes per step.
    """
    s = copy.deepcopy(structure)
    hoister = _Hoister(s)
    for name in dict.fromkeys(s.needed(" ".join(s.slopes.values()))):
        if hoister.changes(name):
            s.poolings[name] = replace(
                s.poolings[name], expression=hoister(s.poolings[name].expression)
            )
    s.slopes = {name: hoister(f"dt * ({slope})") for name, slope in s.slopes.items()}
    _share(s)
    _name_gates(s, hoister)
    s.stepping = [replace(x, expression=hoister(x.expression)) for x in s.stepping]
    if s.is_single:
        narrow(s, hoister.constants)
    return s


def _name_gates(s: Structure, hoister: "_Hoister") -> None:
    """Compute each gate once. One that differs by subject spares work only if all are shut."""
    names = {gate: f"pwrl_gate_{n}" for n, gate in enumerate(dict.fromkeys(s.gates.values()))}
    for gate, name in names.items():
        s.scopes[name] = join(axis for x in s.mentioned(gate) for axis in s.scopes[x])
        s.preparing.append(Assignment(name, hoister(gate)))
    s.gates = {variable: names[gate] for variable, gate in s.gates.items()}
    for variable, name in s.gates.items():
        if s.scopes[name]:
            s.slopes[variable] = f"where({name}, {s.slopes[variable]}, 0)"


def _share(s: Structure) -> None:
    """Compute an exponential or logarithm apart if several slopes, or several channels, use it."""
    users: dict[str, list[str]] = {}
    for name, slope in s.slopes.items():
        for node in ast.walk(parse(slope)):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("exp", "log"):
                users.setdefault(ast.unparse(node), []).append(name)
    for number, (call, names) in enumerate(users.items()):
        scope = join(axis for x in s.mentioned(call) for axis in s.scopes[x])
        if len(names) > 1 or scope != s.scopes[names[0]]:
            shared = f"pwrl_shared_{number}"
            s.scopes[shared] = scope
            s.preparing.append(Assignment(shared, call))
            s.slopes |= {name: s.slopes[name].replace(call, shared) for name in names}


class _Hoister:
    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._moving = {
            *structure.slopes,
            *structure.lines,
            *(x.target for x in structure.stepping),
        }
        self._known: dict[str, str] = {}

    def __call__(self, expression: str) -> str:
        return ast.unparse(self._visit(parse(expression)))

    @property
    def constants(self) -> list[str]:
        return list(self._known.values())

    def changes(self, expression: str) -> bool:
        s = self._structure
        return any(
            s.aliases.get(x, x) in self._moving
            or (x in s.poolings and self.changes(s.poolings[x].expression))
            for x in s.mentioned(expression)
        )

    def _visit(self, node: ast.expr) -> ast.expr:
        if not self.changes(ast.unparse(node)):
            return self._constant(node)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in self._structure.tables:
            return node
        for kind, (plain, inverse) in _CHAINS.items():
            if len(terms := list(_terms(node, kind))) > 1:
                moves = [self.changes(ast.unparse(term)) for _, term in terms]
                moving = [
                    (x, self._visit(y)) for (x, y), move in zip(terms, moves, strict=True) if move
                ]
                constant = [term for term, move in zip(terms, moves, strict=True) if not move]
                first = (
                    [(False, self._constant(_chain(constant, plain, inverse)))] if constant else []
                )
                return _chain(first + moving, plain, inverse)
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.expr) and field != "func":
                setattr(node, field, self._visit(value))
            elif field in ("args", "values", "comparators"):
                setattr(node, field, list(map(self._visit, value)))
        return node

    def _constant(self, node: ast.expr) -> ast.expr:
        s, text = self._structure, ast.unparse(node)
        names = s.mentioned(text)
        # Brian2 would not take a truth value or a table's time for a plain number.
        is_typed = isinstance(node, ast.Compare) or (
            "pwrl_step" in text and not isinstance(node, ast.Call)
        )
        needs_copy = s.is_single and s.scopes.get(text) and text not in s.keys
        if not names or is_typed or (text in names and text not in s.poolings and not needs_copy):
            return node
        if text not in self._known:
            self._known[text] = name = f"pwrl_constant_{len(self._known)}"
            s.scopes[name] = join(axis for x in names for axis in s.scopes[x])
            s.opening.append(Assignment(name, text))
        return ast.Name(self._known[text])


def _terms(node: ast.expr, kind: type[ast.operator], inverted: bool = False) -> Iterator[Term]:
    """The terms of a sum, or the factors of a product."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, _CHAINS[kind]):
        yield from _terms(node.left, kind, inverted)
        yield from _terms(node.right, kind, inverted != (not isinstance(node.op, kind)))
    else:
        yield inverted, node


def _chain(terms: list[Term], plain: type[ast.operator], inverse: type[ast.operator]) -> ast.expr:
    node: ast.expr = ast.Constant(float(plain is ast.Mult)) if terms[0][0] else terms.pop(0)[1]
    for inverted, term in terms:
        node = ast.BinOp(node, inverse() if inverted else plain(), term)
    return node


def gate_of(s: Structure, slope: str, moving: Collection[str]) -> str | None:
    """The factors that vary no more than time does; while they are 0, the slope is too."""
    steady = {name for name, scope in s.scopes.items() if scope in ((), s.clock)}
    steady -= {*s.keys, *s.poolings, *moving}
    factors = [ast.unparse(x) for inverted, x in _terms(parse(slope), ast.Mult) if not inverted]
    shared = [f"({x})" for x in factors if s.mentioned(x) and steady.issuperset(s.mentioned(x))]
    return " * ".join(shared) or None


def update_order(structure: Structure) -> list[list[str]]:
    """Groups of variables, each of which can advance once all that read it have.

    Those in a cycle advance together.
    """
    s, names = structure, list(structure.slopes)
    reads = np.array([np.isin(names, s.mentioned(s.slopes[name])) for name in names], ndmin=2)
    group = cycles(reads).tolist() if names else []
    readers: dict[int, list[int]] = {int(number): [] for number in group}
    for reader, read in np.argwhere(reads):
        if group[reader] != group[read]:
            readers[group[read]].append(int(group[reader]))
    members = {x: [name for name, own in zip(names, group, strict=True) if own == x] for x in group}
    sorter, order = graphlib.TopologicalSorter(readers), []
    sorter.prepare()
    while ready := sorter.get_ready():
        # Neighbours with the same gate and scope can share a loop.
        order += sorted(
            (members[x] for x in ready), key=lambda x: (s.gates.get(x[0], ""), s.scopes[x[0]])
        )
        sorter.done(*ready)
    return order
