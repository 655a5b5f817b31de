"""The circuit diagram, drawn from the model's own list of projections."""

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from pwrl.figures.agreement import describe_phases, plot_rate
from pwrl.figures.style import TRUTH, VERMILION, GivenAxes, key, panels

# Only the places are chosen by hand.
_PLACES = {
    "sensory": (0.0, 5.0, "sensory"),
    "cortex": (1.0, 4.0, "cortex"),
    "striatum": (0.9, 2.3, "striatum"),
    "stn": (1.9, 2.3, "STN"),
    "gp": (1.9, 1.0, "GP"),
    "output": (0.55, 1.0, "output"),
    "thalamus": (0.0, 2.9, "thalamus"),
    "belief": (2.2, 3.5, "belief"),
    "likelihood": (1.3, 5.2, "likelihood"),
    "likelihood_pool": (1.9, 6.3, "pool"),
    "surprise": (2.8, 5.2, "surprise"),
    "weights": (3.3, 3.5, "weights\nQ"),
    "dopamine_burst": (2.8, 1.6, "dopamine\nburst"),
    "dopamine_dip": (3.8, 1.6, "dopamine\ndip"),
}
# The weights are no population, so the list of projections lacks them.
_PLASTICITY = (("belief", "weights"), ("weights", "surprise"))


def _plot_diagram(ax: Axes, result: xr.Dataset) -> None:
    ax.set(xlim=(-0.45, 4.3), ylim=(-0.2, 6.7))
    ax.set_axis_off()
    box = {"boxstyle": "round,pad=0.35", "facecolor": "0.94", "edgecolor": "0.4"}
    nodes = {
        name: ax.text(x, y, label, ha="center", va="center", size=6.5, bbox=box, zorder=1)
        for name, (x, y, label) in _PLACES.items()
    }
    links = list(zip(*(result[x].to_numpy() for x in ("source", "target", "sign")), strict=True))
    pairs = {(source, target) for source, target, _ in links}

    def connect(source: str, target: str, head: str, colour: str, line: str = "-") -> None:
        arrow = FancyArrowPatch(
            _PLACES[source][:2],
            _PLACES[target][:2],
            patchA=nodes[source].get_bbox_patch(),
            patchB=nodes[target].get_bbox_patch(),
            arrowstyle=head,
            connectionstyle=f"arc3,rad={0.3 * ((target, source) in pairs)}",
            mutation_scale=7,
            color=colour,
            linestyle=line,
            linewidth=0.8,
            zorder=2,
        )
        ax.add_patch(arrow)

    for source, target, sign in links:
        connect(
            source,
            target,
            *(("-|>", "black") if sign > 0 else ("-[,widthB=0.4,lengthB=0", VERMILION)),
        )
    for source, target in _PLASTICITY:
        connect(source, target, "-|>", "0.5", ":")
    for dopamine in ("dopamine_burst", "dopamine_dip"):
        connect("weights", dopamine, "<|-|>", "0.5", ":")
    entries = {"excites": {"color": "black"}, "inhibits": {"color": VERMILION}}
    key(ax, entries | {"reads or changes the weights": TRUTH}, loc="lower center", ncols=3)


def circuit_and_trial(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        "a: the reward reaches the surprise and dopamine units. b–g: one trial, from the end of "
        "the stimulus; blue and orange are the two states, and dotted lines the exact prior and "
        f"posterior. {describe_phases(result)}"
    )
    all_axes = panels(axes, "abc;ade;afg", 183, 105, note, width_ratios=(2.5, 1, 1))
    _plot_diagram(all_axes[0], result)
    names = [str(x).removesuffix("_rate") for x in result.data_vars if str(x).endswith("_rate")]
    for number, (ax, name) in enumerate(zip(all_axes[1:], names, strict=True)):
        plot_rate(ax, result.sel(time=slice(200, None)), name)
        ax.set(
            xlim=(200, 1200),
            xlabel="time (ms)" if number > 3 else "",
            ylabel="rate (a.u.)" if number % 2 == 0 else "",
        )
    all_axes[-1].hlines(result["prior"], 200, 500, zorder=3, **TRUTH)
    all_axes[-1].hlines(result["posterior"], 600, 1200, zorder=3, **TRUTH)
    return all_axes
