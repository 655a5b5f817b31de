"""A circuit reduced to variables and statements, which is all that a layout needs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pwrl.circuit.description.expressions import Scope, words


@dataclass(frozen=True)
class Assignment:
    target: str
    expression: str
    when: str | None = None  # a variable without channels, which is not 0 if this is due


@dataclass(frozen=True)
class Pooling:
    """The "total" or "least" of an expression with the scope `over`."""

    operation: str
    expression: str
    over: Scope


@dataclass(frozen=True)
class Line:
    """A ring of the last `size` values of `source`, to give that of `steps` less `ahead` steps ago.

    That lies on the straight line through two neighbouring values of the ring. The size is a power
    of 2, and the latest value is at `pwrl_head`, which counts the steps of a run, modulo that size.
    """

    source: str
    ring: str
    size: str
    steps: str
    ahead: str


class Quantity(NamedTuple):
    """A variable or an expression, with the powers of ms and of Hz in its unit."""

    text: str
    powers: tuple[float, ...]


@dataclass(frozen=True)
class Nucleus:
    """A NeuronGroup. It is `given` some expressions, and is the home of some variables."""

    name: str
    equations: list[str]
    given: dict[str, Quantity]
    homes: dict[str, Quantity]


@dataclass(frozen=True)
class Pathway:
    """A Synapses from the home of the variable `source` to the nucleus `target`."""

    name: str
    source: str
    target: str
    pattern: str
    equations: list[str]
    given: dict[str, Quantity]


@dataclass(frozen=True)
class Anatomy:
    """The anatomical layout integrates these equations in the place of the slopes."""

    nuclei: list[Nucleus]
    pathways: list[Pathway]
    plastic: dict[str, tuple[str, str, str]]  # for some weights: their Synapses, and its ends
    snapshots: list[Assignment]  # taken before each step, as the nuclei advance one by one


@dataclass
class Structure:
    """All that is fixed by compilation. Its `repr` is the key of the build cache.

    At each tick `closing` runs and then `opening`; no tick is needed before the step `pwrl_next`,
    unless `pwrl_met` is set. If a trial has ended, the `logged` variables are sampled between those
    two, and after the last trial all of the `state`. At each step the `lines` advance, the `slopes`
    are integrated, and `stepping` runs. Before that, `x` of the state is sampled every `x__every`
    steps. The `rates` among the state are functions of other variables.
    """

    sizes: dict[str, int]
    clock: Scope = ()  # the scope of time
    scopes: dict[str, Scope] = field(default_factory=dict)
    tables: dict[str, tuple[int, int]] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    poolings: dict[str, Pooling] = field(default_factory=dict)
    state: list[str] = field(default_factory=list)
    logged: list[str] = field(default_factory=list)
    rates: list[str] = field(default_factory=list)

    closing: list[Assignment] = field(default_factory=list)
    opening: list[Assignment] = field(default_factory=list)
    lines: dict[str, Line] = field(default_factory=dict)
    slopes: dict[str, str] = field(default_factory=dict)  # per ms
    stepping: list[Assignment] = field(default_factory=list)

    gates: dict[str, str] = field(default_factory=dict)  # while one is 0, its variable rests
    keys: list[str] = field(default_factory=list)  # of the noise: whole numbers below 2**31
    is_single: bool = False  # whether the fused step computes in single precision
    is_strict: bool = False  # whether it must round alike whatever the number of subjects
    slow: list[str] = field(default_factory=list)  # whose steps that precision would round away
    anatomy: Anatomy | None = None
    # The fused layout's optimisations fill these in.
    preparing: list[Assignment] = field(default_factory=list)  # before the slopes
    narrow: set[str] = field(default_factory=set)  # held in single precision

    def shape(self, scope: Scope) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in scope)

    def size(self, scope: Scope) -> int:
        return math.prod(self.shape(scope))

    def lengths(self) -> dict[str, int]:
        """The number of values in each table, and in each variable that has its own."""
        tables = {name: math.prod(shape) for name, shape in self.tables.items()}
        return tables | {x: self.size(y) for x, y in self.scopes.items() if x not in self.aliases}

    def positions(self, scope: Scope) -> dict[str, Any]:
        """Where each unit lies on each axis."""
        grid = np.indices(self.shape(scope)).reshape(len(scope), self.size(scope))
        return dict(zip(scope, grid, strict=True))

    def units(self, scope: Scope, positions: Mapping[str, Any]) -> Any:
        """The numbers of the units that lie at some positions."""
        return sum(positions[axis] * self.size(scope[n + 1 :]) for n, axis in enumerate(scope))

    def mentioned(self, expression: str) -> list[str]:
        """The variables that an expression names, in order."""
        return [word for word in words(expression) if word in self.scopes]

    def needed(self, expression: str) -> Iterator[str]:
        """The poolings to compute before an expression, inner ones first."""
        for name in filter(self.poolings.__contains__, words(expression)):
            yield from self.needed(self.poolings[name].expression)
            yield name
