"""Posteriors by adaptive importance sampling, many side by side."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import gammaln, logsumexp, ndtri, softmax

from pwrl.experiments.fitting.climbing import Objective, climb
from pwrl.experiments.fitting.ranges import Ranges, usual_point

_PRIOR_SD = 1.5  # of each logit, which makes the prior nearly flat between the bounds
_DEGREES = 5  # of the proposals, whose tails must be wider than the posterior's


class Prior(NamedTuple):
    """Independent normals on the logits: the same for all, or by (subject, 1, parameter)."""

    mean: np.ndarray
    variance: np.ndarray

    def log_density(self, points: np.ndarray) -> np.ndarray:
        spread = (points - self.mean) ** 2 / self.variance + np.log(2 * np.pi * self.variance)
        return -spread.sum(-1) / 2


def wide_prior(ranges: Ranges) -> Prior:
    return Prior(usual_point(ranges), np.full(len(ranges), _PRIOR_SD**2))


class Approximation(NamedTuple):
    """The centre and the covariance of each subject's posterior."""

    centre: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class Samples:
    """Points with the axes (subject, point, ...), drawn in rounds from Student t proposals."""

    points: np.ndarray
    log_likelihood: np.ndarray
    rounds: tuple[tuple[int, Approximation], ...]
    log_drawn: np.ndarray  # how densely all rounds together cover each point's place
    shifts: np.ndarray  # of each subject's Sobol points, so that their errors do not add up

    def log_evidence(self, prior: Prior) -> np.ndarray:
        return logsumexp(self._log_weights(prior), axis=-1)

    def weights(self, prior: Prior) -> np.ndarray:
        return softmax(self._log_weights(prior), -1)

    def _log_weights(self, prior: Prior) -> np.ndarray:
        return self.log_likelihood + prior.log_density(self.points) - self.log_drawn

    def quantiles(self, prior: Prior, shares: np.ndarray | list[float]) -> np.ndarray:
        """With the axes (share, subject, parameter)."""
        found = np.empty((len(shares), *self.points[:, 0].shape))
        for who, weights in enumerate(self.weights(prior)):
            for axis, points in enumerate(self.points[who].T):
                order = points.argsort()
                below = weights[order].cumsum() - weights[order] / 2
                found[:, who, axis] = np.interp(shares, below, points[order])
        return found

    def approximation(self, prior: Prior) -> Approximation:
        weights = self.weights(prior)
        centre = np.einsum("sp,spi->si", weights, self.points)
        away = self.points - centre[:, None]
        scatter = (weights[..., None] * away).transpose(0, 2, 1) @ away
        # With few effective points, the scatter alone could collapse.
        doubt = np.minimum(centre.shape[-1] * (weights**2).sum(-1), 1)[:, None, None]
        return Approximation(centre, scatter + doubt * self.rounds[-1][1].covariance)

    def extended(self, objective: Objective, guess: Approximation, count: int) -> "Samples":
        """With one more round."""
        sobol = scipy.stats.qmc.Sobol(guess.centre.shape[-1] + 1, seed=len(self.rounds))
        uniform = (sobol.random(count) + self.shifts[:, None]) % 1
        stretch = (_DEGREES / scipy.special.chdtri(_DEGREES, uniform[..., -1:])) ** 0.5
        root = np.linalg.cholesky(guess.covariance).transpose(0, 2, 1)
        new = guess.centre[:, None] + ndtri(uniform[..., :-1]) * stretch @ root
        points, earlier = np.hstack([self.points, new]), np.full(new.shape[:2], -np.inf)
        for n_drawn, other in self.rounds:
            earlier = np.logaddexp(earlier, np.log(n_drawn) + _log_student(new, other))
        latest = np.log(count) + _log_student(points, guess)
        return Samples(
            points,
            np.hstack([self.log_likelihood, objective(np.arange(len(new)), new)]),
            (*self.rounds, (count, guess)),
            np.logaddexp(np.hstack([self.log_drawn, earlier]), latest),
            self.shifts,
        )


def sample(
    objective: Objective, prior: Prior, starts: np.ndarray, count: int, seeds: list[int]
) -> Samples:
    """One round covers the prior, one the posterior's peak, and two the posterior as it is known.

    `count` is a power of two, and there is one of the `seeds` for each subject.
    """
    guess = laplace(objective, prior, starts)
    nothing = np.empty((len(starts), 0))
    shifts = np.array([np.random.default_rng(x).random(starts.shape[-1] + 1) for x in seeds])
    samples = Samples(starts[:, None][:, :0], nothing, (), nothing, shifts)
    wide = Approximation(
        0 * guess.centre + prior.mean, 0 * guess.covariance + np.diag(prior.variance)
    )
    samples = samples.extended(objective, wide, count // 8).extended(objective, guess, count // 8)
    for size in (count // 4, count // 2):
        samples = samples.extended(objective, samples.approximation(prior), size)
    return samples


def laplace(objective: Objective, prior: Prior, starts: np.ndarray) -> Approximation:
    """The posterior's peak, and the covariance that its curvature implies."""
    everyone, n, step = np.arange(len(starts)), starts.shape[-1], 0.05
    peak = climb(lambda who, x: objective(who, x) + prior.log_density(x), everyone, starts, 0.03)[0]
    unit, signs = step * np.eye(n), ((1, 1), (-1, -1), (1, -1), (-1, 1))
    corners = np.reshape([a * unit[:, None] + b * unit for a, b in signs], (-1, n))
    distinct, index = np.unique(corners + 0.0, axis=0, return_inverse=True)
    heights = objective(everyone, peak[:, None] + distinct)[:, index.ravel()].reshape(-1, 4, n, n)
    curvature = (heights[:, 2:].sum(1) - heights[:, :2].sum(1)) / (4 * step**2)
    # Where the likelihood curves the wrong way, it says nothing, and the prior's width holds.
    strengths, axes = np.linalg.eigh(curvature)
    precision = (axes * strengths.clip(0, 1e8)[:, None]) @ axes.transpose(0, 2, 1)
    return Approximation(peak, np.linalg.inv(precision + np.diag(1 / prior.variance)))


def _log_student(points: np.ndarray, guess: Approximation) -> np.ndarray:
    away, n = points - guess.centre[:, None], points.shape[-1]
    distance = (away @ np.linalg.inv(guess.covariance) * away).sum(-1)
    constant = (
        gammaln((_DEGREES + n) / 2) - gammaln(_DEGREES / 2) - n / 2 * np.log(_DEGREES * np.pi)
    )
    volume = np.linalg.slogdet(guess.covariance)[1][:, None] / 2
    return constant - volume - (_DEGREES + n) / 2 * np.log1p(distance / _DEGREES)
