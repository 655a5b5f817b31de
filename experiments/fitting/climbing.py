"""The BFGS method from many starts at once, as many points cost little more than one."""

from collections.abc import Callable

import numpy as np

from pwrl.experiments.fitting.ranges import EDGE

_NUDGE, _LONGEST_STEP, _MOST_STEPS = 1e-6, 2.0, 80

# Of some subjects and their points, with the axes (subject, point, parameter)
Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]


def climb(
    objective: Objective,
    who: np.ndarray,
    starts: np.ndarray,
    flat: float = 2e-3,
    covariance: np.ndarray | None = None,
    is_rough: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """The peaks, where no slope is above `flat`, and their heights.

    `covariance` is a guess at the shape there. An axis along which it is 0 stays fixed. At a kink
    the slope never vanishes, so a climb that `is_rough` also ends once no step can gain `flat`.
    """
    identity = np.eye(starts.shape[-1])
    # The last axes are nudged first, as they can share the start's run of the learner.
    nudges = _NUDGE * np.vstack([0 * identity[0], identity[::-1]])
    is_free = (
        np.ones(starts.shape, bool) if covariance is None else covariance.diagonal(0, 1, 2) != 0
    )

    def measure(searches: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        heights = objective(who[searches], points[:, None] + nudges)
        slope = (heights[:, :0:-1] - heights[:, :1]) / _NUDGE
        return heights[:, 0], slope * (is_free[searches] & (points * np.sign(slope) < EDGE))

    peak, on = starts.clip(-EDGE, EDGE), np.arange(len(starts))
    height, slope = measure(on, peak)
    if covariance is None:
        covariance = identity * 0.2 / np.abs(slope).max(-1).clip(0.2)[:, None, None]
    covariance, reach = covariance.copy(), np.full(len(on), _LONGEST_STEP)
    for _ in range(_MOST_STEPS):
        steepest = np.abs(slope[on]).max(-1)
        can_gain = reach[on] * steepest > flat * is_rough
        on = on[(steepest > flat) & (reach[on] > 10 * _NUDGE) & can_gain]
        if is_free.all():
            on = on[~_is_futile(who, peak, height, slope)[on]]
        if not len(on):
            break
        step = np.einsum("nij,nj->ni", covariance[on], slope[on])
        length = np.abs(step).max(-1).clip(1e-300)
        step *= np.minimum(reach[on] / length, 1)[:, None]
        step = (peak[on] + step).clip(-EDGE, EDGE) - peak[on]
        new_height, new_slope = measure(on, peak[on] + step)
        rose = new_height > height[on]
        covariance[on] = _bfgs(covariance[on], step, slope[on] - new_slope, rose)
        shorter = np.minimum(reach[on], length) / 4
        reach[on] = np.where(rose, np.minimum(4 * reach[on], _LONGEST_STEP), shorter)
        peak[on[rose]] += step[rose]
        height[on[rose]], slope[on[rose]] = new_height[rose], new_slope[rose]
    return peak, height


def _is_futile(
    who: np.ndarray, peak: np.ndarray, height: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    """Whether a search is right behind its subject's highest one, or too far below to catch it."""
    ranking = np.lexsort((-height, who))
    _, first, subject = np.unique(who[ranking], return_index=True, return_inverse=True)
    leader = np.empty_like(ranking)
    leader[ranking] = ranking[first[subject]]
    follows = np.abs(peak - peak[leader]).max(-1) < 0.1
    is_hopeless = height + 2 + 2 * _LONGEST_STEP * np.abs(slope).sum(-1) < height[leader]
    return (leader != np.arange(len(who))) & (follows | is_hopeless)


def _bfgs(inverse: np.ndarray, step: np.ndarray, fall: np.ndarray, rose: np.ndarray) -> np.ndarray:
    """Update the inverse curvature, given how the slope fell over a step."""
    bend = (step * fall).sum(-1)[:, None, None]
    is_concave = (bend > 1e-14) & (bend < 1e10)
    bend = np.where(is_concave, bend, np.inf)
    shear = np.eye(step.shape[-1]) - step[:, :, None] * fall[:, None] / bend
    updated = shear @ inverse @ shear.transpose(0, 2, 1) + step[:, :, None] * step[:, None] / bend
    return np.where(is_concave | ~rose[:, None, None], updated, 3 * inverse)
