"""Models of choice: how the actions' log odds become a response, and the chance of a response."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr, ndtr

from pwrl._protocol import Arrays
from pwrl.experiments.fitting.ranges import Range
from pwrl.experiments.tables.trials import Trials

HABITS = ("stickiness", "go_bias")  # log odds that some actions get, whatever their values
OF_CHOICE = (*HABITS, "beta", "bound", "non_decision", "lapse_share")
HABIT = Range(-5.0, 5.0)
GUESSES = 0.02  # their share of the responses; they come at any time up to the subject's slowest
_USUAL_LAPSES = 0.02
_SCALED_TIMES = np.geomspace(1e-4, 5, 500)  # time over bound squared; all of any distribution
_DRAWS_AT_ONCE = 4096


def favoured(habit: str, trials: Trials, last_action: np.ndarray) -> np.ndarray:
    """1 for the actions that a habit favours, by (trial, action)."""
    actions = np.arange(len(trials.actions))
    if habit == "stickiness":
        return 1.0 * (last_action[:, None] == actions)
    return np.ones((len(last_action), 1)) * (actions != trials.no_go)


def own_ranges(trials: Trials, **others: Range) -> dict[str, Range]:
    """The parameters of choice that a table calls for, with some `others` in their places."""
    go_bias = {} if trials.no_go is None else {"go_bias": HABIT}
    return go_bias | others | choice_model(trials).ranges(trials)


def over_percepts(trials: Trials, by_percept: np.ndarray) -> np.ndarray:
    """The mean along the first axis, of an array whose last two are (trial, point)."""
    if len(by_percept) == 1 or trials.choice_chances is None:
        return by_percept[0]
    return np.einsum("k...tp,tk->...tp", by_percept, trials.choice_chances)


class Softmax:
    """An action is taken in proportion to its odds, and times are not explained.

    Below, `odds` are the log odds of each rival against the action taken, with the axes
    (percept, rival, trial, point), and `values` are parameters with the axes (trial, point).
    """

    def ranges(self, trials: Trials) -> dict[str, Range]:
        """Its own parameters."""
        return {}

    def guesses(self, trials: Trials) -> list[Arrays]:
        """Values of those for each subject, from which to search."""
        return [] if trials.no_go is None else [{"go_bias": np.zeros(len(trials.subjects))}]

    def log_probability(self, odds: np.ndarray, trials: Trials, values: Arrays) -> np.ndarray:
        """Of each response."""
        if len(odds) > 1:
            return np.log(over_percepts(trials, 1 / (1 + np.exp(np.minimum(odds, 600)).sum(1))))
        if len(odds := odds[0]) == 1:
            return -np.maximum(odds[0], 0) - np.log(1 + np.exp(-np.abs(odds[0])))
        top = np.maximum(odds.max(0), 0)
        return -top - np.log(np.exp(-top) + np.exp(odds - top).sum(0))

    def times(self, odds: np.ndarray, draws: np.ndarray, values: Arrays) -> np.ndarray | None:
        """Reaction times from uniform draws, given the log odds between two actions."""
        return None


class Diffusion(Softmax):
    """Evidence with unit noise starts midway between two bounds, and drifts at odds / bound.

    Its choices are those of softmax, and its times do not depend on which bound is reached. A trial
    has no response if it is a lapse, if the deadline comes first, or if the bound that is reached
    is that for withholding. Where subjects may withhold, a lapse cannot be told from that, and a
    free share of lapses would inflate `go_bias` and beta.
    """

    def ranges(self, trials: Trials) -> dict[str, Range]:
        ranges = {"bound": Range(0.1, 20.0, usual=1.5), "non_decision": Range(0.0, 10.0, usual=0.3)}
        if trials.missed is not None:
            ranges["lapse_share"] = Range(0.0, 1.0, usual=_USUAL_LAPSES)
        return ranges

    def guesses(self, trials: Trials) -> list[Arrays]:
        # The likelihood has a hill for each number of the quickest responses that are guesses.
        times, found = pd.Series(trials.rt).groupby(trials.subject), []
        for n_guessed in (0, 1, 2, 4, 8):
            others = times.obj.where(times.rank() > n_guessed).groupby(trials.subject)
            delay = others.min() - 0.15 * (times.median() - others.min()).clip(0.01)
            # Without drift, the median time to a bound is 0.19 * bound^2.
            bound = ((times.median() - delay).clip(0.01) / 0.19) ** 0.5
            usual = {"bound": bound.fillna(1.5), "non_decision": delay.fillna(0).clip(0.01)}
            found.append({name: x.to_numpy() for name, x in usual.items()})
        return found

    def log_probability(self, odds: np.ndarray, trials: Trials, values: Arrays) -> np.ndarray:
        assert trials.rt is not None
        assert trials.deadline is not None
        squared, drift = values["bound"] ** 2, -odds[:, 0].clip(-1e3, 1e3)
        attends, is_timed = 1 - values.get("lapse_share", 0), ~np.isnan(trials.rt)

        def scaled(time: np.ndarray) -> np.ndarray:
            return np.maximum((time[:, None] - values["non_decision"]) / squared, 1e-6)

        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            density = over_percepts(trials, passage_density(scaled(trials.rt), drift)) / squared
            logs = np.log((1 - GUESSES) * density + GUESSES / 2 / trials.slowest[:, None])
            is_late = np.zeros((1, 1, 1))
            if np.isfinite(trials.deadline).any():
                is_late = survival(scaled(trials.deadline.clip(max=1e3)), drift)
            if trials.no_go is None:
                in_time = 1 - (1 - GUESSES) * over_percepts(trials, is_late) + np.zeros_like(logs)
                logs += _allowance(trials, in_time, attends)
            if not is_timed.all():
                logs[~is_timed] = super().log_probability(odds, trials, values)[~is_timed]
            if trials.no_go is not None:
                # A subject withholds unless the evidence reaches the other bound in time.
                withholds = (trials.action == trials.no_go) & (trials.offered.sum(-1) == 2)
                goes = over_percepts(trials, expit(-drift) * (1 - is_late))
                goes = (1 - GUESSES) * goes + GUESSES / 2
                logs[withholds] = np.log1p(-goes[withholds])
        return logs

    def times(self, odds: np.ndarray, draws: np.ndarray, values: Arrays) -> np.ndarray:
        scaled, steps = np.empty(len(odds)), np.arange(len(_SCALED_TIMES))
        for part in np.array_split(np.arange(len(odds)), len(odds) // _DRAWS_AT_ONCE + 1):
            strength = np.minimum(np.abs(odds[part, None]), 500)
            mass = passage_density(_SCALED_TIMES, strength) * _SCALED_TIMES
            mass /= mass.sum(-1, keepdims=True)
            # Each time of the grid stands for half a step either side of it.
            passed = (draws[part, None] - mass.cumsum(-1) + mass).clip(0, mass) / (mass + 1e-300)
            place = passed.sum(-1, where=mass > 1e-300) + (mass > 1e-300).argmax(-1) - 0.5
            scaled[part] = np.interp(place, steps, _SCALED_TIMES)
        return values["non_decision"] + values["bound"] ** 2 * scaled


def passage_density(time: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """Of first reaching the upper of two bounds that are 1 apart, from midway, with unit noise.

    From midway, the series for short times and that for long ones both take the form
    1 - 3q + 5q^3 - 7q^6 ... Where they meet q is 0.002, so three terms are exact to 1e-15.
    """
    is_short = time < 1 / (2 * np.pi)
    exponent = np.where(is_short, 1 / time, 4 * np.pi**2 * time)
    scale = np.where(is_short, 1 / (time * np.sqrt(8 * np.pi * time)), np.pi)
    q = np.exp(-np.minimum(exponent, 100))
    series = 1 - q * (3 - 5 * q * q)
    return scale * series * np.exp(np.maximum((drift - drift**2 * time) / 2 - exponent / 8, -700))


def survival(time: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """The chance that neither bound has been reached. Two terms of either series give 8 digits."""
    time, drift = np.broadcast_arrays(time, np.abs(drift))
    chance, is_short = np.empty(time.shape), time < 1 / (2 * np.pi)

    t, v = time[~is_short], drift[~is_short]
    rates = [(k**2 * np.pi**2 + v**2) / 2 for k in (1, 3)]
    first, second = (np.exp(np.maximum(v / 2 - rate * t, -100)) / rate for rate in rates)
    chance[~is_short] = (1 + np.exp(-v)) * np.pi * (first - 3 * second)

    t, v = time[is_short], drift[is_short]
    first, second = (
        ndtr((v * t - far) / t**0.5) + np.exp(2 * v * far + log_ndtr(-(v * t + far) / t**0.5))
        for far in (0.5, 1.5)
    )
    chance[is_short] = 1 - (1 + np.exp(-v)) * (first - np.exp(-v) * second)
    return chance


def _allowance(trials: Trials, in_time: np.ndarray, attends: Any) -> np.ndarray:
    """What the trials without a response add to the log probability of each timed one.

    The response is scored given that there was one. A missed trial need not say what was on offer,
    so the misses are scored by their number, and that score is shared among the others.
    """
    allowance = -np.log(in_time)
    if trials.missed is not None:
        # For each response that was in time, 1 / in_time such trials were to be expected.
        met = np.minimum(attends / trials.mean_of_window(1 / in_time), 1 - 1e-12)
        by_number = np.log(met) + trials.missed[:, None] * np.log1p(-met)
        allowance += np.where(np.isnan(trials.missed[:, None]), 0, by_number)
    return allowance


def choice_model(trials: Trials) -> Softmax:
    return Softmax() if trials.rt is None else Diffusion()
