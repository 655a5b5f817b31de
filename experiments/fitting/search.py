"""Find each subject's best parameters.

Learning rates have several optima, so they are searched on a grid that is refined around its
best peaks. Any further parameters are left to L-BFGS-B, from several starts.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import scipy  # its slower modules load when first used
from scipy.special import expit, logit

from pwrl._designs import Arrays
from pwrl.experiments.fitting.likelihood import log_likelihood, profile
from pwrl.experiments.fitting.variants import Variant
from pwrl.experiments.tables.trials import Trials

# Dense near 1, where a value's distance from 0 or 1 decides its likelihood at every scale.
_ALPHAS = np.concatenate(
    [
        np.geomspace(0.001, 0.08, 10),
        np.linspace(0.1, 0.9, 33),
        1 - np.geomspace(0.08, 1e-6, 20),
        [1],
    ]
)
_RATES = ("alpha", "alpha_unrewarded")
_PEAKS, _REFINEMENTS = 3, 5
_SCREENED, _STARTS = 64, 3
_EDGE = 12.0  # of a parameter's logit within its bounds
_SEARCHES_AT_ONCE = 256
_ROUNDS = 8  # of empirical Bayes

# A point is the logit of each parameter's place between its bounds; axes are (subject, point, ...).
Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]


def maximise(trials: Trials, variant: Variant, shrink: bool) -> Arrays:
    """Each subject's parameters."""
    values = _search_rates(trials, variant)
    if len(values) < len(variant.bounds):
        values = _search_all(trials, variant, values)
    return _shrink(trials, variant, values) if shrink else values


def _search_rates(trials: Trials, variant: Variant) -> Arrays:
    names, n_subjects = [name for name in _RATES if name in variant.bounds], len(trials.subjects)
    subjects, n_rates = np.arange(n_subjects)[:, None], len(names)

    def evaluate(points: np.ndarray) -> tuple[Arrays, np.ndarray]:
        rates = np.interp(points.reshape(n_subjects, -1, n_rates), np.arange(len(_ALPHAS)), _ALPHAS)
        values = dict(zip(names, np.moveaxis(rates, -1, 0), strict=True))
        beta, height = profile(trials, variant.settings, values, variant.bounds["beta"][1])
        return values | {"beta": beta}, height

    # Here a point is a position along `_ALPHAS` for each rate.
    spacing = 1.0 if n_rates == 1 else 3.0
    axis = np.arange(0, len(_ALPHAS), spacing)
    points = np.tile(list(product(axis, repeat=n_rates)), (n_subjects, 1, 1))
    height = evaluate(points)[1]
    surface = height.reshape(n_subjects, *[len(axis)] * n_rates)
    is_peak = surface == scipy.ndimage.maximum_filter(surface, (1, *[3] * n_rates))
    ranking = np.argsort(np.where(is_peak.reshape(height.shape), -height, np.inf), kind="stable")
    points = points[subjects, ranking[:, :_PEAKS]]

    offsets = np.array(list(product((0, -1, 1, -2, 2), repeat=n_rates)))
    for _ in range(_REFINEMENTS):
        spacing /= 2.5
        around = np.clip(points[:, :, None] + spacing * offsets, 0, len(_ALPHAS) - 1)
        best = evaluate(around)[1].reshape(around.shape[:3]).argmax(-1)
        points = around[subjects, np.arange(_PEAKS), best]
    values, height = evaluate(points)
    return {name: x[subjects[:, 0], height.argmax(-1)] for name, x in values.items()}


def _as_values(variant: Variant, points: np.ndarray) -> Arrays:
    low, high = np.transpose(list(variant.bounds.values()))
    return dict(
        zip(variant.bounds, np.moveaxis(low + (high - low) * expit(points), -1, 0), strict=True)
    )


def _as_points(variant: Variant, values: Arrays, edge: float = _EDGE) -> np.ndarray:
    places = [(values[name] - low) / (high - low) for name, (low, high) in variant.bounds.items()]
    return logit(np.stack(np.broadcast_arrays(*places), -1).clip(expit(-edge), expit(edge)))


def _objective(trials: Trials, variant: Variant) -> Objective:
    return lambda points, subjects: log_likelihood(
        trials, variant.settings, _as_values(variant, points), subjects
    )


def _search_all(trials: Trials, variant: Variant, of_rates: Arrays) -> Arrays:
    """Start from the best rates, and from the best of points that are spread over the bounds."""
    settings, n_subjects = variant.settings, len(trials.subjects)
    usual = {"q0": settings.q0.mean(), "stickiness": 0.0} | settings.parameters
    spread = logit(scipy.stats.qmc.Sobol(len(variant.bounds), seed=0).random(_SCREENED))
    screened = _as_values(variant, np.broadcast_to(spread, (n_subjects, *spread.shape)))
    screened["beta"], height = profile(trials, settings, screened, variant.bounds["beta"][1])
    screened["stickiness"] = np.zeros(height.shape)
    best = np.argsort(-height)[:, :_STARTS, None]
    # A start stays off the bounds, where a logit has no slope.
    others = np.take_along_axis(_as_points(variant, screened, 4), best, 1)
    own = [_as_points(variant, usual | of_rates, edge)[:, None] for edge in (4, _EDGE)]
    points, height = _climb(_objective(trials, variant), np.concatenate([*own, others], 1))
    return _as_values(variant, points[np.arange(n_subjects), height.argmax(-1)])


