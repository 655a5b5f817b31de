"""Figures 1 to 5 of Larsen et al. (2010), and two studies that go on from them."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pwrl.experiments.running.comparison import compare
from pwrl.experiments.running.experiment import ENGINES, Experiment
from pwrl.experiments.running.simulation import simulate
from pwrl.experiments.studies.bench import (
    QUIET,
    Bench,
    Claim,
    mean_and_margin,
    show_mean,
    show_share,
    with_interval,
)
from pwrl.experiments.tasks.bandits import Bandit, Switching, true_means
from pwrl.learners.parameters import Learner
from pwrl.learners.theory import fixed_point, mean_path

_MEANS = {"normal": (6.0, 2.0), "bernoulli": (0.8, 0.2)}
_ALPHA = {"normal": 0.05, "bernoulli": 0.02}
_RHOS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)
_SWITCHERS = {
    "pwrl": Learner(),
    "pwrl-variance": Learner("pwrl-variance"),
    "student-t": Learner(reward_model="student-t"),
    "pwrl-cusum": Learner("pwrl-cusum"),
}


def final_estimates(rule: str, bench: Bench) -> xr.Dataset:
    """Figures 1 to 3: one run at each rho, each with its own seed."""
    rhos, seed = np.linspace(0.5, 1, bench.size(50, 8)), bench.seed

    def point(model: str, run: int) -> xr.Dataset:
        task = Bandit(means=_MEANS[model], reward_model=model, rho=rhos[run])
        result = compare(task, Learner(rule, alpha=_ALPHA[model]), seed=100 * seed + run, **QUIET)
        theory = ("state", fixed_point(rule, task.means, task.rho))
        final = result[["final_q"]].squeeze(drop=True).drop_attrs()
        return final.assign(theory=theory, true_mean=("state", list(task.means)))

    models = list(_MEANS) if rule == "pwrl" else ["normal"]
    result = bench.grid(point, reward_model=models, rho=range(len(rhos)))
    return result.assign_coords(rho=rhos).assign_attrs(rule=rule)


def final_estimate_claims(result: xr.Dataset) -> list[Claim]:
    rule, claims = result.attrs["rule"], []
    for model in result["reward_model"].to_numpy():
        own = result.sel(reward_model=model, engine="circuit")
        # Below this, PWRL's estimates may be swapped, and Bernoulli rewards say next to nothing.
        own = own.sel(rho=slice(0.75, 1)) if rule == "pwrl" else own
        shortfall = ((own["theory"] - own["final_q"]) * [1, -1]).mean("state")
        mean, margin = mean_and_margin(shortfall)
        where = "the true means (rho from 0.75)" if rule == "pwrl" else "its biased fixed point"
        claims.append(
            Claim(
                f"{rule} ends at {where}, {model} rewards",
                "residual 0",
                show_mean(shortfall, 3),
                abs(mean) <= 1.5 * margin,  # three standard errors
            )
        )
    if rule == "pwrl":
        weak = result.sel(reward_model="bernoulli", engine="circuit", rho=slice(0.5, 0.65))
        shortfall = ((weak["theory"] - weak["final_q"]) * [1, -1]).mean("state")
        mean, margin = mean_and_margin(shortfall)
        claim = "The same within 2,000 trials for rho up to 0.65, bernoulli rewards"
        claims.append(
            Claim(claim, "residual 0", show_mean(shortfall, 3), abs(mean) <= 1.5 * margin)
        )
    if rule == "confidence-weighted":
        rival = [fixed_point("winner-takes-all", _MEANS["normal"], x) for x in own["rho"].values]
        excess = ((rival - own["final_q"]) * [1, -1]).mean("state")
        mean, margin = mean_and_margin(excess)
        claim = "Confidence weighting is more biased than winner takes all"
        claims.append(Claim(claim, "excess bias > 0", show_mean(excess), mean > margin))
    return claims


def _theory(task: Bandit, learner: Learner) -> np.ndarray:
    means = true_means(task)[..., 0]
    return mean_path(Experiment(task, learner).settings, means, task.rho)


def switching_runs(bench: Bench) -> xr.Dataset:
    """Figure 4: one run of each learner through a switch, at rho 0.8."""
    seed, runs = bench.seed, bench.size(200, 20)

    def point(panel: str) -> xr.Dataset:
        rule, model = panel.split(", ")
        task = Switching(means=_MEANS[model][::-1], reward_model=model)
        learner = Learner(rule, alpha=_ALPHA[model])
        result = compare(task, learner, seed=seed, **QUIET)[["q", "true_mean"]]
        return result.squeeze(drop=True).assign(
            theory=(("trial", "state"), _theory(task, learner)),
            followed=_share_correct(task, learner, "algorithm", runs, seed),
        )

    normal = [f"{rule}, normal" for rule in ("winner-takes-all", "confidence-weighted", "pwrl")]
    return (
        bench.grid(point, panel=[*normal, "pwrl, bernoulli"]).drop_attrs().assign_attrs(runs=runs)
    )


def switching_claims(result: xr.Dataset) -> list[Claim]:
    claims = []
    for panel, share in result["followed"].to_series().items():
        follows = panel != "pwrl, normal"
        claim = (
            f"{panel} rewards: {'follows' if follows else 'fails to follow'} a switch at rho 0.8"
        )
        measured = f"{show_share(share, result.attrs['runs'])} of runs follow"
        claims.append(Claim(claim, "one run shown", measured, (share > 0.5) == follows))
    return claims


def _ends_correct(q: Any, task: Bandit) -> Any:
    """The paper's criterion: the first state's value is nearer its own mean than the other's."""
    own, other = true_means(task)[-1, :, 0]
    return np.abs(q - own) < np.abs(q - other)


