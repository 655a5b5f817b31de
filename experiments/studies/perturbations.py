"""What lesions, dopamine, delays and noise do to the circuit on the default bandit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import brentq
from scipy.signal import periodogram

from pwrl import Bandit, Circuit, Delay, Dopamine, Noise, Recording, Scale, simulate
from pwrl.circuit import Intervention
from pwrl.experiments.studies.bench import Bench
from pwrl.learners import fixed_point

_NUCLEI = ("striatum", "stn", "gp", "output", "thalamus", "likelihood")
_LOOP = ("cortex", "striatum", "stn", "gp", "output", "thalamus")
_ROUND_TRIP = 12.0  # ms, between STN and GP
# The default trial's brief likelihood pulse kicks a delayed loop far from rest.
_PACES = {"default": {}, "slow": {"stimulus": 1000.0, "reward": 2000.0, "settle": 2000.0}}


def errors(lab: Bench, task: Bandit, runs: int, **options: Any) -> xr.Dataset:
    """Compare the engines under a change, and reduce the result to a few numbers."""
    result = lab.compare(task, subjects=runs, **options).squeeze("action", drop=True)
    q, facts = result["q"].sel(engine="circuit", drop=True), result.attrs
    late = q.isel(trial=slice(task.trials // 2, None)).mean("trial", skipna=False)
    error = abs(result["posterior"].diff("engine")).max("state", skipna=False)
    found = {"posterior_error": error.mean(skipna=False), "in_range": result["in_range"].mean()}
    found |= {"late_q": late.median("subject"), "curve": q.median("subject")[:300:3]}
    medians = {"posterior": "mean_posterior_error", "q": "rms_q_error", "step": "step_error"}
    return xr.Dataset(found | {name: facts[x] for name, x in medians.items()}).drop_attrs()


def by_factor(runs: dict[str, xr.Dataset], **measures: str) -> xr.Dataset:
    """Some of the `errors` along each of several factors, as FACTOR_MEASURE."""
    return xr.Dataset({f"{x}_{y}": runs[x][name] for x in runs for y, name in measures.items()})


def _probe(lab: Bench, runs: int, trials: int) -> tuple[Callable[..., xr.Dataset], dict[str, int]]:
    """The `errors` of the ideal circuit under interventions and other fields, and their size."""
    task, runs = Bandit(trials=lab.size(trials, 300)), lab.size(runs, 2)

    def probe(*interventions: Intervention, **fields: Any) -> xr.Dataset:
        circuit = Circuit(check_range=False, **fields)
        found = errors(lab, task, runs, circuit=circuit, interventions=interventions)
        return found[["posterior_error", "in_range", "late_q", "curve"]]

    return probe, {"runs": runs, "trials": task.trials}


def lesions(lab: Bench) -> xr.Dataset:
    probe, size = _probe(lab, 32, 1000)
    losses = lab.size((1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0), (1e-4, 0.01, 0.3, 1.0))
    result = lab.grid(lambda x, y: probe(Scale(x, 1 - y)), nucleus=_NUCLEI, loss=losses)
    weighted = fixed_point("confidence-weighted", Bandit().means, Bandit().rho)
    return (
        result.drop_dims("trial")
        .assign(true_mean=("state", list(Bandit().means)), confidence_weighted=("state", weighted))
        .assign_attrs(size)
    )


def dopamine(lab: Bench) -> xr.Dataset:
    probe, size = _probe(lab, 32, 1000)
    scaled = lab.grid(lambda x: probe(Dopamine(positive=x, negative=x)), gain=(0.0, 0.25, 1.0, 4.0))
    tilted = lab.grid(
        lambda x: probe(Dopamine(positive=2 * x, negative=2 * (1 - x))),
        burst_share=lab.size((0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95), (0.2, 0.5, 0.8)),
    )
    shifted = lab.grid(
        lambda x: probe(Dopamine(offset=x)),
        offset=lab.size((-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0), (-0.5, 0.0, 0.5)),
    )
    pooled = lab.grid(
        lambda x: probe(Dopamine(shared=x == "shared")), error=("per state", "shared")
    )
    return xr.Dataset(
        {
            "scaled": scaled["curve"],
            "asymmetric": tilted["late_q"],
            "shifted": shifted["late_q"],
            "error_curve": pooled["curve"],
            "error_late_q": pooled["late_q"],
            "true_mean": ("state", list(Bandit().means)),
        },
        attrs=size,
    )


def linear_onset(round_trip: float, circuit: Circuit = Circuit()) -> tuple[float, float]:
    """The drive S above which the isolated STN-GP loop oscillates, and the frequency in Hz.

    Small deviations obey (1 + s tau_stn)(1 + s tau_gp) + (S - 1) exp(-s round_trip) = 0.
    """
    taus = np.array([circuit.tau_stn, circuit.tau_gp])
    omega = brentq(lambda w: np.arctan(w * taus).sum() + w * round_trip - np.pi, 0, 100)
    return 1 + np.hypot(1, omega * taus).prod(), 1000 * omega / (2 * np.pi)


def _delays(round_trip: float) -> list[Delay]:
    return [Delay("stn->gp", round_trip / 2), Delay("gp->stn", round_trip / 2)]


def _isolated_stn(round_trip: float, drive: float, seconds: int, dt: float = 0.5) -> np.ndarray:
    """The summed STN rate every 2 ms in the last 2 s of a stimulus, which clamps the cortex."""
    circuit = Circuit(stimulus=1000 * seconds, stn_rest=drive, dt=dt)
    changes, record = _delays(round_trip), Recording((0,), ["stn"])
    result = simulate(Bandit(trials=1), circuit=circuit, interventions=changes, record=record)
    late = result["stn_rate"].sel(time=slice(circuit.stimulus - 2000, circuit.stimulus - 1))
    return late.sum("state").to_numpy().ravel()


def _spectrum(rate: np.ndarray, padding: int = 1) -> xr.DataArray:
    frequency, power = periodogram(rate, 500, "hann", padding * len(rate), scaling="spectrum")
    return xr.DataArray(power, {"frequency": frequency}).sel(frequency=slice(1, 60))


def _measure_onset(dt: float) -> xr.Dataset:
    """Bisect for the drive at which an oscillation outlasts 30 s."""
    low, high = 2.0, 6.0
    for _ in range(8):
        middle = (low + high) / 2
        oscillates = np.ptp(_isolated_stn(_ROUND_TRIP, middle, 30, dt)) > 0.05
        low, high = (low, middle) if oscillates else (middle, high)
    peak = _spectrum(_isolated_stn(_ROUND_TRIP, high, 30, dt), padding=10).idxmax()
    return xr.Dataset({"onset": (low + high) / 2, "onset_frequency": peak})


def beta(lab: Bench) -> xr.Dataset:
    trips = lab.size(np.arange(2.0, 25, 2), np.array([6.0, 12, 18]))
    drives = lab.size(np.arange(1.5, 8.1, 0.5), np.array([2.0, 4, 6]))
    result = lab.grid(
        lambda trip, drive: xr.Dataset({"amplitude": np.ptp(_isolated_stn(trip, drive, 6))}),
        round_trip=list(trips),
        drive=list(drives),
    )
    spectra = lab.grid(
        lambda x: _spectrum(_isolated_stn(_ROUND_TRIP, x, 3)).to_dataset(name="power"),
        spectrum_drive=(3.0, 4.0, 6.0),
    )
    probe, size = _probe(lab, 4, 300)
    learning = lab.grid(
        lambda x, pace: probe(*_delays(_ROUND_TRIP), stn_rest=x, **_PACES[pace]),
        learning_drive=lab.size((1.0, 1.5, 2.0, 2.25, 2.5, 3.0, 3.5, 4.0, 5.0, 6.0), (2.0, 6.0)),
        pace=list(_PACES),
    ).drop_dims("trial")
    onsets = lab.grid(_measure_onset, dt=lab.size((0.5, 0.1), (0.5,)))
    theory_trips = np.linspace(1, 25, 49)
    drive, frequency = linear_onset(_ROUND_TRIP)
    return (
        xr.merge([result, spectra, learning, onsets])
        .assign(
            theory=xr.DataArray(
                [linear_onset(x)[0] for x in theory_trips], {"theory_trip": theory_trips}
            ),
            true_mean=("state", list(Bandit().means)),
        )
        .assign_attrs(size, theory_onset=drive, theory_frequency=frequency)
    )


def noise(lab: Bench) -> xr.Dataset:
    probe, size = _probe(lab, 4, 500)
    projections = ("thalamus->cortex", "stn->output")
    amounts = lab.size((1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1), (1e-5, 1e-3, 1e-1))
    runs = {
        "noise": lab.grid(lambda x: probe(Noise(_LOOP, x)), sd=amounts),
        "mismatch": lab.grid(
            lambda x, y: probe(Scale(x, 1 - y)), projection=projections, mismatch=amounts
        ),
        "settling": lab.grid(
            lambda x: probe(settle=x),
            settle=lab.size((0, 50, 100, 200, 300, 400, 500, 700), (0, 200, 500)),
        ),
        "step": lab.grid(
            lambda x: probe(dt=x), dt=lab.size((0.1, 0.25, 0.5, 1, 2, 2.5, 4, 5), (0.5, 2, 5))
        ),
    }
    return by_factor(runs, error="posterior_error", in_range="in_range").assign_attrs(size)
