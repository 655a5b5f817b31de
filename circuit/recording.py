"""Which rates to record within trials."""

from collections.abc import Sequence
from dataclasses import dataclass

from pwrl._fields import Checked, number, numbers, several


@dataclass(frozen=True)
class Recording(Checked):
    """Record `populations` (default: all) every `interval` ms within `trials`, counted from 0."""

    trials: Sequence[int] = numbers((0,), 0, whole=True)
    populations: Sequence[str] | None = several(None)
    interval: float = number(2.0, above=0)
