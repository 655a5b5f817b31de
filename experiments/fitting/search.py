"""Find each subject's likeliest parameters, all subjects side by side.

The likelihood has several local maxima along the parameters of learning. So those are screened over
their whole ranges, each at its best beta, and the highest maxima are climbed with everything free.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy  # its slower modules load when first used

from pwrl._protocol import Arrays
from pwrl.experiments.fitting.climbing import climb
from pwrl.experiments.fitting.likelihood import Model, log_likelihood, with_best_beta
from pwrl.experiments.fitting.ranges import EDGE, as_points, as_values, usual_point
from pwrl.experiments.tables.trials import Trials

# How a screen's points lie along an axis: logits, by the share of the points below them. Rates
# reach closer to 1, where a value's distance from an outcome decides its likelihood at every scale.
_OF_RATES = (
    (0, 0.02, 0.04, 0.25, 0.72, 0.88, 0.98, 1),
    (-EDGE, -EDGE, -7, -2.4, 2.2, 6, EDGE, EDGE),
)
_OF_OTHERS = (
    (0, 0.04, 0.08, 0.25, 0.75, 0.92, 0.96, 1),
    (-EDGE, -EDGE, -5, -1.6, 1.6, 5, EDGE, EDGE),
)
_SCREENED = (1, 64, 256, 512, 1024)  # by the number of parameters of learning
_MAXIMA = 4  # that are climbed of each screen
_HOPELESS = 5.0  # how far the highest known point near a maximum can lie below the best
_INSIDE = 5.0  # a logit that is off the bounds, where there is no slope to climb
_ZOOMS = 3
_LEVEL = 1e-5  # the slope at which the last climb ends, as a ridge to a bound is nearly flat


class Survey(NamedTuple):
    """Points whose log likelihood is known, with the axes (subject, point, ...)."""

    points: np.ndarray
    heights: np.ndarray

    @property
    def peak(self) -> np.ndarray:
        return self.points[np.arange(len(self.points)), self.heights.argmax(-1)]

    @property
    def top(self) -> np.ndarray:
        return self.heights.max(-1)

    def plus(self, points: np.ndarray, heights: np.ndarray) -> "Survey":
        return Survey(np.hstack([self.points, points]), np.hstack([self.heights, heights]))


def search(trials: Trials, model: Model, known: dict[tuple, Survey] | None = None) -> Survey:
    """The search starts from the peak of each simpler model, so none of those can be better.

    `known` has the searches of simpler models that were made before.
    """
    known = {} if known is None else known
    if tuple(model.ranges) in known:
        return known[tuple(model.ranges)]
    starts = []
    for simpler, neutral in _simpler_models(trials, model):
        values = as_values(simpler.ranges, search(trials, simpler, known).peak)
        if "alpha" in values:
            neutral = neutral | {"alpha_unrewarded": values["alpha"]}
        starts.append(as_points(model.ranges, neutral | values))
    usual = np.tile(usual_point(model.ranges), (len(trials.subjects), 1))
    known[tuple(model.ranges)] = search_from(trials, model, np.stack(starts or [usual], 1))
    return known[tuple(model.ranges)]


def search_from(trials: Trials, model: Model, starts: np.ndarray) -> Survey:
    """The best of each subject's `starts` lends the screen its parameters of choice."""
    survey = Survey(starts, log_likelihood(trials, model, np.arange(len(starts)), starts))
    if "beta" in model.ranges:
        survey = _screen(trials, model, survey)
    if guesses := model.choice.guesses(trials):
        values = as_values(model.ranges, survey.peak)
        points = np.stack([as_points(model.ranges, values | guess) for guess in guesses], 1)
        survey = survey.plus(*_climb_from(trials, model, points, np.ones(points.shape[:2], bool)))
    if len(model.of_learning) == 1 and len(model.ranges) > 2:
        survey = _screen(trials, model, survey)  # the parameters of choice can favour another one
    return _zoom(trials, model, survey) if model.of_learning else survey


def _simpler_models(trials: Trials, model: Model) -> list[tuple[Model, dict[str, Any]]]:
    """Each model with one parameter less, and the values at which this one is the same."""
    if (settings := model.settings) is None:
        return []
    neutral = {
        "alpha_unrewarded": np.nan,  # it is each subject's alpha
        "q0": settings.q0.mean(),
        "v0": settings.v0,
        "persistence": settings.persistence,
        **model.choice.neutral,
        **settings.parameters,
    }
    simpler = []
    for name in filter(neutral.__contains__, model.ranges):
        ranges = {other: x for other, x in model.ranges.items() if other != name}
        simpler.append((replace(model, ranges=ranges), neutral))
    of_times = {x: y for x, y in model.choice.ranges(trials).items() if x in model.ranges}
    if not simpler and of_times:
        indifferent = np.zeros((len(trials.selected.cells), len(trials.actions)))
        guessing = Model(of_times, model.choice, fixed=indifferent)
        simpler.append((guessing, {"alpha": 0.2, "beta": 0.0}))
    return simpler


