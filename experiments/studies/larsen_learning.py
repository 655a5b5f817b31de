"""Figures 1 to 5 of Larsen et al. (2010), and two studies that go on from them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pwrl import Bandit, Finding, Learner, Switching
from pwrl.experiments.measures.finding import around
from pwrl.experiments.measures.statistics import Estimate, share_of
from pwrl.experiments.studies.bench import Bench
from pwrl.learners import fixed_point, mean_path

_ENGINES = ["circuit", "algorithm"]
_MEANS = {"normal": (6.0, 2.0), "bernoulli": (0.8, 0.2)}
_ALPHA = {"normal": 0.05, "bernoulli": 0.02}
_RHOS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)
_PANELS = (
    "winner-takes-all, normal",
    "confidence-weighted, normal",
    "pwrl, normal",
    "pwrl, bernoulli",
)
_SWITCHERS = {
    "pwrl": Learner(),
    "pwrl-variance": Learner("pwrl-variance"),
    "student-t": Learner(reward_model="student-t"),
    "pwrl-cusum": Learner("pwrl-cusum"),
}


def final_estimates(rule: str, lab: Bench) -> xr.Dataset:
    """Figures 1 to 3: one run at each rho, each with its own seed."""
    rhos = np.linspace(0.5, 1, lab.size(50, 8))

    def point(model: str, run: int) -> xr.Dataset:
        task = Bandit(means=_MEANS[model], reward_model=model, rho=rhos[run])
        result = lab.compare(
            task, Learner(rule, alpha=_ALPHA[model]), subjects=1, seed=100 * lab.seed + run
        )
        theory = ("state", fixed_point(rule, task.means, task.rho))
        final = result[["final_q"]].squeeze(drop=True).drop_attrs()
        return final.assign(theory=theory, true_mean=("state", list(task.means)))

    models = list(_MEANS) if rule == "pwrl" else ["normal"]
    result = lab.grid(point, reward_model=models, rho=range(len(rhos)))
    return result.assign_coords(rho=rhos).assign_attrs(rule=rule)


def _shortfall(model: str, rhos: tuple[float, ...], result: xr.Dataset, rule: str = "") -> Any:
    """How far each run's values lie within a rule's fixed point, as a share of the means' gap."""
    own = result.sel(reward_model=model, engine="circuit", rho=slice(*rhos))
    theory = [
        fixed_point(rule or result.attrs["rule"], _MEANS[model], x) for x in own["rho"].values
    ]
    return ((theory - own["final_q"]) * [1, -1]).mean("state") / np.ptp(_MEANS[model])


def _ends_at(claim: str, model: str, *rhos: float) -> Finding:
    measure = partial(_shortfall, model, rhos)
    return Finding(f"{claim}, {model} rewards", measure, **around(0, 0.025), unit="of the gap")


def _theory(run: xr.Dataset, task: Bandit, learner: Learner) -> xr.DataArray:
    """The expected path of the values, for the true means of a run."""
    means = run["true_mean"].isel(action=0, drop=True)
    learner = replace(learner, reward_model=task.reward_model, q0=np.mean(task.means))
    return means.copy(data=mean_path(learner, means, task.rho)).drop_attrs()


def switching_runs(lab: Bench) -> xr.Dataset:
    """Figure 4: one run of each learner through a switch, at rho 0.8."""
    runs = lab.size(200, 20)

    def point(panel: str) -> xr.Dataset:
        rule, model = panel.split(", ")
        task = Switching(means=_MEANS[model][::-1], reward_model=model)
        learner = Learner(rule, alpha=_ALPHA[model])
        result = lab.compare(task, learner, subjects=1)[["q", "true_mean"]]
        return result.squeeze(drop=True).assign(
            theory=_theory(result, task, learner),
            followed=_share_correct(lab, task, learner, "algorithm", runs),
        )

    return lab.grid(point, panel=_PANELS).drop_attrs().assign_attrs(runs=runs)


def _follows(panel: str, follows: bool = True) -> Finding:
    return Finding(
        f"{panel} rewards: {'follows' if follows else 'fails to follow'} a switch at rho 0.8",
        lambda x: _share(x, "followed", panel=panel),
        *((0.5, None) if follows else (None, 0.5)),
        unit="of runs",
    )


def _share(result: xr.Dataset, name: str = "correct", **place: Any) -> Estimate:
    return share_of(result[name].sel(place), result.attrs["runs"])


def _with_interval(result: xr.Dataset, runs: int) -> xr.Dataset:
    ends = np.vectorize(lambda share: share_of(share, runs)[1:])(result["correct"])
    low, high = (result["correct"].copy(data=x) for x in ends)
    return result.assign(correct_low=low, correct_high=high).assign_attrs(runs=runs)


def _ends_correct(q: Any, run: xr.Dataset) -> Any:
    """The paper's criterion: the first state's value is nearer its own mean than the other's."""
    own, other = run["true_mean"].to_numpy()[-1, :, 0]
    return np.abs(q - own) < np.abs(q - other)


def _share_correct(lab: Bench, task: Bandit, learner: Learner, engine: str, runs: int) -> float:
    result = lab.run(task, learner, engine=engine, subjects=runs, keep=())
    return float(_ends_correct(result["final_q"][:, 0, 0], result).mean())


