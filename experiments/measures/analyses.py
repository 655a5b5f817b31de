"""The summaries of a result that an experimenter looks at first, as data."""

import inspect
import json
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._fields import check_instance
from pwrl.errors import InputError, unknown
from pwrl.experiments.measures.conditions import curves, find_variable, into_levels, per_trial
from pwrl.experiments.measures.rates import aligned, recorded, spectrum, tuning
from pwrl.experiments.measures.statistics import mean_with_margin
from pwrl.experiments.measures.stopping import stopping
from pwrl.experiments.running.points import axis_name, axis_title, on_grid, open_axes, points_of
from pwrl.experiments.tables.files import Tables

_MOST_SWITCHES = 10


def analyse(result: xr.Dataset | Tables, name: str, **options: Any) -> xr.Dataset:
    """The numbers behind one of the summaries that `pwrl.figures.draw` shows.

    Args:
        result: A simulation, a comparison, of which the circuit's side is taken, or a sweep,
            whose axes the summary keeps and whose seeds count as more subjects. For "stopping" it
            can also be a table, as a file or a DataFrame.
        name: "aligned", "tuning", "spectrum", "psychometric", "chronometric", "learning",
            "stopping", "sweep" or "sweep-map".
        options: For "aligned", `populations`, `on` (a phase, "response" or "signal"), `window`
            (ms), `by` and `channel`; "tuning" also takes `x`. For "spectrum", `populations`,
            `phase` and `band` (Hz). For "learning", `variable`, `bins` and `by`. For "stopping", a
            table's `columns`, or just its `rt`, `stop_delay`, `stop` and `subject`. For the others
            `x` and `by`, and for a sweep also `variable`. `x`, `by` and `variable` name variables
            of the result, and the first two can also be "rewarded", "confidence", "stopping" or
            "half".
    """
    summaries, axes = analyse_points(result, name, options), open_axes(result)
    if () in summaries:
        return summaries[()]
    first = next(iter(summaries.values()))
    failed = first.map(lambda x: xr.full_like(x, "") if x.dtype.kind == "U" else x * np.nan)
    return on_grid([summaries.get(x, failed) for x in product(*axes.values())], axes)


def analyse_points(result: Any, name: str, options: dict[str, Any]) -> dict[tuple, xr.Dataset]:
    """The summary of each point of a sweep by its labels, or else the only one under `()`."""
    if name not in ANALYSES:
        raise unknown("analysis", name, ANALYSES)
    known = list(inspect.signature(ANALYSES[name]).parameters)[1:]
    if strange := options.keys() - known:
        raise unknown(f"option of {name}:", min(strange), known)
    if name == "stopping" and not isinstance(result, xr.Dataset):
        return {(): stopping(result, **options)}
    check_instance("result", result, xr.Dataset, "a dataset")
    if name.startswith("sweep"):
        return {(): ANALYSES[name](result, **options)}
    if "subject" in result.coords and "subject" not in result.dims:
        raise InputError("Keep the subject axis, as in result.isel(subject=[0]).")
    runs = points_of(result)
    if result.attrs.get("kind") == "comparison" and "engine" in result.dims:
        runs = {(): result.sel(engine="circuit", drop=True)}
    return {labels: ANALYSES[name](run, **options) for labels, run in runs.items()}


def _difficulty(result: xr.Dataset, x: str | None) -> tuple[np.ndarray, str]:
    """What a choice depended on: the coherence, or else the second action's lead in value."""
    if x or "coherence" in result:
        return into_levels(per_trial(result, x or "coherence").to_numpy()), x or "coherence"
    if result.sizes.get("action") != 2 or not {"q", "prior"} <= {*result.data_vars}:
        raise InputError("This needs random dots, or two actions with q and prior kept. Or give x.")
    before = result["q"].assign_coords(trial=result["trial"] + 1).reindex(trial=result["trial"])
    value = (result["prior"] * before.reset_coords(drop=True)).sum("state", skipna=False)
    return into_levels(
        value.diff("action").squeeze("action").to_numpy()
    ), "value of action 1 less action 0"