def _share_correct(task: Bandit, learner: Learner, engine: str, runs: int, seed: int) -> float:
    result = simulate(task, learner, engine=engine, subjects=runs, seed=seed, keep=(), **QUIET)
    return float(_ends_correct(result["final_q"][:, 0, 0], task).mean())


def _task(switch: str, rho: float) -> Bandit:
    return Switching(rho=rho) if switch == "switch" else Bandit(means=(2, 6), rho=rho)


def _switch_point(runs: int, seed: int, *point: Any) -> xr.Dataset:
    switch, learner, rho, engine = point
    task = _task(switch, rho)
    if engine == "theory":
        share = float(_ends_correct(_theory(task, _SWITCHERS[learner])[-1, 0], task))
    else:
        share = _share_correct(task, _SWITCHERS[learner], engine, runs, seed)
    return xr.Dataset({"correct": share})


def share_correct(bench: Bench) -> xr.Dataset:
    """Figure 5."""
    runs = bench.size(100, 4)
    result = bench.grid(
        partial(_switch_point, runs, bench.seed),
        switch=["no switch", "switch"],
        learner=["pwrl", "pwrl-variance"],
        rho=bench.size(_RHOS, (0.6, 0.75, 0.9)),
        engine=[*ENGINES, "theory"],
    )
    theory = result["correct"].sel(engine="theory", drop=True)
    return with_interval(result.sel(engine=list(ENGINES)), "correct", runs).assign(theory=theory)


def share_correct_claims(result: xr.Dataset) -> list[Claim]:
    share, runs = result["correct"].sel(engine="circuit"), result.attrs["runs"]

    def both(switch: str, rho: float) -> tuple[str, bool]:
        plain, variance = share.sel(switch=switch, rho=rho).to_numpy()
        return f"{show_share(variance, runs)} against {show_share(plain, runs)}", variance > plain

    low = share.sel(switch="switch", learner="pwrl-variance", rho=0.75)
    return [
        Claim(
            "A learned variance prevents early swaps (rho 0.6)",
            "more end correct",
            *both("no switch", 0.6),
        ),
        Claim(
            "A learned variance helps after a switch (rho 0.9)",
            "more end correct",
            *both("switch", 0.9),
        ),
        Claim("It still fails at low rho (0.75)", "fails", show_share(low, runs), bool(low < 0.5)),
    ]


def switch_detection(bench: Bench) -> xr.Dataset:
    runs = bench.size(1000, 100)
    result = bench.grid(
        partial(_switch_point, runs, bench.seed),
        switch=["no switch", "switch"],
        learner=list(_SWITCHERS),
        rho=bench.size(_RHOS, (0.6, 0.75, 0.9)),
        engine=["algorithm"],
    )
    return with_interval(result.squeeze("engine", drop=True), "correct", runs)


def switch_detection_claims(result: xr.Dataset) -> list[Claim]:
    share, runs = result["correct"].sel(rho=slice(0.6, 1)), result.attrs["runs"]
    worst = share.sel(learner="pwrl-cusum").min()
    light, heavy = share.sel(switch="switch", rho=0.9, learner=["pwrl", "student-t"])
    return [
        Claim(
            "A cumulative-sum test catches switches (section 7.1; at least 98% from rho 0.6)",
            "proposed only",
            f"worst case {show_share(worst, runs)}",
            bool(worst >= 0.98),
        ),
        Claim(
            "A t model eases switching (rho 0.9)",
            "proposed only",
            f"{show_share(heavy, runs)} against {show_share(light, runs)}",
            bool(heavy > light),
        ),
    ]


def online_em(bench: Bench) -> xr.Dataset:
    """Section 5: dividing by the prior can take a probability out of [0, 1].

    That takes an alpha above the reward's overall chance over its chance in the unlikely state,
    which is 0.14 / 0.9 at the true means. Runs start there, since online EM gives equal values
    equal weights whatever the prior, and so never separates them.
    """
    task = Bandit(means=(0.9, 0.1), reward_model="bernoulli", rho=0.95, trials=500)
    runs, seed = bench.size(1000, 100), bench.seed

    def point(rule: str) -> xr.Dataset:
        learner = Learner(rule, alpha=0.2, q0=task.means)
        result = simulate(task, learner, engine="algorithm", subjects=runs, seed=seed, **QUIET)
        q = result["q"].squeeze(drop=True)
        has_left = ((q < 0) | (q > 1)).any("state").cumsum("trial") > 0
        return xr.Dataset(
            {"first_run": q.isel(subject=0, drop=True), "left": has_left.mean("subject")}
        )

    return bench.grid(point, learner=["online-em", "pwrl"]).assign_attrs(runs=runs)


def online_em_claims(result: xr.Dataset) -> list[Claim]:
    em, pwrl = result["left"].isel(trial=-1).to_numpy()
    runs = result.attrs["runs"]
    claim = "Titterington's update leaves the valid range, and PWRL does not"
    measured = f"{show_share(em, runs)} against {show_share(pwrl, runs)} of runs"
    return [Claim(claim, "no figure", measured, em > 0 and pwrl == 0)]
