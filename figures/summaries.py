"""Drawings of what `pwrl.analyse` returns."""

import textwrap

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from pwrl.errors import InputError
from pwrl.figures.style import TRUTH, GivenAxes, Look, grid_of_panels, panels, population_name

_LINES = ("-", "--", "-.", ":")
_LABEL = 34  # letters that fit beside a panel


def _text(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def plot_bands(ax: Axes, x: xr.DataArray, summary: xr.Dataset, name: str, **look: object) -> None:
    """A line with its interval for each condition."""
    places = x.to_numpy() if x.dtype.kind in "fi" else list(map(_text, x.to_numpy()))
    n_earlier = len(ax.get_legend_handles_labels()[1])  # of results that share these axes
    for place, condition in enumerate(summary["condition"].to_numpy()):
        mean, margin = (
            summary[y][{"condition": place}].to_numpy() for y in (name, f"{name}_margin")
        )
        number = n_earlier + place
        colour, line = to_hex(f"C{number}"), _LINES[number % len(_LINES)]
        if summary.attrs.get("label") and summary.attrs["by"]:
            colour, line = (
                to_hex(f"C{n_earlier // summary.sizes['condition']}"),
                _LINES[place % len(_LINES)],
            )
        words = (summary.attrs.get("label"), summary.attrs["by"] and _text(condition))
        label = ", ".join(filter(None, words)) or f"result {number + 1}"
        ax.plot(places, mean, color=colour, linestyle=line, label=label, **look)  # type: ignore[arg-type]
        ax.fill_between(places, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)


def _legend(ax: Axes, summary: xr.Dataset) -> None:
    if (
        summary.attrs["by"]
        or summary.attrs.get("label")
        or len(ax.get_legend_handles_labels()[1]) > 1
    ):
        ax.legend(title=summary.attrs["by"].replace("_", " "))


def curves(summary: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = f"Means over {summary.attrs['over']}; bands are 95% confidence intervals."
    if chance := summary.attrs.get("chance"):
        note += " The dotted line is chance."
    if switches := summary.attrs.get("switches", []):
        note += " A grey line marks a switch."
    if "stopping_time" in summary:  # in the legend, as several results may share the axes
        times, label = summary["stopping_time"].dropna("subject"), summary.attrs.get("label")
        ssrt = f"SSRT {times.mean():.0f} ms (n = {times.size})" if times.size else "no SSRT"
        summary = summary.assign_attrs(label=f"{label}: {ssrt}" if label else ssrt)
    (ax,) = panels(axes, "a", 89, 62, note)
    plot_bands(ax, summary["x"], summary, "y", marker="o")
    if chance:
        ax.axhline(chance, **TRUTH)
    for trial in switches:
        ax.axvline(trial, color="0.7", linewidth=0.6)
    if summary.attrs["ylabel"].startswith(("share of", "accuracy")):
        ax.autoscale(axis="y")  # an earlier result on these axes has fixed the limits
        ax.set_ylim(*np.clip(ax.get_ylim(), -0.03, 1.03))
    ax.set(xlabel=summary.attrs["xlabel"], ylabel=textwrap.fill(summary.attrs["ylabel"], _LABEL))
    _legend(ax, summary)
    return [ax]


def sweep_map(summary: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    if not summary.attrs["by"]:
        raise InputError("A map needs two swept axes. Draw the view 'sweep'.")
    note = f"Means over {summary.attrs['over']}; a blank is a point that failed."
    (ax,) = panels(axes, "a", 89, 66, note)
    image = ax.imshow(summary["y"], origin="lower", aspect="auto", cmap="cividis")
    ax.figure.colorbar(image, ax=ax, label=summary.attrs["ylabel"])
    for axis, name in ((ax.xaxis, "x"), (ax.yaxis, "condition")):
        places = np.arange(summary.sizes[name])[:: 1 + summary.sizes[name] // 8]
        axis.set_ticks(places, list(map(_text, summary[name].to_numpy()[places])))
    ax.set(xlabel=summary.attrs["xlabel"], ylabel=summary.attrs["by"].replace("_", " "))
    return [ax]


def aligned(summary: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    names = [str(name) for name in summary.data_vars if f"{name}_margin" in summary]
    channels = {
        "": "",  # of pooled units, which have none
        "own": " of the true state's or chosen action's channel",
        "others": " of the other channels",
        "mean": " of all channels",
    }
    channel = channels.get(summary.attrs["channel"], f" of channel {summary.attrs['channel']}")
    note = f"Mean rates{channel}; bands are 95% intervals over subjects, or one subject's trials."
    all_axes = grid_of_panels(axes, len(names), note, f"time from {summary.attrs['on']} (ms)")
    for ax, name in zip(all_axes, names, strict=True):
        ax.axvline(0, color="0.7", linewidth=0.6)
        plot_bands(ax, summary["time"], summary, name)
        ax.set(title=population_name(name), ylabel=f"rate ({summary[name].attrs['units']})")
    _legend(all_axes[0], summary)
    return all_axes


def spectrum(summary: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    low, high = summary.attrs["band"]
    phase = summary.attrs["phase"]
    note = f"Welch spectra of mean rates in the {phase}; {low:g}–{high:g} Hz is shaded."
    is_crowded = summary.sizes["population"] > 4 and axes is None
    (ax,) = panels(axes, "a", *((183, 80) if is_crowded else (89, 62)), note)
    ax.axvspan(low, high, color="0.93", linewidth=0)
    shown = summary["power"].sel(frequency=slice(1e-9, max(150, 2 * high)))
    own, n_earlier = summary.attrs.get("label"), len(ax.lines) // len(shown)
    for number, power in enumerate(shown):
        # Among several results, each has a colour and each population a line.
        colour, line = (n_earlier, number) if own else (number, number // 7)
        label = ", ".join(filter(None, (own, population_name(power["population"].item()))))
        look: Look = {"color": to_hex(f"C{colour}"), "linestyle": _LINES[line % len(_LINES)]}
        ax.semilogy(power["frequency"], power.clip(1e-12), label=label, **look)
    ax.set(xlabel="frequency (Hz)", ylabel="power (rate² / Hz)")
    if is_crowded:
        ax.legend(ncols=1 + len(shown) // 16, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        ax.legend(ncols=1 + len(shown) // 8)
    return [ax]
