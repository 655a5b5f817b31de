"""The circuit under interventions, and deciding in real time."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from pwrl.figures.style import (
    CIRCUIT,
    SKY,
    THEORY,
    TRUTH,
    VALUE,
    GivenAxes,
    Look,
    circuit_marks,
    key,
    panels,
    population_name,
    true_means,
)

_ERROR = "mean posterior error"
_JOINED = circuit_marks(linestyle="-")


def _runs(result: xr.Dataset) -> str:
    return f"{result.attrs['runs']} runs of {result.attrs['trials']:,} bandit trials at ρ = 0.8"


def _plot_errors(ax: Axes, error: xr.DataArray, in_range: xr.DataArray, **look: Any) -> None:
    """A curve of errors, with a cross where over half of the trials are out of range."""
    x, look = error[error.dims[0]], _JOINED | {"color": "black"} | look
    ax.semilogy(x, error, **look)
    ax.semilogy(x[in_range < 0.5], error[in_range < 0.5], "x", color=look["color"], markersize=5)


def lesions(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"{_runs(result)}. Top: difference from the intact algorithm. Bottom: both states' values "
        "over the last half (median run); dotted lines are the true means, and in l dashed ones "
        "the confidence-weighted fixed points. Crosses: over half the trials are out of range."
    )
    all_axes = panels(axes, "abcdef;ghijkl", 183, 85, note, sharex=True)
    for number, nucleus in enumerate(result["nucleus"].to_numpy()):
        own, top, bottom = result.sel(nucleus=nucleus), all_axes[number], all_axes[number + 6]
        _plot_errors(top, own["posterior_error"], own["in_range"])
        top.set(title=population_name(nucleus), ylim=(3e-7, 2))
        bottom.semilogx(own["loss"], own["late_q"], **_JOINED)
        true_means(bottom, result["true_mean"])
        bottom.set(xlabel="share lost", ylim=(1.5, 6.5), xticks=[1e-4, 1e-2, 1])
        for ax, label in ((top, _ERROR), (bottom, VALUE)):
            ax.set_ylabel("" if number else label)
            ax.tick_params(labelleft=not number)
    bottom.hlines(result["confidence_weighted"], 1e-4, 1, color=SKY, linestyle="--")
    return all_axes


def dopamine(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"Medians of {_runs(result)}, both states; dotted lines are the true means. b, c: values "
        "over the last half; in b the gains of burst and dip sum to 2."
    )
    all_axes = scaled, tilted, shifted, shared = panels(axes, "ab;cd", 183, 105, note)
    for ax, curves, axis in (
        (scaled, result["scaled"], "gain"),
        (shared, result["error_curve"], "error"),
    ):
        for number, label in enumerate(result[axis].to_numpy()):
            look: Look = {
                "color": ("black", "C2", "C3", "C4")[number],
                "linestyle": ("-", "--")[number % 2],
            }
            ax.plot(result["trial"], curves[number], **look)[0].set_label(label)
        ax.set(xlabel="trial")
    scaled.set_ylim(1.5, 7.5)
    scaled.legend(title="gain", loc="upper center", ncols=4, borderaxespad=0)
    late = result["error_late_q"].to_numpy()
    labels = [
        f"{x}: settles at {a:.2f} and {b:.2f}"
        for x, (a, b) in zip(result["error"].values, late, strict=True)
    ]
    shared.legend(shared.get_legend_handles_labels()[0], labels, loc="center right")
    tilted.plot(result["burst_share"], result["asymmetric"], **_JOINED)
    tilted.set(xlabel="share of the gain that bursts have")
    shifted.plot(result["offset"], result["shifted"], **_JOINED)
    shifted.set(xlabel="tonic offset (reward units)")
    for ax, title in zip(
        all_axes, ("scaled", "asymmetric", "offset", "one error or two"), strict=True
    ):
        true_means(ax, result["true_mean"])
        ax.set(ylabel=VALUE, title=title)
    return all_axes


def beta(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    onset, frequency = result.attrs["theory_onset"], result.attrs["theory_frequency"]
    note = (
        "a, b: the isolated STN-GPe loop, with linear theory dashed. b–d: a round trip of 12 ms, "
        f"where the onset is S = {result['onset'][0].item():.2f} at "
        f"{result['onset_frequency'][0].item():.1f} Hz (theory: {onset:.2f}, {frequency:.1f} Hz). "
        f"c, d: the whole circuit, {_runs(result)}, at the default pace (1.2 s a trial) and a slow "
        "one (5.3 s); dotted lines are the true means, and crosses mark over half the trials out "
        "of range."
    )
    all_axes = plane, spectra, errors, values = panels(axes, "ab;cd", 183, 115, note)
    amplitude = result["amplitude"].T.clip(0.01)
    mesh = plane.pcolormesh(
        result["round_trip"], result["drive"], amplitude, cmap="Oranges", norm=LogNorm(0.01)
    )
    plane.figure.colorbar(mesh, ax=plane, label="STN peak to peak (a.u.)", extend="min")
    plane.set(xlabel="STN-GPe round trip (ms)", ylabel="drive S (a.u.)", ylim=plane.get_ylim())
    plane.plot(result["theory_trip"], result["theory"], **THEORY)
    for power in result["power"]:
        spectra.semilogy(
            result["frequency"], power, label=f"S = {power['spectrum_drive'].item():g}"
        )
    spectra.axvline(frequency, **THEORY)
    spectra.set(xlabel="frequency (Hz)", ylabel="STN power (a.u.)", ylim=(1e-12, 1e3))
    spectra.legend(ncols=3, loc="upper right", columnspacing=0.8, handlelength=1)
    for pace, look in (("slow", _JOINED), ("default", circuit_marks(linestyle="--", marker="s"))):
        own, drive = result.sel(pace=pace), result["learning_drive"]
        _plot_errors(errors, own["posterior_error"], own["in_range"], label=pace, **look)
        for state in range(2):
            values.plot(drive, own["late_q"][:, state], color=f"C{state}", **look)
    errors.legend(title="pace", loc="lower right")
    true_means(values, result["true_mean"])
    for ax, label in ((errors, _ERROR), (values, VALUE)):
        ax.axvline(onset, **THEORY)
        ax.set(xlabel="drive S (a.u.)", ylabel=label)
    return all_axes


def noise(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"{_runs(result)}; all else at its default. Crosses: the range check flags over half the "
        "trials."
    )
    all_axes = panels(axes, "abcd", 183, 58, note, sharey=True)
    labels = {
        "noise": "rate noise in the loop (sd, a.u.)",
        "mismatch": "share of a weight missing",
        "settling": "settling time (ms)",
        "step": "time step (ms)",
    }
    for ax, (name, label) in zip(all_axes, labels.items(), strict=True):
        own = result[[f"{name}_error", f"{name}_in_range"]]
        for number in range(own.sizes.get("projection", 1)):
            curves = own.isel(projection=number, missing_dims="ignore").values()
            _plot_errors(ax, *curves, color=("black", "C2")[number])
        ax.set(xlabel=label, xscale="linear" if name == "settling" else "log", ylim=(1e-10, 3))
    all_axes[0].set_ylabel(_ERROR)
    names = [x.replace("->", " → ").replace("stn", "STN") for x in result["projection"].values]
    key(
        all_axes[1],
        {x: {"color": c} for x, c in zip(names, ("black", "C2"), strict=True)},
        loc="lower right",
    )
    return all_axes


def evidence(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"{result.attrs['trials']:,} trials at each point of b–d, and in all of a. a: 500 ms of "
        "evidence; bars are 95% intervals. b–d: sampling stops at a threshold; the reference is "
        "the sequential probability ratio test on the same samples."
    )
    all_axes = calibration, accuracy, time, differ = panels(axes, "abcd", 183, 55, note)
    margin = 1.96 * np.sqrt(result["correct"] * (1 - result["correct"]) / result["count"])
    calibration.plot([0.5, 1], [0.5, 1], **TRUTH)
    calibration.errorbar(
        result["confidence"], result["correct"], margin, color="C0", elinewidth=0.6, **CIRCUIT
    )
    calibration.set(xlabel="confidence", ylabel="accuracy")
    for ax, name, label in (
        (accuracy, "accuracy", "accuracy"),
        (time, "time", "mean decision time (ms)"),
    ):
        ax.plot(
            result["threshold"],
            result[name].sel(engine="algorithm"),
            color="black",
            label="reference",
        )
        ax.plot(
            result["threshold"],
            result[name].sel(engine="circuit"),
            color="C0",
            label="circuit",
            **CIRCUIT,
        )
        ax.set(xlabel="threshold", ylabel=label)
    accuracy.legend()
    differ.plot(result["threshold"], 100 * result["differ"], color="C0", **_JOINED)
    differ.set(xlabel="threshold", ylabel="decisions that differ (%)", ylim=(-0.05, 1))
    return all_axes


def reaction_times(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    fit = result.attrs
    note = (
        "Data: Roitman and Shadlen (2002). Three parameters are fitted: sensitivity "
        f"{fit['sensitivity']:.1f}, threshold {fit['threshold']:.3f}, non-decision time "
        f"{fit['non_decision_time']:.0f} ms. Each curve is {fit['trials']:,} trials that the fit "
        f"did not see; the weakened STN keeps {fit['stn_factor']:.0%} of its rate, which puts its "
        "trials out of range and lowers the threshold."
    )
    all_axes = panels(axes, "ab", 183, 68, note)
    coherence = 100 * result["coherence"].to_numpy()
    for ax, name, label in zip(
        all_axes, ("accuracy", "time"), ("accuracy", "mean reaction time (ms)"), strict=True
    ):
        monkeys, intact, weakened = result[name]
        ax.plot(coherence, monkeys, "s", color="black", label="monkeys", zorder=3)
        ax.plot(coherence, intact, color="C0", label="circuit", **_JOINED)
        ax.plot(
            coherence, weakened, color="C1", label="weakened STN", **circuit_marks(linestyle="--")
        )
        ax.set_xscale("symlog", linthresh=3.2, linscale=0.3)
        ax.set_xticks(coherence, [f"{x:g}" for x in coherence])
        ax.set(xlabel="coherence (%)", ylabel=label, xlim=(-0.6, 1.2 * coherence[-1]))
        ax.minorticks_off()
    all_axes[0].legend()
    return all_axes
