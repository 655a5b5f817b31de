"""The figures of Larsen et al. (2010), with theory, algorithm and circuit together."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pwrl.figures.style import (
    CIRCUIT,
    LEARNERS,
    THEORY,
    TRUTH,
    VALUE,
    GivenAxes,
    Look,
    circuit_marks,
    key,
    panels,
    true_means,
)

_RHO = "confidence ρ"
_DOT: Look = {"linestyle": "none", "marker": ".", "markersize": 2.5}


def final_estimates(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    name, colour, _ = LEARNERS[result.attrs["rule"]]
    models = result["reward_model"].to_numpy()
    note = "One run of 2,000 trials at each ρ. Circles: better state; squares: worse."
    all_axes = panels(axes, "ab"[: len(models)], (89, 183)[len(models) - 1], 72, note)
    for ax, model in zip(all_axes, models, strict=True):
        own = result.sel(reward_model=model)
        true_means(ax, own["true_mean"][0])
        ax.plot(own["rho"], own["theory"], **THEORY)
        for state, marker in enumerate("os"):
            circuit, algorithm = own["final_q"].sel(state=state).transpose("engine", ...)
            ax.plot(own["rho"], algorithm, color="black", **_DOT)
            ax.plot(own["rho"], circuit, color=colour, markersize=4, **circuit_marks(marker=marker))
        ax.set(
            xlabel=_RHO, ylabel=f"final {VALUE}", title=f"{name}, {model.replace('b', 'B')} rewards"
        )
        ax.margins(y=0.15)
    entries = {
        "true mean": TRUTH,
        "theory": THEORY,
        "algorithm": _DOT,
        "circuit": CIRCUIT | {"color": colour},
    }
    key(all_axes[0], entries, loc="upper center", ncols=4, columnspacing=1)
    return all_axes


def switching_runs(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        "One run at ρ = 0.8; the means switch after trial 500. Coloured: the state that starts "
        "worse and ends better; grey: the other. Theory is the path of the expected update."
    )
    all_axes = panels(axes, "ab;cd", 183, 110, note)
    for ax, panel in zip(all_axes, result["panel"].to_numpy(), strict=True):
        own, (rule, model) = result.sel(panel=panel), panel.split(", ")
        name, colour, _ = LEARNERS[rule]
        for state, shade in enumerate((colour, "0.55")):
            circuit, algorithm = own["q"].sel(state=state)
            ax.plot(own["trial"], algorithm, color=shade, linewidth=0.7)
            ax.plot(own["trial"][::40], circuit[::40], color=shade, **CIRCUIT)
        ax.plot(own["trial"], own["true_mean"], **TRUTH)
        ax.plot(own["trial"], own["theory"], **THEORY)
        ax.set(xlabel="trial", ylabel=VALUE, title=f"{name}, {model.replace('b', 'B')} rewards")
        ax.margins(y=0.15)
    entries = {"true mean": TRUTH, "theory": THEORY, "algorithm": {}, "circuit": CIRCUIT}
    key(all_axes[0], entries, loc="upper center", ncols=4)
    return all_axes


def _plot_share(ax: Axes, own: xr.Dataset, learner: str, label: str) -> None:
    _, colour, line = LEARNERS[learner]
    ax.plot(own["rho"], 100 * own["correct"], color=colour, linestyle=line, label=label)
    low, high = 100 * own["correct_low"], 100 * own["correct_high"]
    ax.fill_between(own["rho"], low, high, color=colour, alpha=0.15, linewidth=0)
    ax.set(xlabel=_RHO, ylabel="runs that end correct (%)", ylim=(-4, 104))


def share_correct(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"{result.attrs['runs']} runs of 2,000 trials at each ρ; bands are 95% Wilson intervals. "
        "Theory is the path of the expected update, which has no noise: it ends correct or not."
    )
    all_axes = panels(axes, "ab;cd", 183, 105, note)
    conditions = [(s, x) for s in result["switch"].values for x in result["learner"].values]
    for ax, (switch, learner) in zip(all_axes, conditions, strict=True):
        own = result.sel(switch=switch, learner=learner)
        _plot_share(ax, own.sel(engine="algorithm"), learner, "algorithm")
        circuit = 100 * own["correct"].sel(engine="circuit")
        ax.plot(
            own["rho"],
            circuit,
            color=LEARNERS[learner][1],
            label="circuit",
            markersize=4,
            **CIRCUIT,
        )
        # At rho 0.5 the expected update is symmetric, and rounding would pick the outcome.
        theory = own["theory"].sel(rho=slice(0.501, 1))
        ax.step(theory["rho"], 100 * theory, where="mid", label="theory", **THEORY)
        ax.set_title(f"{LEARNERS[learner][0]}, {switch}")
    all_axes[0].legend(loc="lower right")
    return all_axes


def switch_detection(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"Algorithm only: {result.attrs['runs']:,} runs of 2,000 trials at each ρ; bands are 95% "
        "Wilson intervals."
    )
    all_axes = panels(axes, "ab", 183, 68, note)
    for ax, switch in zip(all_axes, result["switch"].to_numpy(), strict=True):
        for learner in result["learner"].to_numpy():
            _plot_share(
                ax, result.sel(switch=switch, learner=learner), learner, LEARNERS[learner][0]
            )
        ax.set_title(switch)
    all_axes[0].legend(loc="lower right")
    return all_axes


def online_em(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        "Bernoulli rewards with means 0.9 and 0.1, ρ = 0.95, α = 0.2, from the true means. "
        "a: both states in the first "
        f"run; the shaded values are no probabilities. b: {result.attrs['runs']:,} runs."
    )
    all_axes = run, share = panels(axes, "ab", 183, 60, note, width_ratios=(2, 1))
    for learner in result["learner"].to_numpy():
        (name, colour, line), own = LEARNERS[learner], result.sel(learner=learner)
        run.plot(own["trial"], own["first_run"], color=colour, linestyle=line, linewidth=0.7)
        share.plot(own["trial"], 100 * own["left"], color=colour, linestyle=line, label=name)
    low, high = min(run.get_ylim()[0], -0.1), max(run.get_ylim()[1], 1.1)
    for edges in ((low, 0), (1, high)):
        run.axhspan(*edges, color="0.9", linewidth=0)
    run.set(xlabel="trial", ylabel="estimated probability of reward", ylim=(low, high))
    share.set(xlabel="trial", ylabel="runs that have left [0, 1] (%)")
    share.legend()
    return all_axes


def landscape(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = "Normal rewards with means 2 and 6 and unit variance. b follows the dotted line of a."
    all_axes = surface, line = panels(axes, "ab", 183, 75, note)
    levels = [0, 0.1, 0.25, 0.5, 1, 1.5, 1.75, 2, 3, 5, 8, 12]
    height = result["surface"].T.clip(0)
    filled = surface.contourf(
        result["q0"], result["q1"], height, levels, cmap="cividis", norm="symlog", extend="max"
    )
    surface.figure.colorbar(
        filled, ax=surface, label="expected KL divergence (nats)", ticks=levels, format="%g"
    )
    surface.plot([0, 8], [8, 0], ":", color="white", linewidth=0.8)
    for point, label in (((2, 6), "true"), ((6, 2), "swapped")):
        surface.plot(*point, "+", color="white", markersize=5)
        surface.annotate(label, point, (4, 3), textcoords="offset points", color="white")
    surface.set(xlabel="Q(0)", ylabel="Q(1)", title="ρ = 0.9", aspect="equal")
    for rho, shade in zip(
        result["rho"].values, np.linspace(0.75, 0, result.sizes["rho"]), strict=True
    ):
        line.plot(
            result["along"], result["line"].sel(rho=rho), color=str(shade), label=f"ρ = {rho:g}"
        )
    line.set(xlabel="Q(0), with Q(1) = 8 − Q(0)", ylabel="expected KL divergence (nats)")
    line.legend()
    return all_axes
