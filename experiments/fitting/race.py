"""A circuit's race as a model of choice, from the table of its runs.

The cells are smoothed onto a fine grid, between whose points the likelihood is interpolated. The
median and the shape of the times are interpolated apart. A blend of two shifted densities would be
less likely than either, and would draw a fit to the grid's points.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.polynomial import hermite_e
from scipy.special import expit, logit, ndtr, ndtri

from pwrl._protocol import Arrays
from pwrl.experiments.fitting.choices import Timed
from pwrl.experiments.fitting.ranges import Range
from pwrl.experiments.fitting.tabulation import BOUNDS, ODDS, RICHNESS, THRESHOLDS
from pwrl.experiments.tables.trials import Trials

_FINE = (13, 25, 21, 3)  # points along the further number, the bound, the odds and the richness
_GAPS = np.linspace(-4.5, 3.5, 201)  # of a log time from its median, or from 1 s
_SCORES = np.linspace(-6, 6, 97)
_SAMPLED = 2.75  # the normal score beyond which a log time goes on in a straight line
_LEAST_SLOPE = 0.02  # of a log time against its normal score
_QUICKEST = 0.02  # s of deciding
_KNEE = 3.0  # the odds up to which the grid is about even
_SMOOTHING = 30.0  # over a cell's count; chosen by the likelihood of fresh races


class Further(NamedTuple):
    """One more number of the circuit that is free."""

    name: str
    range: Range
    default: float


@dataclass(frozen=True)
class Race(Timed):
    """`counts` and `shapes` are those of `tabulate`. Times are in s."""

    counts: np.ndarray
    shapes: np.ndarray
    motor_delay: float
    further: Further | None = None
    stated_range: Any = None  # the circuit's own `reward_range`
    is_bernoulli: bool = False  # whether the circuit sees the two outcomes as 0 and 1

    def __getstate__(self) -> dict[str, Any]:
        """A worker smooths the cells itself, which is quicker than sending the fine grid."""
        return {name: x for name, x in vars(self).items() if name in self.__dataclass_fields__}

    @property
    def names(self) -> tuple[str, ...]:
        return (*super().names, "motor_threshold", *([self.further.name] if self.further else []))

    @property
    def heeds_best(self) -> bool:
        return True

    @property
    def neutral(self) -> dict[str, float]:
        return super().neutral | ({self.further.name: self.further.default} if self.further else {})

    def ranges(self, trials: Trials) -> dict[str, Range]:
        own = {"motor_threshold": Range(*THRESHOLDS, usual=0.8)}
        own |= {self.further.name: self.further.range} if self.further else {}
        return own | super().ranges(trials)

    def matching(self, quickest: np.ndarray, median: np.ndarray) -> Arrays:
        bounds = np.geomspace(BOUNDS[0], BOUNDS[-1], 50)
        place = self._place(np.zeros(50), {"motor_threshold": expit(bounds)})
        low, middle = (np.exp(self._log_time(place, x)) + self.motor_delay for x in (-2.5, 0))
        gaps = np.maximum.accumulate(middle - low)
        bound, lead_in = (np.interp(median - quickest, gaps, x) for x in (bounds, low))
        return {"motor_threshold": expit(bound), "non_decision": (quickest - lead_in).clip(0.01)}

    def density(self, time: np.ndarray, lead: np.ndarray, trials: Trials, values: Arrays) -> Any:
        place, deciding = self._on(lead, trials, values), self._deciding(time)
        median = _at(self._median, *place)
        # Below the table's times the density falls to 0 in a straight line. Level in the log time,
        # it would have a spike there, on which a fit would place a subject's quickest trial.
        known = np.maximum(deciding, np.exp(median + _GAPS[0]).clip(_QUICKEST))
        logs = _at(self._log_density, *place, _step(known, median))
        return np.where(time > self.motor_delay, np.exp(logs) * deciding / known**2, 0)

    def undecided(self, time: np.ndarray, lead: np.ndarray, trials: Trials, values: Arrays) -> Any:
        return _at(self._undecided, *self._on(lead, trials, values), _step(self._deciding(time)))

    def taken(self, time: np.ndarray, lead: np.ndarray, trials: Trials, values: Arrays) -> Any:
        return _at(self._taken, *self._on(lead, trials, values), _step(self._deciding(time)))

    def as_softmax(self, odds: np.ndarray, trials: Trials, values: Arrays) -> np.ndarray:
        lead = odds[:, 0].clip(-1e3, 1e3)
        return (odds[:, 0] * _at(self._smooth["gain"], *self._on(lead, trials, values)))[:, None]

    def times(
        self, odds: np.ndarray, draws: np.ndarray, trials: Trials, values: Arrays
    ) -> np.ndarray:
        values = {name: x[:, None] for name, x in values.items()}
        place = self._on(odds[:, None].clip(-1e3, 1e3), trials, values)
        made = draws[:, None] / (1 - _at(self._smooth["unfinished"], *place))
        deciding = np.exp(self._log_time(place, ndtri(made.clip(1e-9, 1 - 1e-9))))
        return np.where(made < 1, values["non_decision"] + self.motor_delay + deciding, np.inf)[
            :, 0
        ]

    def _on(self, lead: np.ndarray, trials: Trials, values: Arrays) -> list[np.ndarray]:
        """Where some trials lie on the fine grid. Without values, the offer is a middling one."""
        if "best" not in values:
            return self._place(lead, values)
        # A worth counts its block's spread, and the circuit meets each block on the usual scale.
        (low, high), usual = trials.usual_scale.T, trials.usual_scale
        offset = low - (high - low) * trials.scale[:, 0] / trials.unit
        ends = np.array(self.stated_range or (usual if self.is_bernoulli else trials.reward_range))
        gain, shift = (x / np.ptp(ends, axis=-1) for x in (high - low, offset - ends[..., 0]))
        return self._place(lead, values, gain[:, None] * values["best"] + shift[:, None])

    def _place(self, lead: np.ndarray, values: Arrays, richness: Any = 0.5) -> list[np.ndarray]:
        steps = np.subtract(_FINE, 1)
        signed = 1 + _share_of_odds(lead)
        place = [steps[1] * _share_of_bound(logit(values["motor_threshold"])), steps[2] * signed]
        place.append(steps[3] * np.asarray(richness))
        if self.further:
            name, (low, high, *_), default = self.further
            place.insert(0, steps[0] * (values.get(name, np.array(default)) - low) / (high - low))
        return place

    def _deciding(self, time: np.ndarray) -> np.ndarray:
        return np.fmax(time - self.motor_delay, 1e-6)

    def _log_time(self, place: list[np.ndarray], score: Any) -> np.ndarray:
        step = (score - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
        return _at(self._smooth["log_time"], *place, step)

    @cached_property
    def _smooth(self) -> Arrays:
        """On the fine grid, whose odds run from most against an action to most in its favour."""
        counts, shapes = self.counts, self.shapes.copy()
        made, odds = counts[..., :2] + 0.5, ODDS[:, None]
        shapes[:, :, 0] = shapes[:, :, 0].mean(-2, keepdims=True)  # of two equal actions
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = np.log(made[..., 0] / made[..., 1]) / odds
        gain = _smoothed(gain[..., None], odds**2 / (1 / made).sum(-1))[..., 0]
        unfinished = _smoothed(counts[..., 2:] / counts.sum(-1, keepdims=True), counts.sum(-1))
        better, worse = (_smoothed(shapes[..., n, :], counts[..., n]) for n in (0, 1))
        # An action that never wins has no times of its own.
        worse = np.where(np.isnan(worse), better, worse)

        def signed(against: np.ndarray, in_favour: np.ndarray) -> np.ndarray:
            both = np.concatenate([against[:, :, :0:-1], in_favour], 2)
            return both if self.further else both[0]

        return {
            "gain": signed(gain, gain).clip(0),
            "unfinished": signed(unfinished, unfinished)[..., 0].clip(0, 1 - 1e-9),
            "log_time": _log_times(signed(worse, better)),
        }

    @cached_property
    def _median(self) -> np.ndarray:
        """Of the log time."""
        return self._smooth["log_time"][..., len(_SCORES) // 2].astype(float)

    @cached_property
    def _taken(self) -> np.ndarray:
        return self._share[..., None].astype(np.float32) * ndtr(self._scores(0 * self._median))

    @cached_property
    def _undecided(self) -> np.ndarray:
        return (1 - self._taken - self._taken[..., ::-1, :, :]).clip(0)

    @cached_property
    def _log_density(self) -> np.ndarray:
        """Of the log time."""
        scores = self._scores(self._median)
        slope = np.gradient(scores, _GAPS[1] - _GAPS[0], axis=-1).clip(1e-9)
        share = np.log(self._share / np.sqrt(2 * np.pi) + 1e-30).astype(np.float32)
        return share[..., None] + np.log(slope) - scores**2 / 2

    @property
    def _share(self) -> np.ndarray:
        """Of all races, those that an action wins."""
        even = np.linspace(-1, 1, 2 * _FINE[2] - 1)[:, None] * ODDS[-1] / (ODDS[-1] + _KNEE)
        odds = _KNEE * even / (1 - abs(even))
        return expit(self._smooth["gain"] * odds) * (1 - self._smooth["unfinished"])

    def _scores(self, origin: np.ndarray) -> np.ndarray:
        """The normal score of each log time that lies one of the `_GAPS` from some `origin`."""
        curves = self._smooth["log_time"]
        scores = np.empty((*origin.shape, len(_GAPS)), np.float32)
        for cell in np.ndindex(origin.shape):
            scores[cell] = np.interp(origin[cell] + _GAPS, curves[cell], _SCORES)
        return scores


def _step(time: np.ndarray, origin: Any = 0) -> np.ndarray:
    """Where a time lies among the `_GAPS`."""
    return (np.log(time) - origin - _GAPS[0]) / (_GAPS[1] - _GAPS[0])


def _share_of_odds(odds: np.ndarray) -> np.ndarray:
    """How far along the grid they lie, from -1 to 1."""
    return odds / (abs(odds) + _KNEE) * (1 + _KNEE / ODDS[-1])


def _share_of_bound(bound: np.ndarray) -> np.ndarray:
    return np.log(bound / BOUNDS[0]) / np.log(BOUNDS[-1] / BOUNDS[0])


def _smoothed(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A smoothing spline through the cells that have values, on the fine grid."""
    n_setups = len(values)
    # Distances are weighed by how quickly a race changes along each axis.
    widths = (1.0, 3.0, 2.0, 0.5)
    coarse = [np.linspace(0, 1, n_setups), _share_of_bound(BOUNDS), _share_of_odds(ODDS), RICHNESS]
    fine = [np.linspace(0, 1, n) for n in (_FINE[0] if n_setups > 1 else 1, *_FINE[1:])]
    cells, points = (
        (np.stack(np.meshgrid(*x, indexing="ij"), -1) * widths)[..., int(n_setups == 1) :]
        for x in (coarse, fine)
    )
    is_known = np.isfinite(values).all(-1) & (weights > 0)
    try:
        spline = scipy.interpolate.RBFInterpolator(
            cells[is_known],
            values[is_known],
            smoothing=_SMOOTHING / weights[is_known],
            kernel="cubic",
        )
    except (ValueError, np.linalg.LinAlgError):  # too few cells have any
        return np.full((*points.shape[:-1], values.shape[-1]), np.nan)
    return spline(points.reshape(-1, points.shape[-1])).reshape(*points.shape[:-1], -1)


def _log_times(shapes: np.ndarray) -> np.ndarray:
    """At each of the `_SCORES`, and rising."""
    degree = shapes.shape[-1] - 1
    derivative = hermite_e.hermeder(shapes, axis=-1)
    slope = derivative @ hermite_e.hermevander(_SCORES.clip(-_SAMPLED, _SAMPLED), degree - 1).T
    rise = scipy.integrate.cumulative_trapezoid(slope.clip(_LEAST_SLOPE), _SCORES, initial=0)
    median = shapes @ hermite_e.hermevander(0.0, degree).T
    return (median + rise - rise[..., [len(_SCORES) // 2]]).astype(np.float32)


def _at(table: np.ndarray, *place: Any) -> np.ndarray:
    """Linear between the table's points, and level beyond them."""
    where = np.array(np.broadcast_arrays(*place))
    return scipy.ndimage.map_coordinates(table, where, np.float64, order=1, mode="nearest")
