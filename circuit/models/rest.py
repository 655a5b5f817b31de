"""A circuit that is made for trials, left in its first phase with nothing to learn or choose."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pwrl.circuit.description.description import Description, key
from pwrl.circuit.description.parts import (
    Check,
    Input,
    Latch,
    Parameter,
    Phase,
    Plasticity,
    Readout,
)
from pwrl.circuit.description.scopes import MOMENTS, formula


def at_rest(d: Description, duration: float, added: Collection[str]) -> Description:
    """Every state is equally likely, and every action is on offer.

    Only what the user `added` is read out or checked, if its moment comes.
    """
    moments = (*MOMENTS, d.phases[0])
    kept = [x for x in added if getattr(d.named.get(x), "at", "end") in moments]
    steady = {"prior": 1 / d.n_states, "cue": 1 / d.n_states, "offered": 1}

    def resting(part: Any) -> Any:
        if isinstance(part, Input) and key(part) in d.given:
            return Parameter(part.name, steady.get(part.name, 0), channels=part.channels)
        if isinstance(part, Readout | Plasticity) and part.name not in kept:
            options: dict[str, Any] = {
                "every": getattr(part, "every", None),
                "start": part.start,
                "note": part.note,
            }
            return Latch(part.name, formula(part), getattr(part, "at", "end"), **options)
        return replace(part, lasts=None, until=None) if isinstance(part, Phase) else part

    parts = (resting(part) for part in d.parts if not isinstance(part, Check) or part.name in kept)
    return replace(d, parts=tuple(parts), rest=duration)
