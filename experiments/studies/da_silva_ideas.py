"""The demonstrations in Da Silva (2020) that need no gridworld."""

import numpy as np
import xarray as xr
from scipy import stats

from pwrl import BayesUCB, EpsilonGreedy, Finding, MyopicVPI, QSampling
from pwrl.experiments.measures.finding import around
from pwrl.experiments.studies.bench import Bench, one_job
from pwrl.learners import choice_shares, effective_timesteps, implicit_epsilon

_REWARDS = {"skew-normal": stats.skewnorm(5, scale=2), "Bernoulli": stats.bernoulli(0.4)}
_RETURNS = ((1, 0.99, 0), (100, 0.5, 0), (100, 0.99, 19), (100, 0.9, 0), (100, 0.99, 0))


def normality(lab: Bench) -> xr.Dataset:
    """Standardised returns, for each (timesteps, gamma, sparsity)."""
    draws, seed, edges = lab.size(200_000, 20_000), lab.seed, np.linspace(-4, 4, 41)
    settings = {f"N {n}, γ {gamma}, ξ {gap}": (n, gamma, gap) for n, gamma, gap in _RETURNS}

    def point(reward: str, setting: str) -> xr.Dataset:
        n_steps, gamma, sparsity = settings[setting]
        discounts = gamma ** np.arange(0, n_steps, sparsity + 1)
        rewards = _REWARDS[reward].rvs((draws, len(discounts)), np.random.default_rng(seed))
        returns = stats.zscore(rewards @ discounts)
        return xr.Dataset(
            {
                "density": ("score", np.histogram(returns, edges, density=True)[0]),
                "distance": stats.kstest(returns, "norm").statistic,
                "effective_timesteps": effective_timesteps(n_steps, gamma, sparsity),
            },
            {"score": (edges[1:] + edges[:-1]) / 2},
        )

    return lab.grid(point, reward=list(_REWARDS), setting=list(settings)).assign_attrs(draws=draws)


def gaussian_updates(targets: np.ndarray, variance: float, noise: float, holds: bool) -> np.ndarray:
    """The mean, the posterior variance and the learning rate after each target, from a mean of 0.

    Adding alpha times the last prior variance to each posterior `holds` alpha constant, which is
    the article's Bayesian reading of ordinary Q-learning.
    """
    mean, history = 0, []
    for target in targets:
        alpha = variance / (variance + noise)
        mean += alpha * (target - mean)
        history.append((mean, alpha * noise, alpha))
        variance = alpha * noise + holds * alpha * variance
    return np.transpose(history)


def constant_alpha(lab: Bench) -> xr.Dataset:
    targets = np.random.default_rng(lab.seed).normal(5, 2, 40)
    runs = np.array([gaussian_updates(targets, 2, 4, holds) for holds in (False, True)])
    axes = ("update", "step")
    variables = {x: (axes, runs[:, i]) for i, x in enumerate(("mean", "variance", "alpha"))}
    coordinates = {"update": ["Bayesian", "constant alpha"], "step": np.arange(1, 41)}
    return xr.Dataset(variables | {"target": ("step", targets)}, coordinates)


@one_job
def exploration(lab: Bench) -> xr.Dataset:
    mean, sd = np.array([1.0, 0.6, 0.0, -1.0]), np.array([0.3, 1.0, 1.5, 0.6])
    policies = {"epsilon-greedy": EpsilonGreedy(), "bayes-ucb": BayesUCB()}
    policies |= {"q-sampling": QSampling(), "myopic-vpi": MyopicVPI()}
    shares = [choice_shares(policy, mean, sd**2, lab.seed) for policy in policies.values()]

    lead = np.linspace(0, 4, 41)
    four = lead[:, None] * [1, 0, 0, 0]
    return xr.Dataset(
        {
            "mean": ("action", mean),
            "sd": ("action", sd),
            "share": (("policy", "action"), shares),
            "exact": ("lead", implicit_epsilon(four, 1)),
            "article": ("lead", implicit_epsilon(four, 1, exact=False)),
            "two_actions": ("lead", implicit_epsilon(four[:, :2], 1)),
            "overlap": ("lead", 2 * stats.norm.cdf(-lead / 2)),
        },
        {"policy": list(policies), "lead": lead},
    )


def _miss(claim: str, said: str, true: str, lead: float) -> Finding:
    def measure(result: xr.Dataset) -> xr.DataArray:
        return (result[said] - result[true]).sel(lead=lead, method="nearest")

    return Finding(f"Implicit epsilon is {claim}", measure, **around(0, 0.01), unit="(its miss)")


CLAIMS = {
    "normality": [
        Finding(
            "Returns become normal as effective timesteps grow",
            lambda x: (x["distance"].isel(setting=-1) / x["distance"].isel(setting=0)).max(),
            high=0.5,
            unit="of one step's Kolmogorov distance",
        )
    ],
    "constant-alpha": [
        Finding(
            "Adding alpha times the prior variance keeps alpha constant",
            lambda x: np.ptp(x["alpha"].sel(update="constant alpha").data),
            high=1e-12,
            unit="(its range)",
        ),
        Finding(
            "Bayes' rule decays the learning rate by itself",
            lambda x: x["alpha"].sel(update="Bayesian").diff("step").max(),
            high=0,
            unit="(largest change in a step)",
        ),
    ],
    "exploration": [
        _miss("a product of pairwise chances (means 1, 0, 0, 0)", "article", "exact", 1),
        _miss("the densities' overlap (two actions, 2 sd apart)", "overlap", "two_actions", 2),
    ],
}
