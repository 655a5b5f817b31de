"""Maximise the likelihood of each subject's choices under one learner.

The choices are given, so what is learned does not depend on beta. For any learning rates, the
log likelihood is then concave in beta and Newton's method finds its peak. The rates, whose
surface has several optima, are searched on a grid that is refined around its best peaks.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage, sparse

from pwrl.experiments.fitting.blocks import as_values, learn_along, stack_blocks, with_values
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.settings import Settings

ALPHA_BOUNDS, MAX_BETA = (0.001, 1.0), 50.0
# Dense near 1, where a value's distance from 0 or 1 decides its likelihood at every scale.
_ALPHAS = np.concatenate(
    [
        np.geomspace(0.001, 0.08, 10),
        np.linspace(0.1, 0.9, 33),
        1 - np.geomspace(0.08, 1e-6, 20),
        [1],
    ]
)
_PEAKS, _REFINEMENTS = 3, 5
_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Optimum:
    """For each subject; `rates` has a last axis of one or two."""

    rates: np.ndarray
    beta: np.ndarray
    log_likelihood: np.ndarray


def maximise(trials: Trials, settings: Settings, n_rates: int) -> Optimum:
    n_subjects = len(trials.subjects)
    subjects = np.arange(n_subjects)[:, None]

    def rates_at(points: np.ndarray) -> np.ndarray:
        return np.interp(points, np.arange(len(_ALPHAS)), _ALPHAS)

    # A point is a position along `_ALPHAS` for each rate; axes are (subject, point, rate).
    spacing = 1.0 if n_rates == 1 else 3.0
    axis = np.arange(0, len(_ALPHAS), spacing)
    points = np.tile(list(product(axis, repeat=n_rates)), (n_subjects, 1, 1))
    height = _profile(trials, settings, rates_at(points))[1]
    surface = height.reshape(n_subjects, *[len(axis)] * n_rates)
    is_peak = surface == ndimage.maximum_filter(surface, (1, *[3] * n_rates))
    ranking = np.argsort(np.where(is_peak.reshape(height.shape), -height, np.inf), kind="stable")
    points = points[subjects, ranking[:, :_PEAKS]]

    offsets = np.array(list(product((0, -1, 1, -2, 2), repeat=n_rates)))
    for _ in range(_REFINEMENTS):
        spacing /= 2.5
        around = np.clip(points[:, :, None] + spacing * offsets, 0, len(_ALPHAS) - 1)
        height = _profile(trials, settings, rates_at(around.reshape(n_subjects, -1, n_rates)))[1]
        points = around[subjects, np.arange(_PEAKS), height.reshape(around.shape[:3]).argmax(-1)]

    beta, height = _profile(trials, settings, rates_at(points))
    best = (subjects[:, 0], height.argmax(-1))
    return Optimum(rates_at(points[best]), beta[best], height[best])


def _profile(
    trials: Trials, settings: Settings, rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best beta and its log likelihood, for rates with the axes (subject, point, rate)."""
    n_subjects, n_points = rates.shape[:2]
    beta, height = np.empty((2, n_subjects, n_points))
    budget = _VALUES_AT_ONCE // (len(trials.actions) * len(trials.states) // 2 + 1)
    batch_of = np.bincount(trials.subject).cumsum() * n_points // budget
    for batch in np.unique(batch_of):
        members = np.flatnonzero(batch_of == batch)
        rows = np.flatnonzero(batch_of[trials.subject] == batch)
        n_parts = min(n_points, len(rows) * n_points // (2 * budget) + 1)
        for points in np.array_split(np.arange(n_points), n_parts):
            lead = _leads(trials, settings, rows, rates[:, points])
            part = np.ix_(members, points)
            beta[part], height[part] = _best_beta(lead, trials.subject[rows] - members[0])
    return beta, height


def _leads(trials: Trials, settings: Settings, rows: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """How far each other action's value led the chosen one's; axes (other, row, point)."""
    n_points, n_actions = rates.shape[1], len(trials.actions)
    lead = np.empty((n_actions - 1, len(rows), n_points))
    for blocks in stack_blocks(trials, rows):
        own = rates[trials.subject[blocks.rows[:, 0]]].reshape(-1, rates.shape[-1])
        steps = learn_along(
            trials, blocks.rows.repeat(n_points, 0), with_values(settings, as_values(own))
        )
        for at, real, step in zip(blocks.rows.T, blocks.real.T, steps, strict=True):
            value, at = step["value"].reshape(len(at), n_points, n_actions)[real], at[real]
            from_chosen = (trials.action[at] + np.arange(n_actions)[:, None]) % n_actions
            ordered = value[np.arange(len(at)), :, from_chosen]
            lead[:, np.searchsorted(rows, at)] = ordered[1:] - ordered[0]
    return lead


def _best_beta(lead: np.ndarray, subject: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    by_subject = sparse.csr_array((np.ones(len(subject)), (subject, np.arange(len(subject)))))
    top = np.maximum(lead.max(0), 0)
    beta = np.zeros((by_subject.shape[0], lead.shape[-1]))
    low, high = beta.copy(), np.full_like(beta, np.inf)
    for _ in range(50):
        odds = np.exp(beta[subject] * (lead - top))
        total = odds.sum(0) + np.exp(-beta[subject] * top)
        mean = (odds * lead).sum(0) / total
        slope = -(by_subject @ mean)
        curvature = by_subject @ ((odds * lead**2).sum(0) / total - mean**2)
        low, high = np.where(slope > 0, beta, low), np.where(slope > 0, high, beta)
        proposal = np.clip(beta + slope / np.maximum(curvature, 1e-100), 0, MAX_BETA)
        proposal = np.where((low <= proposal) & (proposal <= high), proposal, (low + high) / 2)
        if np.abs((proposal - beta) * slope).max() < 1e-7:
            break
        beta = proposal
    return beta, -(by_subject @ (np.log(total) + beta[subject] * top))
