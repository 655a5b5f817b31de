"""Reduce a description to a structure, and to the values that a run gives its variables."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pwrl._streams import Streams
from pwrl.circuit.backend.statements import translate
from pwrl.circuit.backend.structure import EXTERNAL, Assignment, Line, Site, Structure
from pwrl.circuit.description.description import Description, mentions
from pwrl.circuit.description.expressions import Scope, channels, join, substitute, words
from pwrl.circuit.description.parts import (
    Alias,
    Check,
    Draw,
    Input,
    Latch,
    Parameter,
    Plasticity,
    Population,
    Projection,
    Readout,
    Shortcut,
    Table,
    Trace,
    axes_of,
)
from pwrl.circuit.description.scopes import Scopes, blaming, crossed, formula
from pwrl.errors import InputError

NO_FAULT = 1e6
NOISE_TAU = 5.0  # ms: the synapse through which a population's Poisson noise passes
_SHORTEST_RING = 128  # steps; a longer delay doubles the ring, which takes a new build
_LONGEST_TRIAL = 2**31 - 1  # steps

Individual = Callable[[Streams, Sequence[int]], np.ndarray]  # with the axes (subject, ...)


@dataclass(frozen=True)
class Stream:
    """An input's table has `per_trial` rows for each trial, from `draw` or from the task."""

    per_trial: int
    sampled: bool
    draw: Draw | None
    axes: Scope


def _stem(projection: str) -> str:
    return projection.replace("->", "__")


