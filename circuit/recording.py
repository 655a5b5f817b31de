"""Which rates to record within trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pwrl._fields import Checked, number, numbers, several
from pwrl.circuit.description.description import Description
from pwrl.errors import InputError


@dataclass(frozen=True)
class Recording(Checked):
    """Record `populations` (default: all) within `trials`, counted from 0.

    `interval` is in ms. It defaults to 2, or to the nearest shorter one that divides the trial.
    """

    trials: Sequence[int] = numbers((0,), 0, whole=True)
    populations: Sequence[str] | None = several(None)
    interval: float | None = number(None, above=0)


def sample_steps(recording: Recording, description: Description) -> int:
    """The time steps from one sample to the next."""
    if recording.interval is None:
        return math.gcd(description.trial_steps, max(1, round(2 / description.dt)))
    steps = description.steps(recording.interval, "Recording.interval")
    if description.trial_steps % steps:
        raise InputError(
            f"Recording.interval ({recording.interval:g} ms) must divide the trial's "
            f"{description.trial_steps * description.dt:g} ms."
        )
    return steps
