"""A whole circuit for one task: its parts, and ways to make another from it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from pwrl.circuit.description.expressions import substitute, words
from pwrl.circuit.description.internal import Alias
from pwrl.circuit.description.parts import (
    Check,
    Define,
    Input,
    Latch,
    Part,
    Phase,
    Population,
    Projection,
    Readout,
    Trace,
)
from pwrl.errors import InputError, unknown

_Kind = TypeVar("_Kind", bound=Part)


def count_steps(duration: float, dt: float, label: str) -> int:
    """Convert a duration in ms to a whole number of time steps, or refuse it."""
    steps = round(min(duration / dt, 1e18))
    if not math.isclose(steps * dt, duration):
        raise InputError(
            f"{label} ({duration:g} ms) must be a multiple of the time step ({dt:g} ms)."
        )
    return steps


def key(part: Any) -> str:
    """A part's unique name. A phase goes by its gate's, so "reward" can be a number too."""
    return f"{part.name}_on" if isinstance(part, Phase) else getattr(part, "name", "")


def mentions(part: Part) -> list[str]:
    """The names that a part's expressions use."""
    texts = (getattr(part, field) for field in part.expressions)
    return words(" ".join(text for text in texts if isinstance(text, str)))


def renamed(part: Any, names: Mapping[str, str]) -> Any:
    """A part with other names for itself and for what it refers to."""
    fields = {
        *part.expressions,
        "name",
        "site",
        *("source", "target") * isinstance(part, Projection),
    }
    texts = {x: text for x in fields if isinstance(text := getattr(part, x, None), str)}
    return replace(part, **{x: substitute(text, names) for x, text in texts.items()})


def in_order(parts: Iterable[Any], phases: Iterable[str]) -> list[Any]:
    """Parts as they act within a trial: by their moments, and then as written, but checks last."""
    ranks = {name: n for n, name in enumerate(phases)} | {"each phase": -1, "start": 0}
    return sorted(
        parts, key=lambda x: (ranks.get(getattr(x, "at", "end"), len(ranks)), isinstance(x, Check))
    )


