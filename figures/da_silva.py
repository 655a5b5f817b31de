"""The figures of Da Silva (2020), and PWRL in that world."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from pwrl.figures.maps import plot_map, plot_route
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
)

_LINES = ("-", "--", "-.", ":", (0, (4, 1, 1, 1, 1, 1)))


def _bell(x: np.ndarray, mean: float, sd: float) -> np.ndarray:
    return np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))


def normality(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"{result.attrs['draws']:,} returns in each panel, standardised. N: timesteps; γ: "
        "discount; ξ: empty steps between rewards; Ñ: effective timesteps; D: Kolmogorov distance "
        "from the normal (dashed)."
    )
    all_axes = panels(axes, "abcde;fghij", 183, 80, note)
    for ax, (row, column) in zip(all_axes, np.ndindex(2, 5), strict=True):
        own, score = result.isel(reward=row, setting=column), result["score"].to_numpy()
        ax.bar(score, own["density"], score[1] - score[0], color=f"C{row}", alpha=0.7, linewidth=0)
        ax.plot(score, _bell(score, 0, 1), **THEORY)
        facts = f"Ñ {own['effective_timesteps'].item():.1f}\nD {own['distance'].item():.3f}"
        ax.text(0.02, 0.98, facts, transform=ax.transAxes, va="top", size=6)
        ax.set_title("" if row else own["setting"].item(), size=6)
        ax.set(
            xlabel="return (sd)" if row else "",
            ylabel="" if column else f"density, {own['reward'].item()}",
        )
        ax.margins(y=0.3)
    return all_axes


def constant_alpha(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = "One series of targets (dots) with mean 5 and sd 2. Bands: one posterior sd either side."
    all_axes = means, variances, alphas = panels(axes, "abc", 183, 55, note)
    step = result["step"]
    means.plot(step, result["target"], ".", color="0.6", markersize=2)
    for number, update in enumerate(result["update"].to_numpy()):
        own = result.sel(update=update)
        look: Look = {"color": f"C{number}", "linestyle": _LINES[number]}
        means.plot(step, own["mean"], **look)
        sd = np.sqrt(own["variance"])
        means.fill_between(
            step, own["mean"] - sd, own["mean"] + sd, color=f"C{number}", alpha=0.15, linewidth=0
        )
        variances.plot(step, own["variance"], **look)
        alphas.plot(step, own["alpha"], label=update, **look)
    for ax, label in zip(all_axes, (VALUE, "posterior variance", "learning rate α"), strict=True):
        ax.set(xlabel="update", ylabel=label)
    alphas.legend()
    return all_axes


def exploration(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        "b: what each policy chooses among the distributions of a. c, d: one action leads the "
        "others, all with unit variance; the article's formula and its overlap reading both miss."
    )
    all_axes = bells, shares, four, two = panels(axes, "abcd", 183, 55, note)
    x, left = np.linspace(-4, 4, 400), np.zeros(result.sizes["policy"])
    for action in range(result.sizes["action"]):
        own = result.isel(action=action)
        bells.plot(x, _bell(x, own["mean"].item(), own["sd"].item()), linestyle=_LINES[action])
        shares.barh(result["policy"].to_numpy(), own["share"], left=left)
        left += own["share"].to_numpy()
    bells.set(xlabel=VALUE, ylabel="density")
    shares.set(xlabel="share of choices")
    for ax, title, exact, said, label in (
        (four, "four actions", "exact", "article", "article's formula"),
        (two, "two actions", "two_actions", "overlap", "overlap area"),
    ):
        ax.plot(result["lead"], result[exact], color="black", label="exact")
        ax.plot(result["lead"], result[said], "--", color="C4", label=label)
        ax.set(
            xlabel="lead (sd)", ylabel="implicit ε", title=title, ylim=(0, 1.25), yticks=[0, 0.5, 1]
        )
        ax.legend()
    return all_axes


def q_distributions(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        "The first run of Q-value sampling that ends on the best route. a: in each cell, the four "
        "actions' learned means with two sd either side, on an axis from −60 (bottom) to 60 (top) "
        "and cut at ±54; black ticks are Q*. b: the same means against Q*."
    )
    all_axes = grid, scatter = panels(axes, "ab", 183, 84, note, width_ratios=(2.4, 1))
    plot_map(grid, result, np.zeros(result.sizes["state"]), cmap="Greys", vmin=0, vmax=1)
    grid.set_xticks(np.arange(result["column"].max().item() + 2) - 0.5, minor=True)
    grid.set_yticks(np.arange(result["row"].max().item() + 2) - 0.5, minor=True)
    grid.tick_params(which="minor", length=0)
    grid.grid(which="minor", color="0.8", linewidth=0.5)
    live = result.isel(state=~result["terminal"].to_numpy())
    for action, name in enumerate(result["action_name"].to_numpy()):
        own, colour = live.isel(action=action), f"C{action}"
        x = own["column"] + 0.16 * (action - 1.2)
        low, mean, high = (
            own["row"] - (own["q"] + n * own["sd"]).clip(-54, 54) / 120 for n in (-2, 0, 2)
        )
        grid.vlines(x, low, high, color=colour, linewidth=0.7)
        grid.plot(x, mean, ".", color=colour)
        grid.plot(x, own["row"] - own["optimal_q"] / 120, "_", color="black", markersize=4)
        scatter.plot(own["optimal_q"], own["q"], color=colour, label=name, **CIRCUIT)
    scatter.axline((0, 0), slope=1, **TRUTH)
    scatter.set(xlabel="Q* (reward units)", ylabel="learned mean (reward units)", aspect="equal")
    scatter.legend(loc="upper left")
    return all_axes


def visits(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    returns = np.asarray(result.attrs["final_returns"])
    note = (
        "Q-value sampling from a variance of 2,500, "
        f"{result.attrs['episodes']:,} episodes; lines are the final greedy "
        f"routes. c: the mean return of that route in each of {len(returns)} runs; 18 is the best."
    )
    all_axes = panels(axes, "abc", 183, 52, note, width_ratios=(2, 2, 1))
    scale = LogNorm(1, result["visits"].max().item())
    for ax, run in zip(all_axes, result["run"].to_numpy(), strict=False):
        own = result.sel(run=run)
        image = plot_map(ax, result, own["visits"].clip(1), cmap="Blues", norm=scale)
        plot_route(ax, result, own["route"], color="C4")
        ax.set_title(f"{run} run")
    all_axes[1].figure.colorbar(image, ax=all_axes[1], label="visits", shrink=0.7)
    levels, counts = np.unique(returns, return_counts=True)
    all_axes[2].bar_label(all_axes[2].bar([f"{x:g}" for x in levels], counts, color="0.5"))
    all_axes[2].set(xlabel="return", ylabel="runs")
    return all_axes


def critical_state(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        "Q-value sampling from a variance of 2,500, at the critical state (*); "
        "bands are two sd either side. "
        f"{result.attrs['avoid_down']} of {result.attrs['runs']} runs end avoiding Down there. "
        "c: the second run's greedy route, and the same after one forced move down."
    )
    all_axes = panels(axes, "abc", 183, 58, note)
    for ax, run in zip(all_axes, result["run"].to_numpy(), strict=False):
        for action, name in enumerate(result["action_name"].to_numpy()):
            own = result.sel(run=run).isel(action=action)
            mean, band, colour = own["critical_q"], 2 * own["critical_sd"], f"C{action}"
            ax.semilogx(
                own["episode"], mean, color=colour, linestyle=_LINES[3 - action], label=name
            )
            ax.fill_between(
                own["episode"], mean - band, mean + band, color=colour, alpha=0.15, linewidth=0
            )
        ax.set(xlabel="episode", ylabel=VALUE, title=f"{run} run", ylim=(-50, 40))
    all_axes[0].legend(ncols=2, loc="upper center")
    grid = all_axes[2]
    plot_map(grid, result, result["symbol"] == "D", cmap="Greys", vmin=0, vmax=8)
    plot_route(grid, result, result["route"], color="C4", linewidth=2.5, label="own")
    plot_route(
        grid, result, result["forced_route"], color="black", linestyle="--", label="forced down"
    )
    grid.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
    return all_axes


def regret(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"Medians and ranges of {result.sizes['run']} runs (c: {result.attrs['cued_runs']}). The "
        "article's accounting books a cliff as −2; stars are its medians. Variances start at 50, "
        "as in its source. In c the policies act on belief-weighted values, and the ε-greedy ones "
        "learn by PWRL with variance."
    )
    all_axes = panels(axes, "abc", 183, 70, note)
    views = {
        "article's accounting": result["regret"].sel(accounting="article"),
        "correct accounting": result["regret"].sel(accounting="correct"),
        "noisy cue, ρ = 0.8": result["cued_regret"].rename(cued_episode="episode"),
    }
    for ax, (title, curves) in zip(all_axes, views.items(), strict=True):
        for number, policy in enumerate(result["policy"].to_numpy()):
            low, median, high = curves.sel(policy=policy).transpose("quantile", ...) / 1000
            ax.plot(
                curves["episode"],
                median,
                color=f"C{number}",
                linestyle=_LINES[number],
                label=policy,
            )
            ax.fill_between(
                curves["episode"], low, high, color=f"C{number}", alpha=0.1, linewidth=0
            )
        ax.set(xlabel="episode", ylabel="cumulative regret (thousands)", title=title)
    if result["episode"][-1] == 5000:
        for number, published in enumerate(result["published"].to_numpy()):
            x = 5150 + 200 * (number == 3)  # or the last two would overlap
            all_axes[0].plot(x, published / 1000, "*", color=f"C{number}", markersize=5)
    all_axes[0].set_ylim(all_axes[1].get_ylim())
    all_axes[0].legend(loc="upper left")
    return all_axes


def gridworld_values(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        f"Algorithm, {result.sizes['run']} runs (points) and their median (bar), over the last "
        f"half of {result.attrs['episodes']:,} episodes. a: against Q* on the best route's first "
        "seven moves."
    )
    all_axes = panels(axes, "ab", 183, 72, note)
    labels = {"error": "RMS value error (reward units)", "late_return": "return (reward units)"}
    places = np.arange(result.sizes["condition"])
    for ax, (name, label) in zip(all_axes, labels.items(), strict=True):
        for number, learner in enumerate(result["learner"].to_numpy()):
            runs, x, colour = (
                result[name].sel(learner=learner),
                places + 0.26 * (number - 1),
                LEARNERS[learner][1],
            )
            ax.plot(x, runs, color=colour, markersize=2, **circuit_marks(marker="os^"[number]))
            ax.hlines(runs.median("run"), x - 0.12, x + 0.12, color="black", zorder=3)
        ax.set_xticks(
            places, [x.replace(", ", "\n").replace("rho", "ρ") for x in result["condition"].values]
        )
        ax.set_ylabel(label)
    looks = zip(map(LEARNERS.__getitem__, result["learner"].values), "os^", strict=True)
    key(
        all_axes[0],
        {x[0]: CIRCUIT | {"color": x[1], "marker": m} for x, m in looks},
        loc="upper left",
    )
    return all_axes
