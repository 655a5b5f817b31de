"""Order a structure's statements into the loops of the fused layout."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from pwrl.circuit.backend.optimising import update_order
from pwrl.circuit.backend.structure import Assignment, Structure
from pwrl.circuit.description.expressions import Scope, channels, substitute

_JOINED = 12  # updates in one loop: enough to overlap their latencies, few enough to vectorise
_UNROLLED = 2  # channels
_ACCUMULATE = {"total": ("0", "{0} + ({1})"), "least": ("pwrl_infinity", "minimum({0}, {1})")}

Statement = tuple[str, str]  # a variable, or a temporary one that begins with _, and its value


@dataclass
class Loop:
    """Assignments that run for each unit of a scope, unless the variable `when` is 0."""

    axes: Scope
    when: str | None
    is_narrow: bool  # whether it computes in single precision
    lines: list[Statement] = field(default_factory=list)


class Loops:
    """`scheme` is Brian2's code for a step of dx/dt = slope: `_x` is computed, and then stored."""

    def __init__(self, structure: Structure, scheme: str) -> None:
        self._structure = structure
        self._scheme = [line.split(" = ") for line in scheme.replace("_x", "next").splitlines()]
        self.stages: dict[str, list[Loop]] = {"closing": [], "opening": [], "stepping": []}
        self._add_assignments("closing", structure.closing)
        self._add_assignments("opening", structure.opening)
        self._add_slopes()
        self._add_assignments("stepping", structure.stepping)
        # A few channels go inside the loop over subjects, so that what they share is loaded once.
        for loop in self.stages["stepping"]:
            inner = channels(loop.axes)
            if (
                inner != loop.axes
                and structure.size(inner) <= _UNROLLED < structure.sizes["subject"]
            ):
                loop.axes = ("subject", *inner)

    def _add(
        self,
        stage: str,
        axes: Scope,
        targets: Sequence[str],
        lines: Sequence[Statement],
        when: str | None,
        joins: bool,
    ) -> None:
        loops = self.stages[stage]
        loop = Loop(axes, when, stage == "stepping" and self._structure.narrow.issuperset(targets))
        if not (joins and loops and replace(loops[-1], lines=[]) == loop):
            loops.append(loop)
        loops[-1].lines += lines

    def _assign(self, stage: str, axes: Scope, x: Assignment, joins: bool) -> None:
        self._add(stage, axes, [x.target], [(x.target, x.expression)], x.when, joins)

    def _add_poolings(self, stage: str, names: Iterable[str], when: str | None) -> None:
        """Compute poolings that do not depend on each other."""
        s = self._structure
        poolings = sorted(((name, s.poolings[name]) for name in names), key=lambda x: x[1].over)
        for name, pooling in poolings:
            empty = _ACCUMULATE[pooling.operation][0]
            self._assign(stage, s.scopes[name], Assignment(name, empty, when), joins=True)
        for number, (name, pooling) in enumerate(poolings):
            combined = _ACCUMULATE[pooling.operation][1].format(name, pooling.expression)
            self._assign(stage, pooling.over, Assignment(name, combined, when), joins=number > 0)

    def _add_assignments(self, stage: str, assignments: Iterable[Assignment]) -> None:
        for x in assignments:
            needed = list(self._structure.needed(x.expression))
            for name in needed:
                self._add_poolings(stage, [name], x.when)
            self._assign(stage, self._structure.scopes[x.target], x, joins=not needed)

    def _add_slopes(self) -> None:
        s = self._structure
        expressions = [*s.slopes.values(), *(x.expression for x in s.preparing)]
        waiting = list(dict.fromkeys(s.needed(" ".join(expressions))))
        while waiting:
            ready = [x for x in waiting if not {*s.needed(s.poolings[x].expression)} & {*waiting}]
            self._add_poolings("stepping", ready, None)
            waiting = [name for name in waiting if name not in ready]
        for number, x in enumerate(s.preparing):
            self._assign("stepping", s.scopes[x.target], x, joins=number > 0)
        for number, names in enumerate(update_order(s)):
            slopes = {x: s.slopes[x] for x in names}
            if len(names) > 1:  # they advance together, so no one can be skipped
                slopes |= {x: f"where({s.gates[x]}, {slopes[x]}, 0)" for x in {*names} & {*s.gates}}
            lines = [
                _spelled(line, name, slope)
                for line in self._scheme
                for name, slope in slopes.items()
            ]
            gate = s.gates.get(names[0]) if len(names) == 1 else None
            joins = number > 0 and len(self.stages["stepping"][-1].lines) < 2 * _JOINED
            self._add("stepping", s.scopes[names[0]], names, lines, gate, joins)


def _spelled(line: Sequence[str], name: str, slope: str) -> Statement:
    """A line of the scheme for one variable, whose slope is per step."""
    meanings = {"x": name, "next": f"_next_{name}", "slope": f"({slope})", "dt": "1"}
    return substitute(line[0], meanings), substitute(line[1].replace("dt*", ""), meanings)
