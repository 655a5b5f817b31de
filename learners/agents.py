"""The learners as batches of subjects that hold values and update them trial by trial."""

from dataclasses import dataclass, replace

import numpy as np

from pwrl.learners import updates
from pwrl.learners.rewards import get_reward_model
from pwrl.learners.settings import Settings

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


class Agent:
    """Posterior weighted reinforcement learning (eq. 3.4); subclasses vary one part each.

    `q` and `variance` have the axes (subject, state, action).
    """

    learns_variance = False

    def __init__(self, settings: Settings, n_subjects: int) -> None:
        self.settings = settings
        self.q = np.repeat(settings.q0[None], n_subjects, axis=0)
        self.variance = np.full_like(self.q, settings.v0)
        self._log_density = get_reward_model(settings.reward_model, settings.degrees).log_density
        self._subjects = np.arange(n_subjects)

    def action_values(self, belief: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each action's value and variance, weighted by the belief over states."""
        possible = self._possible(belief)
        row = belief[possible][:, None, :]
        return (row @ self.q[possible])[:, 0], (row @ self.variance[possible])[:, 0]

    def learn(
        self,
        prior: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        successor: Successor | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Update the values; return the weight that each state got, and its prediction error."""
        target = self._target(reward, successor)[:, None]
        error = target - self.q[self._subjects, :, action]
        possible = self._possible(prior)
        if possible is _ALL:
            taken: tuple = (self._subjects, slice(None), action)
        else:
            taken = (*possible, action[:, None])
        weight = np.zeros_like(prior)
        weight[possible] = self._step(taken, prior[possible], target, reward, successor)
        return weight, error

    def _possible(self, belief: np.ndarray) -> tuple:
        """An index of enough (subject, state) to hold all of the belief; in a grid, very few."""
        if belief.shape[-1] < _MANY_STATES:
            return _ALL
        impossible = belief == 0
        most = belief.shape[-1] - impossible.sum(-1).min()
        return self._subjects[:, None], impossible.argsort(-1, kind="stable")[:, :most]

    def _target(self, reward: np.ndarray, successor: Successor | None) -> np.ndarray:
        if successor is None:
            return reward
        possible = self._possible(successor.belief)
        future = (successor.belief[possible] * self.q[possible].max(-1)).sum(-1)
        return reward + successor.gamma * np.where(successor.terminated, 0, future)

    def _step(
        self,
        taken: tuple,
        prior: np.ndarray,
        target: np.ndarray,
        reward: np.ndarray,
        successor: Successor | None,
    ) -> np.ndarray:
        """Move the values that `taken` indexes toward the target, and return their weights."""
        weight = self._weigh(prior, target, taken)
        alpha = np.where(reward > 0, self.settings.alpha, self.settings.alpha_unrewarded)
        self._update(taken, alpha[:, None] * weight, target - self.q[taken])
        return weight

    def _log_likelihood(self, target: np.ndarray, taken: tuple) -> np.ndarray:
        return self._log_density(target, self.q[taken], self.variance[taken])

    def _weigh(self, prior: np.ndarray, target: np.ndarray, taken: tuple) -> np.ndarray:
        return updates.posterior(prior, self._log_likelihood(target, taken))

    def _update(self, taken: tuple, rate: np.ndarray, error: np.ndarray) -> None:
        if self.settings.tied:
            step = (_POLARITY[taken[-1]] * rate * error).sum(-1)
            self.q += step[:, None, None] * _POLARITY
        else:
            self.q[taken] += rate * error


class WinnerTakesAll(Agent):
    """Eq. 3.1. It also takes the likeliest next state for certain."""

    def _target(self, reward: np.ndarray, successor: Successor | None) -> np.ndarray:
        certain = successor and replace(successor, belief=updates.winner(successor.belief))
        return super()._target(reward, certain)

    def _weigh(self, prior: np.ndarray, target: np.ndarray, taken: tuple) -> np.ndarray:
        return updates.winner(prior)


class ConfidenceWeighted(Agent):
    """Eq. 3.2."""

    def _weigh(self, prior: np.ndarray, target: np.ndarray, taken: tuple) -> np.ndarray:
        return prior


class OnlineEm(Agent):
    """Eq. 5.2. Its steps can exceed the error, and so leave the range of the mean."""

    def _weigh(self, prior: np.ndarray, target: np.ndarray, taken: tuple) -> np.ndarray:
        return updates.online_em_weight(prior, self._log_likelihood(target, taken))


class VarianceLearner(Agent):
    """PWRL with the variance estimate of section 4."""

    learns_variance = True

    def _update(self, taken: tuple, rate: np.ndarray, error: np.ndarray) -> None:
        super()._update(taken, rate, error)
        variance = self.variance[taken]
        moved = variance + rate * (error**2 - variance)
        self.variance[taken] = np.maximum(moved, self.settings.variance_floor)


class SwitchDetector(Agent):
    """PWRL with the cumulative-sum test that section 7.1 proposes.

    Each pair of states sums the evidence that their values are swapped, floored at zero. When a
    sum reaches the threshold the pair is swapped back. Successive swaps undo any permutation.
    """

    def __init__(self, settings: Settings, n_subjects: int) -> None:
        super().__init__(settings, n_subjects)
        n_states = len(settings.q0)
        self._sums = np.zeros((n_subjects, n_states, n_states))

    def _possible(self, belief: np.ndarray) -> tuple:
        return _ALL  # a swap may involve any state

    def _weigh(self, prior: np.ndarray, target: np.ndarray, taken: tuple) -> np.ndarray:
        log_likelihood = self._log_likelihood(target, taken)
        self._sums = np.maximum(self._sums + updates.swap_evidence(prior, log_likelihood), 0)
        return updates.posterior(prior, log_likelihood)

    def _update(self, taken: tuple, rate: np.ndarray, error: np.ndarray) -> None:
        super()._update(taken, rate, error)
        for subject in np.flatnonzero(self._sums.max((1, 2)) >= self.settings.switch_threshold):
            pair = list(np.unravel_index(self._sums[subject].argmax(), self._sums.shape[1:]))
            self.q[subject, pair] = self.q[subject, pair[::-1]]
            self._sums[subject] = 0


class BayesianQ(Agent):
    """Da Silva's (2020) Gaussian Bayesian Q-learning, shared among states by their posterior.

    With a certain state it is the article's update, its quirks included (docs/tasks.md).
    """

    learns_variance = True
    drift = 0.001  # added to each prior variance; without it learning stops early
    _GOAL_VARIANCE = 1.0

    def __init__(self, settings: Settings, n_subjects: int) -> None:
        super().__init__(settings, n_subjects)
        self._count, self._mean, self._squares = np.zeros((3, *self.q.shape))

    def _step(
        self,
        taken: tuple,
        prior: np.ndarray,
        target: np.ndarray,
        reward: np.ndarray,
        successor: Successor | None,
    ) -> np.ndarray:
        mean, variance = self.q[taken], self.variance[taken]
        noise = self._reward_variance(taken, prior, reward[:, None])
        if successor is not None:
            noise += successor.gamma * self._next_variance(successor, reward)[:, None]

        spread = variance + self.drift
        gain = spread / (spread + noise)
        weight = updates.posterior(prior, self._log_density(target, mean, spread + noise))
        self.q[taken] = mean + weight * gain * (target - mean)
        self.variance[taken] = variance + weight * (gain * noise - variance)
        return weight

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
        return np.where(successor.terminated & (reward > 0), self._GOAL_VARIANCE, expected)


_AGENTS = {
    "winner-takes-all": WinnerTakesAll,
    "confidence-weighted": ConfidenceWeighted,
    "pwrl": Agent,
    "pwrl-variance": VarianceLearner,
    "pwrl-cusum": SwitchDetector,
    "online-em": OnlineEm,
    "bayesian-q": BayesianQ,
}


def make_agent(settings: Settings, n_subjects: int) -> Agent:
    return _AGENTS[settings.rule](settings, n_subjects)
