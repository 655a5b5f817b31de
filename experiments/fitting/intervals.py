"""Profile-likelihood intervals: the values of a parameter that a test at 5% does not reject."""

from itertools import product

import numpy as np

from pwrl.experiments.fitting.climbing import Objective, climb
from pwrl.experiments.fitting.ranges import EDGE
from pwrl.experiments.fitting.search import Survey

_CRITICAL = 1.96  # the root of twice the log likelihood that is lost at an interval's end
_CLOSE = 0.02  # to that root
_POOL = 16  # of a subject's likely points, from which each trial value can be climbed
_MOST_ROUNDS = 14


def intervals(objective: Objective, survey: Survey, covariance: np.ndarray) -> np.ndarray:
    """Their ends as points, with the axes (lower or upper, subject, parameter).

    Each end starts at the outermost likely point of the survey, near any local maximum. It
    moves out until the best that the other parameters can do is critical, and then closes in.
    `covariance` is the rough shape of each subject's likelihood.
    """
    peak, top = survey.peak, survey.top
    sign, who, axis = np.transpose(list(product((-1, 1), *map(range, peak.shape))))
    everyone = np.arange(len(who))
    is_likely = survey.heights >= top[:, None] - _CRITICAL**2 / 2
    pool = _spread_out(survey, is_likely)
    outermost = np.where(is_likely[who], sign[:, None] * survey.points[who, :, axis], -np.inf)
    inner = survey.points[who, outermost.argmax(1)].clip(-EDGE, EDGE)
    inner_root = _root(top[who] - survey.heights[who, outermost.argmax(1)])
    along = covariance[who, axis] / covariance[who, axis, axis, None]  # how the others follow
    given = covariance[who] - along[:, :, None] * covariance[who, axis][:, None]
    given[everyone, axis], given[everyone, :, axis] = 0, 0

    # Places are measured outward. `outer` is the innermost place that is known to be unlikely.
    end, outer, outer_root = sign * inner[everyone, axis], *np.full((2, len(who)), np.inf)
    stride, on = 0.1 * covariance[who, axis, axis] ** 0.5, everyone
    for _ in range(_MOST_ROUNDS):
        if not len(on := on[end[on] < EDGE]):
            break
        place = sign[on] * inner[on, axis[on]]
        with np.errstate(invalid="ignore"):
            share = (_CRITICAL - inner_root[on]) / (outer_root[on] - inner_root[on])
            between = place + share.clip(0.1, 0.9) * (outer[on] - place)
        beyond = np.minimum(place + stride[on] * (1 + 10 * (_CRITICAL - inner_root[on])), EDGE)
        trial = np.where(np.isfinite(outer[on]), between, beyond)

        followed = inner[on] + (sign[on] * (trial - place))[:, None] * along[on]
        starts = np.hstack([followed[:, None], inner[on, None], pool[who[on]]]).clip(-EDGE, EDGE)
        starts[np.arange(len(on)), :, axis[on]] = (sign[on] * trial)[:, None]
        starts = starts[np.arange(len(on)), objective(who[on], starts).argmax(-1)]
        points, height = climb(objective, who[on], starts, 0.05, given[on])
        root = _root(top[who[on]] - height)

        is_inside = root <= _CRITICAL
        inner[on[is_inside]], inner_root[on[is_inside]] = points[is_inside], root[is_inside]
        outer[on[~is_inside]], outer_root[on[~is_inside]] = trial[~is_inside], root[~is_inside]
        stride[on] *= 3
        is_found = ~is_inside & (root < _CRITICAL + _CLOSE)
        is_found |= np.isfinite(outer[on]) & (inner_root[on] > _CRITICAL - _CLOSE)
        end[on] = np.where(is_inside | is_found, trial, place)
        on = on[~is_found]
    return (sign * np.where(end < EDGE, end, np.inf)).reshape(2, *peak.shape)


def _root(loss: np.ndarray) -> np.ndarray:
    return np.sqrt(2 * loss.clip(0))


def _spread_out(survey: Survey, is_likely: np.ndarray) -> np.ndarray:
    """Some of each subject's likely points, each as far as can be from those before it."""
    everyone, points = np.arange(len(is_likely)), survey.points.clip(-6, 8)
    chosen, distance = [survey.heights.argmax(-1)], np.where(is_likely, np.inf, -1)
    for _ in range(_POOL - 1):
        last = points[everyone, chosen[-1], None]
        distance = np.minimum(distance, np.linalg.norm(points - last, axis=-1))
        chosen.append(distance.argmax(-1))
    return survey.points[everyone[:, None], np.transpose(chosen)]
