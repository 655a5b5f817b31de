"""A calibrated circuit beside its data, and how its parameters trade off."""

from dataclasses import fields
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit
from pwrl.figures.style import GivenAxes, Look, circuit_marks, grid_of_panels, key

_MOST_PAIRS = 10
_DATA: Look = {"linestyle": "none", "marker": "s", "markersize": 3.5}
_FITTED = circuit_marks(markersize=6, markeredgewidth=0.9)
_FITTED_CURVE: Look = _FITTED | {"linestyle": "--"}
_UNITS = {"beta": "1/reward", "tau": "ms", "delay": "ms"} | {
    x.name: x.metadata["about"]["unit"] for x in fields(PhysiologicalCircuit)
}


def calibration(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    table = result[["panel", "x", "of_group", "observed", "fitted", "margin"]].to_dataframe()
    is_rows = table["x"].isna().all()
    parts = [table] if is_rows else [x for _, x in table.groupby("panel", sort=False)]
    pairs = _pairs(result)
    note = (
        "Bars are the 95% margin of the difference between the data and the fitted circuit. In the "
        "clouds each dot is a fit to resampled data, and the axes span the ranges that were free. "
        f"{result.attrs['verdict']}"
    )
    count = len(parts) + len(pairs)
    columns = 3 if count in (5, 6, 9) else 4  # so that no panel is left alone in its row
    height = 46 * -(-count // columns) + 14
    all_axes = grid_of_panels(axes, count, note, "", 183, height, most=columns)
    colours = {x: to_hex(f"C{n}") for n, x in enumerate(result["group"].to_numpy())}
    for ax, own in zip(all_axes, parts, strict=False):
        if is_rows:
            _plot_rows(ax, own)
        else:
            _plot_statistic(ax, own, colours)
    for ax, names in zip(all_axes[len(parts) :], pairs, strict=True):
        _plot_trade_off(ax, result, names, colours)
    entries = {"data": _DATA, "fitted circuit": _FITTED}
    if len(colours) > 1:
        entries |= {name: {"color": x} for name, x in colours.items()}
    else:
        entries["fitted circuit"] = _FITTED | {"color": "C0"}
    key(all_axes[0], entries)
    return all_axes


def _pairs(result: xr.Dataset) -> list[tuple[str, ...]]:
    """Of parameters, the most strongly related first. One alone has a panel to itself."""
    correlations = result["resampled"].isel(group=0).to_pandas().corr().abs().fillna(0)
    pairs = sorted(combinations(correlations, 2), key=lambda x: -correlations.loc[x])
    return pairs[:_MOST_PAIRS] or [tuple(correlations)]  # type: ignore[return-value]


def _plot_statistic(ax: Axes, table: pd.DataFrame, colours: dict[str, str]) -> None:
    ylabel, xlabel = table["panel"].iloc[0].split(" | ")
    for group, own in table.groupby("of_group", sort=False):
        ink = colours[group] if len(colours) > 1 else "0.3"
        ax.errorbar(own["x"], own["observed"], own["margin"], color=ink, **_DATA)
        ax.plot(own["x"], own["fitted"], color=colours[group], **_FITTED_CURVE)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.locator_params("x", nbins=4)


def _plot_rows(ax: Axes, table: pd.DataFrame) -> None:
    places = np.arange(len(table))
    ax.errorbar(0 * places, places, xerr=1, color="0.3", **_DATA)
    ax.plot((table["fitted"] - table["observed"]) / table["margin"], places, color="C0", **_FITTED)
    ax.set_yticks(places, table["panel"])
    ax.set(xlabel="miss, in half-widths of the range", ylim=(len(table) - 0.5, -0.5))


def _plot_trade_off(
    ax: Axes, result: xr.Dataset, names: tuple[str, ...], colours: dict[str, str]
) -> None:
    ranges = result["range"].sel(parameter=list(names)).to_numpy()
    for group, colour in colours.items():
        cloud = result["resampled"].sel(group=group, parameter=list(names)).to_numpy().T
        if len(names) == 1:
            ax.hist(cloud[0], 60, range=tuple(ranges[0]), color=colour, alpha=0.6)
            ax.set_ylabel("resamples")
        else:
            ax.plot(*cloud, ".", color=colour, ms=1.5, alpha=0.3, rasterized=True)
            ax.set(ylabel=_with_unit(names[1]), ylim=ranges[1])
    ax.set(xlabel=_with_unit(names[0]), xlim=ranges[0])


def _with_unit(path: str) -> str:
    unit = _UNITS.get(path.rpartition(".")[2])
    return f"{path} ({unit})" if unit else path
