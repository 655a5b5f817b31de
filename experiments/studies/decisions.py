"""The circuit deciding in real time, beside its reference and beside published data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize
from scipy.special import expit

from pwrl.circuit.interventions import Scale
from pwrl.experiments.running.comparison import compare
from pwrl.experiments.running.simulation import simulate
from pwrl.experiments.studies.bench import QUIET, Bench
from pwrl.experiments.studies.dopamine import CONTRASTS, MICE
from pwrl.experiments.tables.files import read_sheet
from pwrl.experiments.tasks.bandits import RandomDots

# Roitman and Shadlen (2002), two monkeys and 6,149 trials; times in ms.
_MONKEYS = pd.DataFrame(
    {
        "accuracy": [0.500, 0.642, 0.777, 0.941, 0.995, 1.000],
        "time": [826.0, 820, 775, 684, 543, 423],
    },
    pd.Index([0, 0.032, 0.064, 0.128, 0.256, 0.512], name="coherence"),
)
_ASSUMED = 0.128  # trades off exactly against the threshold, so it is fixed and not fitted
_WEAKENED = 0.8


def evidence(bench: Bench) -> xr.Dataset:
    """Agreement with the sequential test, and the calibration of confidence."""
    size = {"subjects": 32, "seed": bench.seed, **QUIET}
    task = RandomDots(trials=bench.size(500, 60))
    fixed = compare(task, **size)
    confidence = fixed["prior"].sel(engine="circuit").max("state").to_numpy().ravel()
    correct = (fixed["decision"].sel(engine="circuit") == fixed["true_state"]).to_numpy().ravel()
    level = np.minimum((confidence - 0.5) * 20, 9).astype(int)
    count = np.bincount(level)

    def point(threshold: float) -> xr.Dataset:
        result = compare(replace(task, threshold=threshold, duration=2500), **size)
        return xr.Dataset(
            {
                "accuracy": (result["decision"] == result["true_state"]).mean(["subject", "trial"]),
                "time": result["decision_time"].mean(["subject", "trial"]),
                "differ": (result["decision"].diff("engine") != 0).mean(),
                "belief_error": np.abs(result["prior"].diff("engine")).max(),
            }
        ).drop_attrs()

    thresholds = bench.size((0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.9999), (0.8, 0.95))
    return (
        bench.grid(point, threshold=thresholds)
        .assign(
            confidence=("level", np.bincount(level, confidence) / count),
            correct=("level", np.bincount(level, correct) / count),
            count=("level", count),
        )
        .assign_attrs(
            trials=len(level), belief_error=float(np.abs(fixed["prior"].diff("engine")).max())
        )
    )


def _read_monkeys(path: Path) -> pd.DataFrame:
    sheet = read_sheet(path, ["coh"])
    sheet.settle_decimal(["coh", "rt"], None)
    trials = {"accuracy": sheet.numbers("correct"), "time": 1000 * sheet.numbers("rt")}
    return pd.DataFrame(trials).groupby(sheet.numbers("coh")).mean().rename_axis("coherence")


def reaction_times(bench: Bench) -> xr.Dataset:
    """Fit the circuit's sensitivity, threshold and non-decision time, then test on new trials."""
    data = _read_monkeys(bench.random_dots) if bench.random_dots else _MONKEYS
    coherences = data.index.to_numpy()

    def circuit(point: Sequence[float], trials: int, seed: int, stn: float = 1) -> pd.DataFrame:
        task = RandomDots(
            coherences=tuple(coherences),
            assumed_coherence=_ASSUMED,
            sensitivity=np.exp(point[0]),
            threshold=expit(np.exp(point[1])),
            duration=2500,
            trials=trials,
        )
        lesion = [Scale("stn", stn)]
        result = simulate(task, interventions=lesion, subjects=64, seed=seed, keep=(), **QUIET)
        outcome = {
            "accuracy": result["decision"] == result["true_state"],
            "time": result["decision_time"],
        }
        flat = pd.DataFrame({name: values.to_numpy().ravel() for name, values in outcome.items()})
        return flat.groupby(result["coherence"].to_numpy().ravel()).mean().rename_axis("coherence")

    def diffusion(point: Sequence[float]) -> pd.DataFrame:
        sensitivity, bound = np.exp(point)
        odds = bound * np.maximum(coherences, 1e-9) / _ASSUMED
        time = 1000 * bound**2 * np.tanh(odds / 2) / (odds * (sensitivity * _ASSUMED) ** 2)
        return pd.DataFrame({"accuracy": expit(odds), "time": time}, data.index)

    def loss(model: pd.DataFrame) -> float:
        miss = model - data
        miss["time"] -= miss["time"].mean()  # the best non-decision time
        return ((miss / [0.03, 50]) ** 2).to_numpy().sum()

    # The diffusion limit has a closed form, and gives the circuit's own search its start.
    start = minimize(lambda x: loss(diffusion(x)), np.log([20, 2.5]), method="Nelder-Mead").x
    trials, seed = bench.size(200, 40), bench.seed
    best = minimize(
        lambda x: loss(circuit(x, trials, seed)),
        start,
        method="Nelder-Mead",
        options={
            "maxfev": bench.size(30, 15),
            "initial_simplex": start + np.array([[0, 0], [0.1, 0], [0, -0.1]]),
        },
    ).x
    non_decision = (data - circuit(best, trials, seed))["time"].mean()
    tests = [
        circuit(best, 3 * trials, seed + 1, stn) + np.array([0, non_decision])
        for stn in (1, _WEAKENED)
    ]
    sources = ["monkeys", "circuit", "weakened STN"]
    return (
        xr.concat([x.to_xarray() for x in (data, *tests)], "source")
        .assign_coords(source=sources)
        .assign_attrs(
            sensitivity=np.exp(best[0]),
            threshold=expit(np.exp(best[1])),
            non_decision_time=non_decision,
            stn_factor=_WEAKENED,
            trials=64 * 3 * trials,
        )
    )


