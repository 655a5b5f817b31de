"""Tie the readable equations of a circuit to the variables of its structure."""

from pwrl.circuit.backend.lowering import Lowering, stem_of
from pwrl.circuit.backend.structure import Anatomy, Assignment, Nucleus, Pathway, Quantity
from pwrl.circuit.brian.model import Given, Group, Link, Model
from pwrl.circuit.brian.quantities import Quantities
from pwrl.circuit.brian.spelling import PLAIN, Unit
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.expressions import channels, join, substitute
from pwrl.circuit.description.parts import Plasticity, Population, Trace


def bind(lowering: Lowering, written: Description) -> None:
    """Give the structure its `anatomy`. `written` is the description with its definitions."""
    lowering.structure.anatomy = _Binder(lowering, Model(Quantities(written), is_open=True)).anatomy


class _Binder:
    def __init__(self, lowering: Lowering, model: Model) -> None:
        self._lowering, self._q = lowering, model.q
        self._snapshots: dict[str, Assignment] = {}
        self.anatomy = Anatomy(
            [self._nucleus(name, group) for name, group in model.groups.items()],
            [self._pathway(link) for link in model.links],
            {
                x.name: (x.synapses, *x.site.partition("->")[::2])
                for x in model.q.d.all(Plasticity).values()
                if x.synapses and x.site
            },
            list(self._snapshots.values()),
        )

    def _nucleus(self, name: str, group: Group) -> Nucleus:
        q, lowering = self._q, self._lowering
        homes = {x: q.name(x) for x in q.d.all(Trace) if q.home(x) == name}
        if isinstance(q.d.named[name], Population):
            own = {"rate": "", "x": "__x", "mean_rate": "__expected", "noise": "__noise"}
            homes |= {name + suffix: x for x, suffix in own.items() if x in group.units}
        draws = {"xi_drive": name, "xi_spikes": f"{name}__noise"}
        return Nucleus(
            name,
            group.equations,
            self._given(group)
            | {
                f"pwrl_{xi}": _quantity(lowering.translate(lowering.draws[x]), PLAIN)
                for xi, x in draws.items()
                if x in lowering.draws
            },
            {lowered: _quantity(x, group.units[x]) for lowered, x in homes.items()},
        )

    def _pathway(self, link: Link) -> Pathway:
        projection, s = link.projection, self._lowering.structure
        axons = f"{stem_of(projection.name)}__out"
        pattern = projection.pattern if isinstance(projection.pattern, str) else "matrix"
        return Pathway(
            projection.name.replace("->", "_to_"),
            axons if axons in s.lines else projection.source,
            self._q.home(projection.target),
            pattern if channels(s.scopes[projection.source]) else "matched",
            link.equations,
            self._given(link),
        )

    def _given(self, group: Group) -> dict[str, Quantity]:
        return {name: _quantity(self._lowered(x), x.unit) for name, x in group.given.items()}

    def _lowered(self, given: Given) -> str:
        lowering, part = self._lowering, given.target
        if not given.expression:
            return f"{stem_of(part)}__{given.kind}"
        text = self._q.written_out(given.expression)
        if part:
            text = lowering.with_noise(
                part, substitute(text, lowering.ports(part) | {"x": f"{part}__x"})
            )
        text = lowering.translate(text)
        return (
            self._snapshot(text)
            if given.kind == "step" or any(lowering.structure.needed(text))
            else text
        )

    def _snapshot(self, text: str) -> str:
        s, name = self._lowering.structure, f"pwrl_taken_{len(self._snapshots)}"
        if text not in self._snapshots:
            s.scopes[name] = join(axis for x in s.mentioned(text) for axis in s.scopes[x])
            self._snapshots[text] = Assignment(name, text)
        return self._snapshots[text].target


def _quantity(text: str, unit: Unit) -> Quantity:
    return Quantity(text, tuple(unit))
