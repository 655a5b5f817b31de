"""What a learning rule is: a batch of subjects who hold values and update them trial by trial."""

import inspect
from collections import deque
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pwrl._settings import Settings
from pwrl.errors import InputError
from pwrl.learners import updates
from pwrl.learners.rewards import assumed_by

OVERFLOW = "the values are no longer finite. Rescale the rewards, or use a smaller alpha."
_ALL = (slice(None), slice(None))
_MANY_STATES = 16
_POLARITY = np.array([[1.0, -1.0], [-1.0, 1.0]])


@dataclass(frozen=True)
class Successor:
    """Where a move led, as far as the agent knows."""

    belief: np.ndarray
    terminated: np.ndarray
    gamma: float


class Percepts(NamedTuple):
    """The priors that subjects may have had, by (percept, subject, state), and their chances."""

    priors: np.ndarray
    chances: np.ndarray


@dataclass
class Trial:
    """One trial of each subject. Every array broadcasts against (subject, state, action).

    `q[taken]` is each state's value of the action taken. `target` is the reward, or in a world
    the TD target, and `error` is that less each value.
    """

    prior: np.ndarray
    reward: np.ndarray
    target: np.ndarray
    error: np.ndarray
    alpha: np.ndarray
    q0: np.ndarray
    taken: tuple
    successor: Successor | None
    _rule: "Rule"
    _percepts: "Percepts | None" = None

    @cached_property
    def log_likelihood(self) -> np.ndarray:
        rule = self._rule
        return rule._log_density(self.target, self._of(rule.q), self._of(rule.variance))

    @cached_property
    def posterior(self) -> np.ndarray:
        if self._percepts:
            return self._averaged(lambda trial: trial.posterior)
        return updates.posterior(self.prior[..., 0], self.log_likelihood[..., 0])[..., None]

    def _averaged(self, of: Callable[["Trial"], np.ndarray]) -> Any:
        """Over the priors that the subject may have had."""
        assert self._percepts
        total = 0
        for prior, chance in zip(*self._percepts, strict=True):
            seen = copy(self)
            vars(seen).update(prior=prior[..., None], _percepts=None)
            vars(seen).pop("posterior", None)
            total += chance[:, None, None] * of(seen)
            if "log_likelihood" in vars(seen):  # which all of them share
                self.log_likelihood = seen.log_likelihood
        return total

    def _of(self, array: np.ndarray) -> np.ndarray:
        """`array[self.taken]`."""
        action = self.taken[2]
        return _of_action(array, action)[..., None] if action.ndim == 1 else array[self.taken]


def _of_action(array: np.ndarray, action: np.ndarray) -> np.ndarray:
    """From (subject, state, action), each subject's entries for its action."""
    if array.shape[-1] == 2:  # several times as quick as an index, which a fit would notice
        return np.where(action[:, None] == 1, array[..., 1], array[..., 0])
    return array[np.arange(len(action)), :, action]


