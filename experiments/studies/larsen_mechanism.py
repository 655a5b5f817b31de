"""Figures 6 and 7 of Larsen et al. (2010): the circuit, and the landscape that PWRL descends."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pwrl import Bandit, Circuit, Finding, Learner, Recording, Scale, Schedule
from pwrl.experiments.measures.finding import around
from pwrl.experiments.studies.bench import Bench, one_job
from pwrl.learners import expected_kl, mean_field

_SHOWN = ("cortex", "likelihood", "stn", "output", "thalamus", "belief")


@one_job
def one_trial(lab: Bench) -> xr.Dataset:
    """Figure 6. The values lie close together, so that prior and posterior are both in view."""
    task, learner = Bandit(means=(5, 3), trials=1), Learner(q0=(5, 3))
    run = lab.compare(task, learner, record=Recording((0,), _SHOWN), subjects=1).squeeze(drop=True)
    result = run[[f"{name}_rate" for name in _SHOWN]].drop_attrs()
    result.update(run[["prior", "posterior"]].sel(engine="algorithm", drop=True))

    # Twice the pulse at the same weight: the circuit would otherwise halve the weight itself.
    longer, same_weight = Circuit(reward=2 * Circuit().reward), [Scale("likelihood", 2)]
    naive = lab.compare(task, learner, circuit=longer, interventions=same_weight, subjects=1)
    moved = np.diff(np.log(naive["posterior"] / naive["prior"])).ravel()
    return result.assign_attrs(
        phases=run.attrs["phases"],
        description=run.attrs["description"],
        times_counted=moved[0] / moved[1],
    )


def _held(result: xr.Dataset) -> xr.Dataset:
    """Three samples before the reward, as a sample is smoothed over its neighbours."""
    return result.sel(time=slice(json.loads(result.attrs["phases"])["reward"][0])).isel(time=-4)


def _exact(claim: str, error: Callable[[xr.Dataset], Any]) -> Finding:
    return Finding(claim, lambda x: abs(error(x)).max(), high=1e-4, unit="nat (largest error)")


@one_job
def landscape(lab: Bench) -> xr.Dataset:
    """Figure 7."""
    means, values = (2, 6), np.linspace(0, 8, lab.size(81, 33))
    plane = np.stack(np.meshgrid(values, values, indexing="ij"), axis=-1)
    along = np.linspace(0, 8, 161)
    line, rhos = np.stack([along, 8 - along], axis=-1), [0.6, 0.7, 0.8, 0.9, 0.99]

    some, step = plane[::4, ::4, None], 1e-4 * np.eye(2)
    gradient = (expected_kl(some + step, means, 0.9) - expected_kl(some - step, means, 0.9)) / 2e-4
    ascent = (gradient * mean_field(some[:, :, 0], means, 0.9)).sum(-1).max()
    surprising = Schedule(prior=[[0.9, 0.1]], reward=[6])
    example = lab.run(surprising, Learner(q0=means, v0=1), engine="algorithm", subjects=1)
    return xr.Dataset(
        {
            "surface": (("q0", "q1"), np.array([expected_kl(row, means, 0.9) for row in plane])),
            "line": (("rho", "along"), [expected_kl(line, means, rho) for rho in rhos]),
        },
        {"q0": values, "q1": values, "along": along, "rho": rhos},
        {"ascent": ascent, "example": example["posterior"].item(0)},
    )


def _minima(rho: float, result: xr.Dataset) -> xr.DataArray:
    line = result["line"].sel(rho=rho)
    return ((line < line.shift(along=1)) & (line < line.shift(along=-1))).sum()


def _swapped(rho: float, result: xr.Dataset) -> xr.DataArray:
    return result["line"].sel(rho=rho).sel(along=6, method="nearest")


CLAIMS = {
    "larsen-6": [
        _exact(
            "Before the reward, cortex holds log prior + c1 (eq. 6.3)",
            lambda x: _held(x)["cortex_rate"] - np.log(x["prior"]) - Circuit.c1,
        ),
        _exact(
            "The STN sums to c1 (eq. 6.5), here less a threshold",
            lambda x: _held(x)["stn_rate"].sum() - Circuit.stn_rest,
        ),
        _exact(
            "After it, the output nuclei carry -log posterior, here plus a tonic rate",
            lambda x: x["output_rate"][-1] + np.log(x["posterior"]) - Circuit.output_tonic,
        ),
        Finding(
            "Adding the log likelihood to the cortical input counts it once (eq. 6.7)",
            lambda x: x.attrs["times_counted"],
            **around(1, 0.1),
            unit="times, with a pulse twice as long",
        ),
    ],
    "larsen-7": [
        Finding("The posterior in eq. 4.1", lambda x: x.attrs["example"], **around(0.003, 0.0005)),
        Finding(
            "The mean field descends the expected KL divergence",
            lambda x: x.attrs["ascent"],
            high=1e-9,
            unit="(steepest ascent on a grid)",
        ),
        *(
            Finding(f"The divergence's minima at rho {rho}", partial(_minima, rho), n, n)
            for rho, n in ((0.6, 2), (0.9, 2), (0.99, 1))
        ),
        Finding(
            "At rho 0.6 the swapped minimum is nearly as low as the true one",
            lambda x: _swapped(0.6, x) / _swapped(0.9, x),
            high=0.1,
            unit="of its height at rho 0.9",
        ),
    ],
}
