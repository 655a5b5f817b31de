"""Turn a structure's stored values and rules into Brian2 objects; a layout adds the dynamics."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import brian2 as b2
import numpy as np

from pwrl.circuit.description import PAIR, Lookup, Moment, Scope, Stored, Structure, substitute
from pwrl.circuit.pooling import Pooling, extract_poolings

CLOCKS = {
    Moment.CLOSE: "trial",
    Moment.SAMPLE: "sample",
    Moment.OPEN: "trial",
    Moment.TICK: "tick",
    Moment.CHOICE: "choice",
}
_ORDERS_PER_MOMENT = 1000


def _function(name: str, numpy: Any, arguments: str, cpp: str, cython: str) -> b2.Function:
    function = b2.Function(numpy, arg_units=[1] * len(arguments), return_unit=1)
    signature = f"double {name}({', '.join(f'double {x}' for x in arguments)})"
    function.implementations.add_implementation("numpy", numpy)
    function.implementations.add_implementation(
        "cpp", f"static inline {signature} {{ return {cpp}; }}", name=name
    )
    function.implementations.add_implementation(
        "cython", f"cdef {signature}:\n    return {cython}", name=name
    )
    return function


def _functions() -> dict[str, b2.Function]:
    # Brian2's `clip` would need an infinite bound, which -ffast-math leaves undefined.
    return {
        "rectify": _function(
            "rectify", lambda x: np.maximum(x, 0), "x", "x > 0 ? x : 0", "max(x, 0)"
        ),
        "minimum": _function(
            "minimum", lambda x, y: np.minimum(x, y), "xy", "x < y ? x : y", "min(x, y)"
        ),
        "maximum": _function(
            "maximum", lambda x, y: np.maximum(x, y), "xy", "x > y ? x : y", "max(x, y)"
        ),
    }


class Wiring:
    """The Brian2 objects of one structure, and where each variable lives among them."""

    def __init__(self, structure: Structure, step: b2.Quantity, periods: dict[str, int]) -> None:
        self.structure, self.step = structure, step
        self.network = b2.Network(name="network")
        self.homes: dict[str, tuple[b2.Group, str]] = {}
        self.clocks = {
            name: b2.Clock(periods[f"{name}_steps"] * step, name=f"{name}_clock")
            for name in dict.fromkeys(CLOCKS.values())
        }
        self.tables = {
            name: b2.TimedArray(np.zeros(shape), dt=step, name=name)
            for name, shape in structure.tables.items()
        }
        # Cython would take minutes to compile this many small objects.
        is_runtime = isinstance(b2.get_device(), b2.devices.RuntimeDevice)
        self.options = {
            "namespace": _functions() | self.tables,
            "codeobj_class": b2.NumpyCodeObject if is_runtime else None,
        }
        self._stores: dict[Scope, b2.Group] = {}
        self._scopes = {name: variable.scope for name, variable in structure.variables.items()}

    def add_group(self, name: str, scope: Scope, model: str, clock: b2.Clock) -> b2.NeuronGroup:
        size = self.structure.size(scope)
        group = b2.NeuronGroup(size, model, method="euler", clock=clock, name=name, **self.options)
        self.network.add(group)
        return group

    def add_synapses(
        self,
        name: str,
        source: str,
        target: str,
        model: str,
        pres: np.ndarray,
        posts: np.ndarray,
        clock: b2.Clock,
    ) -> b2.Synapses:
        pre, post = (self.homes[end][0] for end in (source, target))
        synapses = b2.Synapses(pre, post, model, clock=clock, name=name, **self.options)
        synapses.connect(i=pres, j=posts)
        self.network.add(synapses)
        return synapses

    def add_stores(self) -> None:
        """House the stored values by scope. Those of a state and an action are synapses."""
        declarations: dict[Scope, dict[str, str]] = {}
        for name, variable in self.structure.variables.items():
            if isinstance(variable, Stored):
                unit = {"duration": "second", "index": "integer"}.get(variable.kind, "1")
                line = f"{name} : {unit}{'' if variable.scope else ' (shared)'}"
                declarations.setdefault(variable.scope, {})[name] = line
        for scope, lines in declarations.items():
            model, clock = "\n".join(lines.values()), self.clocks["trial"]
            if scope == PAIR:
                target = "direct" if "direct" in self.homes else "striatum"
                pres, posts = (
                    self.structure.units(PAIR, self._scopes[x]) for x in ("belief", target)
                )
                store = self.add_synapses(
                    "corticostriatal", "belief", target, model, pres, posts, clock
                )
            else:
                store = self.add_group(
                    f"per_{scope[0]}" if scope else "protocol", scope, model, clock
                )
            self._stores[scope] = store
            self.homes |= {name: (store, name) for name in lines}

    def add_rules(self) -> None:
        for number, (moment, scope, lines) in enumerate(self._blocks()):
            self._stores[scope].run_regularly(
                "\n".join(lines),
                clock=self.clocks[CLOCKS[moment]],
                order=moment * _ORDERS_PER_MOMENT + number,
                name=f"{moment.name.lower()}_rules_{number}",
            )

    def add_monitors(self) -> dict[str, tuple[b2.StateMonitor, str]]:
        """Record the whole state on the sample clock."""
        residents: dict[str, dict[str, str]] = {}
        for name in self.structure.state:
            group, variable = self.homes[name]
            residents.setdefault(group.name, {})[name] = variable
        recorders: dict[str, tuple[b2.StateMonitor, str]] = {}
        for group_name, variables in residents.items():
            monitor = b2.StateMonitor(
                self.network[group_name],
                list(variables.values()),
                record=np.arange(self.structure.size(self._scopes[next(iter(variables))])),
                clock=self.clocks["sample"],
                order=Moment.SAMPLE * _ORDERS_PER_MOMENT,
                name=f"{group_name}_monitor",
                codeobj_class=self.options["codeobj_class"],
            )
            self.network.add(monitor)
            recorders |= {name: (monitor, variable) for name, variable in variables.items()}
        return recorders

    def assign(self, values: dict[str, np.ndarray]) -> None:
        """Set variables and tables; durations are in ms."""
        for name, value in values.items():
            if name in self.tables:
                self.tables[name].values[:] = value
            else:
                group, variable = self.homes[name]
                is_duration = self.structure.variables[name] == Stored((), "duration")
                group.variables[variable].set_value(value / 1000 if is_duration else value)

    def link(
        self,
        group: b2.Group,
        scope: Scope,
        expression: str,
        units: np.ndarray | None = None,
        **fixed: int,
    ) -> str:
        """Give a group the variables that an expression names; return it with their aliases.

        The group has the given `units` of `scope`, by default all in order. `fixed` picks a
        position on an axis, in place of the reading unit's own.
        """
        aliases = {}
        for name in self.structure.mentioned(expression):
            variable = self.structure.variables[name]
            picked = {axis: fixed[axis] for axis in variable.scope if axis in fixed}
            if isinstance(variable, Lookup):
                source, index = variable.source, variable.index
                group.variables[index].unique = True  # spares Brian2's warning about write order
            else:
                source, index = name, self._index(group, scope, variable.scope, units, picked)
            aliases[name] = name + _suffix(picked)
            group.variables.add_reference(aliases[name], *self.homes[source], index)
        return substitute(expression, aliases)

    def unroll(self, group: b2.Group, scope: Scope, pooling: Pooling) -> str:
        """Write a pooling out term by term, as Brian2 has no minimum over units."""
        axes = [axis for axis in pooling.over if axis not in pooling.scope]
        terms = [
            self.link(group, scope, pooling.expression, None, **dict(zip(axes, at, strict=True)))
            for at in product(*(range(self.structure.sizes[axis]) for axis in axes))
        ]
        return _tree(terms, "({} + {})" if pooling.operation == "total" else "minimum({}, {})")

    def _index(
        self,
        group: b2.Group,
        reader: Scope,
        source: Scope,
        units: np.ndarray | None,
        picked: dict[str, int],
    ) -> str:
        if not source:
            return "0"
        if source == reader and units is None and not picked:
            return "_idx"
        name = f"_{'_'.join(source)}{_suffix(picked)}_index"
        if name not in group.variables:
            index = self.structure.units(reader, source, **picked)
            index = index if units is None else index[units]
            group.variables.add_array(
                name, len(index), values=index, dtype=np.int32, constant=True, read_only=True
            )
        return name

    def _statements(self) -> Iterator[tuple[Moment, Scope, str, bool]]:
        """Each assignment, and whether it touches other units of a group."""
        for rule in sorted(self.structure.rules, key=lambda rule: rule.moment):
            scope = self._scopes[rule.target]
            expression, poolings = extract_poolings(self.structure, rule.expression, scope)
            store = self._stores[scope]
            line = self.link(store, scope, f"{rule.target} = {expression}")
            for pooling in poolings:
                pool = self._stores[pooling.scope]
                terms = self.unroll(pool, pooling.scope, pooling)
                if pooling.scope == scope:
                    line = substitute(line, {pooling.name: f"({terms})"})
                    continue
                if pooling.name not in pool.variables:
                    pool.variables.add_array(pooling.name, len(pool), dtype=float)
                index = self._index(store, scope, pooling.scope, None, {})
                store.variables.add_reference(pooling.name, pool, index=index)
                yield rule.moment, pooling.scope, f"{pooling.name} = {terms}", False
            mentioned = self.structure.mentioned(line)
            looks_up = any(isinstance(self.structure.variables[x], Lookup) for x in mentioned)
            yield rule.moment, scope, line, looks_up

    def _blocks(self) -> list[tuple[Moment, Scope, list[str]]]:
        """Join neighbouring assignments into one code object, which shortens compilation."""
        blocks: list[tuple[Moment, Scope, list[str]]] = []
        for moment, scope, line, starts_anew in self._statements():
            if starts_anew or not blocks or blocks[-1][:2] != (moment, scope):
                blocks.append((moment, scope, []))
            blocks[-1][2].append(line)
        return blocks


def _suffix(picked: dict[str, int]) -> str:
    return "".join(f"_{axis}{position}" for axis, position in picked.items())


def _tree(terms: list[str], join: str) -> str:
    """Combine terms pairwise, which keeps the nesting shallow enough for any parser."""
    if len(terms) == 1:
        return f"({terms[0]})"
    half = len(terms) // 2
    return join.format(_tree(terms[:half], join), _tree(terms[half:], join))
