"""What Larsen et al. (2010) derive for the bandit with confidence rho."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtr

from pwrl._fields import check_number
from pwrl.errors import InputError, unknown
from pwrl.learners.parameters import Learner, as_learner, complete
from pwrl.learners.rewards import RewardModel, get_reward_model
from pwrl.learners.rule import learn
from pwrl.learners.rules import make_agent
from pwrl.learners.updates import posterior

_CONFUSIONS_APPLIED = {"pwrl": 0, "winner-takes-all": 1, "confidence-weighted": 2}


def confusion(n_states: int, rho: float) -> np.ndarray:
    """The probability of each state (column) given the one identified (row)."""
    check_number("rho", rho, 0, 1)
    if n_states == 1:
        return np.ones((1, 1))
    return np.where(np.eye(n_states, dtype=bool), rho, (1 - rho) / (n_states - 1))


def fixed_point(rule: str, means: ArrayLike, rho: float) -> np.ndarray:
    """The values at which a rule settles (sections 3.1 to 3.3 of Larsen et al. 2010).

    Args:
        rule: "winner-takes-all", "confidence-weighted" or "pwrl".
    """
    if rule not in _CONFUSIONS_APPLIED:
        raise unknown("rule with a known fixed point", rule, _CONFUSIONS_APPLIED)
    means = np.asarray(means, float)
    return np.linalg.matrix_power(confusion(len(means), rho), _CONFUSIONS_APPLIED[rule]) @ means


def mean_field(
    q: ArrayLike,
    means: ArrayLike,
    rho: float,
    *,
    reward_model: str = "normal",
    true_model: str | None = None,
) -> np.ndarray:
    """PWRL's expected update, divided by alpha (eq. A.5 of Larsen et al. 2010).

    Args:
        q: The learner's values, with states as the last axis.
        reward_model: What the learner assumes of the rewards, with a variance of 1.
        true_model: What they are drawn from. None is the same.
    """
    values = np.asarray(q, float)[..., None, :]
    log_density = get_reward_model(reward_model).log_density
    field = np.zeros(np.shape(q))
    for prior, rewards, mass in _trials(means, rho, get_reward_model(true_model or reward_model)):
        weight = posterior(prior, log_density(rewards, values, np.ones(1)))
        field += mass @ (weight * (rewards - values))
    return field


def expected_kl(
    q: ArrayLike,
    means: ArrayLike,
    rho: float,
    *,
    reward_model: str = "normal",
    true_model: str | None = None,
) -> np.ndarray:
    """The expected divergence in nats that PWRL descends (appendix A.2 of Larsen et al. 2010).

    Args:
        q: The learner's values, with states as the last axis.
        reward_model: What the learner assumes of the rewards, with a variance of 1.
        true_model: What they are drawn from. None is the same.
    """
    values = np.asarray(q, float)[..., None, :]
    assumed, true = get_reward_model(reward_model), get_reward_model(true_model or reward_model)
    divergence = np.zeros(np.shape(q)[:-1])
    for prior, rewards, mass in _trials(means, rho, true):
        actual = logsumexp(true.log_density(rewards, np.asarray(means), np.ones(1)), -1, prior)
        fitted = logsumexp(assumed.log_density(rewards, values, np.ones(1)), -1, prior)
        divergence += (actual - fitted) @ mass
    return divergence


def mean_path(learner: Learner | str, means: ArrayLike, rho: float) -> np.ndarray:
    """The values after each trial, if every update were its own expectation.

    Args:
        learner: Any rule that remembers only its values and variances. Rewards follow its own
            reward model, with a variance of 1. Its `q0` is by default the mean of the means.
        means: The true mean reward, by trial and state.
    """
    means = np.atleast_2d(np.asarray(means, float))
    settings = complete(as_learner(learner), means.shape[1], 1, q0=means.mean())
    model, path = get_reward_model(settings.reward_model), np.empty(means.shape)
    q, variance = settings.q0, np.full_like(settings.q0, settings.v0)
    for trial, current in enumerate(means):
        if trial == 0 or (current != means[trial - 1]).any():
            # One learner for each cue and reward takes a step from the common values.
            priors, rewards, masses = zip(*_trials(current, rho, model), strict=True)
            prior = np.repeat(priors, len(masses[0]), axis=0)
            reward, mass = np.ravel(rewards), np.ravel(masses)
            agent = make_agent(settings, len(mass))
        agent.q[:], agent.variance[:] = q, variance
        learn(agent, prior, np.zeros(len(mass), int), reward)
        q, variance = (np.tensordot(mass, x, 1) for x in (agent.q, agent.variance))
        path[trial] = q[:, 0]
    return path


def _trials(
    means: ArrayLike, rho: float, model: RewardModel
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each cue: the prior, a column of rewards, and the probability of cue and reward."""
    rewards, masses = zip(*(_quadrature(model, mean) for mean in np.ravel(means)), strict=True)
    for prior in confusion(len(rewards), rho):
        mass = np.concatenate([p * mass for p, mass in zip(prior, masses, strict=True)])
        yield prior, np.concatenate(rewards)[:, None], mass / len(rewards)


def _quadrature(model: RewardModel, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if model.quantile is None:
        raise InputError("The true reward model needs a quantile function. Add it with one.")
    scores = np.linspace(-7, 7, 281)
    rewards = model.quantile(ndtr(scores), mean, np.ones(1))
    if model.discrete:
        rewards = np.arange(rewards[0], rewards[-1] + 1)
        return rewards, np.exp(model.log_density(rewards, mean, np.ones(1)))
    mass = np.exp(-0.5 * scores**2)
    return rewards, mass / mass.sum()