def _switch_point(lab: Bench, runs: int, *point: Any) -> xr.Dataset:
    switch, learner, rho, engine = point
    task = Switching(rho=rho) if switch == "switch" else Bandit(means=(2, 6), rho=rho)
    if engine == "theory":
        run = lab.run(task, engine="algorithm", subjects=1, keep=())
        share = float(_ends_correct(_theory(run, task, _SWITCHERS[learner])[-1, 0], run))
    else:
        share = _share_correct(lab, task, _SWITCHERS[learner], engine, runs)
    return xr.Dataset({"correct": share})


def share_correct(lab: Bench) -> xr.Dataset:
    """Figure 5."""
    runs = lab.size(100, 4)
    result = lab.grid(
        partial(_switch_point, lab, runs),
        switch=["no switch", "switch"],
        learner=["pwrl", "pwrl-variance"],
        rho=lab.size(_RHOS, (0.6, 0.75, 0.9)),
        engine=[*_ENGINES, "theory"],
    )
    theory = result["correct"].sel(engine="theory", drop=True)
    return _with_interval(result.sel(engine=_ENGINES), runs).assign(theory=theory)


def switch_detection(lab: Bench) -> xr.Dataset:
    runs = lab.size(1000, 100)
    result = lab.grid(
        partial(_switch_point, lab, runs),
        switch=["no switch", "switch"],
        learner=list(_SWITCHERS),
        rho=lab.size(_RHOS, (0.6, 0.75, 0.9)),
        engine=["algorithm"],
    )
    return _with_interval(result.squeeze("engine", drop=True), runs)


def online_em(lab: Bench) -> xr.Dataset:
    """Section 5: dividing by the prior can take a probability out of [0, 1].

    That takes an alpha above the reward's overall chance over its chance in the unlikely state,
    which is 0.14 / 0.9 at the true means. Runs start there, since online EM gives equal values
    equal weights whatever the prior, and so never separates them.
    """
    task = Bandit(means=(0.9, 0.1), reward_model="bernoulli", rho=0.95, trials=500)
    runs = lab.size(1000, 100)

    def point(rule: str) -> xr.Dataset:
        learner = Learner(rule, alpha=0.2, q0=task.means)
        result = lab.run(task, learner, engine="algorithm", subjects=runs)
        q = result["q"].squeeze(drop=True)
        has_left = ((q < 0) | (q > 1)).any("state").cumsum("trial") > 0
        return xr.Dataset(
            {"first_run": q.isel(subject=0, drop=True), "left": has_left.mean("subject")}
        )

    return lab.grid(point, learner=["online-em", "pwrl"]).assign_attrs(runs=runs)


def _helps(claim: str, learner: str, **place: Any) -> Finding:
    def gain(result: xr.Dataset) -> Estimate:
        return _share(result, learner=learner, **place).less(
            _share(result, learner="pwrl", **place)
        )

    return Finding(claim, gain, 0, unit="more of the runs end correct")


def _has_left(learner: str, result: xr.Dataset) -> Estimate:
    return _share(result.isel(trial=-1), "left", learner=learner)


_IN_CIRCUIT: dict[str, Any] = {"learner": "pwrl-variance", "engine": "circuit"}
CLAIMS = {
    "larsen-1": [_ends_at("Winner takes all ends at its biased fixed point", "normal", 0, 1)],
    "larsen-2": [
        _ends_at("Confidence weighting ends at its biased fixed point", "normal", 0, 1),
        Finding(
            "Confidence weighting is more biased than winner takes all",
            partial(_shortfall, "normal", (0, 1), rule="winner-takes-all"),
            0,
            unit="of the gap",
        ),
    ],
    # Below a rho of 0.75 the values may be swapped, and Bernoulli rewards say next to nothing.
    "larsen-3": [
        *(_ends_at("PWRL ends at the true means (rho from 0.75)", x, 0.75, 1) for x in _MEANS),
        _ends_at("The same within 2,000 trials for rho up to 0.65", "bernoulli", 0, 0.65),
    ],
    "larsen-4": [_follows(panel, panel != "pwrl, normal") for panel in _PANELS],
    "larsen-5": [
        _helps(
            "A learned variance prevents early swaps (rho 0.6)",
            switch="no switch",
            rho=0.6,
            **_IN_CIRCUIT,
        ),
        _helps("It helps after a switch (rho 0.9)", switch="switch", rho=0.9, **_IN_CIRCUIT),
        Finding(
            "It still fails at low rho (0.75)",
            partial(_share, switch="switch", rho=0.75, **_IN_CIRCUIT),
            high=0.5,
            unit="of runs end correct",
        ),
    ],
    "online-em": [
        Finding(
            "Titterington's update leaves [0, 1]",
            partial(_has_left, "online-em"),
            0.01,
            unit="of runs",
        ),
        Finding("PWRL never does", partial(_has_left, "pwrl"), 0, 0, unit="of runs"),
    ],
    "switch-detection": [
        Finding(
            "A cumulative-sum test catches switches (section 7.1; worst case from rho 0.6)",
            lambda x: _share(
                x.sel(rho=slice(0.6, 1)).min(["rho", "switch"], keep_attrs=True),
                learner="pwrl-cusum",
            ),
            0.98,
            1,
            unit="of runs",
        ),
        _helps("A t model eases switching (rho 0.9)", "student-t", switch="switch", rho=0.9),
    ],
}