def _shrink(trials: Trials, variant: Variant, values: Arrays) -> Arrays:
    """Empirical Bayes: a normal prior on each logit, fitted to the group by Laplace's method."""
    objective, points = _objective(trials, variant), _as_points(variant, values, 4)[:, None]
    mean, variance = np.median(points[:, 0], 0), np.full(points.shape[-1], 4.0)
    for _ in range(_ROUNDS):

        def posterior(
            x: np.ndarray,
            subjects: np.ndarray,
            mean: np.ndarray = mean,
            variance: np.ndarray = variance,
        ) -> np.ndarray:
            return objective(x, subjects) - ((x - mean) ** 2 / variance).sum(-1) / 2

        points = _climb(posterior, points)[0]
        # Where the likelihood curves the wrong way, it says nothing, and the prior's width holds.
        strengths, axes = np.linalg.eigh(-_hessian(objective, points))
        precision = (axes * strengths.clip(0)[:, None]) @ axes.transpose(0, 2, 1) + np.diag(
            1 / variance
        )
        widths = np.linalg.inv(precision).diagonal(axis1=1, axis2=2)
        mean, variance = points[:, 0].mean(0), points[:, 0].var(0) + widths.mean(0)
    return _as_values(variant, points[:, 0])


def _hessian(objective: Objective, points: np.ndarray, step: float = 0.05) -> np.ndarray:
    n, unit = points.shape[-1], step * np.eye(points.shape[-1])
    corners = np.array(
        [a * unit[:, None] + b * unit for a, b in ((1, 1), (-1, -1), (1, -1), (-1, 1))]
    )
    heights = objective(points + corners.reshape(-1, n), np.arange(len(points))).reshape(
        -1, 4, n, n
    )
    return (heights[:, :2].sum(1) - heights[:, 2:].sum(1)) / (4 * step**2)


def _climb(objective: Objective, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run L-BFGS-B from every start; return the peaks and their heights."""
    peaks, heights = starts.copy(), np.empty(starts.shape[:2])
    everyone = np.arange(len(starts))
    for subjects in np.array_split(everyone, 1 + heights.size // _SEARCHES_AT_ONCE):
        places = list(product(subjects, range(starts.shape[1])))
        lockstep = _Lockstep(objective, starts, len(places))

        def search(place: tuple[int, int], lockstep: _Lockstep = lockstep) -> None:
            try:
                bounds = [(-_EDGE, _EDGE)] * starts.shape[-1]
                options = {"maxfun": 80, "ftol": 1e-7}
                best = scipy.optimize.minimize(
                    lockstep.ask,
                    starts[place],
                    (place,),
                    "L-BFGS-B",
                    True,
                    bounds=bounds,
                    options=options,
                )
                peaks[place], heights[place] = best.x, -best.fun
            finally:
                lockstep.leave()

        with ThreadPoolExecutor(len(places)) as pool:
            searches = pool.map(search, places)
            lockstep.serve()
            list(searches)
    return peaks, heights


class _Lockstep:
    """Gathers the next point of every search, as many points cost little more than one."""

    _STEP = 1e-6

    def __init__(self, objective: Objective, starts: np.ndarray, n_searches: int) -> None:
        self._objective, self._points, self._active = objective, starts.copy(), n_searches
        self._waiting: dict[tuple[int, int], threading.Event] = {}
        self._heights: np.ndarray | None = None
        self._changed = threading.Condition()

    def ask(self, point: np.ndarray, place: tuple[int, int]) -> tuple[float, np.ndarray]:
        """Minus the objective at a point, and its gradient."""
        with self._changed:
            if self._active < 0:
                raise InterruptedError
            self._points[place] = point
            self._waiting[place] = answered = threading.Event()
            self._changed.notify()
        answered.wait()
        if self._active < 0 or self._heights is None:
            raise InterruptedError
        height = self._heights[place]
        return -height[0], (height[0] - height[1:]) / self._STEP

    def leave(self) -> None:
        with self._changed:
            self._active -= 1
            self._changed.notify()

    def serve(self) -> None:
        n_subjects, n_starts, n = self._points.shape
        nudges = self._STEP * np.eye(n + 1, n, -1)
        with self._changed:
            try:
                while (
                    self._changed.wait_for(lambda: len(self._waiting) == self._active)
                    and self._active
                ):
                    points = (self._points[:, :, None] + nudges).reshape(n_subjects, -1, n)
                    subjects = np.unique([subject for subject, _ in self._waiting])
                    self._heights = self._objective(points, subjects).reshape(
                        n_subjects, n_starts, -1
                    )
                    self._release()
            finally:
                self._active = -1
                self._release()

    def _release(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1].set()
