"""Circuit diagrams, drawn from a result's description."""

from collections.abc import Container

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from pwrl.circuit.description.description import Description
from pwrl.circuit.description.parts import Population
from pwrl.experiments.measures.methods import description_of
from pwrl.figures.agreement import describe_phases, plot_rate
from pwrl.figures.style import (
    GREEN,
    PINK,
    TRUTH,
    VERMILION,
    GivenAxes,
    Look,
    key,
    panels,
    population_name,
)
from pwrl.figures.wiring import REWARD, WEIGHTS, Link, box_of, find_lesions, find_links, find_places

# Each kind of link: its words in the legend, its head, and its line.
_LINKS: dict[str, tuple[str, str, Look]] = {
    "excites": ("excites", "-|>", {"color": "black"}),
    "inhibits": ("inhibits", "-[,widthB=0.45,lengthB=0", {"color": VERMILION}),
    "does both": ("excites and inhibits", "-|>", {"color": PINK}),
    "teaches": ("gates plasticity", "-|>", {"color": GREEN, "linewidth": 1.5}),
    "informs": ("read by a rule or a synapse", "->", {"color": "0.5", "linestyle": (0, (2, 1.5))}),
}
_FILLS = {
    "#DCEBF5": (
        "sensory",
        "cortex",
        "belief",
        "motor",
        "evidence",
        "likelihood",
        "surprise",
        "misfit",
    ),
    "#D5F0E4": ("dopamine", "vta"),
    "#EEE6F2": ("thalamus",),
    "#FCEBD0": (
        "striatum",
        "d2",
        "stn",
        "gp",
        "arkypallidal",
        "output",
        "striosome",
        "value",
        "direct",
        "indirect",
    ),
}
_LABELS = {WEIGHTS: "corticostriatal\nweights, Q", REWARD: "reward"}
# Where the striatum has both kinds of cell
_TEXTBOOK = {
    "striatum": "striatum\nD1",
    "d2": "striatum\nD2",
    "gp": "GPe\nprototypic",
    "arkypallidal": "GPe\narkypallidal",
    "output": "GPi",
}
_BENDS = (0, 0.15, -0.15, 0.3, -0.3, 0.45, -0.45, 0.6, -0.6)


def _label(name: str, boxes: Container[str]) -> str:
    if name == WEIGHTS and "striatum" not in boxes:
        return "plastic\nweights"
    labels = _LABELS | _TEXTBOOK if "d2" in boxes else _LABELS
    words = labels.get(name, population_name(name))
    return words.replace(" ", "\n", 1) if len(words) > 10 and "\n" not in words else words


def _route(start: np.ndarray, end: np.ndarray, bend: float) -> np.ndarray:
    """Points along matplotlib's "arc3"."""
    t, (dx, dy) = np.linspace(0, 1, 41)[:, None], end - start
    control = (start + end) / 2 + bend * np.array([dy, -dx])
    return (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end


def _bend(
    link: Link, places: dict[str, np.ndarray], drawn: list[np.ndarray], is_shared: bool
) -> float:
    """The least that takes a link round the other nuclei, and off the links already drawn."""
    others = np.array([x for name, x in places.items() if name not in (link.source, link.target)])

    def cost(bend: float) -> float:
        route = _route(places[link.source], places[link.target], bend)
        hits = (abs(route[:, None] - others.reshape(-1, 2)) < (0.8, 0.5)).all(-1).sum()
        along = sum((np.hypot(*(route[8:-8, None] - x).T).min(0) < 0.12).sum() for x in drawn)
        return 5 * hits + along + 10 * abs(bend) + 100 * (is_shared and bend <= 0)

    return min(_BENDS, key=cost)


def _plot_diagram(ax: Axes, d: Description, lesions: dict[str, str], size: float = 6.5) -> None:
    links = find_links(d)
    places = find_places(d, links)
    boxes = {}
    for name, (x, y) in places.items():
        fill = next((x for x, own in _FILLS.items() if {*name.split("_")} & {*own}), "white")
        box = {
            "boxstyle": "round,pad=0.4",
            "facecolor": fill,
            "edgecolor": "0.35",
            "linewidth": 0.6,
        }
        label = _label(name, places)
        if name in lesions:
            box |= {"edgecolor": "red", "linewidth": 1.2, "linestyle": "--"}
            label += f"\n{lesions[name]}"
        boxes[name] = ax.text(x, y, label, ha="center", va="center", size=size, bbox=box, zorder=1)

    drawn: list[np.ndarray] = []
    pairs = {(x.source, x.target) for x in links}
    loop = {box_of(x) for x in d.all(Population).values() if x.territory}
    for link in links:
        _, head, look = _LINKS[link.kind]
        start, end = places[link.source], places[link.target]
        if link.source == link.target:  # a loop over the box
            top = 0.09 + 0.11 * len(boxes[link.source].get_text().splitlines())
            start, end, bend = start + np.array([-0.2, top]), end + np.array([0.2, top]), -2.0
        else:
            bend = _bend(link, places, drawn, (link.target, link.source) in pairs)
        drawn.append(_route(start, end, bend))
        arrow = FancyArrowPatch(
            tuple(start),
            tuple(end),
            patchA=boxes[link.source].get_bbox_patch(),
            patchB=boxes[link.target].get_bbox_patch(),
            arrowstyle=head,
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=7,
            shrinkA=0,
            shrinkB=1.5,
            zorder=2,
            gid=link.name,
            **Look(linewidth=1.5 if {link.source, link.target} <= loop else 0.6) | look,
        )
        ax.add_patch(arrow)
        if link.name in lesions:
            blank = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
            x, y = drawn[-1][20]
            ax.text(x, y, lesions[link.name], color="red", size=size, ha="center", bbox=blank)

    points = np.concatenate([list(places.values()), *drawn])
    (left, bottom), (right, top) = points.min(0), points.max(0)
    ax.set(xlim=(left - 0.9, right + 0.9), ylim=(bottom - 1.2, top + 0.55), aspect="equal")
    ax.set_axis_off()
    kinds = {link.kind for link in links}
    entries = {words: look for kind, (words, _, look) in _LINKS.items() if kind in kinds}
    key(ax, entries, loc="lower center", ncols=4, borderaxespad=0)


def circuit(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    d = description_of(result)
    across, down = np.ptp(list(find_places(d, find_links(d)).values()), axis=0)
    width = 89 if across < 4 else 183
    height = min(14, width / (across + 1.8)) * (down + 2.4) + 8
    note = (
        "Arrows excite and bars inhibit. Green gates plasticity, and what is dotted is read by a "
        "rule or a synapse. Each box is a nucleus, with all of its channels."
    )
    (ax,) = panels(axes, "a", width, height, note)
    _plot_diagram(ax, d, find_lesions(result, d))
    return [ax]


def circuit_and_trial(result: xr.Dataset, axes: GivenAxes = None) -> list[Axes]:
    note = (
        "a: the ideal circuit. b–g: one trial, from the end of "
        "the stimulus; blue and orange are the two states, and dotted lines the exact prior and "
        f"posterior. {describe_phases(result)}"
    )
    all_axes = panels(axes, "abc;ade;afg", 183, 100, note, width_ratios=(4, 1, 1))
    if "description" in result.attrs:
        _plot_diagram(all_axes[0], description_of(result), {}, size=5.5)
    else:
        all_axes[0].text(0.5, 0.5, "This result does not hold its circuit.", ha="center")
        all_axes[0].set_axis_off()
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
