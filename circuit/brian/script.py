"""One Python file that runs a circuit in Brian2, and needs nothing of pwrl."""

import textwrap
from collections.abc import Iterator, Mapping

import numpy as np

from pwrl.circuit.brian import frame
from pwrl.circuit.brian.in_numpy import InNumpy
from pwrl.circuit.brian.model import Group, Link, Model
from pwrl.circuit.brian.numbers import Numbers
from pwrl.circuit.brian.quantities import Quantities
from pwrl.circuit.brian.rules import Rules
from pwrl.circuit.brian.text import WIDTH, assignment, comment, heading, number, shape_of, wrapped
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.expressions import words
from pwrl.circuit.description.influence import sources
from pwrl.circuit.description.parts import (
    Check,
    Phase,
    Plasticity,
    Population,
    Projection,
    Readout,
    Trace,
)
from pwrl.errors import InputError


class Script:
    """For one subject, with their own values of the parameters in `drawn`.

    Those have their axes in the order of storage. The `inputs` have theirs, after one of trials, as
    the parts list them.
    """

    def __init__(
        self,
        description: Description,
        drawn: Mapping[str, np.ndarray],
        inputs: Mapping[str, np.ndarray],
        n_trials: int,
    ) -> None:
        self._d, self._n_trials = _without_watchers(description), n_trials
        self._q = Quantities(self._d)
        self._model = Model(self._q)
        for given in self._model.given.values():
            if not {"x", "xi"}.isdisjoint(words(self._q.written_out(given.expression))):
                raise InputError(
                    f"A script cannot pool or round the `x` or `xi` of {given.target!r}. Do that "
                    "in a second population, or use pwrl.build_network."
                )
        self._rules = Rules(self._model)
        self._numbers = Numbers(self._model, self._rules.used, drawn, inputs)

    def text(self, title: str, seed: int) -> str:
        body = [
            *heading("Parameters, with their units and sources"),
            *self._numbers.parameters(),
            *heading("Populations"),
            *self._groups(),
            *heading("Projections"),
            *self._links(),
            *heading("Trials"),
            f"n_trials = {self._n_trials}",
            *self._numbers.trials(),
            *("", "", *self._rules.lines, "", ""),
            *self._running(),
        ]
        return frame.around("\n".join(body), title, self._numbers.sizes, self._d.dt, seed)

    def _object(self, group: Group, opening: str, closing: str = "") -> Iterator[str]:
        lines, given = group.equations, group.given.items()
        units = {x: y.unit.declared for x, y in given if not self._model.is_one_number(y)}
        told = ", ".join(f"{x}={1 if y == '1' else repr(y)}" for x, y in units.items())
        closing = f" + told({told})" * bool(told) + f"{closing})"
        one = f'{group.name} = {opening}, "{lines[0]}"{closing}'
        if len(lines) == 1 and len(one) <= WIDTH:
            yield one
            return
        *first, last = (x for line in lines for x in wrapped(line, 1))
        yield from (f'{group.name} = {opening}, """', *first)
        is_short = len(last + closing) + 3 <= WIDTH
        yield from [f'{last}"""{closing}'] if is_short else (last, *wrapped(f'"""{closing}', 1))

    def _groups(self) -> Iterator[str]:
        q, groups = self._q, self._model.groups
        for name, group in groups.items():
            size = int(np.prod([q.scopes.sizes[x] for x in q.channels(name)]))
            # Brian2's own "euler" refuses noise whose size depends on the state.
            method = "euler_maruyama" if "xi_drive" in " ".join(group.lines) else '"euler"'
            yield from _remark(self._d.named[name].note) if name in self._d.all(Trace) else ()
            closing = f', method={method}, name="{group.name}"'
            yield from self._object(group, f"NeuronGroup({size}", closing)
        shapes = (f"{x.name}: {shape_of(q.channels(name))}" for name, x in groups.items())
        yield from wrapped(f"channels = {{{', '.join(shapes)}}}")

    def _links(self) -> Iterator[str]:
        q, links = self._q, {x.projection.name: x for x in self._model.links}
        for projection in self._d.all(Projection).values():
            yield from _remark(projection.note)
            if q.has_axon(projection):
                delay = f"{number(projection.delay or 0)} * ms" + " - dt / 2" * (
                    projection.name in q.centred
                )
                yield f"{q.sender(projection)} = axon({q.name(projection.source)}, {delay})"
            if link := links.get(projection.name):
                yield from self._object(
                    link, f"Synapses({q.sender(projection)}, {link.target.name}"
                )
                yield from self._connection(link)
        if others := [x.replace("->", " to ") for x in self._d.all(Projection) if x not in links]:
            yield from _remark(
                f"These are no plain sums, so `trials` computes them: {', '.join(others)}."
            )

    def _connection(self, link: Link) -> Iterator[str]:
        q, name, pattern = self._q, link.name, link.projection.pattern
        source, target = (
            {*q.channels(x)} for x in (link.projection.source, link.projection.target)
        )
        if not isinstance(pattern, str):
            if source.intersection(
                q.scopes.factors(q.scopes.description.named[link.projection.name])
            ):
                raise InputError(
                    f"For a script, put the factors of the {link.projection} into its matrix."
                )
            yield f"{name}.connect()"
            yield from assignment(
                f"{name}.matrix",
                f"np.array({np.array(pattern).tolist()})[{name}.j[:], {name}.i[:]]",
            )
        elif pattern == "pooled" or not source:
            yield f"{name}.connect()"
        elif source == target:
            yield f'{name}.connect(j="i")' if pattern == "matched" else f'{name}.connect("i != j")'
        else:
            sizes, whole = (
                [n if x in own else 1 for x, n in self._numbers.sizes.items()]
                for own in (source, target)
            )
            pre = np.broadcast_to(np.arange(np.prod(sizes)).reshape(sizes), whole).ravel()
            yield from wrapped(f"{name}.connect(i={pre.tolist()}, j=np.arange({pre.size}))")

    def _running(self) -> Iterator[str]:
        q, d = self._q, self._d
        yield "def experiment():"
        if d.warm_up:
            zeros = f"[np.zeros_like(y[0])] * {d.warm_up}"
            yield f"    nothing = {{x: {zeros} for x, y in TRIALS.items()}}"
            yield f"    yield from trials(nothing, {d.warm_up}, warming_up=1)"
        yield from ("    yield from trials(TRIALS, n_trials)", "    yield network.stop()", "", "")
        names = ", ".join(map(q.name, d.all(Population)))
        yield from wrapped(f'monitors = [StateMonitor(x, "rate", True) for x in [{names}]]')
        yield 'advance = NetworkOperation(partial(next, experiment()), when="start", order=-1)'
        yield "network, results = Network(collect(), monitors), []"
        given = self._model.given.items()
        if told := [
            x for x, y in given if y.kind == "constant" and not self._model.is_one_number(y)
        ]:
            yield from wrapped(f"tell({', '.join(f'{x}={x}' for x in told)})")
        for part in (x for x in d.all(Population).values() if x.start):
            group = self._model.groups[part.name]
            state = "x" if "x" in group.units else "rate"
            start = InNumpy(q).term(str(part.start)).text(group.units[state])
            if q.scopes.of.get(str(part.start)):
                start = f"({start} * np.ones(channels[{group.name}])).ravel()"
            yield f"{group.name}.{state} = {start}"
        longest = d.warm_up * d.warm_up_steps + self._n_trials * d.trial_steps + 1
        yield f'network.run({longest} * dt, report="text")  # or until the last trial has ended'


def _without_watchers(d: Description) -> Description:
    """A script makes no checks, so it leaves out the traces that only those read."""
    wanted = [
        x for x, y in d.named.items() if isinstance(y, Population | Readout | Plasticity | Phase)
    ]
    read = sources(d, wanted, bool)
    checked = sources(d, d.all(Check), bool)
    return d.remove(x for x in d.all(Trace) if x in checked - read)


def _remark(note: str | None) -> list[str]:
    return [f"# {x}" for x in textwrap.wrap(comment(note)[4:], WIDTH - 2)]
