"""Dopamine through the whole trial."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pwrl.experiments.running.timeline import usual_phases
from pwrl.figures.style import (
    BLUE,
    GREEN,
    LEARNERS,
    ORANGE,
    TRUTH,
    VERMILION,
    GivenAxes,
    Look,
    key,
    panels,
)

_RESPONSE = "VTA response (Hz)"
_MICE: Look = {"marker": "s", "linestyle": "none"}
_CIRCUIT: Look = {"marker": "o", "markerfacecolor": "none"}


def _band(
    ax: Axes, x: xr.DataArray, summary: xr.Dataset, name: str, colour: str, **look: object
) -> None:
    mean, margin = summary[name], summary[f"{name}_margin"]
    ax.plot(x, mean, color=colour, **Look(look))
    ax.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)


def cue_transfer(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"A cue predicts a reward 9 times in 10; {result.attrs['runs']} subjects, with 95% "
        "intervals. A response is the mean over 200 ms less that at rest. b: rewarded trials of "
        "that cue."
    )
    all_axes = rates, course = panels(axes, "ab", 183, 70, note)
    phases = usual_phases(result)
    for rate, colour, line in zip(
        result["rate"].transpose("kind", ...),
        ("0.4", BLUE, VERMILION),
        ("--", "-", "-."),
        strict=True,
    ):
        rates.plot(result["time"], rate, line, color=colour, label=rate["kind"].item())
    for phase, word in (("stimulus", "cue"), ("reward", "outcome")):
        rates.axvline(phases[phase][0], **TRUTH)
        rates.text(
            phases[phase][0],
            1,
            word,
            ha="center",
            va="bottom",
            transform=rates.get_xaxis_transform(),
        )
    rates.set(xlabel="time (ms)", ylabel="VTA rate (Hz)", xlim=(100, 1450))
    rates.legend(loc="upper right")
    for event, colour, line in (("cue", GREEN, "-"), ("outcome", ORANGE, "--")):
        _band(
            course,
            result["trial"],
            result.sel(event=event),
            "course",
            colour,
            linestyle=line,
            label=f"to the {event}",
        )
    course.set(xlabel="trial", ylabel=_RESPONSE)
    course.legend(loc="center right")
    return all_axes


def _beside_mice(ax: Axes, event: str, mice: Any, circuit: Any, colour: str, **look: Any) -> None:
    ax.plot(mice["contrast"], mice, color=colour, **_MICE)
    ax.plot(mice["contrast"], circuit, **Look(_CIRCUIT, color=colour) | look)
    ax.set(xlabel="contrast", ylabel="dopamine (z-score)", title=f"at the {event}")


def confidence(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"Data: Lak et al. (2020). Circuit: {result.attrs['trials']:,} trials. Fitted: the "
        "percept's noise, to the mice's accuracy; one gain; and one level in each panel. The "
        "circuit's cue response rises less than the mice's, and on error trials not at all. At "
        "full contrast it makes too few errors for a mean, where the mice still lapse."
    )
    all_axes = panels(axes, "ab", 183, 66, note)
    colours = {"correct": GREEN, "error": VERMILION}
    for ax, event in zip(all_axes, result["event"].to_numpy(), strict=True):
        for outcome, colour in colours.items():
            own = result.sel(event=event, outcome=outcome)
            _beside_mice(ax, event, own["mice"], own["circuit"], colour)
    entries = {"mice": _MICE, "circuit": _CIRCUIT} | {x: {"color": y} for x, y in colours.items()}
    key(all_axes[0], entries, loc="lower right", ncols=2)
    return all_axes


def confidence_dopamine(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"Data: Lak et al. (2020), rewarded trials. Circuit: {result.attrs['trials']:,} rewarded "
        "trials, on one gain fitted in a; each curve is moved to the data's mean. The dopamine "
        "units are silent at the stimulus, so a shows the chosen action's belief-weighted value."
    )
    all_axes = cue, outcome = panels(axes, "ab", 183, 66, note, sharey=True)
    _beside_mice(cue, "cue", result["mice_at_stimulus"], result["at_stimulus"], "black")
    entries = {}
    for pool, colour in (("prior", BLUE), ("posterior", VERMILION)):
        mice, own = result["mice_at_reward"], result[f"by_{pool}"]
        _beside_mice(outcome, "outcome", mice, own, "black", color=colour)
        miss = np.sqrt(((own - mice) ** 2).mean().item())
        entries[f"errors pooled by {pool} (RMS miss {miss:.2f})"] = _CIRCUIT | {"color": colour}
    key(cue, {"mice": _MICE, "circuit": _CIRCUIT}, loc="upper left")
    key(outcome, entries)
    return all_axes


def hidden_blocks(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"{result.attrs['runs']} subjects, with 95% intervals. Blocks of five uncued rewards are "
        "mostly of size 1 or 10. Babayan et al. (2018, figure 4) found a steady rise on a block's "
        "first trial and a zigzag on its second; no amplitudes are at hand."
    )
    (ax,) = panels(axes, "a", 89, 74, note)
    ax.axhline(0, **TRUTH)
    for place, colour, line in ((1, "0.3", "--"), (2, BLUE, "-")):
        _band(
            ax,
            result["size"],
            result.sel(place=place),
            "response",
            colour,
            linestyle=line,
            marker="o",
            label=f"trial {place}",
        )
    ax.set(xlabel="size of the reward", ylabel=_RESPONSE, xticks=result["size"])
    ax.legend(loc="upper left")
    return [ax]


def rival(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    facts = result.attrs
    note = (
        "An experiment that tells the rules apart. Odour A has paid 8 and odour B 2. Then 60 "
        "mixtures pay another amount. a: by the algorithm, how much more belief TD then values B "
        f"than PWRL does. b–d: the circuit, {facts['runs']} subjects with 95% intervals, at the "
        f"cross: a reward of {facts['best_reward']:g} after a mixture that is A with the chance "
        f"{facts['best_mixture']:g}. c, d: pure B is then shown alone, or offered beside a sure 5; "
        "dashes are the algorithm's shares."
    )
    all_axes = gap, values, cue, choice = panels(
        axes, "abcd", 183, 68, note, width_ratios=(1.5, 1.5, 1, 1)
    )
    limit = float(abs(result["gap"]).max())
    shown = result["gap"].transpose("mixed_reward", "mixture")
    mesh = gap.pcolormesh(
        shown["mixture"], shown["mixed_reward"], shown, cmap="RdBu_r", vmin=-limit, vmax=limit
    )
    gap.figure.colorbar(mesh, ax=gap, label="difference in Q(B)")
    gap.plot(facts["best_mixture"], facts["best_reward"], "x", color="white")
    gap.set(xlabel="chance that a mixture is A", ylabel="its reward", xticks=shown["mixture"])
    names, colours, lines = zip(*(LEARNERS[x] for x in result["rule"].to_numpy()), strict=True)
    for course, name, colour, line in zip(result["course"], names, colours, lines, strict=True):
        values.plot(
            result["trial"],
            course.transpose("trial", "state"),
            line,
            color=colour,
            label=[name, "_"],
        )
    for odour, first in zip("AB", result["course"].isel(rule=0, trial=0), strict=True):
        values.annotate(odour, (-2, float(first)), ha="right", va="center")
    values.set(xlabel="trial with a mixture", ylabel="value Q (reward units)", xlim=(-9, 61))
    values.margins(y=0.25)
    values.legend(loc="upper left")
    for ax, name, label in (
        (cue, "cue", "VTA response to B (Hz)"),
        (choice, "takes_b", "share of choices of B"),
    ):
        ax.bar(names, result[name], yerr=result[f"{name}_margin"], color=colours)
        ax.set_ylabel(label)
    choice.hlines(
        result["predicted"], np.arange(2) - 0.4, np.arange(2) + 0.4, color="black", linestyle="--"
    )
    return all_axes
