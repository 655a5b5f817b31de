"""The likelihood of each subject's choices under one learner, at many parameters at once.

Parameters have the axes (subject, point). The choices are given, so what is learned does not
depend on beta. The log likelihood is then concave in beta, and Newton's method finds its peak.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from pwrl._designs import Arrays
from pwrl.experiments.fitting.blocks import learn_along, stack_blocks, with_values
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.settings import Settings

_VALUES_AT_ONCE = 4_000_000


def log_likelihood(
    trials: Trials, settings: Settings, values: Arrays, subjects: np.ndarray | None = None
) -> np.ndarray:
    """With `subjects`, only their entries are computed."""
    height = np.zeros(values["beta"].shape)
    for rows, points, lead in _batches(trials, settings, values, subjects):
        own = np.ix_(trials.subject[rows], points)
        scores = values["beta"][own] * lead
        if "stickiness" in values:
            scores += (
                values["stickiness"][own]
                * against_chosen(trials.repeats()[rows], trials.action[rows]).T[..., None]
            )
        top = np.maximum(scores.max(0), 0)
        np.subtract.at(height, own, top + np.log(np.exp(-top) + np.exp(scores - top).sum(0)))
    return height


def profile(
    trials: Trials, settings: Settings, values: Arrays, max_beta: float
) -> tuple[np.ndarray, np.ndarray]:
    """The best beta and its log likelihood, given the other parameters and no stickiness."""
    beta, height = np.empty((2, *values["alpha"].shape))
    for rows, points, lead in _batches(trials, settings, values, None):
        members, subject = np.unique(trials.subject[rows], return_inverse=True)
        part = np.ix_(members, points)
        beta[part], height[part] = best_beta(lead, subject, max_beta)
    return beta, height


def choice_log_probabilities(trials: Trials, value: np.ndarray, values: Arrays) -> np.ndarray:
    """Of the action taken on each trial, given the values and each subject's parameters."""
    scores = values["beta"][trials.subject, None] * value
    if "stickiness" in values:
        scores += values["stickiness"][trials.subject, None] * trials.repeats()
    return log_softmax(scores, -1)[np.arange(len(value)), trials.action]


def against_chosen(value: np.ndarray, action: np.ndarray) -> np.ndarray:
    """How far each other action led the chosen one. Rows are the first axis, actions the last."""
    order = (action[:, None] + np.arange(value.shape[-1])) % value.shape[-1]
    ordered = np.take_along_axis(value, order.reshape(len(order), *[1] * (value.ndim - 2), -1), -1)
    return ordered[..., 1:] - ordered[..., :1]


def _batches(
    trials: Trials, settings: Settings, values: Arrays, subjects: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Rows, points and their leads with the axes (other action, row, point), a few at a time."""
    n_points = values["alpha"].shape[1]
    budget = _VALUES_AT_ONCE // (len(trials.actions) * len(trials.states) // 2 + 1)
    is_wanted = (
        np.ones(len(trials.subject), bool)
        if subjects is None
        else np.isin(trials.subject, subjects)
    )
    batch_of = np.bincount(trials.subject, is_wanted).cumsum() * n_points // budget
    for batch in np.unique(batch_of[trials.subject[is_wanted]]):
        rows = np.flatnonzero(is_wanted & (batch_of[trials.subject] == batch))
        n_parts = min(n_points, len(rows) * n_points // (2 * budget) + 1)
        for points in np.array_split(np.arange(n_points), n_parts):
            yield (
                rows,
                points,
                _leads(trials, settings, rows, {k: v[:, points] for k, v in values.items()}),
            )


def _leads(trials: Trials, settings: Settings, rows: np.ndarray, values: Arrays) -> np.ndarray:
    n_points, n_actions = values["alpha"].shape[1], len(trials.actions)
    lead = np.empty((len(rows), n_points, n_actions - 1))
    for blocks in stack_blocks(trials, rows):
        own = {name: x[trials.subject[blocks.rows[:, 0]]].ravel() for name, x in values.items()}
        steps = learn_along(trials, blocks.rows.repeat(n_points, 0), with_values(settings, own))
        with np.errstate(all="ignore"):
            for at, real, step in zip(blocks.rows.T, blocks.real.T, steps, strict=True):
                value, at = step["value"].reshape(len(at), n_points, n_actions)[real], at[real]
                lead[np.searchsorted(rows, at)] = against_chosen(value, trials.action[at])
    # Parameters under which a rule overflows must lose, and not spoil the search.
    return np.ascontiguousarray(np.moveaxis(np.nan_to_num(lead, False, 1e100, 1e100, 1e100), -1, 0))


def best_beta(
    lead: np.ndarray, subject: np.ndarray, max_beta: float
) -> tuple[np.ndarray, np.ndarray]:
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
        proposal = np.clip(beta + slope / np.maximum(curvature, 1e-100), 0, max_beta)
        proposal = np.where((low <= proposal) & (proposal <= high), proposal, (low + high) / 2)
        if np.abs((proposal - beta) * slope).max() < 1e-7:
            break
        beta = proposal
    return beta, -(by_subject @ (np.log(total) + beta[subject] * top))
