"""Which rates to record within trials."""

from collections.abc import Sequence
from dataclasses import dataclass

from pwrl._fields import Checked, number, numbers, several


@dataclass(frozen=True)
class Recording(Checked):
    """Record `populations` (default: all) within `trials`, counted from 0.

    `interval` is in ms. It defaults to 2, or to the nearest shorter one that divides the trial.
    """

    trials: Sequence[int] = numbers((0,), 0, whole=True)
    populations: Sequence[str] | None = several(None)
    interval: float | None = number(None, above=0)
