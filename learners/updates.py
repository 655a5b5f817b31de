"""The arithmetic of Larsen et al. (2010), as pure functions. States are the last axis."""

import numpy as np

_TIE = 1e-9  # priors that differ by less count as equal, so that rounding picks no winner


def winner(prior: np.ndarray) -> np.ndarray:
    """All weight on the likeliest state, the first of equals (eq. 3.1)."""
    first = (prior >= prior.max(-1, keepdims=True) - _TIE).argmax(-1)
    return (np.arange(prior.shape[-1]) == first[..., None]).astype(float)


def posterior(prior: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """Bayes' rule (eq. 3.3), in log space. A prior of zero stays zero."""
    with np.errstate(divide="ignore"):
        score = np.log(prior) + log_likelihood
    odds = np.exp(score - score.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def online_em_weight(prior: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """Titterington's weight: the posterior over the prior (eq. 5.2)."""
    return np.divide(
        posterior(prior, log_likelihood), prior, out=np.zeros(prior.shape), where=prior > 0
    )


def swap_evidence(prior: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """For each pair (i, j), the log likelihood ratio of their values being swapped."""
    likelihood = np.exp(log_likelihood - log_likelihood.max(-1, keepdims=True))
    current = np.maximum((prior * likelihood).sum(-1), 1e-300)[..., None, None]
    gain = (prior[..., :, None] - prior[..., None, :]) * (
        likelihood[..., None, :] - likelihood[..., :, None]
    )
    return np.log(np.maximum(current + gain, 1e-300)) - np.log(current)


def sequential_test(
    prior: np.ndarray, log_likelihoods: np.ndarray, threshold: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The multihypothesis sequential probability ratio test, on axes (..., sample, state).

    Returns the posterior on stopping, the number of samples taken, and whether a state reached
    the threshold. Without a threshold, every sample is taken.
    """
    beliefs = posterior(prior[..., None, :], log_likelihoods.cumsum(-2))
    reached = beliefs.max(-1) >= (threshold or np.inf)
    decided = reached.any(-1)
    last = np.where(decided, reached.argmax(-1), reached.shape[-1] - 1)
    return np.take_along_axis(beliefs, last[..., None, None], -2)[..., 0, :], last + 1, decided
