"""Figures 6 and 7 of Larsen et al. (2010): the circuit, and the landscape that PWRL descends."""

from dataclasses import replace

import numpy as np
import xarray as xr

from pwrl.circuit.description.influence import effects
from pwrl.circuit.description.parts import Population, Projection
from pwrl.circuit.interventions import Scale
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.recording import Recording
from pwrl.experiments.running.comparison import run_both
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.studies.bench import Bench, Claim
from pwrl.experiments.tasks.bandits import Bandit
from pwrl.learners.parameters import Learner
from pwrl.learners.theory import expected_kl, mean_field
from pwrl.learners.updates import posterior

_SHOWN = ("cortex", "likelihood", "stn", "output", "thalamus", "belief")


def one_trial(bench: Bench) -> xr.Dataset:
    """Figure 6. The values lie close together, so that prior and posterior are both in view."""
    task, learner = Bandit(means=(5, 3), trials=1), Learner(q0=(5, 3))
    experiment = Experiment(task, learner, record=Recording((0,), _SHOWN), seed=bench.seed)
    run = run_both(experiment).squeeze(drop=True)
    result = run[[f"{name}_rate" for name in _SHOWN]].drop_attrs()
    result.update(run[["prior", "posterior"]].sel(engine="algorithm", drop=True))

    description = experiment.prepare().description
    signs = effects(description)
    connections = [
        (x.source, x.target, -1 if signs[name] == "inhibits" else 1)
        for name, x in description.all(Projection).items()
        if x.target in description.all(Population)
    ]
    for name, column in zip(
        ("source", "target", "sign"), zip(*connections, strict=True), strict=True
    ):
        result[name] = ("projection", list(column))

    # Twice the pulse at the same weight: the circuit would otherwise halve the weight itself.
    longer, same_weight = Circuit(reward=2 * Circuit().reward), [Scale("likelihood", 2)]
    naive = run_both(replace(experiment, circuit=longer, interventions=same_weight, record=None))
    moved = np.diff(np.log(naive["posterior"] / naive["prior"])).ravel()
    return result.assign_attrs(
        phases=run.attrs["phases"],
        description=run.attrs["description"],
        times_counted=moved[0] / moved[1],
    )


def one_trial_claims(result: xr.Dataset) -> list[Claim]:
    circuit = Circuit()
    # Three samples early, as a sample is smoothed over its neighbours.
    before = result.sel(time=slice(circuit.stimulus + circuit.hold)).isel(time=-4)
    after = result.isel(time=-1)
    errors = {
        "Before the reward, cortex holds log prior + c1 (eq. 6.3)": (
            before["cortex_rate"] - np.log(result["prior"]) - circuit.c1
        ),
        "The STN sums to c1 (eq. 6.5), here less a threshold": (
            before["stn_rate"].sum() - circuit.stn_rest
        ),
        "After it, the output nuclei carry -log posterior, here plus a tonic rate": (
            after["output_rate"] + np.log(result["posterior"]) - circuit.output_tonic
        ),
    }
    claims = [
        Claim(claim, "exact", f"error {float(abs(error).max()):.0e}", bool(abs(error).max() < 1e-4))
        for claim, error in errors.items()
    ]
    counted = result.attrs["times_counted"]
    claim = "Adding the log likelihood to the cortical input counts it once (eq. 6.7)"
    measured = f"only at one pulse length: twice as long counts it {counted:.2f} times"
    return [*claims, Claim(claim, "once", measured, abs(counted - 1) < 0.1)]


def landscape(bench: Bench) -> xr.Dataset:
    """Figure 7."""
    means, values = (2, 6), np.linspace(0, 8, bench.size(81, 33))
    plane = np.stack(np.meshgrid(values, values, indexing="ij"), axis=-1)
    along = np.linspace(0, 8, 161)
    line, rhos = np.stack([along, 8 - along], axis=-1), [0.6, 0.7, 0.8, 0.9, 0.99]

    some, step = plane[::4, ::4, None], 1e-4 * np.eye(2)
    gradient = (expected_kl(some + step, means, 0.9) - expected_kl(some - step, means, 0.9)) / 2e-4
    ascent = (gradient * mean_field(some[:, :, 0], means, 0.9)).sum(-1).max()
    likelihoods = -0.5 * (6 - np.array(means)) ** 2
    return xr.Dataset(
        {
            "surface": (("q0", "q1"), np.array([expected_kl(row, means, 0.9) for row in plane])),
            "line": (("rho", "along"), [expected_kl(line, means, rho) for rho in rhos]),
        },
        {"q0": values, "q1": values, "along": along, "rho": rhos},
        {"ascent": ascent, "example": posterior(np.array([0.9, 0.1]), likelihoods)[0]},
    )


def landscape_claims(result: xr.Dataset) -> list[Claim]:
    line, example, ascent = result["line"], result.attrs["example"], result.attrs["ascent"]
    is_minimum = (line < line.shift(along=1)) & (line < line.shift(along=-1))
    minima = is_minimum.sum("along").to_series()
    swapped = line.sel(along=6, method="nearest").to_series()
    return [
        Claim("The posterior in eq. 4.1", "0.003", f"{example:.5f}", round(example, 3) == 0.003),
        Claim(
            "The mean field descends the expected KL divergence",
            "product <= 0",
            f"at most {ascent:.0e} on a grid",
            ascent < 1e-9,
        ),
        Claim(
            "Swapped values are a local minimum at rho 0.6 and 0.9, and not at 0.99",
            "2, 2 and 1 minima",
            f"{minima[0.6]}, {minima[0.9]} and {minima[0.99]}",
            list(minima[[0.6, 0.9, 0.99]]) == [2, 2, 1],
        ),
        Claim(
            "At rho 0.6 that minimum is nearly as low as the true one",
            "near 0",
            f"{swapped[0.6]:.4f} ({swapped[0.9]:.3f} at rho 0.9)",
            swapped[0.6] < 0.1 * swapped[0.9],
        ),
    ]
