"""A network as plain data: the vocabulary in which the model is written once.

Every variable has a unique name and a scope, the axes along which it has units. An expression
is Brian2 syntax and may name any variable of its own or a coarser scope. Finer ones converge
through `total(...)` and `least(...)`.
"""

import math
import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Scope = tuple[str, ...]
SHARED: Scope = ()
POOL: Scope = ("subject",)
STATE: Scope = ("state", "subject")
ACTION: Scope = ("action", "subject")
PAIR: Scope = ("action", "state", "subject")


class Moment(IntEnum):
    """When a rule runs. Rules that fall on the same time step run in this order."""

    CLOSE = 0  # as a trial ends; running these twice must change nothing
    SAMPLE = 1  # no rules: the monitors record here
    OPEN = 2  # as a trial starts
    TICK = 3  # whenever a gate or an input may change
    CHOICE = 4  # at least when the action is chosen; running these twice must change nothing


@dataclass(frozen=True)
class Population:
    """Rate units: tau d(rate)/dt = -rate + rectify(drive)."""

    scope: Scope
    tau: str
    drive: str


@dataclass(frozen=True)
class Trace:
    """A signed integral that is not a firing rate: d(trace)/dt = drive."""

    scope: Scope
    drive: str


@dataclass(frozen=True)
class Stored:
    """A value that changes only by rules. Those that are `kept` are recorded and resumed."""

    scope: Scope
    kind: Literal["kept", "given", "duration", "index"]


@dataclass(frozen=True)
class Lookup:
    """The unit of `source` that the variable `index` points to."""

    scope: Scope
    source: str
    index: str


@dataclass(frozen=True)
class Rule:
    moment: Moment
    target: str
    expression: str


@dataclass(frozen=True)
class Input:
    """A table of inputs, with `per_trial` rows for each trial and a column for each unit."""

    scope: Scope
    per_trial: int = 1
    sampled: bool = False


Variable = Population | Trace | Stored | Lookup


@dataclass
class Structure:
    """All that is fixed by compilation. Its `repr` is the key of the build cache."""

    sizes: dict[str, int]
    variables: dict[str, Variable] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    tables: dict[str, tuple[int, int]] = field(default_factory=dict)

    def shape(self, scope: Scope) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in scope)

    def size(self, scope: Scope) -> int:
        return math.prod(self.shape(scope))

    def units(self, reader: Scope, source: Scope, **fixed: int) -> np.ndarray:
        """For each unit of `reader`, the unit of `source` that lies on the same axes."""
        grid = np.indices(self.shape(reader)).reshape(len(reader), -1)
        position: dict[str, Any] = dict(zip(reader, grid, strict=True)) | fixed
        flat = np.ravel_multi_index([position[axis] for axis in source], self.shape(source))
        return np.broadcast_to(flat, self.size(reader)).astype(np.int32)

    def mentioned(self, expression: str) -> list[str]:
        """The variables that an expression names, in order."""
        words = dict.fromkeys(re.findall(r"\b[A-Za-z]\w*", expression))
        return [word for word in words if word in self.variables]

    @property
    def populations(self) -> dict[str, Population]:
        return {k: v for k, v in self.variables.items() if isinstance(v, Population)}

    @property
    def dynamic(self) -> dict[str, Population | Trace]:
        return {k: v for k, v in self.variables.items() if isinstance(v, Population | Trace)}

    @property
    def state(self) -> list[str]:
        """The variables whose values at the end of a trial are enough to resume from."""
        stored = {k: v for k, v in self.variables.items() if isinstance(v, Stored)}
        return [*self.dynamic, *(k for k, v in stored.items() if v.kind == "kept")]


