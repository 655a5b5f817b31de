"""The fused layout: a whole run in one code object, which a compiler can vectorise.

Brian2 discretises the equations and translates every statement as usual. The template
`fused_run.cpp` adds only the loops, the delay rings and the output. This file and `worker.py` are
all that lean on the internals of Brian2's C++ device.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

import brian2 as b2
from brian2.core.variables import Variables
from brian2.devices.cpp_standalone.codeobject import CPPStandaloneCodeObject
from brian2.groups.group import CodeRunner

from pwrl.circuit.backend.optimising import gate_of, hoist, update_order
from pwrl.circuit.backend.structure import Assignment, Structure
from pwrl.circuit.backend.wiring import Wiring, label
from pwrl.circuit.description.expressions import Scope, substitute

_JOINED = 12  # updates in one loop: enough to overlap their latencies, few enough to vectorise
_ACCUMULATE = {"total": ("0", "{0} + ({1})"), "least": ("1e300", "minimum({0}, {1})")}


class _FusedCodeObject(CPPStandaloneCodeObject):
    templater = CPPStandaloneCodeObject.templater.derive("pwrl.circuit.backend")


@dataclass
class _Loop:
    """Statements that run for each unit of a scope."""

    name: str
    axes: Scope
    when: str | None
    lines: list[str] = field(default_factory=list)


class FusedWiring(Wiring):
    def __init__(self, structure: Structure) -> None:
        structure = hoist(structure)
        # A trace is left alone while its gate is shut. A rate decays, so it has no such gate.
        self._gates = {
            name: Assignment(f"{name}__gate", gate)
            for name, slope in structure.slopes.items()
            if structure.sites[name].variable == "level" and (gate := gate_of(structure, slope))
        }
        structure.scopes |= {gate.target: () for gate in self._gates.values()}
        super().__init__(structure, b2.second)
        self.add_stores()
        self._loops: dict[str, list[_Loop]] = {"closing": [], "opening": [], "stepping": []}
        self._add_assignments("closing", structure.closing)
        self._add_assignments("opening", structure.opening)
        self._add_slopes()
        self._add_assignments("stepping", structure.stepping)
        self.network.add(self._runner())

    def _add(self, stage: str, axes: Scope, code: str, when: str | None, joins: bool) -> None:
        loops = self._loops[stage]
        if not (joins and loops and (loops[-1].axes, loops[-1].when) == (axes, when)):
            loops.append(_Loop(f"{stage}_{len(loops)}", axes, when))
        loops[-1].lines.append(code)

    def _add_poolings(self, stage: str, names: Iterable[str], when: str | None) -> None:
        """Compute poolings that do not depend on each other."""
        s = self.structure
        poolings = sorted(((name, s.poolings[name]) for name in names), key=lambda x: x[1].over)
        for name, pooling in poolings:
            clear = f"{name} = {_ACCUMULATE[pooling.operation][0]}"
            self._add(stage, s.scopes[name], self.spell(clear), when, joins=True)
        for number, (name, pooling) in enumerate(poolings):
            combined = _ACCUMULATE[pooling.operation][1].format(name, pooling.expression)
            self._add(stage, pooling.over, self.spell(f"{name} = {combined}"), when, number > 0)

    def _add_assignments(self, stage: str, assignments: Iterable[Assignment]) -> None:
        for assignment in assignments:
            target, when = assignment.target, assignment.when
            needed = list(self.structure.needed(assignment.expression))
            for name in needed:
                self._add_poolings(stage, [name], when)
            code = self.spell(f"{target} = {assignment.expression}")
            self._add(stage, self.structure.scopes[target], code, when, joins=not needed)

    def _add_slopes(self) -> None:
        s = self.structure
        waiting = list(
            dict.fromkeys(
                s.needed(" ".join([*s.slopes.values(), *(x.expression for x in s.preparing)]))
            )
        )
        while waiting:
            ready = [x for x in waiting if not {*s.needed(s.poolings[x].expression)} & {*waiting}]
            self._add_poolings("stepping", ready, None)
            waiting = [name for name in waiting if name not in ready]
        for x in (*self._gates.values(), *s.preparing):
            self._add(
                "stepping",
                s.scopes[x.target],
                self.spell(f"{x.target} = {x.expression}"),
                None,
                False,
            )
        for number, names in enumerate(update_order(s)):
            equations = "\n".join(f"d{label(x)}/dt = {self.spell(s.slopes[x])} : 1" for x in names)
            code = substitute(b2.euler(b2.Equations(equations)), {"dt": label("dt")})
            gate = self._gates.get(names[0]) if len(names) == 1 else None
            joins = number > 0 and len(self._loops["stepping"][-1].lines) < _JOINED
            self._add("stepping", s.scopes[names[0]], code, gate.target if gate else None, joins)

    def _runner(self) -> CodeRunner:
        s, device = self.structure, b2.get_device()
        indices = {scope: f"_{'_'.join(scope)}_unit" for scope in s.scopes.values() if scope}
        arrays = {
            name: device.get_array_name(group.variables[variable])
            for name, (group, variable) in self.homes.items()
        }
        runner = CodeRunner(
            self.stores[()],
            "fused_run",
            {x.name: "\n".join(x.lines) for loops in self._loops.values() for x in loops},
            clock=self.clock,
            name="pwrl_fused_run",
            codeobj_class=_FusedCodeObject,
            template_kwds={
                "loops": self._loops,
                "sizes": s.sizes,
                "indices": indices,
                "arrays": arrays,
                "lengths": {
                    x: s.size(scope) for x, scope in s.scopes.items() if x not in s.aliases
                },
                "lines": {name: asdict(line) for name, line in s.lines.items()},
                "state": s.state,
            },
        )
        runner.variables = Variables(runner)
        for index in indices.values():
            runner.variables.add_auxiliary_variable(index, dtype=int)
            runner.variables[index].unique = True  # the template's loops fix the order of writes
        for name, home in self.homes.items():
            runner.variables.add_reference(label(name), *home, indices.get(s.scopes[name], "0"))
        return runner
