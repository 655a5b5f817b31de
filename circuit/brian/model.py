"""The equations of a NeuronGroup for each population, and of a Synapses for each projection.

Whatever those equations take from outside is `Given`. A script computes that in NumPy, and the
anatomical layout in Brian2, but both have these same lines.
"""

import ast
from dataclasses import dataclass, field

from pwrl.circuit.brian.in_numpy import InNumpy
from pwrl.circuit.brian.quantities import Quantities
from pwrl.circuit.brian.spelling import HZ, MS, PLAIN, Speller, Term, Unit, jumps, named
from pwrl.circuit.description.expressions import POOLINGS, tidied, tree_of, variables, words
from pwrl.circuit.description.internal import WhiteNoise
from pwrl.circuit.description.noise import with_noise_unrectified
from pwrl.circuit.description.parts import Population, Projection, Trace

_PER_MS, _WHITE = Unit(ms=-1), Unit(ms=-0.5)


@dataclass(frozen=True)
class Given:
    """An expression of the circuit, with the ports of the part `target`, or a field of that part.

    The `kind` of an expression says when it changes: never if it is a "constant", at each "phase",
    with "time", or at each "step" with the rates. That of a field is "tau", "neurons", "weight" or
    "matrix".
    """

    kind: str
    unit: Unit
    expression: str = ""
    target: str = ""


@dataclass
class Group:
    """`given` has what its equations take from outside, and `units` its own variables."""

    name: str
    lines: list[str] = field(default_factory=list)
    given: dict[str, Given] = field(default_factory=dict)
    units: dict[str, Unit] = field(default_factory=dict)

    @property
    def equations(self) -> list[str]:
        """Differential equations come first, and bare variables last."""
        return sorted(map(tidied, self.lines), key=lambda x: ("/dt =" not in x, " = " not in x))


@dataclass(kw_only=True)
class Link(Group):
    projection: Projection
    target: Group


class Model:
    """If it `is_open`, each drive has two more inputs, and the time step is given too."""

    def __init__(self, quantities: Quantities, is_open: bool = False) -> None:
        self.q, self.is_open = quantities, is_open
        self.groups: dict[str, Group] = {}
        self.links: list[Link] = []
        self.given: dict[str, Given] = {}  # of them all
        for population in quantities.d.all(Population).values():
            self._population(population)
        for trace in quantities.d.all(Trace).values():
            self._trace(trace)

    def is_one_number(self, given: Given) -> bool:
        """Whether it is the same for every unit, and at all times."""
        if given.kind == "constant":
            return not self.q.scopes.of[given.expression]
        return given.kind in ("tau", "neurons", "weight")

    def _population(self, part: Population) -> None:
        q, name = self.q, part.name
        group = self.groups[name] = Group(q.name(name))
        context, unit = _Context(self, group, name), q.unit(name)
        drive = context.with_noise_in_sight(part.drive) + " + pwrl_external" * self.is_open
        noisy = with_noise_unrectified(drive, q.d.all(WhiteNoise))
        x = "x" if part.transfer or part.neurons or noisy else "rate"
        group.units |= {"rate": unit, x: self._unit_of_x(part) if part.transfer else unit}
        tau = context.give(f"tau_{name}", Given("tau", MS, target=name))
        goal = drive if part.transfer else noisy or f"rectify({drive})"
        goal = context.text(goal, group.units[x])
        group.lines.append(f"d{x}/dt = ({goal} - {x}) / {tau} : {group.units[x].declared}")
        if x == "rate":
            return
        rate = context.text(f"rectify({part.transfer or 'x'})", unit)
        if not part.neurons:
            group.lines.append(f"rate = {rate} : {unit.declared} (constant over dt)")
            return
        count = context.give(f"neurons_{name}", Given("neurons", PLAIN, target=name))
        group.units |= {"mean_rate": HZ, "noise": HZ}
        group.lines += [
            f"dnoise/dt = (sqrt(mean_rate / {count}) * xi_spikes - noise) / tau_synapse : Hz",
            f"mean_rate = {rate} : Hz (constant over dt)",
            "rate = clip(mean_rate + noise, 0 * Hz, inf * Hz) : Hz (constant over dt)",
        ]

    def _unit_of_x(self, part: Population) -> Unit:
        """An activation is in Hz if its transfer hands it on as a rate, with no gain."""
        rate = self.q.unit(part.name)

        def conversions(unit: Unit) -> int:
            numpy = InNumpy(self.q, part.name, unit)
            return numpy.term(part.transfer or "", rate).text(rate).count("Hz")

        return min((PLAIN, rate), key=conversions)

    def _trace(self, part: Trace) -> None:
        q, home = self.q, self.q.home(part.name)
        group = self.groups.setdefault(home, Group(q.name(home)))
        context = _Context(self, group, part.name)
        slope = context.text(context.with_noise_in_sight(part.drive), _PER_MS)
        group.lines.append(f"d{q.name(part.name)}/dt = {slope} : 1")
        group.units[q.name(part.name)] = PLAIN