@dataclass(frozen=True)
class Description:
    """Parts in the order written, the numbers of states and actions, and the time step in ms.

    `given` names the parts from the task. If it `is_for_build`, a lesion gives its factor to
    every part, and numbers say where it acts, so that one build serves all lesions. With
    `rest`, a trial has its first phase alone, for so many ms.
    """

    parts: tuple[Any, ...]
    n_states: int
    n_actions: int
    dt: float
    given: frozenset[str] = frozenset()
    is_for_build: bool = False
    rest: float | None = None

    def __post_init__(self) -> None:
        seen: dict[str, Part] = {}
        for part in self.parts:
            if key(part) in seen:
                raise InputError(
                    f"The name {part.name!r} is repeated: the circuit has a {seen[key(part)]} "
                    "already. Give the new one another `name`, or use `replace`."
                )
            seen[key(part)] = part

    @cached_property
    def named(self) -> dict[str, Any]:
        return {key(part): part for part in self.parts}

    def all(self, kind: type[_Kind]) -> dict[str, _Kind]:
        if kind not in self._by_kind:
            found: list[Any] = [part for part in self.parts if isinstance(part, kind)]
            self._by_kind[kind] = {part.name: part for part in found}
        return dict(self._by_kind[kind])

    @cached_property
    def _by_kind(self) -> dict[type, dict[str, Any]]:
        return {}

    def find(self, kind: type[_Kind], name: str) -> _Kind:
        if not isinstance(self.named.get(name), kind):
            known = (key(part) for part in self.parts if isinstance(part, kind))
            raise unknown(kind.__name__.lower(), name, known)
        return self.named[name]

    def population(self, name: str) -> str:
        """A population's own name, from that or from the name of a nucleus that has no other."""
        members = [x.name for x in self.all(Population).values() if name in x.part_of]
        is_nucleus = name not in self.named and len(members) == 1
        return members[0] if is_nucleus else self.find(Population, name).name

    def afferents(self, target: str) -> list[Projection]:
        return self._afferents.get(target, [])

    @cached_property
    def _afferents(self) -> dict[str, list[Projection]]:
        by_target: dict[str, list[Projection]] = {}
        for projection in self.all(Projection).values():
            by_target.setdefault(projection.target, []).append(projection)
        return by_target

    def add(self, *parts: Part) -> Self:
        return replace(self, parts=(*self.parts, *parts))

    def replace(self, *parts: Any) -> Self:
        """Put parts in the places of those with their names."""
        new = {key(part): part for part in parts}
        for name in new:
            self.find(Part, name)
        return replace(self, parts=tuple(new.get(key(part), part) for part in self.parts))

    def change(self, name: str, **fields: Any) -> Self:
        return self.replace(replace(self.find(Part, name), **fields))

    def remove(self, names: Iterable[str]) -> Self:
        """Leave parts out, with their projections and whatever only watches them."""
        gone = set(names)
        while dependents := set(self._dependents(gone)) - gone:
            gone |= dependents
        return replace(self, parts=tuple(part for part in self.parts if key(part) not in gone))

    def _dependents(self, gone: set[str]) -> Iterator[str]:
        projections = self.all(Projection).values()
        unfed = {x.port for x in projections} - {
            "input",
            *(x.port for x in projections if x.name not in gone),
        }
        for part in self.parts:
            if isinstance(part, Define) and unfed.intersection(mentions(part)):
                yield part.name
            watches = isinstance(part, Alias | Check | Define | Latch | Trace) and not isinstance(
                part, Readout
            )
            ends = (part.source, part.target) if isinstance(part, Projection) else ()
            if gone.intersection(mentions(part) if watches else ends):
                yield part.name

    def steps(self, duration: float, label: str) -> int:
        return count_steps(duration, self.dt, label)

    @cached_property
    def phase_steps(self) -> dict[str, int]:
        """The most time steps that each phase can take, in order."""
        phases = self.all(Phase)
        steps = {name: self.steps(x.duration, f"The {name} phase") for name, x in phases.items()}
        if not any(steps.values()):
            raise InputError("The circuit's trial takes no time. Add a Phase.")
        if self.rest:
            steps[next(x for x in steps if steps[x])] = self.steps(self.rest, "FreeRun.duration")
        return steps

    @property
    def phases(self) -> list[str]:
        """The phases that take any time."""
        return [name for name, steps in self.phase_steps.items() if steps][
            : 1 if self.rest else None
        ]

    def phase(self, name: str) -> str:
        """A phase of this task's trials by its name, or the one that the "response" begins."""
        if name == "response" and name not in self.phases:
            action = self.named.get("action")
            name = action.at if isinstance(action, Readout) else "deliberation"
            if name not in self.phases:
                raise InputError("Trials of this task have no response. Name a phase.")
        if name not in self.phase_steps:
            raise unknown("phase", name, self.phases)
        if name not in self.phases:
            raise InputError(f"Trials of this task have no {name} phase. Name another.")
        return name

    @property
    def trial_steps(self) -> int:
        """The most that a trial can take."""
        return sum(self.phase_steps[name] for name in self.phases)

    @property
    def warm_up(self) -> int:
        return self.all(Phase)[self.phases[0]].warm_up

    @property
    def warm_up_steps(self) -> int:
        """Of each repeat of the first phase."""
        return self.steps(self.all(Phase)[self.phases[0]].duration, "The first phase")

    @property
    def clock(self) -> tuple[str, ...]:
        """The scope of time. Where a phase can vary, each subject lives in its own."""
        return ("subject",) if any(self.all(Phase)[x].varies for x in self.phases) else ()

    def n_values(self, part: Input) -> int:
        """How many values an input has in a trial."""
        if not part.every:
            return 1
        steps = self.phase_steps.get(part.at, self.trial_steps)
        return math.ceil(steps / self.steps(part.every, f"The interval of {part}"))

    def shape(self, channels: tuple[str | int, ...]) -> tuple[int, ...]:
        sizes = {"state": self.n_states, "action": self.n_actions}
        return tuple(sizes[axis] if isinstance(axis, str) else axis for axis in channels)
