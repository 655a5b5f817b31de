"""The summaries of a result that an experimenter looks at first, as data."""

import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from pwrl._fields import check_instance, numbers
from pwrl.errors import InputError, unknown
from pwrl.experiments.running.points import as_simulation, axis_name, axis_title

_MOST_LEVELS = 12
# Ways to split trials that follow from a result's variables
_CONDITIONS: dict[str | None, Callable[[xr.Dataset], xr.DataArray]] = {
    "rewarded": lambda x: (_variable(x, "reward") > 0) & (x.get("feedback", 1) == 1),
    "confidence": lambda x: _variable(x, "prior").max("state"),
    "half": lambda x: xr.where(x["trial"] < x["trial"].median(), "early", "late"),
}
Names = Sequence[str] | str | None


def analyse(result: xr.Dataset, name: str, **options: Any) -> xr.Dataset:
    """The numbers behind one of `draw`'s views, which takes the same options.

    - "aligned": `populations`, `on` (a phase, or "response"), `window` (ms), `by`, `channel`
    - "spectrum": `populations`, `phase`, `band` (Hz)
    - "psychometric", "chronometric": `x`, `by`
    - "learning": `variable`, `bins`, `by`
    - "sweep", "sweep-map": `variable`, `x`, `by`

    `x`, `by` and `variable` are variables of the result; `x` and `by` can also be "rewarded",
    "confidence" or "half" (early or late). A comparison gives its circuit's.
    """
    check_instance("result", result, xr.Dataset, "a dataset")
    if name not in ANALYSES:
        raise unknown("analysis", name, ANALYSES)
    known = list(inspect.signature(ANALYSES[name]).parameters)[1:]
    for option in options.keys() - known:
        raise unknown(f"option of {name}:", option, known)
    if not name.startswith("sweep"):
        result = as_simulation(result)
        result = result.sel(engine="circuit", drop=True) if "engine" in result.dims else result
        if "subject" in result.coords and "subject" not in result.dims:
            raise InputError("Keep the subject axis, as in result.isel(subject=[0]).")
    return ANALYSES[name](result, **options)


def recorded(result: xr.Dataset, populations: Names = None) -> list[str]:
    """The populations whose rates a result holds, or some of them."""
    rates = [str(name) for name, x in result.data_vars.items() if "time" in x.dims]
    known = [name.removesuffix("_rate") for name in rates]
    if not known:
        raise InputError("This result has no rates. Simulate with record=pwrl.Recording(...).")
    wanted = [populations] if isinstance(populations, str) else list(populations or known)
    for name in set(wanted) - set(known):
        raise unknown("recorded population", name, known)
    return wanted


def mean_with_margin(values: xr.DataArray, over: Any, name: str) -> xr.Dataset:
    """A mean, and the half-width of its 95% confidence interval."""
    n, mean = values.count(over), values.mean(over)
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(((values - mean) ** 2).sum(over) / (n * (n - 1)))
    return xr.Dataset({name: mean, f"{name}_margin": error * scipy.special.stdtrit(n - 1, 0.975)})


def _variable(result: xr.Dataset, name: str) -> xr.DataArray:
    if name not in result.variables:
        raise unknown("variable", name, map(str, result.variables))
    return result[name]


def _per_trial(result: xr.Dataset, name: str | None) -> xr.DataArray:
    if name in _CONDITIONS and name not in result.variables:
        values = _CONDITIONS[name](result)
    else:
        values = xr.DataArray("all") if name is None else _variable(result, name)
    own = {"state": result.get("true_state", result.get("cell")), "action": result.get("choice")}
    for axis, index in own.items():
        if axis in values.dims and index is not None:
            values = values.where(values[axis] == index).sum(axis, min_count=1)
    if extra := set(values.dims) - {"subject", "trial"}:
        raise InputError(
            f"{name} has an axis {min(map(str, extra))}. Name one value for each trial."
        )
    return values.broadcast_like(result["subject"] + result["trial"]).transpose("subject", "trial")


def _levels(values: np.ndarray) -> np.ndarray:
    """Values as they are if they are few, and otherwise the means of equally full bins."""
    series = pd.Series(values.ravel())
    if values.dtype.kind in "fi" and series.nunique() > _MOST_LEVELS:
        series = series.groupby(pd.qcut(series, 7, duplicates="drop"), observed=True).transform(
            "mean"
        )
    return series.to_numpy().reshape(values.shape)


