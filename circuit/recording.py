"""Which rates to record within trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pwrl._fields import Checked, about, number, numbers, several
from pwrl.circuit.description.description import Description
from pwrl.errors import InputError

_PASSES = 4  # of a moving mean, which together make a cubic B-spline


@dataclass(frozen=True)
class Recording(Checked):
    """Which firing rates to keep, within which trials."""

    trials: Sequence[int] = about(
        numbers((0,), 0, whole=True), "the trials to record, counted from 0"
    )
    populations: Sequence[str] | None = about(
        several(None), "the populations to record. None is all"
    )
    interval: float | None = about(
        number(None, above=0),
        "the time between samples, each of which is a weighted mean round its time. None is 2, or "
        "the nearest shorter time that divides the trial",
        "ms",
    )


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


def thinned(rates: np.ndarray, steps: int) -> np.ndarray:
    """A sample every so many steps of rates with the axes (subject, trial, step, ...).

    Each is smoothed over its neighbours, so that no quicker activity passes for slower. The weights
    are positive and sum to 1, so a rate stays positive and keeps its mean. A trial is mirrored at
    its ends, so that its samples depend on no other trial.
    """
    if steps == 1:
        return rates
    weights, length = np.ones(1), rates.shape[2]
    for _ in range(_PASSES):
        sums = np.pad(weights, (steps, steps - 1)).cumsum()
        weights = (sums[steps:] - sums[:-steps]) / steps
    mirrored = np.pad(np.arange(length), len(weights) // 2, "symmetric")
    samples = np.zeros_like(rates[:, :, ::steps])
    for offset, weight in enumerate(weights):
        samples += weight * rates[:, :, mirrored[offset : offset + length : steps]]
    return samples


def passed_power(frequency: np.ndarray, interval: float, dt: float) -> np.ndarray:
    """The share of the power at some frequencies (Hz) that samples at an interval (ms) keep."""
    return (np.sinc(frequency * interval / 1000) / np.sinc(frequency * dt / 1000)) ** (2 * _PASSES)
