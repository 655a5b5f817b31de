"""The circuit deciding in real time, beside its reference and beside published data."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import expit

from pwrl import RandomDots, Scale
from pwrl.experiments.scorecard.dots import fitted_to_times, random_dots
from pwrl.experiments.scorecard.lab import SUBJECTS
from pwrl.experiments.scorecard.published import RANDOM_DOTS
from pwrl.experiments.studies.bench import Bench

_WEAKENED = 0.8


def evidence(lab: Bench) -> xr.Dataset:
    """Agreement with the sequential test, and the calibration of confidence."""
    task = RandomDots(trials=lab.size(500, 60))

    def point(threshold: float) -> xr.Dataset:
        result = lab.compare(replace(task, threshold=threshold, duration=2500))
        return xr.Dataset(
            {
                "accuracy": (result["decision"] == result["true_state"]).mean(["subject", "trial"]),
                "time": result["decision_time"].mean(["subject", "trial"]),
                "differ": (result["decision"].diff("engine") != 0).mean(),
                "belief_error": np.abs(result["prior"].diff("engine")).max(),
            }
        ).drop_attrs()

    thresholds = lab.size((0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.9999), (0.8, 0.95))
    return lab.once(_calibration, task).assign(lab.grid(point, threshold=thresholds))


def _calibration(lab: Bench, task: RandomDots) -> xr.Dataset:
    fixed = lab.compare(task)
    confidence = fixed["prior"].sel(engine="circuit").max("state").to_numpy().ravel()
    correct = (fixed["decision"].sel(engine="circuit") == fixed["true_state"]).to_numpy().ravel()
    level = np.minimum((confidence - 0.5) * 20, 9).astype(int)
    count = np.bincount(level)
    return xr.Dataset(
        {
            "confidence": ("level", np.bincount(level, confidence) / count),
            "correct": ("level", np.bincount(level, correct) / count),
            "count": ("level", count),
        },
        attrs={
            "trials": len(level),
            "belief_error": abs(fixed["prior"].diff("engine")).max().item(),
        },
    )


def reaction_times(lab: Bench) -> xr.Dataset:
    """The scorecard's random dots in the ideal circuit, with its STN whole and weakened."""
    data, trials = lab.monkeys or RANDOM_DOTS.drop_attrs(), lab.size(1200, 600)
    runs = lab.grid(
        lambda x: random_dots(lab, trials, data, interventions=[Scale("stn", x)]).mean("subject"),
        stn=(1, _WEAKENED),
    )
    own = [runs.sel(stn=x, drop=True) for x in runs["stn"]]
    delay = float((data["time"] - own[0]["time"]).mean())
    sensitivity, bound = np.exp(fitted_to_times(data))
    return (
        xr.concat([data, *(x.assign(time=x["time"] + delay) for x in own)], "source")
        .assign_coords(source=["monkeys", "circuit", "weakened STN"])
        .assign_attrs(
            sensitivity=sensitivity,
            threshold=expit(bound),
            non_decision_time=delay,
            stn_factor=_WEAKENED,
            trials=SUBJECTS * trials,
        )
    )
