"""A circuit's modes round its resting state, and the onset of its rhythm."""

import json
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm

from pwrl.experiments.running.points import axis_name, axis_title
from pwrl.figures.style import BLUE, TRUTH, VERMILION, GivenAxes, Look, panels, population_name

_GROWTH, _FREQUENCY = "growth (1/s)", "frequency (Hz)"
_OTHERS: Look = {"linestyle": "none", "marker": "o", "markersize": 2, "color": "0.65"}
_NAMED = 3  # populations of a mode


def modes(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    """Of one circuit, along one parameter, or over two."""
    names = [axis_name(path) for path in json.loads(result.attrs["parameters"])["sweep"]]
    result = result.squeeze([x for x in names if result.sizes.get(x) == 1])
    match [x for x in names if x in result.dims]:
        case [x, y]:
            return _plane(result, axes, x, y)
        case [x]:
            return _along(result, axes, x, has_onset=x == names[0])
    return _spectrum(result, axes)


def _who(mode: xr.Dataset) -> str:
    return ", ".join(map(population_name, mode["populations"].item().split(", ")[:_NAMED]))


def _spectrum(result: xr.Dataset, axes: GivenAxes) -> list[Axes]:
    note = "Eigenmodes round the resting state. One to the right of the line grows."
    (ax,) = panels(axes, "a", 89, 66, note)
    ax.axvline(0, **TRUTH)
    ax.plot(result["growth"], result["frequency"], "o", color=BLUE)
    for mode in (result.isel(mode=n) for n in np.flatnonzero(result["frequency"] > 0)[:1]):
        place = (mode["growth"].item(), mode["frequency"].item())
        ax.annotate(_who(mode), place, (-5, 3), textcoords="offset points", ha="right")
    ax.margins(0.1)
    ax.set(xlabel=_GROWTH, ylabel=_FREQUENCY)
    return [ax]


def _along(result: xr.Dataset, axes: GivenAxes, axis: str, has_onset: bool) -> list[Axes]:
    note = "Eigenmodes round the resting state. The rhythm lasts where its growth is above 0."
    growth, frequency = panels(axes, "ab", 140, 62, note)
    result = result.transpose(axis, ...)
    for ax, name, label in ((growth, "growth", _GROWTH), (frequency, "frequency", _FREQUENCY)):
        others = ax.plot(result[axis], result[name], **_OTHERS)
        (rhythm,) = ax.plot(result[axis], result[f"rhythm_{name}"], "o-", color=BLUE, markersize=3)
        ax.set(xlabel=axis_title(result, axis), ylabel=label)
    growth.axhline(0, zorder=0, **TRUTH)
    entries = {"leading rhythm": rhythm, "other modes": others[0]}
    if has_onset and np.isfinite(onset := result["onset"].item()):
        for ax in (growth, frequency):
            entries[f"boundary at {onset:.3g}"] = ax.axvline(onset, color=VERMILION, linewidth=0.8)
    frequency.legend(entries.values(), entries, loc="upper left", bbox_to_anchor=(1, 1))
    return [growth, frequency]


def _plane(result: xr.Dataset, axes: GivenAxes, x: str, y: str) -> list[Axes]:
    note = "The leading rhythm round the resting state. The line is the boundary at which it grows."
    all_axes = panels(axes, "ab", 160, 66, note)
    growth, frequency = (
        result[f"rhythm_{name}"].transpose(y, x) for name in ("growth", "frequency")
    )
    ends = np.nanmin([*growth.to_numpy().flat, -1]), np.nanmax([*growth.to_numpy().flat, 1])
    looks: list[dict[str, Any]] = [
        {"cmap": "RdBu_r", "norm": TwoSlopeNorm(0, *ends)},
        {"cmap": "cividis"},
    ]
    for ax, values, label, look in zip(
        all_axes, (growth, frequency), (_GROWTH, _FREQUENCY), looks, strict=True
    ):
        mesh = ax.pcolormesh(result[x], result[y], values, shading="nearest", **look)
        ax.figure.colorbar(mesh, ax=ax, label=label).ax.set_yscale("linear")
        if growth.min() < 0 < growth.max():
            ax.contour(result[x], result[y], growth, [0], colors="black", linewidths=1)
        ax.set(xlabel=axis_title(result, x), ylabel=axis_title(result, y))
    return all_axes
