"""Model comparison and recovery."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pwrl.figures.style import CIRCUIT, LEARNERS, TRUTH, GivenAxes, panels


def _names(result: xr.Dataset) -> list[str]:
    return [LEARNERS[rule][0].replace(" ", "\n", 1) for rule in result["learner"].to_numpy()]


def comparison(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"n = {result.sizes['subject']}; a lower BIC is better. b: each point is a subject, "
        "against the learner that is best in a; bars are medians."
    )
    all_axes = summed, each, wins = panels(axes, "abc", 183, 60, note)
    bic, places = result["bic"], np.arange(result.sizes["learner"])
    colours = [LEARNERS[rule][1] for rule in result["learner"].to_numpy()]
    total = bic.sum("subject")
    summed.bar_label(summed.bar(places, total - total.min(), color=colours), fmt="%.0f")
    excess = (bic - bic.sel(learner=total.idxmin())).to_numpy().T
    jitter = np.linspace(-0.25, 0.25, excess.shape[1] + 2)[1:-1]
    for place, values, colour in zip(places, excess, colours, strict=True):
        each.plot(place + jitter, values, color=colour, **CIRCUIT)
        each.hlines(np.median(values), place - 0.35, place + 0.35, color="black")
    counts = np.bincount(bic.to_numpy().argmin(-1), minlength=len(places))
    wins.bar_label(wins.bar(places, counts, color=colours))
    labels = ("summed BIC above the best", "BIC above the best overall", "subjects fitted best")
    for ax, label in zip(all_axes, labels, strict=True):
        ax.set_xticks(places, _names(result))
        ax.set_ylabel(label)
    return all_axes


def recovery(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    parameters = [x for x in ("alpha", "alpha_unrewarded", "beta") if x in result]
    note = (
        f"Each subject (n = {result.sizes['subject']}) was simulated once from each fit, and "
        "fitted again. a: share of subjects whom each learner then fits best. Points have the "
        "colour of their learner's name."
    )
    all_axes = panels(axes, "abcd"[: 1 + len(parameters)], 183, 70, note)
    matrix, share = all_axes[0], result["model_recovery"].to_numpy()
    matrix.imshow(share, cmap="Greys", vmin=0, vmax=2, aspect="auto")
    for (row, column), value in np.ndenumerate(share):
        matrix.text(column, row, f"{value:.0%}", ha="center", va="center")
    matrix.set_xticks(range(len(share)), _names(result), rotation=90)
    matrix.set_yticks(range(len(share)), _names(result))
    matrix.set(xlabel="best fit", ylabel="simulated from")
    for label, rule in zip(matrix.get_yticklabels(), result["learner"].to_numpy(), strict=True):
        label.set(color=LEARNERS[rule][1], fontweight="bold")
        own = result.sel(learner=rule, generator=rule)
        for ax, name in zip(all_axes[1:], parameters, strict=True):
            ax.plot(own[name], own[f"recovered_{name}"], color=label.get_color(), **CIRCUIT)
    for ax, name in zip(all_axes[1:], parameters, strict=True):
        ax.axline((0, 0), slope=1, **TRUTH)
        ax.set(xlabel=f"{name}, simulated", ylabel=f"{name}, recovered")
    return all_axes
