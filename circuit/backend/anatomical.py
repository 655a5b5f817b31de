"""The anatomical layout: a NeuronGroup for each population, and Synapses between them."""

from collections.abc import Iterable, Iterator
from itertools import count, groupby, product
from typing import Any

import brian2 as b2
import numpy as np

from pwrl.circuit.backend.structure import Anatomy, Assignment, Line, Pathway, Quantity, Structure
from pwrl.circuit.backend.wiring import Wiring, label
from pwrl.circuit.description.expressions import Scope, channels, join, substitute

Statement = tuple[Scope, str]


class AnatomicalWiring(Wiring):
    """`tick` is the period at which the assignments of moments are tried."""

    def __init__(self, structure: Structure, step: b2.Quantity, tick: b2.Quantity) -> None:
        super().__init__(structure, step)
        self.tick_clock = b2.Clock(tick, name="pwrl_tick_clock")
        self._order = count()
        assert structure.anatomy
        self._add_dynamics(structure.anatomy)
        self._run(self._statements(structure.closing), self.tick_clock, "start")
        self._log_order, _ = next(self._order), next(self._order)
        self._run(self._statements(structure.opening), self.tick_clock, "start")
        self._sample_order = next(self._order)
        self._run(self._statements(structure.stepping), self.clock, "after_groups")

    def add_monitor(self, name: str, period: b2.Quantity) -> b2.StateMonitor:
        """Sample a variable through time."""
        monitor = b2.StateMonitor(
            *self.homes[name],
            record=np.arange(self.structure.size(self.structure.scopes[name])),
            clock=b2.Clock(period, name=f"pwrl_clock_{name}"),
            order=self._sample_order,
            name=f"pwrl_monitor_{name}",
            codeobj_class=self.options["codeobj_class"],
        )
        self.network.add(monitor)
        return monitor

    def add_log(self, event: str, condition: str, names: list[str]) -> b2.EventMonitor:
        """Sample some variables of one scope at each tick at which a condition holds for a unit."""
        s, scope = self.structure, self.structure.scopes[names[0]]
        group = b2.NeuronGroup(
            s.size(scope),
            "",
            events={event: substitute(condition, {x: label(x) for x in s.mentioned(condition)})},
            clock=self.tick_clock,
            name="_".join(("pwrl", event, *scope)),
            **self.options,
        )
        self.link(group, s.positions(scope), " ".join([condition, *names]))
        group.set_event_schedule(event, "start", self._log_order)
        log = b2.EventMonitor(
            group,
            event,
            list(map(label, names)),
            when="start",
            order=self._log_order + 1,
            name=f"{group.name}_log",
            codeobj_class=self.options["codeobj_class"],
        )
        self.network.add(group, log)
        return log

    def add_inlet(self, population: str) -> b2.NeuronGroup:
        """A new group whose `external` adds to a population's drive."""
        target, number = self.network[population], next(self._order)
        inlet = self.add_group(
            f"{population}_inlet_{number}", self.structure.scopes[population], ["external : 1"]
        )
        inlet.order = -3  # so that what is summed into it arrives before it is passed on
        inlet.variables.add_reference("inlets", target)
        inlet.run_regularly("inlets = 0", when="before_groups")
        inlet.run_regularly("inlets += external", when="groups", order=-2)
        return inlet

    def _add_dynamics(self, anatomy: Anatomy) -> None:
        s = self.structure
        for nucleus in anatomy.nuclei:
            group = self.add_group(nucleus.name, s.scopes[nucleus.name], nucleus.equations)
            self.homes |= {name: (group, x.text) for name, x in nucleus.homes.items()}
            self.in_hz |= {name for name, x in nucleus.homes.items() if any(x.powers)}
        for name, line in s.lines.items():
            self._add_axons(name, line)
        for place in dict.fromkeys(anatomy.plastic.values()):
            self._add_plastic_synapses(
                *place, [x for x, y in anatomy.plastic.items() if y == place]
            )
        self.add_stores()
        pathways = [(*self._connect(x), x.given) for x in anatomy.pathways]

        # Links come last, as Synapses would inherit those of the groups that they connect.
        step = {"pwrl_dt": Quantity("dt", (1, 0))}
        nuclei = [
            (self.network[x.name], s.positions(s.scopes[x.name]), x.given | step)
            for x in anatomy.nuclei
        ]
        for owner in (*pathways, *nuclei):
            self.give(*owner)
        self._run(
            self._statements([Assignment("pwrl_head", "pwrl_head + 1")]),
            self.clock,
            "before_groups",
        )
        for name, line in s.lines.items():
            self._add_line(name, line)
        self._run(self._statements(anatomy.snapshots), self.clock, "before_groups")
        # A rate is taken anew once the rules have set what it depends on.
        for updater in filter(None, (group.subexpression_updater for group, *_ in nuclei)):
            updater.when, updater.order = "before_groups", next(self._order)

    def _add_axons(self, name: str, line: Line) -> None:
        unit = "Hz" if line.source in self.in_hz else "1"
        group_name = name.removesuffix("__out").replace("__", "_axons_to_")
        group_name += "_axons" * ("_axons_to_" not in group_name)
        self.homes[name] = (
            self.add_group(group_name, self.structure.scopes[name], [f"rate : {unit}"]),
            "rate",
        )
        self.in_hz |= {name} if unit == "Hz" else set()

    def _add_plastic_synapses(
        self, name: str, source: str, target: str, weights: list[str]
    ) -> None:
        s = self.structure
        positions = s.positions(s.scopes[weights[0]])
        pres, posts = (s.units(s.scopes[end], positions) for end in (source, target))
        ends, lines = (self.network[source], self.network[target]), (f"{x} : 1" for x in weights)
        synapses = self.add_synapses(name, ends, lines, pres, posts)
        self.homes |= {x: (synapses, x) for x in weights}

    def _connect(self, pathway: Pathway) -> tuple[b2.Synapses, dict[str, Any]]:
        """Also return where each synapse lies. If it pools, that is where its source does."""
        s = self.structure
        source, target = s.scopes[pathway.source], s.scopes[pathway.target]
        pooled = {} if pathway.pattern == "matched" else {x: f"from_{x}" for x in channels(source)}
        post = s.positions(join((*target, *pooled.values())))
        if pathway.pattern == "others":
            differs = np.any([post[x] != post[y] for x, y in pooled.items()], 0)
            post = {axis: x[differs] for axis, x in post.items()}
        pre = post | {x: post[y] for x, y in pooled.items()}
        ends = (self.homes[pathway.source][0], self.network[pathway.target])
        units = (s.units(source, pre), s.units(target, post))
        synapses = self.add_synapses(pathway.name, ends, pathway.equations, *units)
        return synapses, post if pathway.pattern == "matrix" else pre

    def _add_line(self, name: str, line: Line) -> None:
        """Brian2 cannot delay a summed variable, so the axons write to a ring and read from it."""
        scope, axons = self.structure.scopes[name], self.homes[name][0]
        for end in ("writing", "older", "newer"):
            axons.variables.add_array(f"{end}_at", len(axons), dtype=np.int32)
            axons.variables[f"{end}_at"].unique = True  # spares a warning about write order
            axons.variables.add_reference(end, *self.homes[line.ring], f"{end}_at")
        names = ("pwrl_head", line.size, line.steps, line.ahead, line.source)
        head, size, steps, ahead, source = (
            self.link(axons, self.structure.positions(scope), x) for x in names
        )
        back = f"maximum({steps}, 1)"
        places = f"""
            writing_at = int(pwrl_modulo({head}, {size})) * N + i
            older_at = int(pwrl_modulo({head} - {back}, {size})) * N + i
            newer_at = int(pwrl_modulo({head} - {back} + 1, {size})) * N + i"""
        reading = f"""
            share = {back} - {steps} + {ahead}
            rate = ((1 - share) * older + share * newer){" * Hz" * (name in self.in_hz)}"""
        for code in (places, f"writing = {source}", reading):
            self._schedule(axons, code, self.clock, "before_groups")

    def _unroll(self, name: str) -> Iterator[Statement]:
        """A pooling as a statement for each term; one long expression would defeat the parser."""
        s, pooling, scope = (
            self.structure,
            self.structure.poolings[name],
            self.structure.scopes[name],
        )
        axes = [axis for axis in pooling.over if axis not in scope]
        combine = "{} + ({})" if pooling.operation == "total" else "minimum({}, {})"
        for number, at in enumerate(product(*(range(s.sizes[axis]) for axis in axes))):
            fixed = dict(zip(axes, at, strict=True))
            term = self.link(self.stores[scope], s.positions(scope) | fixed, pooling.expression)
            yield scope, f"{label(name)} = {combine.format(label(name), term) if number else term}"

    def _statements(self, assignments: Iterable[Assignment]) -> Iterator[Statement]:
        for assignment in assignments:
            target, value = assignment.target, assignment.expression
            for name in self.structure.needed(value):
                yield from self._unroll(name)
            if assignment.when:
                value = f"where({assignment.when}, {value}, {target})"
            scope = self.structure.scopes[target]
            store, positions = self.stores[scope], self.structure.positions(scope)
            self.link(store, positions, target)
            unit = " * Hz" * (target in self.in_hz)
            yield scope, f"{label(target)} = ({self.link(store, positions, value)}){unit}"

    def _run(self, statements: Iterable[Statement], clock: b2.Clock, slot: str) -> None:
        """Neighbours of one scope share a code object, unless they reach across its units."""

        def kind(statement: Statement) -> tuple[Scope, bool]:
            return statement[0], statement[1].startswith((label("total__"), label("least__")))

        for (scope, _), block in groupby(statements, kind):
            self._schedule(self.stores[scope], "\n".join(x for _, x in block), clock, slot)

    def _schedule(self, group: b2.Group, code: str, clock: b2.Clock, slot: str) -> None:
        order = next(self._order)
        group.run_regularly(code, clock=clock, when=slot, order=order, name=f"pwrl_rules_{order}")


def wire_in_real_time(structure: Structure, values: dict[str, np.ndarray]) -> AnatomicalWiring:
    """The anatomical network with its values set, ready for `network.run`."""
    step = values["dt"].item() * b2.ms
    # Brian2's C++ scheduler holds two clocks simultaneous only within 1e-14 s, which rounding
    # exceeds after a minute. Ticks that come a hair early always precede their time step.
    tick = values["pwrl_tick_steps"].item() * step * (1 - 1e-14)
    wiring = AnatomicalWiring(structure, step, tick)
    wiring.assign(values)
    return wiring
