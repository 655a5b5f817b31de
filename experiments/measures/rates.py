"""Summaries of recorded rates: round an event, and by frequency."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from pwrl._fields import check, numbers
from pwrl.circuit.recording import passed_power
from pwrl.errors import InputError, unknown
from pwrl.experiments.measures.conditions import axis_label, curves, into_levels, per_trial
from pwrl.experiments.measures.statistics import mean_with_margin
from pwrl.experiments.running.timeline import of_recorded_trials, phases, time_of

_RESPONSE = 200.0  # ms that a response lasts, and within which it begins

Names = Sequence[str] | str | None


def recorded(result: xr.Dataset, populations: Names = None) -> list[str]:
    """The populations whose rates a result holds, or some of them."""
    rates = [str(name) for name, x in result.data_vars.items() if "time" in x.dims]
    known = [name.removesuffix("_rate") for name in rates]
    if not known:
        raise InputError("This result has no rates. Simulate with record=pwrl.Recording(...).")
    wanted = [populations] if isinstance(populations, str) else list(populations or known)
    if strange := set(wanted) - set(known):
        raise unknown("recorded population", min(strange), known)
    return wanted


def _sample_interval(result: xr.Dataset) -> float:
    gaps = np.diff(np.atleast_1d(result["time"]))
    if "time" not in result.dims or not np.allclose(gaps, gaps[:1]) or (gaps <= 0).any():
        raise InputError("The selected times are not evenly spaced. Select one slice of them.")
    return gaps[0] if len(gaps) else 1.0


def _require_span(label: str, span: Any, *bounds: float) -> None:
    ends = check(numbers, label, span, *bounds)
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"{label} must be (low, high), with the lower first, not {span}.")


def _selected(result: xr.Dataset) -> xr.Dataset:
    """Without the recordings of trials that have been left out."""
    result = result.sel(recorded_trial=result["recorded_trial"].isin(result["trial"]))
    if not result.sizes["recorded_trial"]:
        raise InputError("None of the selected trials was recorded. Select by `recorded_trial`.")
    return result


def aligned(
    result: xr.Dataset,
    populations: Names = None,
    on: str = "reward",
    window: tuple[float, float] = (-300, 600),
    by: str | None = None,
    channel: int | str = "own",
) -> xr.Dataset:
    """`channel` is a number, "mean", "own" (the true state's and the action's) or "others"."""
    names, result = recorded(result, populations), _selected(result)
    rates = {name: round_event(result, name, on, window, channel) for name in names}
    has_event = ~np.isnan(of_recorded_trials(time_of(result, on), result))
    conditions = into_levels(per_trial(result, by).sel(trial=result["recorded_trial"]).to_numpy())
    levels = sorted(pd.Series(conditions[has_event]).dropna().unique())
    if not levels:
        raise InputError(f"No recorded trial has a {on}. Record others, or align on a phase.")

    has_channels = any(result[f"{name}_rate"].ndim > 3 for name in names)
    shown = str(channel) if has_channels else ""
    summary = xr.Dataset(attrs={"on": on, "by": by or "", "channel": shown})
    for name, rate in rates.items():
        sorted_out = [np.where((conditions == x)[..., None], rate, np.nan) for x in levels]
        axes = {"condition": levels, "time": rate["time"]}
        values = xr.DataArray(sorted_out, axes, ("condition", *rate.dims))
        # Subjects are the independent samples, if there are several.
        values = values.mean("trial") if len(rate) > 1 else values.squeeze("subject")
        summary.update(mean_with_margin(values, str(values.dims[1]), name))
        summary[name].attrs["units"] = rate.attrs["units"]
    return summary


def tuning(
    result: xr.Dataset,
    x: str = "reward",
    populations: Names = None,
    on: str = "reward",
    window: tuple[float, float] | None = None,
    by: str | None = None,
    channel: int | str = "own",
) -> xr.Dataset:
    """One population's mean rate in a window after an event, against a variable."""
    (name, *others), result = recorded(result, populations), _selected(result)
    if others:
        raise InputError(f"A tuning curve is of one population. Give populations={name!r}.")
    window = _where_it_responds(result, name, on, channel) if window is None else window
    rate = round_event(result, name, on, window, channel)
    trials = result.sel(trial=result["recorded_trial"].to_numpy())
    labels = (
        axis_label(result, x),
        f"{name}, {window[0]:g}–{window[1]:g} ms after the {on} ({rate.attrs['units']})",
    )
    return curves(trials, rate.mean("time"), into_levels(per_trial(trials, x).data), by, labels)


def _where_it_responds(result: xr.Dataset, name: str, on: str, channel: Any) -> tuple[float, float]:
    """Of the 200 ms from the event and from each later phase, those in which trials differ most.

    That does not look at the variable to which the rate is then related.
    """
    lags = [float((start - time_of(result, on)).median()) for start, _ in phases(result).values()]
    windows = [(x, x + _RESPONSE) for x in sorted({0, *(x for x in lags if 0 < x <= _RESPONSE)})]

    def spread(window: tuple[float, float]) -> float:
        return float(round_event(result, name, on, window, channel).mean("time").std())

    return max(windows, key=spread)


