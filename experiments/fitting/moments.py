"""The method of simulated moments, with SciPy's least squares and a bootstrap.

A bootstrap cannot afford a search of its own for each resample. So it fits a quadratic surface
through simulations round the best point.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from pwrl.experiments.fitting.free import Free
from pwrl.experiments.measures.statistics import mean_with_margin

Model = dict[str, Any]  # a circuit, a learner, a policy and interventions
# Each group's statistics at some points, with the axes (point, unit, statistic)
Simulate = Callable[[np.ndarray], list[np.ndarray]]

_STEP = 0.08  # of a range; a smaller difference would be lost in the noise
_MOST_STEPS, _MOST_SURFACES = 8, 3
_REACH = 3.0  # standard errors that the surface spans to each side
_RESAMPLES = 500
# Each fit is drawn weakly to a point, which for a resample is anywhere in the ranges. So a
# parameter of which the data say nothing gets its whole range as an interval.
_PULL = np.sqrt(12)


@dataclass(frozen=True)
class Target:
    """One group's statistics. A unit is an independent share of the data, such as a subject's."""

    statistics: pd.DataFrame  # each one's `panel` in a figure, and its `x` there
    observed: np.ndarray  # (unit, statistic)
    sizes: np.ndarray  # each unit's weight
    owners: np.ndarray  # units of several groups that have one owner are resampled together
    whitening: np.ndarray  # turns misses of the mean into independent standard errors

    def simulate(self, model: Model, seed: int) -> np.ndarray:
        """The statistics of a model, as in `observed`."""
        raise NotImplementedError

    def check(self, model: Model) -> None:
        """Refuse a model that cannot run, without running it."""

    def resampled(self, counts: np.ndarray, random: np.random.Generator) -> Self:
        """Data that might have been, in which each owner's units count so many times."""
        return replace(self, sizes=self.sizes * counts[self.owners])

    def mean(self, by_unit: np.ndarray) -> np.ndarray:
        return self.sizes @ by_unit / max(self.sizes.sum(), 1)

    def misses(self, statistics: np.ndarray) -> np.ndarray:
        """In standard errors."""
        return self.whitening @ self.mean(statistics - self.observed)

    def margin(self, fitted: np.ndarray) -> np.ndarray:
        """The 95% margin of each statistic's miss."""
        gaps = self.sizes[:, None] / self.sizes.mean() * (fitted - self.observed)
        return mean_with_margin(xr.DataArray(gaps), "dim_0", "gap")["gap_margin"].to_numpy()


class Estimate(NamedTuple):
    point: np.ndarray
    resampled: np.ndarray  # (resample, coordinate)
    level: float  # the share of the resamples that a 95% interval holds

    def margin(self, value: np.ndarray, resampled: np.ndarray) -> np.ndarray:
        """To either side of a value. The resamples' skew is no guide to the side of the truth."""
        return np.quantile(np.abs(resampled - value), self.level, 0)


def planned_runs(free: Free) -> int:
    """If one surface is enough."""
    n = len(free.names)
    return len(free.groups) * (_screen_size(n) + _MOST_STEPS * (n + 1) + _surface_size(n) + 1)


def estimate(free: Free, targets: Sequence[Target], simulate: Simulate, seed: int) -> Estimate:
    random = np.random.default_rng(seed)
    found = _search(free, targets, simulate, random)
    owners = np.unique(np.concatenate([x.owners for x in targets]))
    # A row for each axis of the standard errors' ellipsoid, which grows where the fit is poor
    curvature, axes = np.linalg.eigh(found.jac.T @ found.jac)
    errors = np.sqrt(max(np.mean(found.fun**2), 1) / curvature)
    reach = np.maximum(_REACH * errors, _STEP)[:, None] * axes.T

    def refit(data: Sequence[Target], pull_to: np.ndarray | float) -> np.ndarray:
        def misses(x: np.ndarray) -> np.ndarray:
            statistics = [own(x[places]) for own, places in zip(surfaces, free.places, strict=True)]
            return np.append(_misses(data, statistics), _PULL * (x - pull_to))

        return scipy.optimize.least_squares(misses, centre, bounds=(0, 1), xtol=1e-4, ftol=1e-5).x

    # Noise can end the search early. A surface whose best point lies far out is laid again there.
    point = found.x
    for _ in range(_MOST_SURFACES):
        centre = point
        surfaces = _surfaces(free, simulate, centre, reach, random)
        point = refit(targets, 0.5)
        if np.abs(np.linalg.solve(reach.T, point - centre)).max() < 0.5:
            break

    resampled = []
    for drawn in random.choice(owners, (_RESAMPLES, len(owners))):
        counts = np.bincount(drawn, minlength=owners.max() + 1)
        data = [target.resampled(counts, random) for target in targets]
        resampled.append(refit(data, random.random(free.size)))
    # Percentiles of few units are too narrow, as the normal is beside Student's t.
    n = min(len(x.owners) for x in targets)
    score = np.sqrt(n / (n - 1)) * scipy.stats.t.ppf(0.975, n - 1) if n > 1 else 1.96
    return Estimate(point, np.array(resampled), float(scipy.special.erf(score / np.sqrt(2))))


def _misses(targets: Sequence[Target], statistics: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([x.misses(own) for x, own in zip(targets, statistics, strict=True)])


def _search(
    free: Free, targets: Sequence[Target], simulate: Simulate, random: np.random.Generator
) -> "scipy.optimize.OptimizeResult":
    def misses(points: np.ndarray) -> np.ndarray:
        of_data = [_misses(targets, x) for x in zip(*simulate(points), strict=True)]
        return np.hstack([of_data, _PULL * (points - 0.5)])

    def slopes(point: np.ndarray) -> np.ndarray:
        steps = np.where(point < 0.5, _STEP, -_STEP)
        here, *near = misses(np.vstack([point, point + np.diag(steps)]))
        return (near - here).T / steps

    n = len(free.names)
    screen = np.empty((_screen_size(n), free.size))
    screen[:, free.places] = scipy.stats.qmc.LatinHypercube(n, seed=random).random(len(screen))[
        :, None
    ]
    start = screen[(misses(screen) ** 2).sum(-1).argmin()]
    return scipy.optimize.least_squares(
        lambda x: misses(x[None])[0], start, slopes, (0, 1), xtol=0.005, max_nfev=_MOST_STEPS
    )


def _surfaces(
    free: Free,
    simulate: Simulate,
    centre: np.ndarray,
    reach: np.ndarray,
    random: np.random.Generator,
) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Each group's statistics as a function of its own coordinates."""
    design = scipy.stats.qmc.LatinHypercube(free.size, seed=random)
    points = np.abs(centre + (2 * design.random(_surface_size(len(free.names))) - 1) @ reach)
    points = np.abs(1 - np.abs(1 - points))  # mirrored at the ends of the ranges

    def through(own: np.ndarray, statistics: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        # With so much smoothing, only the polynomial is left.
        fit = scipy.interpolate.RBFInterpolator(own, statistics, degree=2, smoothing=1e6)
        return lambda x: fit(x[None])[0]

    return [through(points[:, x], y) for x, y in zip(free.places, simulate(points), strict=True)]


def _screen_size(n_free: int) -> int:
    return 4 * n_free + 2


def _surface_size(n_free: int) -> int:
    """Twice the terms of a quadratic, and some."""
    return (n_free + 1) * (n_free + 2) + 4
