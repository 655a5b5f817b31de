"""The quantities that Da Silva (2020) defines for Gaussian values."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from pwrl._fields import check_number
from pwrl.learners.policies import Policy, choose


def effective_timesteps(n_steps: int, gamma: float, sparsity: float = 0) -> float:
    """How many full samples a return holds, by the count of Da Silva (2020).

    Args:
        n_steps: The number of steps in the return.
        gamma: The discount for each step.
        sparsity: The number of empty steps between rewards.
    """
    check_number("n_steps", n_steps, 0, whole=True)
    check_number("gamma", gamma, 0, 1)
    check_number("sparsity", sparsity, 0)
    return (n_steps if gamma == 1 else (1 - gamma**n_steps) / (1 - gamma)) / (sparsity + 1)


def implicit_epsilon(mean: ArrayLike, variance: ArrayLike, *, exact: bool = True) -> np.ndarray:
    """The chance that Q-value sampling passes over the action with the best mean.

    Args:
        mean: The mean of each action's value, with actions as the last axis.
        variance: Its variance.
        exact: If false, the formula is that of Da Silva (2020). It multiplies pairwise chances as
            if they were independent, and is right only for two actions.
    """
    mean, variance = np.broadcast_arrays(np.asarray(mean, float), np.asarray(variance, float))
    is_best = np.arange(mean.shape[-1]) == mean.argmax(-1)[..., None]
    if not exact:
        gaps = mean[..., :, None] - mean[..., None, :]
        wins = ndtr(gaps / np.sqrt(variance[..., :, None] + variance[..., None, :])).prod(-1)
        return 1 - (wins * is_best).sum(-1) / wins.sum(-1)

    # Integrate over the best action's draw, on a grid that resolves every action's spread.
    mean, sd, is_best = mean[..., None, :], np.sqrt(variance)[..., None, :], is_best[..., None, :]
    knots = mean + sd * np.linspace(-7, 7, 701)[:, None]
    draws = np.sort(knots.reshape(*knots.shape[:-2], -1))[..., None]
    below = ndtr((draws - mean) / sd)
    rivals_below = np.where(is_best, 1, below).prod(-1)
    mass = np.diff((below * is_best).sum(-1))
    return 1 - (mass * (rivals_below[..., 1:] + rivals_below[..., :-1]) / 2).sum(-1)


def choice_shares(
    policy: Policy, mean: ArrayLike, variance: ArrayLike, seed: int = 0
) -> np.ndarray:
    """How often a policy takes each action, in a million draws.

    Args:
        policy: A policy such as `pwrl.QSampling()`, as it acts in the first episode.
        mean: The mean of each action's value.
        variance: Its variance.
        seed: Decides the draws.
    """
    mean, variance = np.broadcast_arrays(np.asarray(mean, float), np.asarray(variance, float))
    draws = np.random.default_rng(seed).random((1_000_000, len(mean) + 1))
    values = np.broadcast_to(mean, (len(draws), len(mean))), variance
    chosen, _ = choose(policy, values, draws, np.zeros(1))
    return np.bincount(chosen, minlength=len(mean)) / len(draws)
