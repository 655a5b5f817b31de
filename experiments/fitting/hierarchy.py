"""Subjects as draws from their groups, each with its own mean and spread of every logit.

A group's point holds its means, and then the logarithms of its spreads. Its likelihood is that of
its subjects, each averaged over the group's distribution by weighing the subject's samples anew.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pwrl.experiments.fitting.climbing import Objective
from pwrl.experiments.fitting.posterior import Approximation, Prior, Samples, laplace, sample

_SD_OF_MEANS = 3.0  # so wide that it pulls even a group of poor data hardly at all
_USUAL_SPREAD, _SD_OF_LOG_SPREADS = 0.5, 1.0
_FINEST = 0.03  # the least spread that the subjects' samples can resolve
_ROUNDS = 3
_TERMS_AT_ONCE = 200_000


class Hierarchy(NamedTuple):
    subjects: Samples
    within: Prior  # each subject's, which is their group's distribution
    groups: Samples
    across: Prior  # of the groups' points
    influence: np.ndarray  # how far each subject moves each mean of their group


def fit_hierarchy(
    objective: Objective, subjects: Samples, wide: Prior, group: np.ndarray
) -> Hierarchy:
    """`subjects` are samples under the `wide` prior, and `group` numbers each one's group."""
    n = len(wide.mean)
    across = Prior(
        np.r_[wide.mean, np.full(n, np.log(_USUAL_SPREAD))],
        np.repeat([_SD_OF_MEANS, _SD_OF_LOG_SPREADS], n) ** 2,
    )
    centres = subjects.approximation(wide).centre
    means = [centres[group == number].mean(0) for number in range(group.max() + 1)]
    starts = np.pad(means, [(0, 0), (0, n)], constant_values=np.log(_USUAL_SPREAD))
    count = subjects.rounds[-1][0]
    # A group can be narrower than its subjects' own posteriors, so draw more points where it lies.
    for _ in range(_ROUNDS):
        guess = laplace(partial(_log_likelihood, subjects, group), across, starts)
        subjects = subjects.extended(
            objective, subjects.approximation(_within(guess, group)), count
        )
        starts = guess.centre
    of_groups = partial(_log_likelihood, subjects, group)
    groups = sample(of_groups, across, starts, 8 * count, [0] * len(starts))
    guess, weights = groups.approximation(across), groups.weights(across)
    influence = np.empty_like(centres)
    for who, own in enumerate(group):
        # By the infinitesimal jackknife, it is the covariance with the subject's log likelihood.
        away = groups.points[own, :, :n] - guess.centre[own, :n]
        influence[who] = (weights[own] * _marginal(subjects, who, groups.points[own])) @ away
    return Hierarchy(subjects, _within(guess, group), groups, across, influence)


def _within(groups: Approximation, group: np.ndarray) -> Prior:
    """What is expected of a group's member, with the doubt about the group's mean."""
    mean, log_spread = np.split(groups.centre, 2, -1)
    doubt, _ = np.split(groups.covariance.diagonal(0, 1, 2), 2, -1)
    return Prior(mean[group, None], (np.exp(2 * log_spread) + doubt)[group, None])


def _log_likelihood(
    subjects: Samples, group: np.ndarray, which: np.ndarray, points: np.ndarray
) -> np.ndarray:
    heights = np.zeros(points.shape[:2])
    for height, number, own in zip(heights, which, points, strict=True):
        for who in np.flatnonzero(group == number):
            height += _marginal(subjects, who, own)
    return heights


def _marginal(subjects: Samples, who: int, groups: np.ndarray) -> np.ndarray:
    """A subject's log likelihood under each of some points of a group, up to a constant."""
    mean, log_spread = np.split(groups, 2, -1)
    precision, own = 1 / (np.exp(2 * log_spread.clip(max=10)) + _FINEST**2), subjects.points[who]
    # A normal's log density is linear in x and its square, so one product gives all the terms.
    log_weight = subjects.log_likelihood[who] - subjects.log_drawn[who]
    powers = np.vstack([own.T, own.T**2, log_weight])
    factors = np.column_stack([mean * precision, -precision / 2, np.ones(len(groups))])
    found = (np.log(precision) - precision * mean**2).sum(-1) / 2
    size = _TERMS_AT_ONCE // len(own) + 1
    for first in range(0, len(groups), size):
        terms = factors[first : first + size] @ powers
        top = terms.max(-1)
        terms -= top[:, None]
        found[first : first + size] += top + np.log(np.exp(terms.clip(-50)).sum(-1))
    return found