def round_event(
    result: xr.Dataset, name: str, on: str, window: tuple[float, float], channel: int | str
) -> xr.DataArray:
    """A rate by subject, recorded trial and time from an event; NaN outside the trial."""
    event = of_recorded_trials(time_of(result, on), result)
    times, step = result["time"].to_numpy(), _sample_interval(result)
    _require_span("window", window)
    lags = np.arange(np.ceil(window[0] / step), np.floor(window[1] / step) + 1)
    samples = np.round((event[..., None] - times[0]) / step) + lags
    is_inside = (samples >= 0) & (samples < len(times))
    rate = _channel(result.sel(trial=result["recorded_trial"]), result[f"{name}_rate"], channel)
    shifted = np.take_along_axis(rate.to_numpy(), np.where(is_inside, samples, 0).astype(int), -1)
    return xr.DataArray(
        np.where(is_inside, shifted, np.nan),
        {"time": (lags * step).round(9)},
        ("subject", "trial", "time"),
        attrs={"units": result[f"{name}_rate"].attrs.get("units", "a.u.")},
    )


def _channel(trials: xr.Dataset, rate: xr.DataArray, channel: int | str) -> xr.DataArray:
    own = {"state": trials.get("true_state", trials.get("cell")), "action": trials.get("choice")}
    if "stop" in trials:
        own["action"] = own["state"]  # the action that was asked for, whether made or not
    for axis in rate.dims[3:]:
        index = own.get(str(axis))
        if channel in ("own", "others") and index is not None:
            is_own = rate[axis] == index.reset_coords(drop=True)
            rate = rate.where(is_own == (channel == "own")).mean([axis])
        elif channel in ("own", "others", "mean"):
            rate = rate.mean([axis])
        elif channel in rate[axis].to_numpy().tolist():
            rate = rate.sel({axis: channel})
        else:
            raise InputError(
                f"channel must be 'own', 'others', 'mean' or below {rate[axis].max().item() + 1}, "
                f"not {channel!r}."
            )
    return rate.transpose("subject", "recorded_trial", "time")


def within(result: xr.Dataset, phase: str | None) -> np.ndarray:
    """Which samples lie in a phase, or in their trial, by (subject, recorded trial, time)."""
    spans = phases(result)
    if phase is not None and phase not in spans:
        raise unknown("phase", phase, spans)
    edges = spans[phase] if phase else (xr.DataArray(0), [*spans.values()][-1][1])
    start, stop = (of_recorded_trials(x, result)[..., None] for x in edges)
    return (start <= result["time"].to_numpy()) & (result["time"].to_numpy() < stop)


def spectrum(
    result: xr.Dataset,
    populations: Names = None,
    phase: str | None = None,
    band: tuple[float, float] = (13, 30),
) -> xr.Dataset:
    """Welch's spectrum of each population's mean rate, and its power within a band."""
    names, result = recorded(result, populations), _selected(result)
    is_within = within(result, phase)
    if is_within.sum(-1).max() < 8:
        raise InputError("A spectrum needs at least 8 samples. Record with a shorter interval.")
    sampling, powers = 1000 / _sample_interval(result), []
    _require_span("band", band, 0)
    # An earlier format has point samples, and does not say so.
    interval, dt = (result["time"].attrs.get(x, 1000 / sampling) for x in ("smoothed_over", "dt"))
    if not np.isclose(interval, 1000 / sampling):
        raise InputError(
            "Samples have been left out, so quick activity would pass for slow. Select a slice of "
            "times without a step, or record with a longer interval."
        )
    highest = sampling / (2 if interval == dt else 3)
    if band[1] > highest:
        raise InputError(
            f"The band reaches {band[1]:g} Hz, and these samples resolve nothing above "
            f"{highest:.3g}. Lower it, or record with a shorter interval."
        )
    for name in names:
        rate = result[f"{name}_rate"]
        mean = rate.mean(set(rate.dims) - {"subject", "recorded_trial", "time"})
        signals = mean.transpose("subject", "recorded_trial", "time").to_numpy()
        frequency, density = _welch(signals, is_within & ~np.isnan(signals), sampling)
        powers.append(density / passed_power(frequency, interval, dt))
    power = xr.DataArray(powers, {"population": names, "frequency": frequency})
    power = power.sel(frequency=slice(highest * (1 + 1e-9)))
    if not power.sel(frequency=slice(*band)).size:
        raise InputError(
            f"The spectrum has a point every {frequency[1]:.3g} Hz, and none in the band. Widen it."
        )
    in_band = power.sel(frequency=slice(*band)).sum("frequency") * frequency[1]
    return xr.Dataset(
        {"power": power, "band_power": in_band},
        attrs={"band": list(band), "phase": phase or "trial"},
    )


def _welch(
    signals: np.ndarray, counts: np.ndarray, sampling: float
) -> tuple[np.ndarray, np.ndarray]:
    """The spectrum of the stretch of each signal that `counts`, less that stretch's mean.

    Segments of up to a second overhang both ends, so that every sample has the same weight.
    """
    lengths = counts.sum(-1, keepdims=True)
    n = max(lengths.max(), 8)
    means = signals.sum(-1, where=counts, keepdims=True) / lengths.clip(1)
    stretches = np.zeros((*signals.shape[:-1], n))
    stretches[np.arange(n) < lengths] = (signals - means)[counts]
    hop = min(n, max(8, round(sampling))) // 4  # squared Hann windows then sum to a constant
    padded = np.pad(stretches.reshape(-1, n), [(0, 0), (3 * hop, 3 * hop + -n % hop)])
    frequency, power = scipy.signal.welch(padded, sampling, "hann", 4 * hop, 3 * hop, detrend=False)
    return frequency, power.sum(0) * (padded.shape[-1] - 3 * hop) / (lengths.sum() or np.nan)
