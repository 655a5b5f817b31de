"""One run: its values, the two engines' agreement, and the nuclei within a trial."""

import json
import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from pwrl.errors import InputError
from pwrl.experiments.measures.rates import Names, recorded
from pwrl.experiments.running.timeline import usual_phases
from pwrl.figures.style import (
    CIRCUIT,
    LEARNERS,
    TRUTH,
    VALUE,
    VERMILION,
    GivenAxes,
    Look,
    grid_of_panels,
    key,
    panels,
    population_name,
)

_MOST_CURVES = 20
_ENGINE_KEY = {"algorithm": {}, "circuit": CIRCUIT}
_OUT: Look = {"color": VERMILION, "linestyle": "none", "marker": "|", "markersize": 5}


def _learner_name(result: xr.Dataset) -> str:
    learner = json.loads(result.attrs["parameters"]).get("learner") or {}
    rule = learner if isinstance(learner, str) else learner.get("rule", "")
    return LEARNERS.get(rule, (rule,))[0]


def plot_values(ax: Axes, result: xr.Dataset) -> None:
    """The first subject's values over trials; of many, those that moved the most."""
    run = result.isel(subject=0).stack(pair=("state", "action"))
    q = run["q"] if "engine" in run.dims else run["q"].expand_dims(engine=["algorithm"])
    spread = q.std("trial").mean("engine").to_numpy()
    every = max(1, run.sizes["trial"] // 50)
    entries = dict(_ENGINE_KEY) if "engine" in run.dims else {}
    if "true_mean" in run:
        entries["true mean"] = TRUTH
    pairs = np.sort(np.argsort(-spread)[:_MOST_CURVES])
    colours: Any = [f"C{n}" for n in range(7)] if len(pairs) <= 7 else colormaps["tab20"].colors  # type: ignore[attr-defined]
    for number, pair in enumerate(pairs):
        curve, colour = q.isel(pair=pair), colours[number]
        ax.plot(run["trial"], curve.sel(engine="algorithm"), color=colour, linewidth=0.7)
        if "circuit" in q["engine"]:
            marks = curve.sel(engine="circuit")[::every]
            ax.plot(marks["trial"], marks, color=colour, **CIRCUIT)
        if "true_mean" in run:
            ax.plot(run["trial"], run["true_mean"].isel(pair=pair), **TRUTH | {"color": colour})
        if result.sizes["action"] > 1:
            entries[f"Q({curve['state'].item()}, {curve['action'].item()})"] = {"color": colour}
    if "in_range" in run and (outside := run["trial"][run["in_range"] == 0]).size:
        ax.plot(
            outside,
            0 * outside + 0.015,
            transform=ax.get_xaxis_transform(),
            rasterized=True,
            **_OUT,
        )
        entries["out of range"] = _OUT
    low, high = ax.get_ylim()
    columns = 3 if len(entries) <= 9 else 5
    ax.set_ylim(top=high + 0.14 * math.ceil(len(entries) / columns) * (high - low))
    key(
        ax,
        entries,
        loc="upper center",
        ncols=columns,
        columnspacing=0.5,
        handlelength=1,
        handletextpad=0.3,
    )
    ax.set(
        xlabel="trial" if "true_mean" in run else "move", ylabel=VALUE, title=_learner_name(result)
    )


def _omission(result: xr.Dataset) -> str:
    is_crowded = result.sizes["state"] * result.sizes["action"] > _MOST_CURVES
    omission = f" Only the {_MOST_CURVES} values that moved most are drawn." if is_crowded else ""
    return f"{omission} {result.attrs.get('out_of_range', '')}".rstrip()


def values(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = f"First subject. Each colour is one state and action.{_omission(result)}"
    (ax,) = panels(axes, "a", 89, 60, note)
    plot_values(ax, result)
    return [ax]


def _ending(result: xr.Dataset) -> str:
    """How far the runs ended apart, if the result says so."""
    if "strayed" not in result:
        return ""
    strayed = ", ".join(map(str, sorted(result["subject"][result["strayed"]].to_numpy())))
    return (
        f" The values end at most {result['final_q_error'].max():.2g} apart, and a subject's "
        f"posteriors differ by at most {result['posterior_error'].max():.2g} on average. "
        + (f"Subjects who strayed: {strayed}." if strayed else "No subject strayed.")
    )


def agreement(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        "Both engines learn freely from the same trials. a: each colour is one state and action. "
        f"c: the largest difference on each trial.{_omission(result)}"
    )
    if result.sizes["subject"] > 1:
        which = "the first"
        if "strayed" in result and result["strayed"].any():
            result = result.sortby(["strayed", "final_q_error"], ascending=False)
            which = "the one who strayed furthest"
        note += f" a and b show {which} of {result.sizes['subject']} subjects, and c all."
    note += _ending(result)
    all_axes = curves, scatter, errors = panels(
        axes, "abc", 183, 62, note, width_ratios=(2, 1, 1.5)
    )
    plot_values(curves, result)

    circuit, algorithm = (result["posterior"].sel(engine=x)[0] for x in ("circuit", "algorithm"))
    scatter.plot([0, 1], [0, 1], **TRUTH)
    scatter.plot(algorithm.values.ravel(), circuit.values.ravel(), rasterized=True, **CIRCUIT)
    scatter.set(xlabel="posterior, algorithm", ylabel="posterior, circuit")

    for name, label, colour in (("posterior", "posterior", "C2"), ("q", "value Q", "black")):
        error = abs(result[name].diff("engine"))
        worst = error.max([axis for axis in error.dims if axis != "trial"]).clip(1e-16)
        errors.semilogy(
            result["trial"], worst, ".", ms=1, color=colour, label=label, rasterized=True
        )
    errors.set(
        xlabel=curves.get_xlabel(),
        ylabel="absolute difference",
        ylim=(3e-17, 1) if result.attrs.get("max_q_error", 0) < 0.01 else (1e-7, 1e3),
    )
    errors.legend(loc="upper center", ncols=2, markerscale=5)
    return all_axes


def shade_phases(ax: Axes, result: xr.Dataset) -> None:
    for number, (start, stop) in enumerate(usual_phases(result).values()):
        ax.axvspan(start, stop, color="0.93" if number % 2 == 0 else "white", linewidth=0, zorder=0)


def plot_rate(ax: Axes, result: xr.Dataset, population: str) -> None:
    """One population's channels through a trial, with the phases shaded in turn."""
    shade_phases(ax, result)
    rate = result[f"{population}_rate"]
    channels = rate.to_numpy().reshape(len(rate), -1)
    ax.plot(result["time"], channels, color="black" if rate.ndim == 1 else None, linewidth=0.8)
    ax.set_title(population_name(population))
    ax.margins(x=0)
    if rate.max() < 1e-6:
        ax.set_ylim(-0.05, 1)  # silent: do not magnify what is left of the last trial


def describe_phases(result: xr.Dataset) -> str:
    phases = usual_phases(result)
    return "Bands: " + ", ".join(f"{x} {a:g}–{b:g}" for x, (a, b) in phases.items()) + " ms."


def activity(result: xr.Dataset, axes: GivenAxes = None, populations: Names = None) -> list[Axes]:
    names, trial = recorded(result, populations), result.isel(subject=0, recorded_trial=0)
    number = trial["recorded_trial"].item()
    if "trial" in trial.dims:
        if number not in trial["trial"]:
            raise InputError(
                "The first recorded trial is not selected. Select by `recorded_trial`."
            )
        trial = trial.sel(trial=number)
    remark = ", which is OUT OF RANGE" if trial.get("in_range", 1) == 0 else ""
    note = (
        f"Trial {number} of the first subject{remark}. Each "
        f"colour is a channel (blue first); pooled units are black. {describe_phases(trial)}"
    )
    all_axes = grid_of_panels(axes, len(names), note, "time (ms)")
    for place, (ax, name) in enumerate(zip(all_axes, names, strict=True)):
        plot_rate(ax, trial, name)
        unit = result[f"{name}_rate"].attrs.get("units", "a.u.")
        ax.set_ylabel("" if place % 5 else f"rate ({unit})")
    return all_axes
