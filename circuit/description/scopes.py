"""Check that a description holds together, and find the channels of everything in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pwrl.circuit.description.definitions import expand
from pwrl.circuit.description.description import Description, key
from pwrl.circuit.description.expressions import (
    Scope,
    channels,
    is_linear,
    join,
    scope_of,
    tree_of,
    variables,
    words,
)
from pwrl.circuit.description.internal import Alias, Shortcut, Table
from pwrl.circuit.description.parts import (
    NOISE_TAU,
    Check,
    Define,
    Input,
    Latch,
    Parameter,
    Part,
    Phase,
    Plasticity,
    Population,
    Projection,
    Trace,
    axes_of,
)
from pwrl.errors import InputError, unknown

MOMENTS = ("start", "end", "each phase")
_RESERVED = ("time", "dt", "xi", "x", "input", "state", "subject", "start", "end")
_BRIAN_UNITS = ("ms", "second", "Hz", "mV", "volt", "t")


def formula(part: Any) -> str:
    """The expression that gives a part its value."""
    return getattr(part, part.expressions[0])


def crossed(scope: Scope) -> Scope:
    """The scope of an alias. Of states and actions, it crosses only the states."""
    kept = ("subject", "action") if "state" in scope else ("subject",)
    return tuple(axis if axis in kept else f"from_{axis}" for axis in scope)


@contextmanager
def blaming(part: Part) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In {part}: {error}") from error


class Scopes:
    """The scope of each name in a description. Making it refuses any mistake in the whole.

    Its own `description` has the definitions written out.
    """

    def __init__(self, written: Description) -> None:
        self.description = d = expand(written)
        self._tables = list(d.all(Table))
        self.sizes = {"state": d.n_states, "action": d.n_actions}
        self.of: dict[str, Scope] = {"time": d.clock, "dt": (), "warming_up": ()}
        for name in d.phase_steps:
            self.of |= {f"{name}_{x}": d.clock for x in ("on", "onset", "duration")}
        for part in written.parts:
            self._declare(d.named.get(key(part), part))
        self.of.setdefault("infinity", ())
        known = {
            *written.named,
            *self.of,
            *_RESERVED,
            *(x.port for x in d.all(Projection).values()),
        }
        for definition in written.all(Define).values():
            with blaming(definition):
                if strange := {*variables(definition.expression)} - known:
                    raise unknown("name", min(strange), sorted(known))
        while self._infer():
            pass
        self.sizes |= {f"from_{axis}": size for axis, size in self.sizes.items()}
        for part in d.parts:
            with blaming(part):
                self._check(part)

    def expression(self, text: str, **local: Scope) -> Scope:
        def look_up(name: str) -> Scope:
            if name in _BRIAN_UNITS and name not in self.of:
                raise InputError(
                    f"{name!r} is a unit or Brian2's clock, but quantities are plain numbers "
                    "here: times in ms, rates in Hz, and `time` within the trial. Leave it out."
                )
            if name not in local and name not in self.of:
                raise unknown("name", name, [*local, *self.of])
            return local[name] if name in local else self.of[name]

        return scope_of(tree_of(text), look_up, self._tables)

    def factors(self, projection: Projection) -> Scope:
        """The scope of a projection's weight and gate."""
        texts = [x for x in (projection.weight, projection.gate) if isinstance(x, str)]
        return join(axis for text in texts for axis in self.expression(text))

    def _declare(self, part: Any) -> None:
        if not isinstance(part, Phase) and (part.name in self.of or part.name in _RESERVED):
            raise InputError(f"The name of {part} is one that every circuit has. Choose another.")
        if isinstance(part, Parameter | Population | Trace | Input):
            axes = axes_of(part.channels)
            self.sizes |= {
                axis: n for axis, n in zip(axes, part.channels, strict=True) if isinstance(n, int)
            }
            is_common = isinstance(part, Parameter) and part.sd is None
            self.of[part.name] = join(axes if is_common else (*axes, "subject"))
        elif isinstance(part, Latch | Plasticity | Alias):
            self.of[part.name] = self.description.clock

    def _infer(self) -> bool:
        """Widen each latch and weight to its expression's scope; say whether any grew."""
        before = dict(self.of)
        for part in self.description.parts:
            if isinstance(part, Alias):
                self.of[part.name] = crossed(self.of[part.source])
            elif isinstance(part, Latch | Plasticity):
                try:
                    scope = self.expression(formula(part), **self.ports(part))
                except InputError:
                    continue  # a scope that is still growing, or a mistake that `_check` names
                start = self.of.get(part.start, ()) if isinstance(part.start, str) else ()
                own = ("subject",) if isinstance(part, Plasticity) else ()
                self.of[part.name] = join((*self.of[part.name], *scope, *start, *own))
        return before != self.of

    def ports(self, part: Any) -> dict[str, Scope]:
        ports: dict[str, Scope] = {"input": ()}
        for projection in self.description.afferents(part.name):
            with blaming(projection):
                self.description.find(Population, projection.source)
                axes = {*self.of[projection.source], *self.factors(projection)}
            if projection.pattern == "pooled":
                axes -= set(channels(self.of[projection.source]))
            elif not isinstance(projection.pattern, str):
                axes = axes - set(self.of[projection.source]) | set(self.of[part.name])
            ports[projection.port] = join((*ports.get(projection.port, ()), *axes))
        return ports

    def _check(self, part: Any) -> None:
        d = self.description
        if isinstance(part, Projection):
            self._check_projection(part)
        if isinstance(part, Population | Trace):
            self._check_drive(part)
        if isinstance(part, Latch | Plasticity | Check | Shortcut):
            self.expression(formula(part), **self.ports(part))
        if isinstance(start := getattr(part, "start", 0), str):
            if start not in d.all(Parameter):
                raise unknown(
                    "parameter, or definition from parameters alone,", start, d.all(Parameter)
                )
            self._require_within(part, self.of[start], "start")
        if isinstance(part, Latch | Check | Input) and part.at not in (*MOMENTS, *d.phase_steps):
            raise unknown("moment", part.at, (*MOMENTS, *d.phase_steps))
        if isinstance(part, Latch | Input) and part.every and part.at in MOMENTS[1:]:
            raise InputError("`every` needs a phase or 'start' as its moment.")
        if isinstance(part, Plasticity) and part.site:
            for end in part.site.partition("->")[::2]:
                self._require_within(part, self.of[d.find(Population, end).name], "site")
        if isinstance(part, Phase):
            self._check_phase(part)

    def _check_phase(self, phase: Phase) -> None:
        d = self.description
        if phase.name in MOMENTS:
            raise InputError("that is the name of a moment. Choose another.")
        if phase.warm_up and phase.duration and phase.name != d.phases[0]:
            raise InputError("only the first phase can have a warm_up.")
        for text in filter(None, (phase.lasts, phase.until)):
            if channels(self.expression(text)):
                raise InputError(f"{text!r} has channels. Pool them, as with greatest(...).")
        not_yet = (phase.name, "start") if phase.name == d.phases[0] else (phase.name,)
        for name in words(phase.lasts or ""):
            if isinstance(latch := d.named.get(name), Latch) and latch.at in not_yet:
                raise InputError(
                    f"its length is taken before {name!r} is. Give that an earlier moment."
                )

    def _check_projection(self, projection: Projection) -> None:
        d = self.description
        d.find(Population, projection.source)
        if not isinstance(d.named.get(projection.target), Trace | Latch):
            d.find(Population, projection.target)
        self.factors(projection)
        if projection.port in self.of or projection.port in ("x", "xi"):
            raise InputError(f"the port {projection.port!r} repeats a name. Choose another.")
        if projection.port not in words(formula(d.named[projection.target])):
            raise InputError(
                f"{projection.target!r} makes no use of the port {projection.port!r}. Name one "
                f"that is in its expression: {formula(d.named[projection.target])}."
            )
        ends = [channels(self.of[x]) for x in (projection.target, projection.source)]
        if projection.pattern == "others" and (ends[0] != ends[1] or not ends[0]):
            raise InputError("the pattern 'others' needs the same channels at both ends.")
        if not isinstance(projection.pattern, str) and list(map(len, ends)) != [1, 1]:
            raise InputError("a matrix joins populations that have one axis of channels each.")
        if not isinstance(projection.pattern, str) and {*ends[1]} - {*ends[0]} & {
            *self.factors(projection)
        }:
            raise InputError("its weight has the source's channels. Put those into the matrix.")

    def _check_drive(self, part: Population | Trace) -> None:
        d, own = self.description, self.of[part.name]
        ports = self.ports(part) | ({"x": own} if getattr(part, "transfer", None) else {})
        self._require_within(part, self.expression(part.drive, xi=own, **ports), "drive")
        if "xi" in words(part.drive) and not is_linear(tree_of(part.drive), "xi"):
            raise InputError(
                "a function of white noise would depend on dt. Add `xi`, times any factor, to the "
                "drive, and put the function in a population's `transfer`."
            )
        if isinstance(part, Trace):
            return
        if part.neurons and d.dt > NOISE_TAU:
            raise InputError(
                f"Poisson noise passes a synapse of {NOISE_TAU:g} ms, which is below the time "
                f"step ({d.dt:g} ms). Use a smaller dt."
            )
        if part.tau < d.dt:
            raise InputError(f"tau is below the time step ({d.dt:g} ms). Use a smaller dt.")
        heard = [part.drive, *(f"{x.weight} {x.gate}" for x in d.afferents(part.name))]
        for name in words(" ".join(heard)):
            if name != part.name and name in d.all(Population):
                raise InputError(
                    f"{name!r} is a population. Add Projection({name!r}, {part.name!r}), and "
                    "use its port, `input`."
                )
        if part.transfer:
            self._require_within(part, self.expression(part.transfer, x=own), "transfer")
            for name in words(part.transfer):
                if isinstance(d.named.get(name), Population | Trace):
                    raise InputError(f"a transfer cannot use {name!r}. Move it to the drive.")

    def _require_within(self, part: Any, scope: Scope, what: str) -> None:
        if extra := [axis for axis in scope if axis not in self.of[part.name]]:
            raise InputError(
                f"the {what} has a channel for each {' and '.join(extra)}, and {part.name!r} has "
                "not. Give it those channels, or pool them with pattern='pooled' or total(...)."
            )
