"""The whole card of one circuit, or of several side by side."""

import re
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pwrl.experiments.measures.finding import SECTIONS, in_words
from pwrl.experiments.measures.statistics import in_three_digits
from pwrl.figures.style import BLUE, GREEN, ORANGE, PINK, SKY, VERMILION, GivenAxes, key, panels

_REACH = 3.0  # half-widths of a row's range that the axis shows either side of its middle
_LOOKS = tuple(zip(("black", BLUE, ORANGE, PINK, SKY), "osD^v", strict=True))
_COLUMN = 42  # points for each circuit's values, which can be as long as -0.00435


def card(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    result = result if "circuit" in result.dims else result.expand_dims("circuit")
    n_rows, n_circuits = result.sizes["finding"], result.sizes["circuit"]
    note = (
        "Each row has its own scale, on which the green band is what passes. Marks are means over "
        "subjects with 95% intervals: filled if passed, and open if not; an arrow lies off the "
        "scale. A cross is the first circuit's control. F: a number was fitted to the row. B: the "
        "circuit was built to show it. P: it is a prediction. A dash for a value means that the "
        "circuit lacks what the row needs."
    )
    result = _with_sections(result)
    sections = result["section"].isel(circuit=0).to_numpy()
    rows = [(x, result.isel(finding=sections == x)) for x in SECTIONS if x in sections]
    (ax,) = panels(axes, "a", 183, 36 + (n_rows + len(rows)) * (2.4 + n_circuits), note)
    labels: list[str] = []
    for section, own in rows:
        ax.text(0, len(labels) + 0.1, section, ha="center", va="center", fontweight="bold")
        labels.append("")
        for row in (own.isel(finding=n) for n in range(own.sizes["finding"])):
            _draw_row(ax, len(labels), row)
            labels.append(f"{row['finding'].item()}  {row['basis'].item()[0].upper()}")
    entries = {}
    for n, (colour, marker) in zip(range(n_circuits), cycle(_LOOKS)):
        own = result.isel(circuit=n)
        passed = own["passed"][own["section"] == SECTIONS[0]]
        count = f"{int(passed.sum())} of {passed.size} predictions passed"
        entries[f"{own['circuit'].item()}: {count}"] = {"color": colour, "marker": marker}
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set(xlim=(-1.1 * _REACH, 1.1 * _REACH), ylim=(len(labels) - 0.5, -0.5), xticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    legend_owner = ax if axes is not None else ax.figure
    key(legend_owner, entries, loc="best" if axes is not None else "outside upper center", ncols=3)
    return [ax]


def _with_sections(result: xr.Dataset) -> xr.Dataset:
    """A card of an earlier format ran no controls."""
    if "section" in result:
        return result
    section = xr.where(
        result["scored"], xr.where(result["fitted"], SECTIONS[1], SECTIONS[0]), SECTIONS[3]
    )
    return result.assign(
        basis=xr.where(result["fitted"], "fitted", "prediction"),
        section=section.broadcast_like(result["value"]),
        control_value=np.nan * result["value"],
    )


def _draw_row(ax: Axes, place: int, row: xr.Dataset) -> None:
    low, high, values = float(row["low"]), float(row["high"]), row["value"].to_numpy()
    if np.isfinite(low + high):
        middle, scale = (low + high) / 2, (high - low) / 2 or 1
    else:
        middle = np.fmin(low, high)
        scale = np.nanmax([*abs(values - middle), 0]) / 2 or 1
    band = np.where(
        np.isnan([low, high]), [-_REACH, _REACH], (np.array([low, high]) - middle) / scale
    )
    shade = GREEN if row["scored"] else "0.4"
    ax.barh(place, np.ptp(band), 0.8, band[0], color=shade, alpha=0.2, linewidth=0)

    def beside(column: int, text: str, colour: str) -> None:
        where: dict[str, Any] = {
            "xycoords": ax.get_yaxis_transform(),
            "textcoords": "offset points",
        }
        shift, text = (4 + _COLUMN * column, 0), re.sub(r"-(?=\d)", "−", text)
        ax.annotate(text, (1, place), shift, color=colour, va="center", parse_math=False, **where)

    beside(len(values), f"{in_words(low, high)} {row['unit'].item()}", "0.35")
    control = np.clip((float(row["control_value"][0]) - middle) / scale, -_REACH, _REACH)
    ax.plot(control, place, "x", color="0.5")
    offsets = np.linspace(-0.4, 0.4, len(values) + 2)[1:-1]
    for n, (value, offset, (colour, marker)) in enumerate(zip(values, offsets, cycle(_LOOKS))):
        passed = bool(row["passed"][n])
        ink = VERMILION if row["scored"] and not passed else colour
        beside(n, in_three_digits(value) if np.isfinite(value) else "–", ink)
        if np.isfinite(x := (value - middle) / scale):
            is_off = abs(x) > _REACH
            ax.errorbar(
                np.clip(x, -_REACH, _REACH),
                place + offset,
                xerr=None if is_off else np.nan_to_num(float(row["margin"][n])) / scale,
                marker="<>"[int(x > 0)] if is_off else marker,
                color=colour,
                markerfacecolor=colour if passed else "white",
            )