def confidence_dopamine(bench: Bench) -> xr.Dataset:
    """Dopamine on rewarded trials of a two-choice task in which the correct side always pays.

    The model's signals go onto the data's scale by one gain, fitted at the stimulus alone, and
    each curve is then moved to the mean of the data that it is shown with.
    """
    trials = bench.size(1000, 300)
    task = RandomDots(
        means=np.eye(2),
        reward_model="bernoulli",
        coherences=CONTRASTS,
        sensitivity=8,
        duration=200,
        trials=trials,
    )
    result = simulate(task, subjects=32, seed=bench.seed, **QUIET)
    error = result["prediction_error"]
    signals = xr.Dataset(
        {
            # The dopamine units are silent until the reward, so this is the chosen action's value.
            "at_stimulus": (result["prior"] * (result["reward"] - error)).sum("state"),
            "by_prior": (result["prior"] * error).sum("state"),
            "by_posterior": (result["posterior"] * error).sum("state"),
            "contrast": result["coherence"],
        }
    )
    counted = ((result["reward"] == 1) & (result["trial"] >= trials // 2)).to_numpy().ravel()
    raw = signals.to_dataframe(["subject", "trial"])[counted].groupby("contrast").mean()

    mice = pd.DataFrame(np.transpose(MICE["correct"]), raw.index, ["stimulus", "reward"])
    gain = np.polyfit(raw["at_stimulus"], mice["stimulus"], 1)[0]
    scaled = gain * (raw - raw.mean()) + mice.mean()[["stimulus", "reward", "reward"]].to_numpy()
    table = pd.concat([mice.add_prefix("mice_at_"), scaled, raw.add_prefix("raw_")], axis=1)
    return table.to_xarray().assign_attrs(trials=int(counted.sum()), gain=gain)
