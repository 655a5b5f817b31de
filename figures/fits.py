"""Model comparison and recovery."""

from string import ascii_lowercase

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pwrl.experiments.running.results import fitted_names
from pwrl.figures.style import CIRCUIT, LEARNERS, TRUTH, GivenAxes, grid_of_panels, panels


def _names(result: xr.Dataset) -> list[str]:
    names = (LEARNERS.get(name, (name,))[0] for name in result["learner"].to_numpy())
    return [name.replace(" ", "\n", 1).replace("+", "\n+").replace("$", r"\$") for name in names]


def _looks(result: xr.Dataset) -> list[tuple[str, str]]:
    """A colour and a line for each learner; a variant has its rule's colour."""
    looks = []
    for number, name in enumerate(result["learner"].to_numpy()):
        _, colour, line = LEARNERS.get(name.partition("+")[0], (name, f"C{number}", "-"))
        looks.append((colour, ":" if "+" in name else line))
    return looks


def comparison(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"n = {result.sizes['subject']}; a lower BIC is better. a: grey lines are baselines that "
        "ignore reward. b: each point is a subject, against the learner that is best in a; bars "
        "are medians. c: a tie counts for no learner."
    )
    is_crowded = result.sizes["learner"] > 3
    all_axes = summed, each, wins = panels(axes, "abc", 183, 85 if is_crowded else 64, note)
    bic, places = result["bic"], np.arange(result.sizes["learner"])
    colours = [colour for colour, _ in _looks(result)]
    total = bic.sum("subject")
    summed.bar_label(summed.bar(places, total - total.min(), color=colours), fmt="%.0f", size=6)
    rivals = result["baseline_bic"].sum("subject") - total.min() if "baseline_bic" in result else []
    for rival, line in zip(rivals, (":", "--", "-."), strict=False):
        summed.axhline(
            rival, color="0.45", linestyle=line, linewidth=0.8, label=rival["baseline"].item()
        )
    if len(rivals):
        summed.margins(y=0.35)
        summed.legend(loc="upper center", ncols=2, columnspacing=0.8)
    excess = (bic - bic.sel(learner=total.idxmin())).to_numpy().T
    jitter = np.linspace(-0.25, 0.25, excess.shape[1] + 2)[1:-1]
    for place, values, colour in zip(places, excess, colours, strict=True):
        each.plot(place + jitter, values, color=colour, **CIRCUIT)
        each.hlines(np.median(values), place - 0.35, place + 0.35, color="black")
    counts = result.get("best_for", np.bincount(bic.to_numpy().argmin(-1), minlength=len(places)))
    wins.bar_label(wins.bar(places, counts, color=colours), size=6)
    labels = (
        "summed BIC above the best learner",
        "BIC above the best overall",
        "subjects fitted best",
    )
    names = [name.replace("\n", " ") if is_crowded else name for name in _names(result)]
    for ax, label in zip(all_axes, labels, strict=True):
        ax.set_xticks(places, names, rotation=90 * is_crowded)
        ax.set_ylabel(label)
    return all_axes


def predictive(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"Points: {result.sizes['subject']} subject(s), with 95% intervals. Lines: each simulated "
        "once from their fit. The better action is judged from each block's own rewards, which "
        "favours the data; confidence is split at its median."
    )
    all_axes = grid_of_panels(axes, result.sizes["confidence"], note, "trial of the block", 183, 66)
    for ax, level in zip(all_axes, result["confidence"].to_numpy()[::-1], strict=True):
        own = result.sel(confidence=level)
        ax.errorbar(
            own["position"],
            own["observed"],
            own["observed_margin"],
            fmt="o",
            color="black",
            elinewidth=0.6,
            label="data",
        )
        for curve, name, (colour, line) in zip(
            own["predicted"], _names(result), _looks(result), strict=True
        ):
            ax.plot(
                own["position"], curve, color=colour, linestyle=line, label=name.replace("\n", " ")
            )
        ax.set(title=f"{level} confidence", ylabel="share of better choices", ylim=(0.2, 1.02))
    all_axes[0].legend(loc="lower right", ncols=1 + result.sizes["learner"] // 5)
    return all_axes


def recovery(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    parameters = fitted_names(result)
    note = (
        f"Each subject (n = {result.sizes['subject']}) was simulated once from each fit, and "
        "fitted again. a: share of subjects whom each learner then fits best. Points have the "
        "colour of their learner's name."
    )
    all_axes = panels(axes, ascii_lowercase[: 1 + len(parameters)], 183, 70, note)
    matrix, share = all_axes[0], result["model_recovery"].to_numpy()
    matrix.imshow(share, cmap="Greys", vmin=0, vmax=2, aspect="auto")
    for (row, column), value in np.ndenumerate(share):
        matrix.text(column, row, f"{value:.0%}", ha="center", va="center")
    matrix.set_xticks(range(len(share)), _names(result), rotation=90)
    matrix.set_yticks(range(len(share)), _names(result))
    matrix.set(xlabel="best fit", ylabel="simulated from")
    for label, rule, (colour, _) in zip(
        matrix.get_yticklabels(), result["learner"].to_numpy(), _looks(result), strict=True
    ):
        label.set(color=colour, fontweight="bold")
        own = result.sel(learner=rule, generator=rule)
        for ax, name in zip(all_axes[1:], parameters, strict=True):
            ax.plot(own[name], own[f"recovered_{name}"], color=label.get_color(), **CIRCUIT)
    for ax, name in zip(all_axes[1:], parameters, strict=True):
        ax.axline((0, 0), slope=1, **TRUTH)
        ax.set(xlabel=f"{name}, simulated", ylabel=f"{name}, recovered")
    return all_axes