def _curves(
    result: xr.Dataset, y: xr.DataArray, x: np.ndarray, by: str | None, labels: tuple[str, str]
) -> xr.Dataset:
    """Each subject's mean at each level of x in each condition, averaged over subjects."""
    columns = {"subject": np.indices(x.shape)[0], "x": x, "y": y.to_numpy().astype(float)}
    columns["condition"] = (
        _levels(_per_trial(result, by).to_numpy()) if by else np.full(x.shape, "all")
    )
    rows = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    means = rows.dropna().groupby(["condition", "x", "subject"])["y"].mean().to_xarray()
    attributes = {"xlabel": labels[0], "ylabel": labels[1], "by": by or ""}
    return mean_with_margin(means, "subject", "y").assign_attrs(
        attributes, over=f"{len(x)} subject(s)"
    )


def _sample_interval(result: xr.Dataset) -> float:
    gaps = np.diff(np.atleast_1d(result["time"]))
    if "time" not in result.dims or not np.allclose(gaps, gaps[:1]) or (gaps <= 0).any():
        raise InputError("The selected times are not evenly spaced. Select one slice of them.")
    return gaps[0] if len(gaps) else 1.0


def _require_span(label: str, span: Any, *bounds: float) -> None:
    ends = numbers(None, *bounds).metadata["check"](label, span)
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"{label} must be (low, high), with the lower first, not {span}.")


def aligned(
    result: xr.Dataset,
    populations: Names = None,
    on: str = "reward",
    window: tuple[float, float] = (-300, 600),
    by: str | None = None,
    channel: int | str = "own",
) -> xr.Dataset:
    """`channel` is a number, "mean", or "own": that of the true state and of the action taken."""
    names, phases = recorded(result, populations), json.loads(result.attrs["phases"])
    result = result.sel(recorded_trial=result["recorded_trial"].isin(result["trial"]))
    if not result.sizes["recorded_trial"]:
        raise InputError("None of the selected trials was recorded. Select by `recorded_trial`.")
    trials = result.sel(trial=result["recorded_trial"])
    if on == "response" and not {"reaction_time", "decision_time"} & {*result.data_vars}:
        raise InputError("This result has no response times. Align on a phase.")
    if on == "response":
        phase, lag = (
            ("choice", "reaction_time")
            if "reaction_time" in result
            else ("evidence", "decision_time")
        )
        event = phases[phase][0] + trials[lag].to_numpy()
    elif on in phases:
        event = np.full((trials.sizes["subject"], trials.sizes["recorded_trial"]), phases[on][0])
    else:
        raise unknown("event to align on:", on, [*phases, "response"])
    times, step = result["time"].to_numpy(), _sample_interval(result)
    _require_span("window", window)
    lags = np.arange(np.ceil(window[0] / step), np.floor(window[1] / step) + 1)
    samples = np.round((event[..., None] - times[0]) / step) + lags
    is_inside = (samples >= 0) & (samples < len(times))
    conditions = _levels(_per_trial(result, by).sel(trial=result["recorded_trial"]).to_numpy())
    levels = sorted(pd.Series(conditions.ravel()).dropna().unique())

    summary = xr.Dataset(attrs={"on": on, "by": by or "", "channel": str(channel)})
    for name in names:
        rate = _channel(trials, result[f"{name}_rate"], channel).to_numpy()
        shifted = np.take_along_axis(rate, np.where(is_inside, samples, 0).astype(int), -1)
        sorted_out = [
            np.where(is_inside & (conditions == x)[..., None], shifted, np.nan) for x in levels
        ]
        axes = {"condition": levels, "time": lags * step}
        values = xr.DataArray(sorted_out, axes, ("condition", "subject", "trial", "time"))
        # Subjects are the independent samples, if there are several.
        values = values.mean("trial") if len(rate) > 1 else values.squeeze("subject")
        summary.update(mean_with_margin(values, str(values.dims[1]), name))
        summary[name].attrs["units"] = result[f"{name}_rate"].attrs.get("units", "a.u.")
    return summary


def _channel(trials: xr.Dataset, rate: xr.DataArray, channel: int | str) -> xr.DataArray:
    own = {"state": trials.get("true_state", trials.get("cell")), "action": trials.get("choice")}
    for axis in rate.dims[3:]:
        index = own.get(str(axis))
        if channel == "own" and index is not None:
            is_own = rate[axis] == index.reset_coords(drop=True)
            rate = rate.where(is_own).sum([axis], min_count=1)
        elif channel in ("own", "mean"):
            rate = rate.mean([axis])
        elif channel in rate[axis].to_numpy().tolist():
            rate = rate.sel({axis: channel})
        else:
            raise InputError(
                f"channel must be 'own', 'mean' or below {rate[axis].max().item() + 1}, not "
                f"{channel!r}."
            )
    return rate.transpose("subject", "recorded_trial", "time")