class _Context:
    """Writes the expressions of one `part` into a group, with all that they need there."""

    def __init__(self, model: Model, group: Group, part: str) -> None:
        self._model, self._q, self._group, self._part = model, model.q, group, part
        self._ports = {} if isinstance(group, Link) else model.q.ports(part)
        self._inputs: dict[str, Term] = {}
        # A synapse may have no variable whose name one of its groups has.
        self._suffix = "_syn" * isinstance(group, Link)
        self._speller = Speller(self._leaf, self._special, is_positive=model.q.is_positive)

    def term(self, expression: str, hint: Unit | None = None) -> Term:
        return self._speller.term(tree_of(expression), hint)

    def text(self, expression: str, unit: Unit) -> str:
        return self.term(expression, unit).text(unit)

    def with_noise_in_sight(self, drive: str) -> str:
        """A definition that has noise is written out."""
        noises = {"xi", *self._q.d.all(WhiteNoise)}
        return self._q.written_out(drive, lambda text: not noises.isdisjoint(words(text)))

    def give(self, wanted: str, given: Given) -> str:
        while True:
            name = self._q.name(wanted, None if wanted == given.expression else "")
            if self._model.given.setdefault(name, given) == given:
                break
            wanted = f"{self._group.name}_{wanted}"
        name += self._suffix * (not self._model.is_one_number(given))
        self._group.given[name] = given
        return name

    def _declare(self, name: str, unit: Unit, term: Term | None = None) -> Term:
        if name not in self._group.units:
            self._group.units[name] = unit
            value = f" = {term.text(unit)}" if term else ""
            self._group.lines.append(f"{name}{value} : {unit.declared}")
        return named(name, self._group.units[name])

    def _leaf(self, name: str) -> Term:
        q, part = self._q, self._q.d.named.get(name)
        if name in self._ports:
            return self._inputs.get(name) or self._inputs.setdefault(name, self._port(name))
        match name:
            case "pwrl_external":
                inputs = (self._declare(x, PLAIN).text(PLAIN) for x in ("external", "inlets"))
                return named(" + ".join(inputs))
            case "x":
                return named(name, self._group.units[name])
            case "xi":
                return named("xi_drive", _WHITE)
            case "dt" if self._model.is_open:
                return named(self.give("time_step", Given("constant", MS, name)), MS)
            case "dt":
                return named(name, MS)
            case "infinity" if part is None:
                return named("inf", None)
        if q.is_definition(name):
            return self._definition(name)
        if isinstance(part, Population | Trace) and self._group.name == q.name(q.home(name)):
            return named("rate" if isinstance(part, Population) else q.name(name), q.unit(name))
        given = Given("constant" if name in q.constants else q.pace(name), q.unit(name), name)
        return named(self.give(name + "_rate" * isinstance(part, Population), given), given.unit)

    def _definition(self, name: str) -> Term:
        q = self._q
        tree, whole = tree_of(q.d.named[name].expression), q.written_out(name)
        is_pooling = isinstance(tree, ast.Call) and ast.unparse(tree.func) in POOLINGS
        if is_pooling or (jumps(tree_of(whole)) and q.pace(name) != "step"):
            return self._from_outside(name, name)
        term = self._speller.term(tree)
        if isinstance(tree, ast.Name) or not {"x", *self._ports}.isdisjoint(words(whole)):
            return term
        return self._declare(q.name(name) + self._suffix, term.unit or PLAIN, term)

    def _special(self, node: ast.expr) -> Term:
        function = ast.unparse(node.func) if isinstance(node, ast.Call) else "remainder"
        moving = [x for x in variables(ast.unparse(node)) if x not in self._q.constants]
        return self._from_outside("_".join([function, *moving[-1:]]), ast.unparse(node))

    def _from_outside(self, wanted: str, expression: str) -> Term:
        """Brian2's equations neither pool nor look up an entry, and round to narrow integers."""
        q = self._q
        is_local = not {"x", "xi", *self._ports}.isdisjoint(words(q.written_out(expression)))
        target, x = self._part * is_local, self._group.units.get("x")
        unit = InNumpy(q, target, x).term(expression).unit or PLAIN
        given = Given("step" if is_local else q.pace(expression), unit, expression, target)
        return named(self.give(wanted, given), unit)

    def _port(self, port: str) -> Term:
        """Only one Synapses can sum into a variable, so each of several has one of its own."""
        q, projections = self._q, self._ports[port]
        if len(projections) == 1:
            return self._connect(projections[0], q.name(port, ""), None)
        terms: list[Term] = []
        for x in projections:
            name = q.name(f"from_{x.source if '->' in x.name else x.name}", "")
            while name in self._ports:
                name = q.name(f"own_{name}", "")
            terms.append(self._connect(x, name, terms[0].unit if terms else None))
        total = " + ".join(ast.unparse(x.tree) for x in terms)
        return named(total, terms[0].unit) if terms else named("0", None)

    def _connect(self, projection: Projection, variable: str, unit: Unit | None) -> Term:
        q, name, weight = self._q, projection.name, projection.weight
        link = Link(q.of(projection), projection=projection, target=self._group)
        context = _Context(self._model, link, name)
        factor = context.term(
            f"({weight if isinstance(weight, str) else 1}) * ({projection.gate or 1})"
        )
        factors = [f"({ast.unparse(factor.tree)})"]
        if not isinstance(weight, str):
            link.given[q.of(projection, "_weight")] = given = Given("weight", PLAIN, target=name)
            self._model.given[q.of(projection, "_weight")] = given
            factors.append(q.of(projection, "_weight"))
        if not isinstance(projection.pattern, str):
            link.given["matrix"] = Given("matrix", PLAIN, target=name)
            factors.append("matrix")
        natural = (factor.unit or PLAIN).times(q.unit(projection.source))
        signal = named(" * ".join([*factors, "rate_pre"]), natural).text(unit := unit or natural)
        signal = signal.removeprefix("1 * ")
        link.lines.insert(0, f"{variable}_post = {signal} : {unit.declared} (summed)")
        self._model.links.append(link)
        return self._declare(variable, unit)
