"""What each name of a circuit is in Brian2: its spelling, its unit, and how often it changes."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from pwrl.circuit.brian.names import spelt
from pwrl.circuit.brian.spelling import MS, PLAIN, UNITS, Speller, Term, Unit, named
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.expressions import (
    Scope,
    channels,
    substitute,
    tree_of,
    words,
)
from pwrl.circuit.description.feedback import centred
from pwrl.circuit.description.internal import Alias
from pwrl.circuit.description.parts import (
    Define,
    Latch,
    Parameter,
    Plasticity,
    Population,
    Projection,
    Trace,
)
from pwrl.circuit.description.scopes import Scopes, formula


class Quantities:
    def __init__(self, description: Description) -> None:
        self.d, self.scopes = description, Scopes(description)
        self.constants = self.scopes.description.all(Parameter)  # with the definitions from those
        self.centred = centred(description)
        self._units: dict[str, Unit] = {}
        self._asked: set[str] = set()
        self._spellings: dict[tuple[str, str | None], str] = {}

    def name(self, wanted: str, owner: str | None = None) -> str:
        """The spelling of a part's name. With an `owner`, a new one that clashes with none."""
        if (key := (wanted, owner)) not in self._spellings:
            others = {*self._spellings.values(), *self.d.named} - {wanted * (owner is None)}
            self._spellings[key] = spelt(wanted, others)
        return self._spellings[key]

    def channels(self, name: str) -> Scope:
        return channels(self.scopes.of[name])

    def is_positive(self, name: str) -> bool:
        """Whether it spells a constant that is above 0 for everyone."""
        part = self.constants.get(name)
        return bool(part and self.name(name) == name and not part.sd and np.min(part.value) > 0)

    def is_definition(self, name: str) -> bool:
        """Whether it stands for an expression that is no constant."""
        return isinstance(self.d.named.get(name), Define) and name not in self.constants

    def written_out(self, expression: str, wanted: Callable[[str], bool] = bool) -> str:
        """With the definitions in their places whose own expressions, written out, are `wanted`."""
        texts = {
            name: self.d.named[name].expression
            for name in filter(self.is_definition, words(expression))
        }
        inner = {
            x: self.written_out(y, wanted) for x, y in texts.items() if wanted(self.written_out(y))
        }
        return substitute(expression, {name: f"({text})" for name, text in inner.items()})

    def ports(self, target: str) -> dict[str, list[Projection]]:
        found: dict[str, list[Projection]] = {"input": []}
        for projection in self.d.afferents(target):
            found.setdefault(projection.port, []).append(projection)
        return found

    def has_axon(self, projection: Projection) -> bool:
        return bool(projection.delay) or projection.name in self.centred

    def of(self, projection: Projection, suffix: str = "") -> str:
        """The name of a projection's Synapses, or of something of theirs."""
        return self.name(projection.name.replace("->", "_to_") + suffix, projection.name)

    def sender(self, projection: Projection) -> str:
        return (
            self.of(projection, "_axon")
            if self.has_axon(projection)
            else self.name(projection.source)
        )

    def pace(self, expression: str) -> str:
        """Whether it changes at each "step" with the rates, with "time", or at each "phase"."""
        names = words(self.written_out(expression))
        parts = [self.d.named.get(x) for x in names]
        parts += [self.d.named[x.source] for x in parts if isinstance(x, Alias)]
        local = {"x", "xi", "input", *(x.port for x in self.d.all(Projection).values())}
        if local.intersection(names) or any(isinstance(x, Population | Trace) for x in parts):
            return "step"
        return "time" if "time" in names or any(getattr(x, "every", 0) for x in parts) else "phase"

    def unit(self, name: str) -> Unit:
        """That of a latch or a definition follows from its expression, unless that needs itself."""
        part: Any = self.d.named.get(name)
        if name in self._units:
            return self._units[name]
        if isinstance(part, Parameter | Population):
            return UNITS.get(part.unit or "", PLAIN)
        if isinstance(part, Alias):
            return self.unit(part.source)
        if not isinstance(part, Latch | Plasticity | Define):
            is_time = name in ("time", "dt") or name.endswith(("_onset", "_duration"))
            return MS if is_time and part is None else PLAIN
        if name in self._asked:
            return self._units.setdefault(name, PLAIN)
        self._asked.add(name)
        return self._units.setdefault(name, self._unit_of(self.written_out(formula(part)), name))

    def _unit_of(self, expression: str, target: str) -> Unit:
        ports = self.ports(target)

        def leaf(name: str) -> Term:
            if name not in ports:
                return named(name, None if name == "infinity" else self.unit(name))
            terms = (f"({x.weight}) * ({x.gate or 1}) * {x.source}" for x in ports[name])
            return speller.term(tree_of(next(terms, "0")))

        def special(call: Any) -> Term:
            keeps_unit = ast.unparse(call.func) in ("total", "least", "greatest")
            return speller.term(call.args[0]) if keeps_unit else named("entry")

        speller = Speller(leaf, special, for_numpy=True)
        return speller.term(tree_of(expression)).unit or PLAIN

    def home(self, name: str) -> str:
        """The group that holds a part: for a trace, the one population whose drive it adapts."""
        part = self.d.named[name]
        if not isinstance(part, Trace) or self.d.afferents(name):
            return name
        users = [x.name for x in self.d.all(Population).values() if name in words(x.drive)]
        is_plain = {"xi", "input"}.isdisjoint(words(self.written_out(part.drive)))
        is_at_home = len(users) == 1 and self.channels(users[0]) == self.channels(name)
        return users[0] if is_plain and is_at_home else name
