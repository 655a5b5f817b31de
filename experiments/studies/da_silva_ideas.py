"""The demonstrations in Da Silva (2020) that need no gridworld."""

import numpy as np
import xarray as xr
from scipy import stats

from pwrl.experiments.running.config import KINDS
from pwrl.experiments.studies.bench import Bench, Claim
from pwrl.learners.bayesian_theory import effective_timesteps, gaussian_updates, implicit_epsilon
from pwrl.learners.policies import choose

_REWARDS = {"skew-normal": stats.skewnorm(5, scale=2), "Bernoulli": stats.bernoulli(0.4)}
_RETURNS = ((1, 0.99, 0), (100, 0.5, 0), (100, 0.99, 19), (100, 0.9, 0), (100, 0.99, 0))


def normality(bench: Bench) -> xr.Dataset:
    """Standardised returns, for each (timesteps, gamma, sparsity)."""
    draws, seed, edges = bench.size(200_000, 20_000), bench.seed, np.linspace(-4, 4, 41)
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

    return bench.grid(point, reward=list(_REWARDS), setting=list(settings)).assign_attrs(
        draws=draws
    )


def normality_claims(result: xr.Dataset) -> list[Claim]:
    margin = 1.36 / np.sqrt(result.attrs["draws"])
    first, last = (result["distance"].isel(setting=end).to_numpy() for end in (0, -1))
    measured = "; ".join(f"{a:.3f} to {b:.3f}" for a, b in zip(first, last, strict=True))
    return [
        Claim(
            "Returns become normal as effective timesteps grow (skew-normal; Bernoulli)",
            "no figure",
            f"Kolmogorov distance {measured} (± {margin:.3f})",
            bool((last + 2 * margin < first).all()),
        )
    ]


def constant_alpha(bench: Bench) -> xr.Dataset:
    targets = np.random.default_rng(bench.seed).normal(5, 2, 40)
    runs = np.array([gaussian_updates(targets, 0, 2, 4, constant) for constant in (False, True)])
    axes = ("update", "step")
    variables = {x: (axes, runs[:, i]) for i, x in enumerate(("mean", "variance", "alpha"))}
    coordinates = {"update": ["Bayesian", "constant alpha"], "step": np.arange(1, 41)}
    return xr.Dataset(variables | {"target": ("step", targets)}, coordinates)


def constant_alpha_claims(result: xr.Dataset) -> list[Claim]:
    free, held = result["alpha"].to_numpy()
    return [
        Claim(
            "Adding alpha times the prior variance keeps alpha constant",
            "exact",
            f"varies by {np.ptp(held):.0e}",
            bool(np.ptp(held) < 1e-12),
        ),
        Claim(
            "Bayes' rule decays the learning rate by itself",
            "no figure",
            f"{free[0]:.3f} to {free[-1]:.3f} in {len(free)} steps",
            bool((np.diff(free) < 0).all()),
        ),
    ]


def exploration(bench: Bench) -> xr.Dataset:
    mean, sd = np.array([1.0, 0.6, 0.0, -1.0]), np.array([0.3, 1.0, 1.5, 0.6])
    draws = np.random.default_rng(bench.seed).random((bench.size(1_000_000, 50_000), 5))
    policies = {name: kind() for name, kind in KINDS["policy"].items() if name != "softmax"}
    values = (np.broadcast_to(mean, (len(draws), 4)), sd**2)
    chosen = [choose(policy, values, draws, np.zeros(1))[0] for policy in policies.values()]  # type: ignore[arg-type]

    lead = np.linspace(0, 4, 41)
    four = lead[:, None] * [1, 0, 0, 0]
    return xr.Dataset(
        {
            "mean": ("action", mean),
            "sd": ("action", sd),
            "share": (("policy", "action"), [np.bincount(x, minlength=4) / len(x) for x in chosen]),
            "exact": ("lead", implicit_epsilon(four, 1)),
            "article": ("lead", implicit_epsilon(four, 1, exact=False)),
            "two_actions": ("lead", implicit_epsilon(four[:, :2], 1)),
            "overlap": ("lead", 2 * stats.norm.cdf(-lead / 2)),
        },
        {"policy": list(policies), "lead": lead},
    )


def exploration_claims(result: xr.Dataset) -> list[Claim]:
    one, two = (result.sel(lead=lead, method="nearest") for lead in (1, 2))
    return [
        Claim(
            claim, f"{float(said):.3f}", f"{float(true):.3f} (exact)", bool(abs(said - true) < 0.01)
        )
        for claim, said, true in (
            (
                "Implicit epsilon is a product of pairwise chances (means 1, 0, 0, 0)",
                one["article"],
                one["exact"],
            ),
            (
                "Implicit epsilon is the overlap of the densities (two actions, 2 sd apart)",
                two["overlap"],
                two["two_actions"],
            ),
        )
    ]