class Lowering:
    """The structure of `width` subjects' circuits side by side."""

    def __init__(self, description: Description, width: int) -> None:
        self.description = d = description
        self._scopes = Scopes(d)
        self.structure = s = Structure(self._scopes.sizes | {"subject": width})
        self.values: dict[str, np.ndarray] = {}  # the same for every subject
        self.individual: dict[str, Individual] = {}
        self.streams: dict[str, Stream] = {}
        self.boundaries = {d.trial_steps}  # ticks must fall on multiples of these steps
        self.reported = [*d.all(Readout), *d.all(Plasticity)]
        self.faults: list[str] = []  # for each scope, the number of the first check that failed
        self.sums: list[str] = []  # for each scope, a sum that is finite only if all terms are
        if d.trial_steps > _LONGEST_TRIAL:
            raise InputError(f"A trial has over {_LONGEST_TRIAL:,} steps. Use a larger dt.")

        s.scopes |= {name: scope for name, scope in self._scopes.of.items() if name != "time"}
        s.aliases |= {name: alias.source for name, alias in d.all(Alias).items()}
        for name in sorted(d.all(Table).keys() & {x for part in d.parts for x in mentions(part)}):
            table = np.asarray(d.named[name].values, float)
            self.values[name] = table.reshape(len(table), -1)
            s.tables[name] = (len(table), table[0].size)
        self._keep_time()
        for part in d.parts:
            with blaming(part):
                if isinstance(part, Parameter):
                    self._parameter(part)
                elif isinstance(part, Population):
                    self._population(part)
                elif isinstance(part, Trace):
                    self._trace(part)
        self._schedule()

    def _give(self, name: str, value: Any, scope: Scope = ()) -> str:
        self.structure.scopes[name] = scope
        self.values[name] = np.broadcast_to(np.asarray(value, float), self.structure.shape(scope))
        return name

    def _keep(self, name: str, scope: Scope, start: float | str = 0.0) -> str:
        """Declare a variable that outlasts a chunk of trials."""
        s = self.structure
        s.state.append(name)
        s.scopes[name] = scope
        self._give(f"{name}__every", 0)
        if isinstance(start, str):
            self._parameter(self.description.named[start], name)
        elif start:
            self._give(name, start, scope)
        return name

    def _translate(self, expression: str) -> str:
        return translate(self.structure, substitute(expression, {"time": "(pwrl_now * dt)"}))

    def _assign(self, target: str, expression: str, when: str | None = None) -> None:
        s = self.structure
        stage = s.closing if when == "pwrl_ended" else s.opening
        stage.append(Assignment(target, self._translate(expression), when))

    def _keep_time(self) -> None:
        d, s = self.description, self.structure
        for name in ("now", "ended", "opens", "changes", "tick_steps", "sample_steps", "run_steps"):
            self._give(f"pwrl_{name}", 0)
        for name, value in {
            "dt": d.dt,
            "warming_up": 0,
            "pwrl_trial": 0,
            "pwrl_trial_steps": d.trial_steps,
        }.items():
            self._give(name, value)
        s.closing.append(Assignment("pwrl_ended", "int(pwrl_now == pwrl_trial_steps)"))
        s.stepping.append(Assignment("pwrl_now", "pwrl_now + 1"))
        self._assign("pwrl_trial", "pwrl_trial + pwrl_ended")
        self._assign("pwrl_now", "pwrl_now * (1 - pwrl_ended)")
        self._assign("pwrl_opens", "pwrl_now == 0")
        for phase, steps in d.timeline.items():
            self.boundaries.add(steps.start)
            self._give(f"{phase}_duration", len(steps) * d.dt)
            onset, stop = (
                self._give(f"{phase}__{x}", getattr(steps, x)) for x in ("start", "stop")
            )
            self._assign(f"{phase}_on", f"(pwrl_now >= {onset}) * (pwrl_now < {stop})")
            self._assign(self._give(f"{phase}__due", 0), f"pwrl_now == {onset}")
        self._assign("pwrl_changes", " or ".join(f"{x}__due > 0" for x in d.timeline))

    def _parameter(self, part: Parameter, name: str | None = None) -> None:
        """Give a parameter's values to its own variable, or as a start to the variable `name`."""
        s, axes, name = self.structure, axes_of(part.channels), name or part.name
        value, scope = np.array(part.value), s.scopes[name]
        sizes = [n if axis == "subject" else s.sizes[axis] for axis, n in zip(axes, value.shape)]  # noqa: B905
        if value.ndim and (value.ndim != len(axes) or list(value.shape) != sizes):
            raise InputError(
                f"the value has the shape {value.shape}, which does not fit the channels "
                f"{part.channels}. Give one number, or one for each channel."
            )

        def arrange(array: np.ndarray, has: Scope, wants: Scope) -> np.ndarray:
            array = array.transpose([has.index(axis) for axis in wants if axis in has])
            return np.expand_dims(array, [n for n, axis in enumerate(wants) if axis not in has])

        has, by_subject = axes if value.ndim else (), ("subject", *channels(scope))
        if part.sd is None and "subject" not in has:
            self._give(name, arrange(value, has, scope), scope)
            return
        own, listed = channels(axes), arrange(value, has, by_subject)

        def individual(streams: Streams, subjects: Sequence[int]) -> np.ndarray:
            if "subject" in has and max(subjects) >= len(listed):
                raise InputError(f"The {part} has no value for subject {max(subjects)}. Add one.")
            luck = streams.normal(part.name, subjects, range(1), *s.shape(own))[:, 0]
            deviation = (part.sd or 0) * arrange(luck, ("subject", *own), by_subject)
            values = (listed[list(subjects)] if "subject" in has else listed) + deviation
            return np.broadcast_to(values, (len(subjects), *s.shape(channels(scope))))

        self.individual[name] = individual

    def _population(self, part: Population) -> None:
        s, name, scope = self.structure, part.name, self.structure.scopes[part.name]
        drive, tau = f"{self._formula(part)} + {EXTERNAL}", self._give(f"{name}__tau", part.tau)
        s.sites[name] = Site(name, "rate")
        x = rate = name
        if part.transfer or part.neurons:
            x = rate = f"{name}__x"
            s.sites[x] = Site(name, "x")
            self._keep(name, scope)
        self._keep(x, scope, part.start)
        if part.transfer:
            rate, drive = (substitute(text, {"x": x}) for text in (part.transfer, drive))
        else:
            drive = f"rectify({drive})"
        s.slopes[x] = self._translate(f"({drive} - {x}) / {tau}")
        if part.neurons:
            noise = self._keep(f"{name}__noise", scope)
            s.sites[noise] = Site(name, "noise")
            spread = self._give(f"{name}__spread", math.sqrt(1000 / part.neurons))
            spikes = f"{spread} * sqrt({name}) * {self._white(noise, scope)}"
            s.slopes[noise] = self._translate(f"({spikes} - {noise}) / {NOISE_TAU}")
            rate = f"{rate} + {noise}"
        if x != name:
            s.stepping.append(Assignment(name, self._translate(f"rectify({rate})")))

    def _trace(self, part: Trace) -> None:
        s = self.structure
        s.sites[self._keep(part.name, s.scopes[part.name])] = Site(part.name, "level")
        s.slopes[part.name] = self._translate(self._formula(part))
        if not part.lasting:
            self._assign(part.name, "0", "pwrl_opens")

    def _formula(self, part: Any) -> str:
        """A part's expression, with its projections in the places of its ports."""
        ports: dict[str, list[str]] = {"input": []}
        for projection in self.description.afferents(part.name):
            ports.setdefault(projection.port, []).append(self._term(projection))
        known = {port: f"({' + '.join(terms) or 0})" for port, terms in ports.items()}
        if "xi" in words(formula(part)):
            known["xi"] = self._white(part.name, self.structure.scopes[part.name])
        return substitute(formula(part), known)

    def _term(self, projection: Projection) -> str:
        s, stem = self.structure, _stem(projection.name)
        signal = projection.source if projection.delay is None else self._line(projection, stem)
        scope, weight = s.scopes[signal], projection.weight
        weight = weight if isinstance(weight, str) else self._give(f"{stem}__weight", weight)
        factors = "".join(f"({x}) * " for x in (weight, projection.gate) if x not in (None, "1"))
        axes = ", ".join(channels(scope))
        if projection.pattern == "matched" or not axes:
            return factors + signal
        if not isinstance(projection.pattern, str):
            alias, onto = f"{stem}__from", channels(s.scopes[projection.target])
            s.aliases[alias], s.scopes[alias] = signal, crossed(scope)
            both = join((*onto, f"from_{axes}"))
            matrix = np.array(projection.pattern)
            if matrix.shape != (wanted := s.shape((*onto, axes))):
                raise InputError(
                    f"the matrix of {projection} has the shape {matrix.shape}, not {wanted}. Give "
                    "it a row for each channel of the target."
                )
            self._give(f"{stem}__matrix", matrix if both[:1] == onto else matrix.T, both)
            return f"{factors}total({stem}__matrix * {alias}, from_{axes})"
        # A common factor stays outside the sum, which other projections can then share.
        is_common = not set(self._scopes.factors(projection)) & set(channels(scope))
        pooled = f"{factors}total({signal})" if is_common else f"total({factors}{signal}, {axes})"
        return pooled if projection.pattern == "pooled" else f"{pooled} - {factors}{signal}"

    def _line(self, projection: Projection, stem: str) -> str:
        s, scope = self.structure, self.structure.scopes[projection.source]
        steps = self.description.steps(projection.delay or 0, f"The delay of {projection.name}")
        length = max(_SHORTEST_RING, 2 ** steps.bit_length())
        s.sizes[f"lag_{length}"], s.scopes[f"{stem}__out"] = length, scope
        s.sites[f"{stem}__out"] = Site(f"{projection.source}_axons_to_{projection.target}", "rate")
        s.lines[f"{stem}__out"] = Line(
            projection.source,
            self._keep(f"{stem}__ring", (f"lag_{length}", *scope)),
            self._keep(f"{stem}__head", ()),
            self._give(f"{stem}__size", steps + 1),
            self._give(f"{stem}__steps", steps),
        )
        return self._keep(f"{stem}__out", scope)

    def _white(self, name: str, scope: Scope) -> str:
        """White noise from a key for each unit and trial, so that it follows the seed alone."""
        shape = self.structure.shape(channels(scope))

        def keys(streams: Streams, subjects: range, trials: range) -> np.ndarray:
            return np.floor(2**31 * streams.uniform(name, subjects, trials, *shape))

        self._load(f"{name}__key", scope, Stream(1, False, keys, channels(scope)))
        return f"(white({name}__key, pwrl_now) / sqrt(dt))"

    def _load(
        self, name: str, scope: Scope, stream: Stream, row: str = "pwrl_trial", when: str = ""
    ) -> None:
        s = self.structure
        s.scopes[name], self.streams[name] = scope, stream
        s.tables[f"{name}__table"] = (0, s.size(scope))
        column = f"pwrl_unit_{'_'.join(scope)}"
        self._give(column, np.arange(s.size(scope)).reshape(s.shape(scope)), scope)
        self._assign(name, f"{name}__table({row}, {column})", when or "pwrl_opens")

    def _schedule(self) -> None:
        """Order what happens at moments: by phase, and then as written."""
        d, s = self.description, self.structure
        ranks = {name: n for n, name in enumerate(d.timeline)} | {"each phase": -1, "start": 0}
        timed = [x for x in d.parts if isinstance(x, Input | Latch | Plasticity)]
        for part in sorted(timed, key=lambda x: ranks.get(getattr(x, "at", "end"), len(ranks))):
            with blaming(part):
                self._input(part) if isinstance(part, Input) else self._update(part)

        for name, line in s.lines.items():
            cuts = [x.ms for x in d.all(Shortcut).values() if name == _stem(x.projection) + "__out"]
            if cuts:
                steps = f"{line.size} - 1 - floor(({' + '.join(cuts)}) / dt + 0.5)"
                # Subjects side by side share a ring's places, so the first one's inputs decide.
                firsts = {x: f"{x}__table(pwrl_trial, 0)" for x in self.streams}
                self._assign(line.steps, substitute(steps, firsts), "pwrl_opens")
        self._watch()

    def _watch(self) -> None:
        d, s = self.description, self.structure
        for number, check in enumerate(d.all(Check).values()):
            scope = join((*self._scopes.expression(check.fault), "subject"))
            fault = f"pwrl_fault_{'_'.join(scope)}"
            if fault not in self.faults:
                self.faults.append(self._keep(fault, scope))
                self._assign(fault, str(NO_FAULT), "pwrl_opens")
            first = f"where({check.fault}, minimum({fault}, {number}), {fault})"
            self._assign(fault, first, self._moment(check))
        # The compiler may assume that numbers are finite, so the runner tests these sums.
        watched = [*s.slopes, *d.all(Plasticity)]
        for scope in dict.fromkeys(s.scopes[name] for name in watched):
            self.sums.append(self._keep(f"pwrl_sum_{'_'.join(scope)}", scope))
            self._assign(self.sums[-1], "0", "pwrl_ended")
            for name in (name for name in watched if s.scopes[name] == scope):
                self._assign(self.sums[-1], f"{self.sums[-1]} + {name}", "pwrl_ended")

    def _update(self, part: Latch | Plasticity) -> None:
        self._keep(part.name, self.structure.scopes[part.name], part.start)
        if isinstance(part, Plasticity) and part.site and part.synapses:
            ends = tuple(part.site.split("->"))
            self.structure.sites[part.name] = Site(part.synapses, part.name, ends)
        self._assign(part.name, self._formula(part), self._moment(part))

    def _input(self, part: Input) -> None:
        d, name, row, count = self.description, part.name, "pwrl_trial", 1
        when = self._moment(part)
        if part.every:
            count = math.ceil(len(self._span(part)) / d.steps(part.every, "The interval"))
            sample = f"(pwrl_now - {name}__from) / {name}__interval"
            row = f"pwrl_trial * {self._give(f'{name}__count', count)} + {sample}"
        stream = Stream(count, bool(part.every), part.draw, axes_of(part.channels))
        self._load(name, self.structure.scopes[name], stream, row, when)

    def _span(self, part: Input | Latch) -> range:
        return self.description.timeline.get(part.at, range(self.description.trial_steps))

    def _moment(self, part: Any) -> str:
        """The variable that is 1 when a part is due."""
        at, name = getattr(part, "at", "end"), part.name
        if not getattr(part, "every", None):
            fixed = {"start": "pwrl_opens", "end": "pwrl_ended", "each phase": "pwrl_changes"}
            return fixed.get(at, f"{at}__due")
        span, steps = self._span(part), self.description.steps(part.every, "The interval")
        self.boundaries.add(steps)
        first, last = self._give(f"{name}__from", span.start), self._give(f"{name}__to", span.stop)
        on_beat = f"(pwrl_now - {first}) % {self._give(f'{name}__interval', steps)} == 0"
        due = f"({on_beat}) * (pwrl_now >= {first}) * (pwrl_now <= {last})"
        self._assign(self._give(f"{name}__due", 0), due)
        return f"{name}__due"
