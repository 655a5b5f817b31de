"""The learning rules by name: the built-in ones, and those that users add."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pwrl._fields import check_instance, check_number
from pwrl._settings import Settings
from pwrl.errors import InputError
from pwrl.learners import updates
from pwrl.learners.rule import Rule, Successor, Trial, rule_from

# A rule's attributes, and the variables and axes of a fit, among which its parameters will stand.
_TAKEN = re.compile(
    "_.*|q|variance|settings|alpha|alpha_unrewarded|beta|q0|v0|stickiness|go_bias|persistence"
    "|log_likelihood|bic|at_bound|bound|non_decision"
    "|held_out|(baseline|observed|recovered)(_.*)?|predicted|posterior|prediction_error|value"
    "|choice_probability|n_trials|frequency|(protected_)?exceedance|best_for|model_recovery"
    "|subject|learner|generator|confidence|position|row|state|action"
)


@dataclass(frozen=True)
class Entry:
    rule: type[Rule]
    parameters: dict[str, tuple[float, float, float]]  # each a default, a lowest and a highest
    is_function: bool = False


RULES: dict[str, Entry] = {}


def add_rule(
    name: str, rule: type[Rule] | Callable[..., Any], **parameters: tuple[float, float, float]
) -> None:
    """Teach the reference algorithms a learning rule.

    Args:
        name: What a `Learner` calls it.
        rule: A function `(q, trial, **parameters)` that returns the new values, or a subclass of
            `Rule`.
        parameters: Each of the rule's own as (default, lowest, highest). `fit` estimates them.
    """
    check_instance("The rule's name", name, str, "text")
    if name in RULES and RULES[name].rule.__module__ == __name__:
        raise InputError(f"{name!r} is a built-in rule. Choose another name.")
    for parameter, numbers in parameters.items():
        if _TAKEN.fullmatch(parameter) or hasattr(Rule, parameter):
            raise InputError(f"The parameter name {parameter!r} is taken. Choose another.")
        if np.shape(numbers) != (3,):
            raise InputError(f"Give {parameter} as (default, lowest, highest), not {numbers!r}.")
        low = check_number(f"The lowest {parameter}", numbers[1])
        high = check_number(f"The highest {parameter}", numbers[2], above=low)
        check_number(f"The default {parameter}", numbers[0], low, high)
    if isinstance(rule, type) and issubclass(rule, Rule):
        RULES[name] = Entry(rule, parameters)
    else:
        RULES[name] = Entry(rule_from(rule, list(parameters)), parameters, is_function=True)


def make_agent(settings: Settings, n_subjects: int) -> Rule:
    return RULES[settings.rule].rule(settings, n_subjects)


class Pwrl(Rule):
    _skips_impossible = True


class WinnerTakesAll(Pwrl):
    """Eq. 3.1. It also takes the likeliest next state for certain."""

    def weigh(self, trial: Trial) -> np.ndarray:
        return updates.winner(trial.prior[..., 0])[..., None]

    def _target(self, reward: np.ndarray, successor: Successor | None) -> np.ndarray:
        certain = successor and replace(successor, belief=updates.winner(successor.belief))
        return super()._target(reward, certain)


class ConfidenceWeighted(Pwrl):
    """Eq. 3.2."""

    def weigh(self, trial: Trial) -> np.ndarray:
        return trial.prior


class OnlineEm(Pwrl):
    """Eq. 5.2. Its steps can exceed the error, and so leave the range of the mean."""

    def weigh(self, trial: Trial) -> np.ndarray:
        return updates.online_em_weight(trial.prior, trial.posterior)

    def _belief(self, prior: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return prior * weight


class BeliefTd(Pwrl):
    """Temporal-difference learning on belief states: one error, shared out by the prior.

    It infers the posterior too, but only to carry it to the next trial.
    """

    def _errors(self, prior: np.ndarray, by_state: np.ndarray) -> np.ndarray:
        return (prior * by_state).sum(-1, keepdims=True) + np.zeros_like(by_state)

    def update(self, trial: Trial, weight: np.ndarray) -> None:
        super().update(trial, trial.prior)


class VarianceLearner(Pwrl):
    """PWRL with the variance estimate of section 4."""

    learns_variance = True

    def update(self, trial: Trial, weight: np.ndarray) -> None:
        super().update(trial, weight)
        variance = self.variance[trial.taken]
        floor = np.reshape(self.settings.variance_floor, (-1, 1, 1))
        moved = variance + trial.alpha * weight * (trial.error**2 - variance)
        self.variance[trial.taken] = np.maximum(moved, floor)


class SwitchDetector(Rule):
    """PWRL with the cumulative-sum test that section 7.1 proposes.

    Each pair of states sums the evidence that their values are swapped, floored at zero. When a
    sum reaches the threshold the pair is swapped back. Successive swaps undo any permutation.
    """

    def start(self) -> None:
        n_subjects, n_states = self.q.shape[:2]
        self._sums = np.zeros((n_subjects, n_states, n_states))

    def update(self, trial: Trial, weight: np.ndarray) -> None:
        evidence = updates.swap_evidence(trial.prior[..., 0], trial.log_likelihood[..., 0])
        self._sums = np.maximum(self._sums + evidence, 0)
        super().update(trial, weight)
        for subject in np.flatnonzero(self._sums.max((1, 2)) >= self.settings.switch_threshold):
            pair = list(np.unravel_index(self._sums[subject].argmax(), self._sums.shape[1:]))
            self.q[subject, pair] = self.q[subject, pair[::-1]]
            self._sums[subject] = 0


class BayesianQ(Pwrl):
    """Da Silva's (2020) Gaussian Bayesian Q-learning, shared among states by their posterior.

    With a certain state it is the article's update, its quirks included (docs/tasks.md).
    """

    learns_variance = True
    # Both are in the rewards' unit, squared.
    drift = 0.001  # added to each prior variance; without it learning stops early
    _GOAL_VARIANCE = 1.0

    def start(self) -> None:
        self._count, self._mean, self._squares = np.zeros((3, *self.q.shape))

    def weigh(self, trial: Trial) -> np.ndarray:
        noise = self._reward_variance(trial.taken, trial.prior, trial.reward)
        if successor := trial.successor:
            noise += successor.gamma * self._next_variance(successor, trial.reward)[:, None, None]
        spread = self.variance[trial.taken] + self.drift * self.settings.reward_unit**2
        self._gain, self._noise = spread / (spread + noise), noise
        log_likelihood = self._log_density(trial.target, self.q[trial.taken], spread + noise)
        return updates.posterior(trial.prior[..., 0], log_likelihood[..., 0])[..., None]

    def update(self, trial: Trial, weight: np.ndarray) -> None:
        gain, noise = vars(self).pop("_gain"), vars(self).pop("_noise")
        self.q[trial.taken] += weight * gain * trial.error
        self.variance[trial.taken] += weight * (gain * noise - self.variance[trial.taken])

    def _reward_variance(self, taken: tuple, share: np.ndarray, reward: np.ndarray) -> np.ndarray:
        """Welford's running variance with fractional counts; the first reward counts twice."""
        seen = self._count[taken] > 0
        mean = np.where(seen, self._mean[taken], reward)
        count = np.where(seen, self._count[taken], share) + share
        deviation, divisor = reward - mean, np.maximum(count, 1e-300)
        mean += share * deviation / divisor
        squares = self._squares[taken] + share * deviation * (reward - mean)
        self._count[taken], self._mean[taken], self._squares[taken] = count, mean, squares
        return squares / divisor

    def _next_variance(self, successor: Successor, reward: np.ndarray) -> np.ndarray:
        possible = self._possible(successor.belief)
        best = self.q[possible].argmax(-1)[..., None]
        of_best = np.take_along_axis(self.variance[possible], best, -1)[..., 0]
        expected = (successor.belief[possible] * of_best).sum(-1)
        at_goal = self._GOAL_VARIANCE * self.settings.reward_unit**2
        return np.where(successor.terminated & (reward.ravel() > 0), at_goal, expected)


add_rule("winner-takes-all", WinnerTakesAll)
add_rule("confidence-weighted", ConfidenceWeighted)
add_rule("pwrl", Pwrl)
add_rule("pwrl-variance", VarianceLearner)
add_rule("pwrl-cusum", SwitchDetector)
add_rule("belief-td", BeliefTd)
add_rule("online-em", OnlineEm)
add_rule("bayesian-q", BayesianQ)
