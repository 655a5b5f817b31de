"""What a circuit's diagram shows, and where, as read from its description."""

import json
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from pwrl.circuit.description.description import Description, key
from pwrl.circuit.description.influence import effects, sources
from pwrl.circuit.description.parts import Latch, Plasticity, Population, Projection

WEIGHTS, REWARD = "plastic weights", "the reward"  # no part can have such a name

# The textbook's places: cortex above, the pallidum below, and the thalamus on the way back up.
_LOOP = {
    "cortex": (3.6, 6.0),
    "striatum": (3.6, 4.3),
    "d2": (0.3, 4.3),
    "stn": (2.0, 2.8),
    "gp": (0.3, 2.8),
    "arkypallidal": (1.1, 1.3),
    "output": (3.6, 1.3),
    "thalamus": (5.1, 3.4),
    "belief": (6.3, 6.0),
}
_PLACES = _LOOP | {
    "sensory": (0.7, 6.0),
    "evidence_plus": (1.2, 7.4),
    "evidence_minus": (2.8, 7.6),
    "likelihood": (4.6, 7.8),
    "expected_misfit": (6.3, 7.2),
    "likelihood_pool": (6.2, 8.6),
    "surprise": (7.6, 7.5),
    WEIGHTS: (8.0, 4.5),
    "striosome": (10.0, 4.5),
    "dopamine": (9.0, 1.9),
    "dopamine_burst": (7.0, 1.3),
    "dopamine_dip": (9.0, 1.3),
    "state_value": (13.0, 5.6),
    "vta": (12.4, 3.2),
    REWARD: (11.2, 7.9),
}
# The action loop stands below the other, in the same shape, with the values' way to it beside it.
_CHOOSING = {f"action_{name}": (x, y - 6.6) for name, (x, y) in _LOOP.items()} | {
    "action_belief": (6.3, -5.3),
    "motor": (8.2, -5.3),
    "direct": (6.3, 0.2),
    "indirect": (8.0, 0.2),
    "value_gp": (9.4, -1.5),
    "value_output": (7.8, -2.6),
    "value_thalamus": (5.8, -1.9),
}
# Where the action channels are all there is of it
_CHOOSING_DIRECTLY = {"direct": (8.9, 6.4), "indirect": (9.9, 5.3), "action_output": (11.6, 6.1)}


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    kind: str  # "excites", "inhibits", "teaches" a weight, or "informs" through a rule
    name: str = ""


def find_links(d: Description) -> list[Link]:
    """The projections between populations, and what passes through weights or a rule."""
    populations, signs = d.all(Population), effects(d)
    links = [
        Link(x.source, x.target, signs[name], name)
        for name, x in d.all(Projection).items()
        if x.target in populations and signs[name] != "is zero"
    ]

    def is_relay(part: Any) -> bool:
        """Whether it hands a signal on within a trial, and is no decision of the circuit's."""
        is_decision = getattr(part, "every", None) or part.name in ("action", "responded_for")
        is_end = isinstance(part, Population | Plasticity) or key(part) in d.given
        return not (is_end or is_decision)

    def node(name: str) -> str | None:
        if isinstance(d.named[name], Plasticity):
            return WEIGHTS
        return name if name in populations else REWARD if name == "reward" else None

    joined = {(x.source, x.target) for x in d.all(Projection).values()}
    for target in populations:
        read = sources(
            d, [target], lambda x: is_relay(x) and not (isinstance(x, Latch) and x.at == "end")
        )
        for source in sorted(set(filter(None, map(node, read))) - {target}):
            links += [Link(source, target, "informs")] * ((source, target) not in joined)
    teachers = sources(d, d.all(Plasticity), is_relay) & populations.keys()
    return links + [
        Link(x, WEIGHTS, "teaches" if "dopamine" in x else "informs") for x in sorted(teachers)
    ]


def find_places(d: Description, links: list[Link]) -> dict[str, np.ndarray]:
    """Known nuclei have their places, and each other one takes a free one near its partners."""
    names = list(
        dict.fromkeys([*d.all(Population), *(y for x in links for y in (x.source, x.target))])
    )
    known = _PLACES | (_CHOOSING if "action_cortex" in names else _CHOOSING_DIRECTLY)
    places = {name: np.array(known[name]) for name in names if name in known}
    reach = 4 + len(names)
    grid = np.array(
        list(product(np.arange(-reach, reach + 12, 0.5), np.arange(-reach, reach + 8, 0.5)))
    )
    for name in (x for x in names if x not in known):
        ends = {y for x in links for y in (x.source, x.target) if name in (x.source, x.target)}
        partners = (
            [places[x] for x in sorted(ends & places.keys())] or [*places.values()] or [np.zeros(2)]
        )
        cost = ((grid[:, None] - np.array(partners)) ** 2).sum(-1).mean(-1)
        for taken in places.values():
            cost += 1e3 * (abs(grid - taken) < (1.9, 1.3)).all(-1)
        for link in (x for x in links if {x.source, x.target} <= places.keys()):
            path = np.linspace(places[link.source], places[link.target], 12)
            cost += 6 * (abs(grid[:, None] - path) < (0.8, 0.5)).all(-1).any(-1)
        places[name] = grid[cost.argmin()]
    return places


def find_lesions(result: xr.Dataset) -> dict[str, float]:
    """The share that is left of each population or projection that was weakened."""
    left: dict[str, float] = {}
    for x in json.loads(result.attrs.get("parameters", "{}")).get("interventions") or ():
        if x.get("kind", "scale") == "scale":
            left[x["target"]] = left.get(x["target"], 1) * x["factor"]
        elif x["kind"] == "depletion":
            left["dopamine"] = left.get("dopamine", 1) * (1 - x.get("loss", 0.8))
    return {name: share for name, share in left.items() if share < 1}
