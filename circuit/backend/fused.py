"""The fused layout: a whole run as one C++ program, which a compiler can vectorise.

Brian2 gives the scheme of integration and writes every expression as C++. The template
`fused_run.cpp` adds the loops, the delay rings and the input and output. This file and
`worker.py` are all that lean on the internals of Brian2's code generation.
"""

import ast
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import brian2 as b2
import jinja2
import numpy as np
from brian2.parsing.rendering import CPPNodeRenderer

from pwrl.circuit.backend.functions import DEFINITIONS, cpp_functions
from pwrl.circuit.backend.loops import Loop, Loops
from pwrl.circuit.backend.optimising import hoist
from pwrl.circuit.backend.structure import Structure
from pwrl.circuit.description.expressions import tree_of, words

_RENAMED = {"int": "int_", "abs": "fabs"}
_DEFINED_TWICE = (*DEFINITIONS, "exp", "log", "int_")  # C++ overloads the others by itself


@dataclass
class _Steady:
    """Shared numbers that use nothing `moving` are rounded once, and not in every step."""

    moving: set[str]
    places: dict[str, int] = field(default_factory=dict)  # by their code


def fused_source(given: Structure) -> str:
    s = hoist(given)
    stages = Loops(s, b2.euler(b2.Equations("dx/dt = slope : 1"))).stages
    moving = {*s.lines, *(target for loop in stages["stepping"] for target, _ in loop.lines)}
    steady = _Steady({*moving, *(x for x, source in s.aliases.items() if source in moving)})
    in_cpp = {
        stage: [
            (when, [_in_cpp(s, loop, steady) for loop in due])
            for when, due in groupby(loops, lambda loop: loop.when)
        ]
        for stage, loops in stages.items()
    }
    templates = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}
    template = jinja2.Environment(loader=templates, **options).get_template("fused_run.cpp")
    return template.render(
        array=lambda name: _array(s, name),
        functions=cpp_functions,
        given=given.lengths(),
        lengths=s.lengths(),
        lines={name: asdict(line) for name, line in s.lines.items()},
        logged=s.logged,
        scopes=s.scopes,
        sizes=s.sizes,
        stages=in_cpp,
        steady=list(steady.places),
        state=s.state,
        tables=s.tables,
        type_of=lambda x: "int32_t" if _is_whole(s, x) else "float" if x in s.narrow else "double",
    )


def _array(s: Structure, name: str) -> str:
    return f"_all_{s.aliases.get(name, name)}"


def _is_whole(s: Structure, name: str) -> bool:
    """What the noise is made from is held in integers, if it differs by subject."""
    return name in s.keys or (name == "pwrl_now" and bool(s.clock))


def _in_cpp(s: Structure, loop: Loop, steady: _Steady) -> dict[str, Any]:
    renderer = _Renderer(s, "float" if loop.is_narrow else "double", steady if loop.axes else None)
    within = [renderer.statement(*line) for line in loop.lines]
    before = [f"const double {name} = {code};" for code, name in renderer.shared.items()]
    return {"axes": loop.axes, "before": before, "within": within}


class _Renderer(CPPNodeRenderer):
    """Brian2's, for the template's arrays and in the precision `real`.

    With `steady`, what all units share is computed before the loop, in double precision.
    """

    def __init__(self, structure: Structure, real: str, steady: _Steady | None) -> None:
        super().__init__()
        self._structure, self._real, self._steady = structure, real, steady
        self.shared: dict[str, str] = {}

    def statement(self, target: str, expression: str) -> str:
        is_variable = target in self._structure.scopes
        place = self._element(target) if is_variable else f"const {self._real} {target}"
        return f"{place} = {self.render_node(tree_of(expression))};"

    def render_node(self, node: ast.expr) -> str:
        if not (self._steady and self._is_shared(node)):
            return super().render_node(node)
        code = _Renderer(self._structure, "double", None).render_node(node)
        if self._real == "float" and self._steady.moving.isdisjoint(words(ast.unparse(node))):
            return f"_steady[{self._steady.places.setdefault(code, len(self._steady.places))}]"
        name = self.shared.setdefault(code, f"_shared_{len(self.shared)}")
        return name if getattr(node, "id", "") == "pwrl_now" else f"({self._real}){name}"

    def render_BinOp(self, node: ast.BinOp) -> str:
        """A compiler could fuse a product and a sum itself, but not alike for every batch."""
        if self._real == "float" and isinstance(node.op, ast.Add | ast.Sub):
            sign = "-" * isinstance(node.op, ast.Sub)
            for product, other, signs in (
                (node.right, node.left, (sign, "")),
                (node.left, node.right, ("", sign)),
            ):
                if (
                    isinstance(product, ast.BinOp)
                    and isinstance(product.op, ast.Mult)
                    and not self._is_shared(product)
                ):
                    a, b, c = map(self.render_node, (product.left, product.right, other))
                    return f"_multiply_add({signs[0]}({a}), {b}, {signs[1]}({c}))"
        return super().render_BinOp(node)

    def render_Name(self, node: ast.Name) -> str:
        if node.id not in self._structure.scopes:
            return node.id
        cast = "" if _is_whole(self._structure, node.id) else f"({self._real})"
        return cast + self._element(node.id)

    def render_func(self, node: ast.Name) -> str:
        if node.id in self._structure.tables:
            return f"_read_{node.id}"
        name = _RENAMED.get(node.id, node.id)
        return f"narrow::{name}" if self._real == "float" and name in _DEFINED_TWICE else name

    def render_Constant(self, node: Any) -> str:
        value, limits = float(node.value), np.finfo(np.float32)
        if self._real == "double":
            return repr(value)
        # It must become neither 0 nor infinite, as such a number often guards a logarithm.
        return f"{value and min(max(value, float(limits.tiny)), float(limits.max))!r}f"

    def _is_shared(self, node: ast.expr) -> bool:
        names = (x.id for x in ast.walk(node) if isinstance(x, ast.Name))
        return isinstance(node, ast.Name | ast.BinOp | ast.Call) and not any(
            name.startswith("_") or self._structure.scopes.get(name) for name in names
        )

    def _element(self, name: str) -> str:
        s, scope = self._structure, self._structure.scopes[name]
        place = " + ".join(f"_{x} * {s.size(scope[n + 1 :])}" for n, x in enumerate(scope))
        return f"{_array(s, name)}[{place or 0}]"
