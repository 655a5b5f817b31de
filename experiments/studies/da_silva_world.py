"""Da Silva's (2020) experiments in the cliff world, and PWRL's values in it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pwrl import BayesUCB, EpsilonGreedy, Finding, Gridworld, Learner, MyopicVPI, QSampling
from pwrl.experiments.measures.finding import around
from pwrl.experiments.measures.statistics import Estimate, median_of, share_of
from pwrl.experiments.studies.bench import Bench
from pwrl.experiments.studies.walks import CRITICAL, DOWN, greedy_route, walk, with_routes

_WORLD = Gridworld(rho=1, slip=0, prior="cue", episodes=5000)
_MAP = ["row", "column", "symbol", "terminal"]
_POLICIES = {
    "epsilon-greedy": EpsilonGreedy(),
    "decaying epsilon": EpsilonGreedy(decay=1e-4, minimum=0.02),
    "Q-value sampling": QSampling(),
    "Bayes-UCB": BayesUCB(),
    "myopic VPI": MyopicVPI(),
}
# Median regret after 5,000 episodes in the article, in the order of `_POLICIES`.
_PUBLISHED_REGRET = (57_960, 28_126, 9_332, 5_725, 5_032)
# The article's source starts variances at 50, but its published curves fit this better.
_WIDE_V0 = 2500.0
_CONDITIONS = {
    "slip 0.2, certain": (0.2, 1.0, "cue"),
    "slip 0, rho 0.8, cue": (0.0, 0.8, "cue"),
    "slip 0.2, rho 0.8, cue": (0.2, 0.8, "cue"),
    "slip 0.2, rho 0.5, cue": (0.2, 0.5, "cue"),
    "slip 0.2, rho 0.5, filter": (0.2, 0.5, "filter"),
}


def _walk(
    task: Gridworld, policy: str, runs: int, seed: int, v0: float | None = None
) -> xr.Dataset:
    chooser = _POLICIES[policy]
    if isinstance(chooser, EpsilonGreedy):
        # With a certain cell every rule is Q-learning, and confidence weighting is the cheapest.
        learner = Learner("confidence-weighted" if task.rho == 1 else "pwrl-variance")
    else:
        learner = Learner("bayesian-q", v0=v0)
    return walk(task, learner, chooser, runs, seed)


def _sampling_runs(lab: Bench) -> xr.Dataset:
    """Runs of Q-value sampling, which three figures share.

    Anchoring is rare and is settled early, so there are more and shorter runs than the article's.
    """
    task, half = replace(_WORLD, episodes=lab.size(1500, 300)), lab.size(200, 15)
    seed = 2 * lab.seed
    halves = lab.grid(lambda n: _walk(task, "Q-value sampling", half, seed + n, _WIDE_V0), n=[0, 1])
    runs = with_routes(task, xr.concat([halves.sel(n=n, drop=True) for n in (0, 1)], "run"))
    return runs.assign(avoids_down=runs["q"][:, CRITICAL].argmax("action").drop_vars(_MAP) != DOWN)


def _shown(runs: xr.Dataset) -> xr.Dataset:
    """The first optimal run and the first anchored one, at the critical state if any is."""
    anchored = [*np.flatnonzero(runs["avoids_down"]), *np.flatnonzero(~runs["is_optimal"])]
    picked = {"optimal": int(runs["is_optimal"].to_numpy().argmax())}
    picked |= {"anchored": anchored[0]} if anchored else {"last": -1}
    return runs.isel(run=list(picked.values())).assign_coords(run=list(picked))


def visits(lab: Bench) -> xr.Dataset:
    runs = _sampling_runs(lab)
    return _shown(runs)[["visits", "route"]].assign_attrs(
        {name: runs[name].to_numpy().astype(int) for name in ("reached_goal", "is_optimal")},
        episodes=runs.sizes["episode"],
        final_returns=runs["route_return"].to_numpy(),
    )


def critical_state(lab: Bench) -> xr.Dataset:
    shown = _shown(runs := _sampling_runs(lab))
    result = shown[["critical_q", "critical_sd", *_MAP]]
    result.update(shown[["route", "forced_route"]].isel(run=1, drop=True))
    gains = runs["avoids_down"] & (runs["forced_route_return"] > runs["route_return"])
    counts = {"avoid_down": int(runs["avoids_down"].sum()), "gain_when_forced": int(gains.sum())}
    return result.assign_attrs(counts, runs=runs.sizes["run"])


def q_distributions(lab: Bench) -> xr.Dataset:
    """The first optimal run's values beside Q*, and each such run's error on and off its route."""
    runs = _sampling_runs(lab)
    optimal_runs, exact = runs.isel(run=runs["is_optimal"]), _WORLD.optimal_q()
    q = optimal_runs["q"].to_numpy()
    visited = (optimal_runs["route"].to_numpy()[..., None] == np.arange(len(exact))).any(1)
    is_taken = visited[..., None] & (q == q.max(-1, keepdims=True))
    error = np.where(runs["terminal"].to_numpy()[:, None], np.nan, np.abs(q - exact))
    start, *best = greedy_route(_WORLD, exact)
    first = optimal_runs[["q", "sd"]].isel(run=0)
    return first.assign(optimal_q=(("state", "action"), exact)).assign_attrs(
        on_route=np.nanmean(error, (1, 2), where=is_taken),
        off_route=np.nanmean(error, (1, 2), where=~is_taken),
        start_sd=optimal_runs["sd"].to_numpy()[:, start, DOWN],
        return_sd=np.linalg.norm(_WORLD.gamma ** np.arange(len(best)) * runs["reward_sd"][best]),
    )


def regret(lab: Bench) -> xr.Dataset:
    """Cumulative regret as in the article, and under a noisy cue, which the article lacks."""

    def point(task: Gridworld, runs: int, seed: int, v0: float | None, policy: str) -> xr.Dataset:
        total = _walk(task, policy, runs, seed, v0)["regret"].cumsum("episode")
        total = total.isel(episode=slice(9, None, 10))
        spread = total.quantile([0, 0.5, 1], "run").assign_coords(quantile=["min", "median", "max"])
        return xr.Dataset({"regret": spread, "final": total.isel(episode=-1, drop=True)})

    certain = replace(_WORLD, episodes=lab.size(5000, 100))
    noisy = replace(_WORLD, rho=0.8, episodes=lab.size(1000, 20))
    policies, runs = list(_POLICIES), lab.size(50, 8)
    result = lab.grid(partial(point, certain, runs, lab.seed, None), policy=policies)
    wide = lab.grid(partial(point, certain, runs, lab.seed, _WIDE_V0), policy=policies[2:])
    cued = lab.grid(partial(point, noisy, lab.size(20, 4), lab.seed, None), policy=policies)
    result["wide_final"] = wide["final"].sel(accounting="article", drop=True)
    cued_regret = cued["regret"].sel(accounting="correct", drop=True).rename(episode="cued_episode")
    return result.assign(
        cued_regret=cued_regret, published=("policy", list(_PUBLISHED_REGRET))
    ).assign_attrs(cued_runs=cued.sizes["run"])


def gridworld_values(lab: Bench) -> xr.Dataset:
    """Error against Q* on the best route's first seven moves, and return, in the last half."""
    episodes, runs, seed = lab.size(5000, 40), lab.size(12, 4), lab.seed

    def point(condition: str, rule: str) -> xr.Dataset:
        slip, rho, prior = _CONDITIONS[condition]
        task = Gridworld(slip=slip, rho=rho, prior=prior, episodes=episodes)
        result = walk(task, Learner(rule), EpsilonGreedy(), runs, seed)
        cells = greedy_route(_WORLD, _WORLD.optimal_q())[:7]
        moves = (cells, _WORLD.optimal_q()[cells].argmax(-1))
        error = (result["late_q"].to_numpy() - task.optimal_q())[:, *moves]
        late_return = result["returns"][:, episodes // 2 :].mean("episode")
        return xr.Dataset(
            {"error": ("run", np.sqrt((error**2).mean(-1))), "late_return": late_return}
        )

    learners = ["winner-takes-all", "confidence-weighted", "pwrl-variance"]
    result = lab.grid(point, condition=list(_CONDITIONS), learner=learners)
    return result.assign_attrs(episodes=episodes)


def _of_runs(claim: str, counted: Callable[[dict], Any], *bounds: Any) -> Finding:
    def measure(result: xr.Dataset) -> Estimate:
        return share_of(np.mean(runs := counted(result.attrs)), len(runs))

    return Finding(claim, measure, *bounds, unit="of runs")


def _regret(
    policy: str, how: str = "", name: str = "final", accounting: str = "article"
) -> Finding:
    def measure(result: xr.Dataset) -> Estimate:
        runs = result[name].sel(policy=policy)
        return median_of(runs.sel(accounting=accounting) if "accounting" in runs.dims else runs)

    published = _PUBLISHED_REGRET[list(_POLICIES).index(policy)]
    return Finding(f"Median regret of {policy}{how}", measure, **around(published, published / 20))


def _pwrl_leads(condition: str, name: str, noun: str, sign: int) -> Finding:
    def lead(result: xr.Dataset) -> Estimate:
        *rivals, pwrl = map(median_of, sign * result[name].sel(condition=condition))
        return min((pwrl.less(x) for x in rivals), key=lambda x: x.low)

    return Finding(f"PWRL has the {noun} ({condition})", lead, 0, unit="(its least lead)")


CLAIMS = {
    "q-distributions": [
        Finding(
            "Only the values along the route are accurate",
            lambda x: median_of(x.attrs["on_route"] / x.attrs["off_route"]),
            high=0.5,
            unit="of the error off it",
        ),
        Finding(
            "The variance ends at the return's own (aleatoric) variance",
            lambda x: median_of(x.attrs["start_sd"] / x.attrs["return_sd"]),
            **around(1, 0.5),
            unit="times its sd at the start",
        ),
    ],
    "visits": [
        _of_runs("Every run learns to reach the goal", lambda x: x["reached_goal"], 1, 1),
        _of_runs("Not all find the best route", lambda x: x["is_optimal"], None, 1),
    ],
    "critical-state": [
        _of_runs(
            "Runs become anchored by avoiding Down at the critical state",
            lambda x: np.arange(x["runs"]) < x["avoid_down"],
            0,
        )
    ],
    "regret": [
        *map(_regret, _POLICIES),
        *(
            _regret(x, f", from a variance of {_WIDE_V0:,.0f}", "wide_final")
            for x in [*_POLICIES][2:]
        ),
        _regret("epsilon-greedy", ", with cliffs and dangers booked", accounting="correct"),
        Finding(
            "The policies' order, in which regret falls as above",
            lambda x: x["final"].sel(accounting="article").median("run").diff("policy").max(),
            high=0,
            unit="(largest step)",
        ),
    ],
    "gridworld-values": [
        _pwrl_leads(condition, *measure)
        for condition in [*_CONDITIONS][1:]
        for measure in (("error", "least value error", -1), ("late_return", "best return", 1))
    ],
}
