"""Circuit diagrams, drawn from the projections that a result's description lists."""

import ast
import json
from itertools import permutations

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from scipy.optimize import minimize
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import pdist, squareform

from pwrl.circuit.description.expressions import parse
from pwrl.figures.agreement import describe_phases, plot_rate
from pwrl.figures.style import TRUTH, VERMILION, GivenAxes, key, panels, population_name

Link = tuple[str, str, int]  # source, target, and 1 to excite, -1 to inhibit or 0 for plasticity
Places = dict[str, tuple[float, float, str]]

# For figure 6 of Larsen et al., the places are chosen by hand.
_PLACES: Places = {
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
_PLASTICITY = [("belief", "weights", 0), ("weights", "surprise", 0)] + [
    (*ends, 0)
    for half in ("burst", "dip")
    for ends in permutations(("weights", f"dopamine_{half}"))
]
_ARROWS = {
    1: ("-|>", "black", "-"),
    -1: ("-[,widthB=0.4,lengthB=0", VERMILION, "-"),
    0: ("-|>", "0.5", ":"),
}


def _plot_diagram(ax: Axes, places: Places, links: list[Link]) -> None:
    ax.set_axis_off()
    ax.update_datalim([place[:2] for place in places.values()])
    ax.margins(0.12)
    ax.autoscale_view()  # before the layout measures the labels
    box = {"boxstyle": "round,pad=0.35", "facecolor": "0.94", "edgecolor": "0.4"}
    nodes = {
        name: ax.text(x, y, label, ha="center", va="center", size=6, bbox=box, zorder=1)
        for name, (x, y, label) in places.items()
    }
    pairs = {link[:2] for link in links}
    for source, target, sign in links:
        head, colour, line = _ARROWS[sign]
        arrow = FancyArrowPatch(
            places[source][:2],
            places[target][:2],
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
    entries = {"excites": {"color": "black"}, "inhibits": {"color": VERMILION}}
    entries |= {"reads or changes the weights": TRUTH} if any(not x[2] for x in links) else {}
    key(ax, entries, loc="lower center", ncols=3)


def _spread_out(names: list[str], links: list[Link]) -> Places:
    """Places whose distances are as near as may be to the number of links between them."""
    linked = np.zeros((len(names), len(names)))
    for source, target, _ in links:
        linked[names.index(source), names.index(target)] = 1
    wanted = squareform(np.minimum(shortest_path(linked, directed=False), 4))
    angles = np.linspace(0, 2 * np.pi, len(names), endpoint=False)
    ring = 2 * np.stack([np.cos(angles), np.sin(angles)], -1)
    best = minimize(lambda x: ((pdist(x.reshape(-1, 2)) / wanted - 1) ** 2).sum(), ring.ravel()).x
    labels = (population_name(name).replace(" ", "\n") for name in names)
    return {
        name: (x, y, label)
        for name, (x, y), label in zip(names, best.reshape(-1, 2), labels, strict=True)
    }


def _written_sign(expression: object) -> int:
    return -1 if str(expression).lstrip().startswith("-") else 1


def _port_sign(node: ast.AST, port: str) -> int:
    """The sign with which a port is first written in a drive, or 0 if it is not there."""
    if isinstance(node, ast.Name):
        return int(node.id == port)
    if isinstance(node, ast.UnaryOp):
        return -_port_sign(node.operand, port)
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add):
        left, right = _port_sign(node.left, port), _port_sign(node.right, port)
        if isinstance(node.op, ast.Sub):
            return left or -right
        right *= -1 if isinstance(node.op, ast.Div) else 1
        factor = node.right if left else node.left
        return (left or right) * _written_sign(ast.unparse(factor))
    return next(filter(None, (_port_sign(x, port) for x in ast.iter_child_nodes(node))), 0)


def _links(parts: list[dict]) -> list[Link]:
    """A projection inhibits by a negative weight, or if its target's drive subtracts it."""
    drives = {x["name"]: parse(str(x["drive"])) for x in parts if x["kind"] == "population"}
    links = []
    for x in parts:
        if x["kind"] == "projection" and x["target"] in drives.keys() - {x["source"]}:
            sign = _port_sign(drives[x["target"]], x["port"]) or 1
            links.append((x["source"], x["target"], sign * _written_sign(x["weight"])))
    return links


def circuit(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    parts = json.loads(result.attrs["description"])["parts"]
    names, links = [x["name"] for x in parts if x["kind"] == "population"], _links(parts)
    note = (
        "Populations and projections, from the result's description. What passes through "
        "plastic weights or a rule, as values and dopamine do, is not drawn."
    )
    (ax,) = panels(axes, "a", 183, 130, note)
    _plot_diagram(ax, _spread_out(names, links), links)
    return [ax]


def circuit_and_trial(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        "a: the reward reaches the surprise and dopamine units. b–g: one trial, from the end of "
        "the stimulus; blue and orange are the two states, and dotted lines the exact prior and "
        f"posterior. {describe_phases(result)}"
    )
    all_axes = panels(axes, "abc;ade;afg", 183, 105, note, width_ratios=(2.5, 1, 1))
    links = list(zip(*(result[x].to_numpy() for x in ("source", "target", "sign")), strict=True))
    others = sorted({name for link in links for name in link[:2]} - _PLACES.keys())
    places = _PLACES | {name: (n, 7.2, name) for n, name in enumerate(others)}
    _plot_diagram(all_axes[0], places, links + _PLASTICITY)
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
