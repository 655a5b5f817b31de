"""Which cells an intervention reaches, from the name of a nucleus, a population or a pathway."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pwrl._fields import about, numbers, text
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.parts import Parameter, Population, Projection
from pwrl.errors import InputError, unknown


def territory_field() -> Any:
    return about(
        text(None),
        'the one territory of a nucleus that it reaches, "state" or "action". None is all',
    )


def channels_field() -> Any:
    return about(
        numbers(None, 0, whole=True), "the channels that it reaches, counted from 0. None is all"
    )


@dataclass(frozen=True)
class Target:
    name: str
    territory: str | None = None
    channels: Sequence[int] | None = None

    def is_pathway(self, d: Description) -> bool:
        return "->" in self.name or self.name in d.all(Projection)

    def populations(self, d: Description) -> list[Population]:
        """All of a nucleus, unless it is narrowed. With `channels`, pooled units are left out."""
        everyone = d.all(Population).values()
        found = [x for x in everyone if _is_called(x, self.name)]
        if not found:
            names = [name for x in everyone for name in (x.name, *x.part_of)]
            raise unknown("population", self.name, dict.fromkeys(names))
        found = [x for x in found if self._is_within(x, found)]
        if self.channels is None:
            return found
        if len(territories := {x.territory for x in found}) > 1:
            raise InputError(
                f"{self.name!r} has channels in the territories {sorted(map(str, territories))}. "
                "Say which are meant, as in territory='action'."
            )
        if not any(x.channels for x in found):
            raise InputError(f"{self.name!r} is one pooled unit. Leave out `channels`.")
        return [x for x in found if x.channels]

    def projections(self, d: Description) -> list[Projection]:
        """One by its own name, or all that run between two nuclei."""
        cells, (source, _, target) = d.named, self.name.partition("->")
        found = [
            x
            for x in d.all(Projection).values()
            if x.name == self.name
            or (
                "->" in x.name
                and _is_called(cells[x.source], source)
                and _is_called(cells[x.target], target)
            )
        ]
        sources = [cells[x.source] for x in found or [d.find(Projection, self.name)]]
        return [x for x in found if self._is_within(cells[x.source], sources)]

    def reach(
        self, d: Description, part: Any, name: str, is_reached: bool = True
    ) -> tuple[Description, str]:
        """An expression that is 1 in the channels and on the trials that an intervention reaches.

        The channels are numbers, so that others need no new build.
        """
        label = f"{name}_in_{part.name.replace('->', '_to_')}"
        share = self._share(d, part) if is_reached else 0
        axis = getattr(part, "channels", ())[:1]
        marks = Parameter(label, share, channels=axis, note="1 in the channels that are reached")
        return d.add(marks), f"{name}_on * {label}"

    def _share(self, d: Description, population: Population) -> np.ndarray | int:
        if self.channels is None:
            return 1
        n = d.shape(population.channels)[0]
        if max(self.channels, default=0) >= n:
            raise InputError(
                f"{population.name} has {n} channel(s), counted from 0, and `channels` asks for "
                f"{max(self.channels)}."
            )
        return 1.0 * np.isin(range(n), self.channels)

    def _is_within(self, population: Population, among: list[Population]) -> bool:
        known = sorted({x.territory for x in among if x.territory})
        if self.territory and self.territory not in known:
            raise unknown(
                f"territory of {self.name} in this task:", self.territory, known or ["none"]
            )
        return self.territory in (None, population.territory)


def _is_called(part: object, name: str) -> bool:
    return name in (getattr(part, "name", None), *getattr(part, "part_of", ()))