def spectrum(
    result: xr.Dataset,
    populations: Names = None,
    phase: str | None = None,
    band: tuple[float, float] = (13, 30),
) -> xr.Dataset:
    """Welch's spectrum of each population's mean rate, and its power within a band."""
    names, phases = recorded(result, populations), json.loads(result.attrs["phases"])
    if phase is not None and phase not in phases:
        raise unknown("phase", phase, phases)
    start, stop = phases.get(phase, (0, np.inf))
    result = result.isel(time=((result["time"] >= start) & (result["time"] < stop)).to_numpy())
    if result.sizes["time"] < 8:
        raise InputError("A spectrum needs at least 8 samples. Record with a shorter interval.")
    sampling, powers = 1000 / _sample_interval(result), []
    _require_span("band", band, 0)
    if band[1] > sampling / 2:
        raise InputError(
            f"The band reaches {band[1]:g} Hz, and these samples hold nothing above "
            f"{sampling / 2:g}. Lower it, or record with a shorter interval."
        )
    for name in names:
        rate = result[f"{name}_rate"]
        mean = rate.mean(set(rate.dims) - {"subject", "recorded_trial", "time"})
        frequency, by_trial = _welch(mean.to_numpy().reshape(-1, result.sizes["time"]), sampling)
        powers.append(np.nanmean(by_trial, 0))
    power = xr.DataArray(powers, {"population": names, "frequency": frequency})
    if not power.sel(frequency=slice(*band)).size:
        raise InputError(
            f"The spectrum has a point every {frequency[1]:.3g} Hz, and none in the band. Widen it."
        )
    in_band = power.sel(frequency=slice(*band)).sum("frequency") * frequency[1]
    return xr.Dataset(
        {"power": power, "band_power": in_band},
        attrs={"band": list(band), "phase": phase or "trial"},
    )


def _welch(signals: np.ndarray, sampling: float) -> tuple[np.ndarray, np.ndarray]:
    """Segments of up to a second overhang both ends, so that every sample has the same weight."""
    n = signals.shape[-1]
    hop = min(n, max(8, round(sampling))) // 4  # squared Hann windows then sum to a constant
    padded = np.pad(
        signals - signals.mean(-1, keepdims=True), [(0, 0), (3 * hop, 3 * hop + -n % hop)]
    )
    frequency, power = scipy.signal.welch(padded, sampling, "hann", 4 * hop, 3 * hop, detrend=False)
    return frequency, power * (padded.shape[-1] - 3 * hop) / n


def _difficulty(result: xr.Dataset, x: str | None) -> tuple[np.ndarray, str]:
    """What a choice depended on: the coherence, or else the second action's lead in value."""
    if x or "coherence" in result:
        return _levels(_per_trial(result, x or "coherence").to_numpy()), x or "coherence"
    if result.sizes["action"] != 2 or not {"q", "prior"} <= {*result.data_vars}:
        raise InputError("This needs random dots, or two actions with q and prior kept. Or give x.")
    before = result["q"].assign_coords(trial=result["trial"] + 1).reindex(trial=result["trial"])
    value = (result["prior"] * before.reset_coords(drop=True)).sum("state", skipna=False)
    return _levels(
        value.diff("action").squeeze("action").to_numpy()
    ), "value of action 1 less action 0"


def psychometric(result: xr.Dataset, x: str | None = None, by: str | None = None) -> xr.Dataset:
    levels, label = _difficulty(result, x)
    if "decision" in result:
        y, meaning = result["decision"] == result["true_state"], "accuracy"
    else:
        y, meaning = result["choice"] == 1, "share of action 1"
    return _curves(result, y.where(result["reward"].notnull()), levels, by, (label, meaning))


def chronometric(result: xr.Dataset, x: str | None = None, by: str | None = None) -> xr.Dataset:
    name = "decision_time" if "decision_time" in result else "reaction_time"
    if name not in result:
        raise InputError(
            "This result has no response times. They come from random dots, and from the "
            "physiological circuit with several actions."
        )
    levels, label = _difficulty(result, x)
    return _curves(result, result[name], levels, by, (label, f"{name.replace('_', ' ')} (ms)"))