def psychometric(result: xr.Dataset, x: str | None = None, by: str | None = None) -> xr.Dataset:
    find_variable(result, "choice")
    levels, label = _difficulty(result, x)
    if "decision" in result:
        y, meaning = result["decision"] == result["true_state"], "accuracy"
    else:
        y, meaning = (result["choice"] == 1).where(result["choice"] >= 0), "share of action 1"
    return curves(result, y.where(result["reward"].notnull()), levels, by, (label, meaning))


def chronometric(result: xr.Dataset, x: str | None = None, by: str | None = None) -> xr.Dataset:
    name = "decision_time" if "decision_time" in result else "reaction_time"
    if name not in result:
        raise InputError(
            "This result has no response times. They come from random dots, and from the "
            "physiological circuit with several actions."
        )
    levels, label = _difficulty(result, x)
    return curves(result, result[name], levels, by, (label, f"{name.replace('_', ' ')} (ms)"))


def learning(
    result: xr.Dataset, variable: str | None = None, bins: int = 20, by: str | None = None
) -> xr.Dataset:
    """By default an episode's return, the share of best choices, or the error of the values."""
    if variable is None and "episode" in result.dims:
        variable = "episode_return"
    elif variable is None and not {"true_mean", "true_state"} <= {*result.variables}:
        variable = "reward"
    marks: dict[str, Any] = {"switches": _switches(result)}
    if variable:
        y = find_variable(result, variable)
        y = y.mean(set(y.dims) - {"subject", "trial", "episode"})
    elif result.sizes["action"] > 1:
        means = result["true_mean"].sel(state=result["true_state"].astype(int))
        means = means.where(result.get("offered", 1) == 1)
        is_best = means.sel(action=result["choice"].clip(0).astype(int)) == means.max("action")
        y, variable = is_best.where(result["choice"] >= 0), "share of best choices"
        n_best = (means == means.max("action")).sum("action")
        marks["chance"] = float((n_best / means.count("action")).mean())
    else:
        error = find_variable(result, "q") - find_variable(result, "true_mean")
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
    return curves(result, y, np.broadcast_to(centres, y.shape), by, labels).assign_attrs(marks)


def _switches(result: xr.Dataset) -> list[int]:
    """The trials on which the true means change, unless they do so all the time."""
    if "true_mean" not in result:
        return []
    jumps = result["true_mean"].diff("trial") != 0
    trials = jumps["trial"][jumps.any(set(jumps.dims) - {"trial"})].to_numpy().tolist()
    return trials if len(trials) <= _MOST_SWITCHES else []


def sweep(
    result: xr.Dataset, variable: str | None = None, x: str | None = None, by: str | None = None
) -> xr.Dataset:
    """A variable's mean along one or two axes, with seeds and subjects as samples."""
    paths = json.loads(result.attrs.get("parameters", "{}")).get("sweep", ())
    swept = [name for name in map(axis_name, paths) if name in result.dims]
    swept.sort(key=lambda name: result[name].dtype.kind not in "fi")  # numbers make the better x
    values = find_variable(result, variable) if variable else _outcome(result)
    known = [str(name) for name in values.dims if name not in ("seed", "subject")]
    if strange := {x, by} - {None, *swept, *known}:
        raise unknown(f"axis of {values.name}:", strange.pop(), known)
    axes = list(dict.fromkeys(name for name in (x, *swept, by) if name))
    axes.sort(key=lambda name: name == by)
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
        means = (result[f"{x}_rate"].mean(["recorded_trial", "time"]) for x in recorded(result))
        swept = list(open_axes(result))
        return max(means, key=lambda x: float((x.max(swept) - x.min(swept)).mean()))
    is_whole = "true_mean" in result and {"trial", "state"} <= {*result.dims}
    if not is_whole or result.sizes.get("action") != 1:
        return find_variable(result, "episode_return" if "episode" in result.dims else "reward")
    last = result["true_mean"].count("trial").max(["state", "action"]) - 1
    error = result["final_q"] - result["true_mean"].isel(trial=last).reset_coords(drop=True)
    return ((error**2).mean(["state", "action"]) ** 0.5).rename("RMS error of the final values")


ANALYSES: dict[str, Callable[..., xr.Dataset]] = {
    function.__name__: function
    for function in (
        aligned,
        tuning,
        spectrum,
        psychometric,
        chronometric,
        learning,
        stopping,
        sweep,
    )
} | {"sweep-map": sweep}
