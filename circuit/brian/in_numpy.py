"""A circuit's expressions as a script's rules compute them, in NumPy and with units."""

import ast

from pwrl.circuit.brian.quantities import Quantities
from pwrl.circuit.brian.spelling import MS, PLAIN, Speller, Term, Unit, named
from pwrl.circuit.description.expressions import POOLINGS, Scope, pooled_axes, tree_of, words
from pwrl.circuit.description.internal import Alias
from pwrl.circuit.description.parts import Population, Projection, Trace


class InNumpy:
    """Expressions at the ports of one `target`, whose activation has the unit `x`.

    A definition keeps its name, and `definitions` has those that must be computed first.
    """

    def __init__(self, quantities: Quantities, target: str = "", x: Unit | None = PLAIN) -> None:
        self._q, self._target, self._x = quantities, target, x
        self._ports = quantities.ports(target)
        self._speller = Speller(self._leaf, self._special, for_numpy=True)
        self.definitions: dict[str, Term] = {}
        self.used: set[str] = set()

    def term(self, expression: str, hint: Unit | None = None) -> Term:
        return self._speller.term(tree_of(expression), hint)

    def _leaf(self, name: str) -> Term:
        q, part = self._q, self._q.d.named.get(name)
        if name in self._ports:
            return self._port(self._ports[name])
        if name == "x":
            return named(name, self._x)
        self.used.add(name)
        if q.is_definition(name):
            # At other ports the same definition has another value.
            is_local = not self._ports.keys().isdisjoint(words(q.written_out(name)))
            own = q.name(f"{self._target}_{name}", owner=name) if is_local else q.name(name)
            if own not in self.definitions:
                self.definitions[own] = self.term(q.d.named[name].expression)
            return named(own, self.definitions[own].unit or PLAIN)
        if isinstance(part, Population):
            return named(f"read({q.name(name)})", q.unit(name))
        if isinstance(part, Trace):
            return named(f"read({q.name(q.home(name))}, {q.name(name)!r})")
        if isinstance(part, Alias):
            source = self._leaf(part.source)
            axes = zip(q.channels(part.source), q.channels(name), strict=True)
            swaps = "".join(f".swapaxes({x.upper()}, {y.upper()})" for x, y in axes if x != y)
            return named(f"({ast.unparse(source.tree)}){swaps}", source.unit)
        phase, _, kind = name.rpartition("_")
        if phase in q.d.phase_steps and kind in ("onset", "duration"):
            return named(f"{kind}[{phase!r}]", MS)
        if name == "infinity" and part is None:
            return named("np.inf", None)
        return named(name if name in ("time", "dt", "warming_up") else q.name(name), q.unit(name))

    def _port(self, projections: list[Projection]) -> Term:
        """The sum of some projections, in the unit of the first."""
        terms = list(map(self._projection, projections))
        unit = terms[0].unit or PLAIN if terms else None
        return named(" + ".join(f"({x.text(unit or PLAIN)})" for x in terms) or "0", unit)

    def _projection(self, projection: Projection) -> Term:
        q, axes, pattern = self._q, self._q.channels(projection.source), projection.pattern
        is_number = not isinstance(projection.weight, str)
        factor = self.term(f"({1 if is_number else projection.weight}) * ({projection.gate or 1})")
        factors = [q.of(projection, "_weight")] * is_number + [f"({ast.unparse(factor.tree)})"]
        rate = f"read({q.sender(projection)})"
        if not isinstance(pattern, str):
            (onto,) = q.channels(projection.target)
            rate = f"np.dot({pattern}, {rate}.ravel()).reshape(shape({onto!r}))"
        text = " * ".join(x for x in (*factors, rate) if x != "(1)")
        if pattern in ("pooled", "others") and axes:
            text = f"total({text}, {_axes(axes)})" + f" - {text}" * (pattern == "others")
        return named(text, (factor.unit or PLAIN).times(q.unit(projection.source)))

    def _special(self, call: ast.expr) -> Term:
        """A pooling, or a table's entry."""
        assert isinstance(call, ast.Call)
        q, function, inner = self._q, ast.unparse(call.func), self._speller.term(call.args[0])
        if function not in POOLINGS:
            self.used.add(function)
            return named(f"{q.name(function)}.take(np.int64({inner.text(PLAIN)}), mode='clip')")
        local: dict[str, Scope] = {"input": ()}
        if part := q.scopes.description.named.get(self._target):
            local = q.scopes.ports(part) | dict.fromkeys(("x", "xi"), q.scopes.of[part.name])
        scope = q.scopes.expression(q.written_out(ast.unparse(call.args[0])), **local)
        unit = PLAIN if function.startswith("arg") else inner.unit
        return named(
            f"{function}({ast.unparse(inner.tree)}, {_axes(pooled_axes(call, scope))})", unit
        )


def _axes(axes: Scope) -> str:
    names = [axis.upper() for axis in axes]
    return names[0] if len(names) == 1 else f"({', '.join(names)})"
