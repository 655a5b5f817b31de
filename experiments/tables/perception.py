"""A prior from a signed stimulus: the belief of an ideal observer, averaged over what it saw.

The observer sees the stimulus plus normal noise, and knows that stimuli are uniform within a
range either side of zero. A report tells on which side of zero the observation fell.
"""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
NOISE_BOUNDS = (1e-3, 1e2)  # of a fitted noise, relative to the range of the stimuli


def expected_belief(
    stimulus: np.ndarray, noise: np.ndarray, reach: float, side: np.ndarray | None
) -> np.ndarray:
    """The probability of a negative and of a positive stimulus; `side` is -1 or 1."""
    if side is None:
        above = np.exp(log_ndtr(stimulus / noise))[:, None]
        beliefs = [expected_belief(stimulus, noise, reach, np.array(sign)) for sign in (-1, 1)]
        return (1 - above) * beliefs[0] + above * beliefs[1]

    # In units of the noise, mirrored so that every observation is positive.
    mean, edge = side * stimulus / noise, reach / noise
    doubt, log_chance = np.zeros(len(stimulus)), log_ndtr(mean)
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        seen = mean - ndtri_exp(np.log((node + 1) / 2) + log_chance)
        low, middle, high = (log_ndtr(bound - seen) for bound in (-edge, 0, edge))
        doubt += weight / 2 * np.exp(middle - high) * np.expm1(low - middle) / np.expm1(low - high)
    positive = np.where(side > 0, 1 - doubt, doubt)
    return np.stack([np.where(side > 0, doubt, 1 - doubt), positive], axis=-1)


def fit_noise(
    stimulus: np.ndarray, side: np.ndarray, subject: np.ndarray, reach: float
) -> np.ndarray:
    """Each subject's noise, by probit regression of the reports on the stimuli."""
    signed = side * stimulus
    low, high = np.log(np.outer(NOISE_BOUNDS, np.full(subject.max() + 1, reach)))
    for _ in range(30):  # bisection on the slope of a log likelihood that has one peak
        middle = (low + high) / 2
        z = signed / np.exp(middle)[subject]
        too_noisy = np.bincount(subject, z * np.exp(-(z**2) / 2 - log_ndtr(z))) >= 0
        low, high = np.where(too_noisy, low, middle), np.where(too_noisy, middle, high)
    return np.exp((low + high) / 2)