def _screen(trials: Trials, model: Model, survey: Survey) -> Survey:
    names = model.of_learning
    cube = _cube(len(names), _SCREENED[min(len(names), len(_SCREENED) - 1)])
    points = survey.peak[:, None].repeat(len(cube), 1)
    for axis, name in enumerate(names):
        spacing = _OF_RATES if name in ("alpha", "alpha_unrewarded") else _OF_OTHERS
        points[..., axis] = np.interp(cube[:, axis], *spacing)
    screen = Survey(*with_best_beta(trials, model, np.arange(len(points)), points))
    maxima, is_real = _local_maxima(screen, cube, screen.top - _HOPELESS)
    starts = np.hstack([maxima, survey.peak[:, None]])
    is_real = np.column_stack([is_real, survey.top > screen.top - _HOPELESS])
    return survey.plus(*screen).plus(*_climb_from(trials, model, starts, is_real))


def _zoom(trials: Trials, model: Model, survey: Survey) -> Survey:
    """Look round each peak at several scales, for a maximum that is too narrow for the screen."""
    n = len(model.of_learning)
    cube = np.vstack([np.zeros(n), _cube(n, 32 * n) - 0.5])
    offsets = np.pad(6 * cube * np.abs(2 * cube), [(0, 0), (0, len(model.ranges) - n)])
    who = np.arange(len(trials.subjects))
    for _ in range(_ZOOMS):
        points = survey.peak[:, None].repeat(len(cube), 1)
        near = Survey(points, np.full(points.shape[:2], -np.inf))
        moved = (points[who] + offsets).clip(-EDGE, EDGE)
        near.points[who], near.heights[who] = with_best_beta(trials, model, who, moved)
        near.heights[:, 0] = before = survey.top
        near.points[:, 0] = survey.peak
        maxima, is_real = _local_maxima(near, cube, before - 0.5)
        is_real &= (maxima != near.points[:, :1]).any(-1)
        survey = survey.plus(*near).plus(*_climb_from(trials, model, maxima, is_real))
        if not len(who := np.flatnonzero(survey.top > before + 0.005)):
            break
    return survey


def _cube(n_axes: int, count: int) -> np.ndarray:
    """Points that fill the unit cube evenly."""
    if n_axes < 2:
        return np.linspace(0, 1, count)[:, None]
    return scipy.stats.qmc.Sobol(n_axes, seed=0).random(2 ** int(np.log2(count)))


def _local_maxima(
    screen: Survey, cube: np.ndarray, lowest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The highest points that no neighbour in the `cube` beats, and which are no padding."""
    nearest = scipy.spatial.KDTree(cube).query(cube, range(1, 2 * cube.shape[1] + 2))[1]
    # Of a level stretch, as at a beta of 0, only one point should count.
    heights = screen.heights.round(6) + 1e-9 * np.arange(len(cube)) / len(cube)
    is_maximum = (heights[..., None] >= heights[:, nearest.clip(max=len(cube) - 1)]).all(-1)
    is_maximum &= heights > lowest[:, None]
    best = np.argsort(np.where(is_maximum, -heights, np.inf))[:, :_MAXIMA]
    points = np.take_along_axis(screen.points, best[..., None], 1)
    return points, np.take_along_axis(is_maximum, best, 1)


def _climb_from(trials: Trials, model: Model, starts: np.ndarray, is_real: np.ndarray) -> Survey:
    is_rate = np.isin(list(model.ranges), ("alpha", "alpha_unrewarded"))
    peaks = starts.clip(-_INSIDE - 2 * is_rate, np.where(is_rate, EDGE, _INSIDE))
    heights = np.full(is_real.shape, -np.inf)
    if is_real.any():
        objective, who = partial(log_likelihood, trials, model), np.nonzero(is_real)[0]
        peaks[is_real], heights[is_real] = climb(objective, who, peaks[is_real])
    return Survey(peaks, heights)


def best_values(trials: Trials, model: Model, survey: Survey) -> Arrays:
    """Each subject's parameters at the local maximum above the survey's highest point."""
    objective, everyone = partial(log_likelihood, trials, model), np.arange(len(trials.subjects))
    points, height = climb(objective, everyone, survey.peak, _LEVEL, is_rough=False)
    # A logit never reaches a bound, so try the bound for each parameter that is near one.
    for axis in range(points.shape[-1]):
        if len(who := np.flatnonzero(np.abs(points[:, axis]) > _INSIDE - 2)):
            moved = points[who]
            moved[:, axis] *= np.inf
            is_as_good = objective(who, moved[:, None])[:, 0] >= height[who] - 1e-6
            points[who[is_as_good]] = moved[is_as_good]
    return as_values(model.ranges, points)
