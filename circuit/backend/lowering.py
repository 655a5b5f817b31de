"""Reduce a description to a structure, and to the values that a run gives its variables."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pwrl._streams import Streams
from pwrl.circuit.backend import timing
from pwrl.circuit.backend.optimising import gate_of
from pwrl.circuit.backend.structure import Assignment, Line, Structure
from pwrl.circuit.backend.variables import Stream, Variables
from pwrl.circuit.description.description import Description, in_order, mentions
from pwrl.circuit.description.expressions import channels, join, substitute, words
from pwrl.circuit.description.feedback import centred, could_be_centred
from pwrl.circuit.description.internal import (
    Alias,
    Outcome,
    Shortcut,
    Table,
    WhiteNoise,
)
from pwrl.circuit.description.noise import with_noise_unrectified
from pwrl.circuit.description.parts import (
    NOISE_TAU,
    Check,
    Input,
    Latch,
    Parameter,
    Plasticity,
    Population,
    Projection,
    Readout,
    Trace,
    axes_of,
)
from pwrl.circuit.description.scopes import Scopes, blaming, crossed, formula
from pwrl.errors import InputError

NO_FAULT = 1e6
_SHORTEST_RING = 128  # steps; a longer delay doubles the ring, which takes a new build
# In single precision, a filter or a sum over more steps than these would err by over 1e-4.
_SLOW_TAU, _SLOW_SUM = 2000, 5000
_HASH_SD = 2**31 / math.sqrt(3)
_LONGEST_TRIAL = 2**31 - 1  # steps


def stem_of(projection: str) -> str:
    return projection.replace("->", "__")


class Lowering(Variables):
    """The structure of `width` subjects' circuits side by side."""

    def __init__(self, description: Description, width: int, precision: str) -> None:
        self._scopes = Scopes(description)
        d, sizes = self._scopes.description, self._scopes.sizes | {"subject": width}
        super().__init__(d, s := Structure(sizes, d.clock, is_single=precision == "single"))
        self.reported = [*d.all(Readout), *d.all(Plasticity)]
        self.faults: list[str] = []  # for each scope, the number of the first check that failed
        self.sums: list[str] = []  # for each scope, a sum that is finite only if all terms are
        self.draws: dict[str, str] = {}  # for each white noise, a draw with a variance of 1
        self._ports: dict[str, dict[str, str]] = {}
        self._on_loops, self._centred = could_be_centred(d), centred(d)
        if d.trial_steps > _LONGEST_TRIAL:
            raise InputError(f"A trial has over {_LONGEST_TRIAL:,} steps. Use a larger dt.")

        s.scopes |= self._scopes.of
        s.aliases |= {name: alias.source for name, alias in d.all(Alias).items()}
        for name in sorted(d.all(Table).keys() & {x for part in d.parts for x in mentions(part)}):
            table = np.asarray(d.named[name].values, float)
            self.values[name] = table.reshape(len(table), -1)
            s.tables[name] = (len(table), table[0].size)
        timing.keep_trials(self)
        if "infinity" not in d.named:
            self.give("infinity", math.inf)
        for axis in sorted({x for scope in s.scopes.values() for x in channels(scope)}):
            self.give(f"pwrl_number_{axis}", np.arange(s.sizes[axis]), (axis,))
        for part in d.parts:
            with blaming(part):
                if isinstance(part, Parameter):
                    self.parameter(part)
                elif isinstance(part, Population):
                    self._population(part)
                elif isinstance(part, Trace):
                    self._trace(part)
        self._schedule()
        self._watch()
        s.logged = [*self.reported, *self.faults, *self.sums, *(f"{x}_duration" for x in d.phases)]

    def _population(self, part: Population) -> None:
        s, name, scope = self.structure, part.name, self.structure.scopes[part.name]
        d, drive = self.description, f"({self._formula(part)})"
        # Half a step on the time constant turns Euler's step of the leak into the trapezoidal one.
        is_centred = any(x.name in self._centred for x in d.afferents(name))
        tau = self.give(f"{name}__tau", part.tau + is_centred * d.dt / 2)
        x = rate = name
        noisy = with_noise_unrectified(drive, d.all(WhiteNoise))
        if part.transfer or part.neurons or noisy:
            x = rate = f"{name}__x"
            self.keep(name, scope)
        self.keep(x, scope, part.start)
        if part.transfer:
            rate, drive = (substitute(text, {"x": x}) for text in (part.transfer, drive))
        else:
            drive = noisy or f"rectify({drive})"
        s.slopes[x] = self.translate(f"({self.with_noise(name, drive)} - {x}) / {tau}")
        if s.is_single and part.tau > _SLOW_TAU * self.description.dt:
            s.slow.append(x)
        if part.neurons:
            noise = self.keep(f"{name}__noise", scope)
            self.give(f"{name}__neurons", part.neurons)
            spread = self.give(f"{name}__spread", math.sqrt(1000 / part.neurons))
            # The noisy rate in this place would feed on itself near zero, and magnify rounding.
            s.rates.append(expected := self.keep(f"{name}__expected", scope))
            s.stepping.append(Assignment(expected, self.translate(f"rectify({rate})")))
            spikes = f"{spread} * sqrt({expected}) * {self._white(noise, s.is_single)}"
            s.slopes[noise] = self.translate(f"({spikes} - {noise}) / {NOISE_TAU}")
            rate = f"{expected} + {noise}"
        if x != name:
            s.rates.append(name)
            s.stepping.append(Assignment(name, self.translate(f"rectify({rate})")))

    def _trace(self, part: Trace) -> None:
        s = self.structure
        self.keep(part.name, s.scopes[part.name])
        s.slopes[part.name] = self.translate(self.with_noise(part.name, self._formula(part)))
        moving = [*self.description.all(Population), *self.description.all(Trace)]
        if gate := gate_of(s, s.slopes[part.name], moving):
            s.gates[part.name] = gate
        if s.is_single and (part.lasting or self.description.trial_steps > _SLOW_SUM):
            s.slow.append(part.name)
        if not part.lasting:
            self.assign(part.name, "0", "pwrl_opens")

    def ports(self, target: str) -> dict[str, str]:
        """The sum of the projections at each port of a part."""
        if target not in self._ports:
            terms: dict[str, list[str]] = {"input": []}
            for projection in self.description.afferents(target):
                terms.setdefault(projection.port, []).append(self._term(projection))
            self._ports[target] = {x: f"({' + '.join(y) or 0})" for x, y in terms.items()}
        return self._ports[target]

    def _formula(self, part: Any) -> str:
        return substitute(formula(part), self.ports(part.name))

    def with_noise(self, name: str, drive: str) -> str:
        if "xi" not in words(drive):
            return drive
        return substitute(drive, {"xi": self._white(name)})

    def _term(self, projection: Projection) -> str:
        s, stem = self.structure, stem_of(projection.name)
        has_line = projection.delay is not None or projection.name in self._on_loops
        signal = self._line(projection, stem) if has_line else projection.source
        scope, weight = s.scopes[signal], projection.weight
        weight = weight if isinstance(weight, str) else self.give(f"{stem}__weight", weight)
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
            self.give(f"{stem}__matrix", matrix if both[:1] == onto else matrix.T, both)
            return f"{factors}total({stem}__matrix * {alias}, from_{axes})"
        # A common factor stays outside the sum, which other projections can then share.
        is_common = not set(self._scopes.factors(projection)) & set(channels(scope))
        pooled = f"{factors}total({signal})" if is_common else f"total({factors}{signal}, {axes})"
        return pooled if projection.pattern == "pooled" else f"{pooled} - {factors}{signal}"

    def _line(self, projection: Projection, stem: str) -> str:
        s, scope = self.structure, self.structure.scopes[projection.source]
        steps = self.description.steps(projection.delay or 0, f"The delay of {projection.name}")
        length = max(_SHORTEST_RING, size := 2 ** max(steps, 1).bit_length())
        s.sizes[f"lag_{length}"], s.scopes[f"{stem}__out"] = length, scope
        s.lines[f"{stem}__out"] = Line(
            projection.source,
            self.keep(f"{stem}__ring", (f"lag_{length}", *scope)),
            self.give(f"{stem}__size", size),
            self.give(f"{stem}__steps", steps),
            self.give(f"{stem}__ahead", 0.5 * (projection.name in self._centred)),
        )
        return self.keep(f"{stem}__out", scope)

    def _white(self, name: str, is_uniform: bool = False) -> str:
        """White noise from a key for each unit and trial, so that it follows the seed alone.

        Uniform draws cost half as much, and suit noise that a synapse and a membrane will filter.
        """
        scope = self.structure.scopes[name]
        shape = self.structure.shape(channels(scope))

        def keys(streams: Streams, subjects: range, trials: range) -> np.ndarray:
            return np.floor(2**31 * streams.uniform(name, subjects, trials, *shape))

        if name not in self.draws:
            self.structure.keys.append(f"{name}__key")
            self.load(f"{name}__key", scope, Stream(1, False, keys, channels(scope)))
            draw = f"pwrl_{'hash' if is_uniform else 'white'}({name}__key, pwrl_now)"
            self.draws[name] = f"{draw} / {_HASH_SD}" if is_uniform else draw
        return f"({self.draws[name]} / sqrt(dt))"

    def _schedule(self) -> None:
        """Order what happens at moments: by phase, and then as written."""
        d, s = self.description, self.structure
        # What comes as the trial opens can decide a phase's length.
        at_once = [x for x in d.all(Input).values() if x.at == "start" and not x.every]
        for given in at_once:
            self._input(given)
        timing.keep_phases(self)
        for given in d.all(Input).values():
            if given not in at_once:
                with blaming(given):
                    self._input(given)
        for name in d.all(Outcome):
            self.assign(name, "0", "pwrl_opens")
        self._refresh_rates(self.keep("pwrl_unstarted", s.clock, 1.0))
        held = [x for x in d.parts if isinstance(x, Latch | Plasticity)]
        for part in in_order(held, d.phase_steps):
            with blaming(part):
                self._update(part)
        self._refresh_rates("pwrl_running")  # a transfer can use what has just changed

        for name, line in s.lines.items():
            cuts = [
                x.ms for x in d.all(Shortcut).values() if name == stem_of(x.projection) + "__out"
            ]
            if cuts:
                longest = self.give(f"{name}__longest", self.values[line.steps])
                steps = f"{longest} - floor(({' + '.join(cuts)}) / dt + 0.5)"
                self.assign(self.give(line.steps, self.values[longest], ("subject",)), steps)
            # Without a delay there is no time before the start, in which the ring could be empty.
            first = f"where({line.steps}, {line.ring}, {line.source})"
            self.assign(line.ring, first, "pwrl_unstarted")
        self.assign("pwrl_unstarted", "0")

    def _refresh_rates(self, when: str) -> None:
        s = self.structure
        s.opening += [replace(x, when=when) for x in s.stepping if x.target in s.rates]

    def _watch(self) -> None:
        d, s = self.description, self.structure
        for number, check in enumerate(d.all(Check).values()):
            scope = join((*self._scopes.expression(check.fault), "subject"))
            fault = f"pwrl_fault_{'_'.join(scope)}"
            if fault not in self.faults:
                self.faults.append(self.keep(fault, scope))
                self.assign(fault, str(NO_FAULT), "pwrl_opens")
            first = f"where({check.fault}, minimum({fault}, {number}), {fault})"
            self.assign(fault, first, timing.moment(self, check))
        watched = [*s.slopes, *s.rates, *d.all(Plasticity)]
        for scope in dict.fromkeys(s.scopes[name] for name in watched):
            self.sums.append(self.keep(f"pwrl_sum_{'_'.join(scope)}", scope))
            self.assign(self.sums[-1], "0", "pwrl_ended")
            for name in (name for name in watched if s.scopes[name] == scope):
                self.assign(self.sums[-1], f"{self.sums[-1]} + {name}", "pwrl_ended")

    def _update(self, part: Latch | Plasticity) -> None:
        self.keep(part.name, self.structure.scopes[part.name], part.start)
        self.assign(part.name, self._formula(part), timing.moment(self, part))

    def _input(self, part: Input) -> None:
        """An input is 0 outside its phase, so that no trial sees another's."""
        d, name, row = self.description, part.name, "pwrl_trial"
        when, count = timing.moment(self, part), d.n_values(part)
        if part.every:
            sample = f"(pwrl_now - {timing.span(part.at)[0]}) / {name}__interval"
            row = f"pwrl_trial * {self.give(f'{name}__count', count)} + {sample}"
        draw = part.draw if isinstance(part, WhiteNoise) else None
        stream = Stream(count, bool(part.every), draw, axes_of(part.channels))
        self.load(name, self.structure.scopes[name], stream, row, when)
        if part.at in d.phase_steps:
            self.assign(name, f"where({part.at}_on, {name}, 0)")
