"""Da Silva's (2020) experiments in the cliff world, and PWRL's values in it."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr
from scipy import stats

from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.regret import best_return
from pwrl.experiments.studies.bench import Bench, Claim, show_share
from pwrl.experiments.studies.walks import CRITICAL, DOWN, greedy_route, walk
from pwrl.experiments.tasks.gridworld import Gridworld, grid_of
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import BayesUCB, EpsilonGreedy, MyopicVPI, QSampling

_WORLD = Gridworld(rho=1, slip=0, prior="cue", episodes=5000)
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
    return walk(Experiment(task, learner, "algorithm", chooser, subjects=runs, seed=seed))


def sampling_runs(bench: Bench) -> dict[str, xr.Dataset]:
    """Three views of the same runs of Q-value sampling.

    Anchoring is rare and is settled early, so there are more and shorter runs than the article's.
    """
    task, half = replace(_WORLD, episodes=bench.size(1500, 300)), bench.size(200, 15)
    halves = [
        bench.executor.submit(_walk, task, "Q-value sampling", half, 2 * bench.seed + n, _WIDE_V0)
        for n in range(2)
    ]
    runs = xr.concat([future.result() for future in halves], "run")
    for name, forced in (("route", False), ("forced_route", True)):
        routes = [greedy_route(task, q, forced) for q in runs["q"].to_numpy()]
        padded = [np.pad(route, (0, task.max_moves + 1 - len(route)), "edge") for route in routes]
        runs[name] = (("run", "move"), padded)
        runs[f"{name}_return"] = ("run", [grid_of(task).reward_mean[x[1:]].sum() for x in routes])

    # Shown are the first optimal run and the first anchored one, at the critical state if any is.
    is_optimal = (runs["route_return"] == best_return(task)).to_numpy()
    avoids_down = runs["q"].to_numpy()[:, CRITICAL].argmax(-1) != DOWN
    anchored = [*np.flatnonzero(avoids_down), *np.flatnonzero(~is_optimal)]
    picked = {
        "optimal": is_optimal.argmax(),
        **({"anchored": anchored[0]} if anchored else {"last": -1}),
    }
    shown = runs.isel(run=list(picked.values())).assign_coords(run=list(picked))

    visits = shown[["visits", "route"]].assign_attrs(
        episodes=task.episodes,
        final_returns=runs["route_return"].to_numpy(),
        reached_goal=(grid_of(task).reward_mean[runs["route"][:, -1]] > 0).astype(int),
    )
    critical = shown[["critical_q", "critical_sd"]].assign_coords(
        grid_of(task).coordinates().coords
    )
    critical.update(shown[["route", "forced_route"]].isel(run=1, drop=True))
    critical.attrs = {
        "runs": 2 * half,
        "avoid_down": int(avoids_down.sum()),
        "gain_when_forced": int(
            (runs["forced_route_return"] > runs["route_return"])[avoids_down].sum()
        ),
    }
    distributions = _distributions(task, runs.isel(run=is_optimal))
    return {"q-distributions": distributions, "visits": visits, "critical-state": critical}


def _distributions(task: Gridworld, optimal_runs: xr.Dataset) -> xr.Dataset:
    """The first run's values beside Q*, and every run's error on and off its own route."""
    grid, exact, q = grid_of(task), task.optimal_q(), optimal_runs["q"].to_numpy()
    visited = (optimal_runs["route"].to_numpy()[..., None] == np.arange(len(exact))).any(1)
    is_taken = visited[..., None] & (q == q.max(-1, keepdims=True))
    error = np.where(grid.terminal[:, None], np.nan, np.abs(q - exact))
    best = greedy_route(task, exact)[1:]
    first = optimal_runs[["q", "sd"]].isel(run=0)
    return first.assign(optimal_q=(("state", "action"), exact)).assign_attrs(
        on_route=np.nanmean(error, (1, 2), where=is_taken),
        off_route=np.nanmean(error, (1, 2), where=~is_taken),
        start_sd=optimal_runs["sd"].to_numpy()[:, grid.start, DOWN],
        return_sd=np.linalg.norm(task.gamma ** np.arange(len(best)) * grid.reward_sd[best]),
    )


def _show_median(values: np.ndarray, digits: int = 0) -> str:
    """A median with its distribution-free 95% confidence interval."""
    ordered = np.sort(np.ravel(values))
    rank = max(int(stats.binom.ppf(0.025, len(ordered), 0.5)) - 1, 0)
    median, low, high = (
        f"{x:,.{digits}f}" for x in (np.median(ordered), *ordered[[rank, -1 - rank]])
    )
    return f"{median} [{low}, {high}]"


def distribution_claims(result: xr.Dataset) -> list[Claim]:
    on, off, sd, true_sd = (
        result.attrs[x] for x in ("on_route", "off_route", "start_sd", "return_sd")
    )
    return [
        Claim(
            "Only the values along the route are accurate",
            "no figure",
            f"mean error {_show_median(on, 1)} on it, {_show_median(off, 1)} off it",
            np.median(on) < np.median(off) / 2,
        ),
        Claim(
            "The variance ends at the return's own (aleatoric) variance",
            f"sd {true_sd:.2f} at the start",
            f"sd {_show_median(sd, 2)}",
            np.median(sd) > true_sd / 2,
        ),
    ]


def visit_claims(result: xr.Dataset) -> list[Claim]:
    goal, returns = np.asarray(result.attrs["reached_goal"]), result.attrs["final_returns"]
    optimal = np.mean(returns == best_return(_WORLD))
    return [
        Claim(
            "Every run learns to reach the goal",
            "always",
            show_share(goal.mean(), len(goal)),
            bool(goal.all()),
        ),
        Claim(
            "Not every run finds the best route",
            "no figure",
            f"{show_share(optimal, len(goal))} do",
            optimal < 1,
        ),
    ]


def critical_claims(result: xr.Dataset) -> list[Claim]:
    runs, avoid, gain = (result.attrs[x] for x in ("runs", "avoid_down", "gain_when_forced"))
    return [
        Claim(
            "Runs become anchored by avoiding Down at the critical state",
            "one run shown",
            f"{show_share(avoid / runs, runs)} of runs; forcing Down then helps {gain} of {avoid}",
            avoid > 0,
        )
    ]


def regret(bench: Bench) -> xr.Dataset:
    """Cumulative regret as in the article, and under a noisy cue, which the article lacks."""

    def point(task: Gridworld, runs: int, seed: int, v0: float | None, policy: str) -> xr.Dataset:
        total = _walk(task, policy, runs, seed, v0)["regret"].cumsum("episode")
        total = total.isel(episode=slice(9, None, 10))
        spread = total.quantile([0, 0.5, 1], "run").assign_coords(quantile=["min", "median", "max"])
        return xr.Dataset({"regret": spread, "final": total.isel(episode=-1, drop=True)})

    certain = replace(_WORLD, episodes=bench.size(5000, 100))
    noisy = replace(_WORLD, rho=0.8, episodes=bench.size(1000, 20))
    policies, runs = list(_POLICIES), bench.size(50, 8)
    result = bench.grid(partial(point, certain, runs, bench.seed, None), policy=policies)
    wide = bench.grid(partial(point, certain, runs, bench.seed, _WIDE_V0), policy=policies[2:])
    cued = bench.grid(partial(point, noisy, bench.size(20, 4), bench.seed, None), policy=policies)
    result["wide_final"] = wide["final"].sel(accounting="article", drop=True)
    cued_regret = cued["regret"].sel(accounting="correct", drop=True).rename(episode="cued_episode")
    return result.assign(
        cued_regret=cued_regret, published=("policy", list(_PUBLISHED_REGRET))
    ).assign_attrs(cued_runs=cued.sizes["run"])


def regret_claims(result: xr.Dataset) -> list[Claim]:
    article, correct = (
        result["final"].sel(accounting=x).to_numpy() for x in ("article", "correct")
    )
    medians = np.median(article, axis=-1)
    rows = list(zip(_POLICIES, _PUBLISHED_REGRET, article, strict=True))
    for policy, published, _ in rows[2:]:
        wide = result["wide_final"].sel(policy=policy).to_numpy()
        rows.append((f"{policy} from a variance of {_WIDE_V0:,.0f}", published, wide))
    claims = [
        Claim(
            f"Median regret of {policy}, in the article's accounting (within 5%)",
            f"{published:,}",
            _show_median(runs),
            abs(np.median(runs) / published - 1) < 0.05,
        )
        for policy, published, runs in rows
    ]
    order = ", ".join(np.array(list(_POLICIES))[np.argsort(-medians)])
    return [
        *claims,
        Claim(
            "The policies' order, worst first",
            "as above",
            order,
            bool((np.diff(medians) < 0).all()),
        ),
        Claim(
            "The article's accounting gives the regret (epsilon-greedy)",
            f"{_PUBLISHED_REGRET[0]:,}",
            f"{_show_median(correct[0])} with cliffs and dangers booked",
            abs(np.median(correct[0]) / _PUBLISHED_REGRET[0] - 1) < 0.05,
        ),
    ]


def gridworld_values(bench: Bench) -> xr.Dataset:
    """Error against Q* on the best route's first seven moves, and return, in the last half."""
    episodes, runs, seed = bench.size(5000, 40), bench.size(12, 4), bench.seed

    def point(condition: str, rule: str) -> xr.Dataset:
        slip, rho, prior = _CONDITIONS[condition]
        task = Gridworld(slip=slip, rho=rho, prior=prior, episodes=episodes)
        result = walk(Experiment(task, Learner(rule), "algorithm", subjects=runs, seed=seed))
        cells = greedy_route(_WORLD, _WORLD.optimal_q())[:7]
        moves = (cells, _WORLD.optimal_q()[cells].argmax(-1))
        error = (result["late_q"].to_numpy() - task.optimal_q())[:, *moves]
        late_return = result["returns"][:, episodes // 2 :].mean("episode")
        return xr.Dataset(
            {"error": ("run", np.sqrt((error**2).mean(-1))), "late_return": late_return}
        )

    learners = ["winner-takes-all", "confidence-weighted", "pwrl-variance"]
    result = bench.grid(point, condition=list(_CONDITIONS), learner=learners)
    return result.assign_attrs(episodes=episodes)


def gridworld_claims(result: xr.Dataset) -> list[Claim]:
    """PWRL must beat both rivals in a one-sided rank test at 5%."""
    claims = []
    for condition in list(_CONDITIONS)[1:]:
        for name, noun, sign in (
            ("error", "least value error", 1),
            ("late_return", "best return", -1),
        ):
            values = result[name].sel(condition=condition).to_numpy()
            costs = sign * values
            test = stats.mannwhitneyu(costs[2:], costs[:2], alternative="less", axis=-1)
            claims.append(
                Claim(
                    f"PWRL has the {noun} ({condition})",
                    "in neither source",
                    "; ".join(
                        f"{x} {_show_median(runs, 1)}"
                        for x, runs in zip(("WTA", "CW", "PWRL"), values, strict=True)
                    ),
                    test.pvalue.max() < 0.05,
                )
            )
    return claims