class Rule:
    """Posterior weighted reinforcement learning (eq. 3.4 of Larsen et al. 2010).

    A subclass varies one of its methods, and pwrl makes it with its settings for each batch.
    `q` and `variance` have the axes (subject, state, action). The rule's own parameters are
    attributes too, and any memory of its own is an array whose first axis is the subject.
    """

    learns_variance: ClassVar[bool] = False
    _skips_impossible: ClassVar[bool] = False  # true if a state with a prior of 0 never changes

    def __init__(self, settings: Settings, n_subjects: int) -> None:
        self.settings = settings
        self.q = np.array(np.broadcast_to(settings.q0, (n_subjects, *settings.q0.shape[-2:])))
        self.variance = np.full_like(self.q, np.reshape(settings.v0, (-1, 1, 1)))
        for name, value in settings.parameters.items():
            setattr(self, name, np.reshape(value, (-1, 1, 1)))
        outcomes = tuple(np.reshape(x, (-1, 1, 1)) for x in settings.outcomes)
        self._log_density = assumed_by(replace(settings, outcomes=outcomes)).log_density
        self._subjects = np.arange(n_subjects)
        self._recent: deque[tuple[np.ndarray, tuple]] = deque(maxlen=2)
        self.start()

    def start(self) -> None:
        """Set up any further memory."""

    def weigh(self, trial: Trial) -> np.ndarray:
        """Each state's share of this `trial`'s update, which results call `posterior`."""
        return trial.posterior

    def update(self, trial: Trial, weight: np.ndarray) -> None:
        """Change the values after a `trial`, given each state's `weight`."""
        step = trial.alpha * weight * trial.error
        if self.settings.tied:
            polarity = _POLARITY.take(trial.taken[2], 1).T.reshape(-1, 2, 1)
            shift = (polarity * step).sum(1, keepdims=True)
            self.q += np.multiply(shift, _POLARITY, out=np.empty_like(self.q))
        elif self.q.shape[-1] == 2 and trial.taken[2].ndim == 1:
            for action in (0, 1):
                self.q[..., action] += step[..., 0] * (trial.taken[2] == action)[:, None]
        else:
            self.q[trial.taken] += step

    def _learn(
        self,
        prior: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        successor: Successor | None = None,
        percepts: Percepts | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        target = self._target(reward, successor)[:, None]
        by_state = np.subtract(target, _of_action(self.q, action), out=np.empty_like(prior))
        error = self._errors(prior, by_state)
        possible = self._possible(prior) if self._skips_impossible else _ALL
        taken: tuple = (self._subjects, slice(None), action, None)
        if possible is not _ALL:
            taken = (*possible, action[:, None], None)
        is_rewarded = reward > self.settings.outcomes[0]
        alpha = np.where(is_rewarded, self.settings.alpha, self.settings.alpha_unrewarded)
        columns = (prior[possible], reward[:, None], target, error[possible], alpha[:, None])
        given = [*(x[..., None] for x in columns), self.settings.q0[...]]
        for array in (*given, *((successor.belief, successor.terminated) if successor else ())):
            array.flags.writeable = False  # results hold them too
        trial = Trial(*given, taken, successor, self, percepts)  # type: ignore[arg-type,call-arg]
        try:
            share = trial._averaged(self.weigh) if percepts else self.weigh(trial)
            weight = np.zeros_like(prior)
            weight[possible] = share[..., 0]
            self.update(trial, share)
        except ValueError as problem:
            if "read-only" not in str(problem):
                raise
            raise InputError(
                f"The rule {self.settings.rule!r} changes an array of its trial, and those are "
                "read-only. Change a copy, or write x = x * 2 for x *= 2."
            ) from problem
        return weight, error

    def _errors(self, prior: np.ndarray, by_state: np.ndarray) -> np.ndarray:
        return by_state

    def _belief(self, prior: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """In proportion to what the learner believes after a trial."""
        return weight

    def _possible(self, belief: np.ndarray) -> tuple:
        """An index of enough (subject, state) to hold all of the belief; in a grid, very few."""
        if belief.shape[-1] < _MANY_STATES:
            return _ALL
        for known, index in self._recent:  # a move asks about its two beliefs by turns
            if known is belief:
                return index
        impossible = belief == 0
        if impossible.size - np.count_nonzero(impossible) == len(belief):  # everyone is certain
            states = impossible.argmin(-1, keepdims=True)
        else:
            most = belief.shape[-1] - impossible.sum(-1).min()
            states = impossible.argsort(-1, kind="stable")[:, :most]
        index = self._subjects[:, None], states
        self._recent.append((belief, index))
        return index

    def _target(self, reward: np.ndarray, successor: Successor | None) -> np.ndarray:
        if successor is None:
            return reward
        possible = self._possible(successor.belief)
        future = (successor.belief[possible] * self.q[possible].max(-1)).sum(-1)
        return reward + successor.gamma * np.where(successor.terminated, 0, future)


def action_values(agent: Rule, belief: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each action's value and variance, weighted by the belief over states."""
    possible = agent._possible(belief)
    row = belief[possible][:, None, :]
    return (row @ agent.q[possible])[:, 0], (row @ agent.variance[possible])[:, 0]


def learn(
    agent: Rule,
    prior: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    successor: Successor | None = None,
    feedback: np.ndarray | None = None,
    percepts: Percepts | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Update the values; return the weight that each state got, and its prediction error.

    Everyone learns, and then those who had no `feedback` get their memory back. If the `prior` is
    only the mean of some `percepts`, the weights are averaged over those.
    """
    if feedback is None or feedback.all():
        return agent._learn(prior, action, reward, successor, percepts)
    memory = {
        name: value[~feedback]
        for name, value in vars(agent).items()
        if isinstance(value, np.ndarray) and value.shape[:1] == feedback.shape
    }
    weight, error = agent._learn(prior, action, reward, successor, percepts)
    for name, before in memory.items():
        getattr(agent, name)[~feedback] = before
    return np.where(feedback[:, None], weight, prior), error * feedback[:, None]


def belief_after(
    agent: Rule, prior: np.ndarray, weight: np.ndarray, feedback: Any = True
) -> np.ndarray:
    """The belief that carries over from a trial, given the weights that `learn` gave."""
    belief = np.where(np.reshape(feedback, (-1, 1)), agent._belief(prior, weight), prior) + 1e-300
    return belief / belief.sum(-1, keepdims=True)


def carry(
    agent: Rule, cue: np.ndarray, last: np.ndarray | None, continues: Any = True
) -> np.ndarray:
    """A trial's prior, from its cue and from the `last` belief if its block `continues`."""
    if last is None:
        return cue
    persistence = np.reshape(agent.settings.persistence * continues, (-1, 1))
    return updates.carried_prior(cue, last, persistence)


def rule_from(function: Callable[..., Any], parameters: list[str]) -> type[Rule]:
    """A rule whose update is `function(q, trial, **parameters)`, which returns the new `q`."""
    try:
        inspect.signature(function).bind(None, None, **dict.fromkeys(parameters))
    except TypeError as error:
        wanted = ", ".join(["q", "trial", *parameters])
        raise InputError(f"A rule is a subclass of Rule, or a function of ({wanted}).") from error

    class FunctionRule(Rule):
        def update(self, trial: Trial, weight: np.ndarray) -> None:
            q = function(self.q.copy(), trial, **{name: getattr(self, name) for name in parameters})
            if np.shape(q) != self.q.shape:
                raise InputError(
                    f"The rule {self.settings.rule!r} must return the new q, with the axes "
                    f"(subject, state, action): the shape {self.q.shape}, not {np.shape(q)}."
                )
            self.q = np.array(q, float)

    return FunctionRule