def learning(
    result: xr.Dataset, variable: str | None = None, bins: int = 20, by: str | None = None
) -> xr.Dataset:
    """By default an episode's return, the share of best choices, or the error of the values."""
    if variable is None and "episode" in result.dims:
        variable = "episode_return"
    elif variable is None and not {"true_mean", "true_state"} <= {*result.variables}:
        variable = "reward"
    if variable:
        y = _variable(result, variable)
        y = y.mean(set(y.dims) - {"subject", "trial", "episode"})
    elif result.sizes["action"] > 1:
        means = result["true_mean"].sel(state=result["true_state"].astype(int))
        means = means.where(result.get("offered", 1) == 1)
        y, variable = (
            means.sel(action=result["choice"].astype(int)) == means.max("action"),
            "share of best choices",
        )
    else:
        error = _variable(result, "q") - _variable(result, "true_mean")
        y, variable = np.sqrt((error**2).mean(["state", "action"])), "RMS error of the values"  # type: ignore[assignment]
    y = y.transpose("subject", ...)
    if y.ndim != 2 or (by and "trial" not in y.dims):
        raise InputError(
            f"{variable} has no value for each trial. Name another variable"
            + (", or leave out `by`." if by else ".")
        )
    position = pd.Series(y[y.dims[1]].to_numpy())
    centres = position.groupby(position.index * bins // len(position)).transform("mean").to_numpy()
    labels = (str(y.dims[1]), variable.replace("_", " "))
    return _curves(result, y, np.broadcast_to(centres, y.shape), by, labels)


def sweep(
    result: xr.Dataset, variable: str | None = None, x: str | None = None, by: str | None = None
) -> xr.Dataset:
    """A variable's mean along one or two axes, with seeds and subjects as samples."""
    paths = json.loads(result.attrs.get("parameters", "{}")).get("sweep", ())
    swept = [name for name in map(axis_name, paths) if name in result.dims]
    swept.sort(key=lambda name: result[name].dtype.kind not in "fi")  # numbers make the better x
    values = _variable(result, variable) if variable else _outcome(result)
    known = [str(name) for name in values.dims if name not in ("seed", "subject")]
    for name in {x, by} - {None, *swept, *known}:
        raise unknown(f"axis of {values.name}:", name, known)
    axes = list(dict.fromkeys(name for name in (x, *swept, by) if name))
    axes = [name for name in axes if name != by] + [by] * bool(by)  # type: ignore[list-item]
    if not 0 < len(axes) <= 2:
        raise InputError(
            f"This needs one or two swept axes, not {len(axes)}. Select with result.sel."
        )
    averaged = [name for name in known if name not in axes]
    values = values.mean(averaged)
    summary = mean_with_margin(values, set(values.dims) - {*axes}, "y").rename({axes[0]: "x"})
    summary = (
        summary.rename({axes[1]: "condition"})
        if axes[1:]
        else summary.expand_dims(condition=["all"])
    )
    over = ", ".join(f"{name}s" for name in (*averaged, "seed") if result.sizes.get(name, 1) > 1)
    return summary.transpose("condition", "x").assign_attrs(
        xlabel=axis_title(result, axes[0]),
        ylabel=f"mean {values.name}".replace("_", " "),
        by="".join(axis_title(result, x) for x in axes[1:]),
        over=f"{over} and subjects" if over else "subjects",
    )


def _outcome(result: xr.Dataset) -> xr.DataArray:
    """What learning changes. With one action, that is not the reward."""
    if "reward" not in result:
        rate = result[f"{recorded(result)[0]}_rate"]
        return rate.mean(["recorded_trial", "time"])
    is_whole = "true_mean" in result and {"trial", "state"} <= {*result.dims}
    if not is_whole or result.sizes.get("action") != 1:
        return _variable(result, "episode_return" if "episode" in result.dims else "reward")
    last = result["true_mean"].count("trial").max(["state", "action"]) - 1
    error = result["final_q"] - result["true_mean"].isel(trial=last).reset_coords(drop=True)
    return ((error**2).mean(["state", "action"]) ** 0.5).rename("RMS error of the final values")


ANALYSES: dict[str, Callable[..., xr.Dataset]] = {
    function.__name__: function
    for function in (aligned, spectrum, psychometric, chronometric, learning, sweep)
} | {"sweep-map": sweep}
