"""The beliefs that an ideal observer may have had of a signed stimulus, and their chances.

The observer sees the stimulus plus normal noise, and knows that stimuli are uniform within a
range either side of zero. A report tells on which side of zero the observation fell.
"""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

# Quantiles of the observation on one side of zero, and their weights. They are Gauss's nodes,
# drawn toward the ends, where the normal quantile is steep. A mean belief is right within 3e-4.
_NODES, _GAUSS = np.polynomial.legendre.leggauss(6)
_QUANTILES = (1 + np.sin(np.pi / 2 * _NODES)) / 2
_WEIGHTS = np.cos(np.pi / 2 * _NODES) * _GAUSS / (np.cos(np.pi / 2 * _NODES) @ _GAUSS)
NOISE_BOUNDS = (1e-3, 1e2)  # of a fitted noise, relative to the range of the stimuli


def percepts_on(
    side: np.ndarray | int, stimulus: np.ndarray, noise: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Beliefs in a negative and a positive stimulus, by (trial, percept, state), and their chances.

    The observation fell on the given `side` of zero, which is -1 or 1.
    """
    # In units of the noise, mirrored so that every observation is positive.
    mean, edge = (side * stimulus / noise)[:, None], (reach / noise)[:, None]
    seen = mean - ndtri_exp(np.log(_QUANTILES) + log_ndtr(mean))
    low, middle, high = (log_ndtr(bound - seen) for bound in (-edge, 0, edge))
    doubt = np.exp(middle - high) * np.expm1(low - middle) / np.expm1(low - high)
    beliefs = np.stack([doubt, 1 - doubt], -1)
    is_positive = np.reshape(side, (-1, 1, 1)) > 0
    return np.where(is_positive, beliefs, beliefs[..., ::-1]), _WEIGHTS + 0 * doubt


def any_percepts(
    stimulus: np.ndarray, noise: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the negative side, and then those of the positive."""
    (below, chances), (above, _) = (percepts_on(x, stimulus, noise, reach) for x in (-1, 1))
    sides = [chances * ndtr(side * stimulus / noise)[:, None] for side in (-1, 1)]
    return np.hstack([below, above]), np.hstack(sides)


def fit_noise(
    stimulus: np.ndarray, side: np.ndarray, subject: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Each subject's noise, by probit regression of the reports on the stimuli."""
    signed = side * stimulus
    low, high = np.log(np.outer(NOISE_BOUNDS, reach))
    for _ in range(30):  # bisection on the slope of a log likelihood that has one peak
        middle = (low + high) / 2
        z = signed / np.exp(middle)[subject]
        too_noisy = np.bincount(subject, z * np.exp(-(z**2) / 2 - log_ndtr(z))) >= 0
        low, high = np.where(too_noisy, low, middle), np.where(too_noisy, middle, high)
    return np.exp((low + high) / 2)
