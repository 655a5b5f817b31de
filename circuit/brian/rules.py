"""The loop over trials of a script: what is done by rule, between the network's time steps."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from pwrl.circuit.brian.in_numpy import InNumpy
from pwrl.circuit.brian.model import Model
from pwrl.circuit.brian.spelling import MS, PLAIN, Unit, named
from pwrl.circuit.brian.text import assignment, comment, shape_of, wrapped
from pwrl.circuit.description.description import in_order
from pwrl.circuit.description.expressions import channels, variables, words
from pwrl.circuit.description.influence import sources
from pwrl.circuit.description.internal import Outcome, Shortcut, WhiteNoise
from pwrl.circuit.description.parts import (
    Define,
    Input,
    Latch,
    Phase,
    Plasticity,
    Population,
    Projection,
    Readout,
    Trace,
)
from pwrl.circuit.description.scopes import formula

_AT_ONCE = ("start", "each phase")


class Rules:
    """`used` has the names of the circuit that its `lines` need."""

    def __init__(self, model: Model) -> None:
        self._q, self._d, self._given = model.q, model.q.d, model.given
        self._reported = [*self._d.all(Readout), *self._d.all(Plasticity)]
        self.used = set(self._reported)
        known: set[str] | None = None
        # Only what an equation or a result depends on is written, and each pass can find more.
        while known != self.used:
            known = set(self.used)
            needed = [x for x in self._d.parts if getattr(x, "name", "") in known]
            self._inputs = [x for x in needed if isinstance(x, Input)]
            held = [x for x in needed if isinstance(x, Latch | Plasticity)]
            self._held = in_order(held, self._d.phase_steps)
            self._gates = [x for x in self._d.phase_steps if f"{x}_on" in known]
            self._has_onsets = (
                any(f"{x}_onset" in known for x in self._d.phase_steps) or "time" in known
            )
            self.lines = list(self._function())

    def _compute(
        self, target: str, expression: str, unit: Unit, depth: int, lines: list[str]
    ) -> str:
        """An expression's text. The definitions that it needs go into `lines`."""
        numpy = InNumpy(self._q, target)
        text = numpy.term(expression, unit).text(unit)
        self.used |= numpy.used
        for name, term in numpy.definitions.items():
            own = assignment(name, term.text(term.unit or PLAIN), depth)
            lines += own if "\n".join(own) not in "\n".join(lines) else ()
        return text

    def _function(self) -> Iterator[str]:
        q, d = self._q, self._d
        yield "def trials(inputs, n_trials, warming_up=0):"
        yield '    """It sets what the network is told, and yields to let one time step pass."""'
        yield from self._starts()
        yield "    for trial in range(n_trials):"
        yield "        time, duration = 0 * ms, dict(PHASES)"
        if d.warm_up and d.rest:
            yield "        if warming_up:"
            yield f"            duration[{d.phases[0]!r}] = {d.warm_up_steps} * dt"
        yield "        for monitor in monitors:"
        yield "            monitor.resize(0)  # to hold only the latest trial"
        for part in (x for x in self._inputs if x.at in _AT_ONCE and not x.every):
            yield f"        {q.name(part.name)} = inputs[{part.name!r}][trial]"
        for trace in (x for x in d.all(Trace).values() if not x.lasting):
            yield f"        {q.name(q.home(trace.name))}.{q.name(trace.name)} = 0"
        for name in (x for x in d.all(Outcome) if x in self.used):
            yield f"        {q.name(name)} = {named('0').text(q.unit(name))}"
        phases = f"{d.phases[:1]} if warming_up else " * bool(d.warm_up) + str(d.phases)
        yield from wrapped(
            f"for phase in ({phases}):" if d.warm_up else f"for phase in {phases}:", 2
        )
        yield from self._phase()
        yield from self._steps()
        for part in (x for x in self._inputs if x.at == "end"):
            yield f"        {q.name(part.name)} = inputs[{part.name!r}][trial]"
        yield from self._latches((x for x in self._held if getattr(x, "at", "end") == "end"), 2)
        if self._reported:
            plain = {x: named(q.name(x), q.unit(x)).text(PLAIN) for x in self._reported}
            entries = ", ".join(f"{name!r}: {text}" for name, text in plain.items())
            yield from ["        if not warming_up:"] * bool(d.warm_up)
            yield from wrapped(f"results.append({{{entries}}})", 2 + bool(d.warm_up))

    def _starts(self) -> Iterator[str]:
        """The first values of all that can be read before it is set."""
        q = self._q
        by_start: dict[str, list[str]] = {}
        for part in (*self._held, *(x for x in self._inputs if x.at not in _AT_ONCE or x.every)):
            start, unit = getattr(part, "start", 0), q.unit(part.name)
            text, axes = self._compute("", str(start), unit, 1, []), q.channels(part.name)
            if axes:
                text = f"{text} * np.ones({shape_of(axes)})".replace(
                    "0.0 * np.ones", "np.zeros", not start
                )
            by_start.setdefault(text, []).append(q.name(part.name))
        for text, names in by_start.items():
            for first in range(0, len(names), 4):
                yield f"    {' = '.join(names[first : first + 4])} = {text}"

    def _phase(self) -> Iterator[str]:
        q, d = self._q, self._d
        for phase in (x for x in d.all(Phase).values() if x.lasts):
            lines: list[str] = []
            length = self._compute("", phase.lasts or "", MS, 4, lines)
            steps = f"max(np.floor(np.max({length}) / dt + 0.5 + 1e-9), 1)"
            yield from (f"            if phase == {phase.name!r}:", *lines)
            yield from wrapped(f"duration[phase] = min({steps} * dt, duration[phase])", 4)
        yield from ["            onset = onsets(duration)"] * self._has_onsets
        for name in self._gates:
            yield f"            {q.name(f'{name}_on')} = float(phase == {name!r})"
        for part in (x for x in self._inputs if x.at in d.phase_steps and not x.every):
            own = f"inputs[{part.name!r}][trial] * (phase == {part.at!r})"
            yield from assignment(q.name(part.name), own, 3)
        yield from self._samples((x for x in self._inputs if not isinstance(x, WhiteNoise)), 3)
        yield from self._first_rates()
        yield from self._when_due((x for x in self._held if getattr(x, "at", "end") != "end"), 3)
        yield from self._tell("phase", 3)

    def _first_rates(self) -> Iterator[str]:
        """The very first latches may read a rate whose transfer needs what the groups are told."""
        q, d = self._q, self._d
        first = [x.name for x in self._held if getattr(x, "at", "") in (*_AT_ONCE, d.phases[0])]
        read = (d.named[x] for x in sources(d, first, lambda x: isinstance(x, Define | Projection)))
        transfers = " + ".join(getattr(x, "transfer", None) or "0" for x in read) or "0"
        if {*variables(q.written_out(transfers))} - {"x", *q.constants}:
            start = (0, d.phases[0], int(d.warm_up > 0))
            yield f"            if (trial, phase, warming_up) == {start}:"
            yield from (
                *self._tell("phase", 4),
                *self._tell("time", 4),
                "                refresh()",
            )

    def _when_due(self, parts: Iterable[Any], depth: int, also: str = "") -> Iterator[str]:
        for condition, due in groupby(parts, self._condition):
            if condition:
                yield from wrapped(
                    f"if ({also}{condition}):" if "time" in condition else f"if {condition}:", depth
                )
            yield from self._latches(due, depth + bool(condition))

    def _condition(self, part: Any) -> str:
        """What belongs to a phase that takes no time is done as the next begins."""
        d = self._d
        if part.every:
            self.used.add("time")
            since = "time" if part.at == "start" else f"(time - onset[{part.at!r}])"
            within = f" and -hair < {since} < duration[{part.at!r}] + hair" * (part.at != "start")
            return f"round({since} / dt) % {d.steps(part.every, 'The interval')} == 0{within}"
        if part.at == "each phase":
            return ""
        names = list(d.phase_steps)
        later = names if part.at == "start" else names[names.index(part.at) :]
        return f"phase == {next((x for x in later if x in d.phases), None)!r}"

    def _latches(self, parts: Iterable[Any], depth: int) -> Iterator[str]:
        for part in parts:
            lines: list[str] = []
            text = self._compute(part.name, formula(part), self._q.unit(part.name), depth, lines)
            scopes, axes = self._q.scopes, self._q.channels(part.name)
            whole = scopes.description.named[part.name]
            if channels(scopes.expression(formula(whole), **scopes.ports(whole))) != axes:
                text = f"({text}) * np.ones({shape_of(axes)})"
            yield from (
                *lines,
                *assignment(self._q.name(part.name), text, depth, comment(part.note)),
            )

    def _samples(self, inputs: Iterable[Input], depth: int) -> Iterator[str]:
        for part in (x for x in inputs if x.every):
            self.used.add("time")
            name = self._q.name(part.name)
            if isinstance(part, WhiteNoise):
                yield "    " * depth + f"if {self._condition(part)}:"
                draw = f"random.standard_normal({shape_of(self._q.channels(part.name))})"
                yield from assignment(name, draw, depth + 1)
                continue
            since = "time" if part.at == "start" else f"time - onset[{part.at!r}]"
            row = f"int(({since} + hair) / ({part.every!r} * ms))"
            gate = f" * (phase == {part.at!r})" * (part.at != "start")
            yield from assignment(
                name, f"inputs[{part.name!r}][trial].take({row}, 0, mode='clip'){gate}", depth
            )

    def _tell(self, kind: str, depth: int) -> Iterator[str]:
        lines: list[str] = []
        values = [
            f"{name}={self._compute(x.target, x.expression, x.unit, depth, lines)}"
            for name, x in self._given.items()
            if x.kind == kind
        ]
        yield from (*lines, *wrapped(f"tell({', '.join(values)})", depth)) if values else ()

    def _steps(self) -> Iterator[str]:
        q, d = self._q, self._d
        yield "            for step in range(round(duration[phase] / dt)):"
        yield from self._samples(self._inputs, 4)
        yield from self._when_due((x for x in self._held if getattr(x, "every", 0)), 4, "step and ")
        yield from self._tell("time", 4)
        transfers = " + ".join(x.transfer for x in d.all(Population).values() if x.transfer)
        heard = [x for x in words(q.written_out(transfers or "0")) if x in self.used | {"time"}]
        if follows_time := any(q.pace(x) == "time" for x in heard):
            yield "                refresh()"
        elif not q.constants.keys() >= {*heard}:
            yield from ("                if step == 0:", "                    refresh()")
        if any(map(q.has_axon, d.all(Projection).values())):
            yield from (*self._shortcuts(), "                conduct()")
        yield from self._tell("step", 4)
        yield "                yield"
        yield from ["                time = onset[phase] + (step + 1) * dt"] * self._has_onsets
        yield from (*self._tell("time", 4), "                refresh()") if follows_time else ()
        for phase in (x for x in d.all(Phase).values() if x.until):
            lines: list[str] = []
            text = self._compute("", phase.until or "", PLAIN, 5, lines)
            yield from (f"                if phase == {phase.name!r}:", *lines)
            yield from wrapped(f"if np.any({text}):", 5)
            yield "                        duration[phase] = (step + 1) * dt"
            yield "                        break"

    def _shortcuts(self) -> Iterator[str]:
        cuts: dict[str, list[str]] = {}
        for shortcut in self._d.all(Shortcut).values():
            cuts.setdefault(shortcut.projection, []).append(shortcut.ms)
        for name, spared in cuts.items():
            if self._q.has_axon(projection := self._d.named[name]):
                lines: list[str] = []
                text = self._compute("", " + ".join(spared), MS, 4, lines)
                yield from (
                    *lines,
                    *assignment(f"axons[{self._q.sender(projection)}]['spared']", text, 4),
                )
