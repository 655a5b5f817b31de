"""What each action paid in each state and at each time, as far as a table shows it."""

import math
from dataclasses import replace

import numpy as np

from pwrl._settings import Settings
from pwrl.experiments.fitting.assumptions import TableSettings, for_learners
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.rewards import RewardModel, assumed_by
from pwrl.learners.updates import posterior

_PLACES = 128  # in a block, at which its means can change


def with_outcomes(settings: Settings, outcomes: np.ndarray) -> RewardModel:
    return assumed_by(replace(settings, outcomes=tuple(outcomes)))


def contingencies(trials: Trials, settings: TableSettings) -> tuple[np.ndarray, np.ndarray]:
    """Mean rewards by (trial, action, state), and variances by trial.

    A block has one set of means, unless its rewards show change points, as at a reversal.
    """
    means, variance, weight = _by_stretch(trials, settings, trials.block)
    if not trials.feedback.any():  # the subjects then go by what they knew before
        known = for_learners(settings, {}, trials.scale).q0
        return np.broadcast_to(known.swapaxes(-1, -2), means.shape), trials.unit**2 / 4
    taken = np.eye(len(trials.actions))[trials.action] * trials.feedback[:, None]
    seen = (taken[:, :, None] * weight[:, None]).reshape(len(taken), -1)
    stretch = np.zeros_like(trials.block)
    scores = (trials.reward - trials.scale.mean(-1)) / np.sqrt(variance)
    for rows in np.split(
        np.argsort(trials.block, kind="stable"), np.bincount(trials.block).cumsum()[:-1]
    ):
        changes = _change_points(seen[rows], scores[rows])
        stretch[rows] = rows[changes[changes.searchsorted(range(len(rows)), "right") - 1]]
    return _by_stretch(trials, settings, np.unique(stretch, return_inverse=True)[1])[:2]


def _by_stretch(
    trials: Trials, settings: Settings, stretch: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each trial's means, variance and weights of the states, by expectation-maximisation.

    A table does not say what an untaken action would have paid. Each mean starts from one
    imagined trial in the middle of the block's scale, which also stands in for an untried action.
    """
    shape = (stretch.max() + 1, len(trials.actions), len(trials.states))
    middle = trials.scale[np.unique(stretch, return_index=True)[1]].mean(-1)[:, None, None]
    log_density = with_outcomes(settings, trials.scale.T[..., None]).log_density
    taken, reward, weight = (stretch, trials.action), trials.reward[:, None], trials.prior
    is_shown, unit = trials.feedback[:, None], trials.unit[:, None]
    for _ in range(20):
        count, total = np.ones(shape), middle + np.zeros(shape)
        np.add.at(count, taken, is_shown * weight)
        np.add.at(total, taken, is_shown * weight * reward)
        means = total / count
        misses = (is_shown * weight * ((reward - means[taken]) / unit) ** 2).sum(-1, keepdims=True)
        share = trials.total(misses) / trials.total(1.0 * is_shown).clip(1)
        variance = share.clip(1e-12)[trials.subject] * unit**2
        weight = posterior(trials.prior, log_density(reward, means[taken], variance))
    return means[stretch], variance[:, 0], weight


def _change_points(seen: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The first trials of the likeliest stretches of a block, by optimal partitioning.

    `seen` has each trial's weight for each mean, and `scores` its reward in standard deviations
    from the middle. Each mean has a standard normal prior, and a block expects one change.
    """
    n = len(scores)
    places = np.append(np.arange(0, n, math.ceil(n / _PLACES)), n)
    count, total = (
        np.pad(x.cumsum(0), ((1, 0), (0, 0)))[places] for x in (seen, seen * scores[:, None])
    )
    best, starts = np.zeros(len(places)), [[0]] * len(places)
    for end in range(1, len(places)):
        size = 1 + count[end] - count[:end]
        evidence = ((total[end] - total[:end]) ** 2 / size - np.log(size)).sum(-1) / 2
        start = int((gains := best[:end] + evidence - math.log(n)).argmax())
        best[end], starts[end] = gains[start], [*starts[start], start]
    return places[np.unique(starts[-1])]