class Description:
    """A structure being written, with the values that a run gives it."""

    def __init__(self, **sizes: int) -> None:
        self.structure = Structure(sizes)
        self.values: dict[str, np.ndarray] = {}
        self.inputs: dict[str, Input] = {}
        self.boundaries: set[int] = set()  # steps of a trial at which a TICK is needed

    def parameters(self, **values: float) -> None:
        for name, value in values.items():
            self.store(name, Stored(SHARED, "given"), value)

    def durations(self, **milliseconds: float) -> None:
        for name, value in milliseconds.items():
            self.store(name, Stored(SHARED, "duration"), value)

    def store(self, name: str, variable: Stored, value: ArrayLike = 0) -> None:
        self.structure.variables[name] = variable
        self.start(name, value)

    def start(self, name: str, value: ArrayLike) -> None:
        """Give a variable its value at the start of a run, which is otherwise zero."""
        shape = self.structure.shape(self.structure.variables[name].scope)
        self.values[name] = np.broadcast_to(np.asarray(value, float), shape).ravel()

    def population(self, name: str, scope: Scope, tau: str, drive: str) -> None:
        self.structure.variables[name] = Population(scope, tau, drive)

    def trace(self, name: str, scope: Scope, drive: str) -> None:
        self.structure.variables[name] = Trace(scope, drive)

    def lookup(self, moment: Moment, name: str, scope: Scope, source: str, unit: str) -> None:
        """Let `name` stand for the unit of `source` that the expression `unit` gives."""
        self.structure.variables[f"{name}_unit"] = Stored(scope, "index")
        self.rules(moment, scope, f"{name}_unit = int({unit})")
        self.structure.variables[name] = Lookup(scope, source, f"{name}_unit")

    def rules(self, moment: Moment, scope: Scope, code: str) -> None:
        """Add assignments, one a line. A variable not yet declared gets the given scope."""
        for line in code.strip().splitlines():
            target, expression = (part.strip() for part in line.split(" = ", 1))
            declared = Stored(scope, "kept" if scope else "given")
            self.structure.variables.setdefault(target, declared)
            self.structure.rules.append(Rule(moment, target, expression))

    def table(self, name: str, values: ArrayLike) -> None:
        """Add a constant table, read as `name(row * step, column)`."""
        array = np.asarray(values, float)
        self.values[name] = array.reshape(len(array), -1)
        self.structure.tables[name] = (len(array), array[0].size)

    def trial_input(self, name: str, scope: Scope) -> None:
        """Load `name` from the next row of its table as each trial starts."""
        self.inputs[name] = Input(scope)
        self.rules(Moment.OPEN, scope, f"{name} = {name}_table(trial * step, i)")

    def sampled_input(self, name: str, scope: Scope, onset: int, interval: int, n: int) -> None:
        """Load `name` anew every `interval` steps from `onset` on, `n` times a trial."""
        self.inputs[name] = Input(scope, n, sampled=True)
        self.boundaries |= {onset, interval}
        self.parameters(**{f"{name}_onset": onset, f"{name}_interval": interval, f"{name}_n": n})
        sample = f"floor((now - {name}_onset + 0.5) / {name}_interval)"
        row = f"trial * {name}_n + {sample}"
        self.rules(Moment.TICK, scope, f"{name} = {name}_table(({row}) * step, i)")

    def gate(self, name: str, onset: int, offset: int) -> None:
        """Add a variable that is 1 from step `onset` of each trial until step `offset`."""
        self.boundaries |= {onset, offset}
        self.parameters(**{f"{name}set": onset, f"{name}_until": offset})
        self.rules(Moment.TICK, SHARED, f"{name} = int(now >= {name}set and now < {name}_until)")

    def latch(self, name: str, scope: Scope, expression: str, gate: str) -> None:
        """Keep the value that `expression` has as `gate` opens."""
        at = f"int(now == {gate}set)"
        moment = Moment.CHOICE if gate == "outcome_on" else Moment.TICK
        self.rules(moment, scope, f"{name} = {at} * ({expression}) + (1 - {at}) * {name}")


def substitute(expression: str, replacements: dict[str, str]) -> str:
    """Replace whole words, all at once."""
    return re.sub(r"\b[A-Za-z]\w*", lambda word: replacements.get(word[0], word[0]), expression)
