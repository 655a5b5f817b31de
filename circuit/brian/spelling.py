"""A circuit's expressions with physical units, for Brian2's equations or for NumPy.

A circuit computes with plain numbers, whose times are in ms and rates in Hz. Here each quantity
carries its powers of those two units, and where terms disagree, one is multiplied by what it lacks.
So every value stays what it was, and a sound expression needs no factor at all.
"""

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

from pwrl.circuit.description.expressions import FUNCTIONS, parse, words


class Unit(NamedTuple):
    """Its powers of ms and of Hz."""

    ms: float = 0
    Hz: float = 0

    def times(self, other: "Unit", power: float = 1) -> "Unit":
        return Unit(self.ms + power * other.ms, self.Hz + power * other.Hz)

    @property
    def declared(self) -> str:
        """As it follows the colon of an equation."""
        named = (("second", self.ms), ("Hz", self.Hz))
        return "*".join(x if n == 1 else f"{x}**{n:g}" for x, n in named if n) or "1"


PLAIN, MS, HZ = Unit(), Unit(ms=1), Unit(Hz=1)
UNITS = {"ms": MS, "1/ms": Unit(ms=-1), "Hz": HZ, "Hz/nat": HZ, "nat/Hz": Unit(Hz=-1)}


class Term(NamedTuple):
    """A bare number has the unit None, and takes that of its neighbours."""

    tree: ast.expr
    unit: Unit | None = PLAIN

    def into(self, unit: Unit) -> ast.expr:
        tree = self.tree
        for name, power in unit.times(self.unit or PLAIN, -1)._asdict().items():
            factor = parse(name if abs(power) == 1 else f"{name}**{abs(power):g}")
            if power:
                tree = ast.BinOp(tree, ast.Mult() if power > 0 else ast.Div(), factor)
        return tree

    def text(self, unit: Unit) -> str:
        return ast.unparse(self.into(unit))


def named(text: str, unit: Unit | None = PLAIN) -> Term:
    return Term(parse(text), unit)


_ROUNDINGS = ("floor", "int")


def jumps(tree: ast.AST) -> bool:
    """Whether it rounds or takes a remainder anywhere, so that the last digit can decide."""
    return any(map(_is_jump, ast.walk(tree)))


def _is_jump(node: ast.AST) -> bool:
    is_rounding = isinstance(node, ast.Call) and ast.unparse(node.func) in _ROUNDINGS
    return is_rounding or isinstance(getattr(node, "op", None), ast.Mod)


class Speller:
    """`leaf` gives a name's term, and `special` that of a pooling or of a table's entry.

    For Brian2, it also gives that of what jumps.
    """

    def __init__(
        self,
        leaf: Callable[[str], Term],
        special: Callable[[ast.expr], Term],
        for_numpy: bool = False,
        is_positive: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._leaf, self._special, self._for_numpy = leaf, special, for_numpy
        self._is_positive = is_positive

    def term(self, node: ast.expr, hint: Unit | None = None) -> Term:
        """If its parts disagree in their units, the `hint` wins."""
        if _is_jump(node):
            return self._jump(node) if self._for_numpy else self._special(node)
        match node:
            case ast.Constant():
                return Term(node, None)
            case ast.Name():
                return self._leaf(node.id)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                return Term(self._as_number(self.truth(node)))
            case ast.UnaryOp():
                inner = self.term(node.operand, hint)
                return Term(ast.UnaryOp(node.op, inner.tree), inner.unit)
            case ast.BinOp():
                return self._arithmetic(node, hint)
        assert isinstance(node, ast.Call)
        return (
            self._call(node, hint) if ast.unparse(node.func) in FUNCTIONS else self._special(node)
        )

    def truth(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Compare():
                return self._comparison(node)
            case ast.BoolOp() if self._for_numpy:
                first, *others = map(self.truth, node.values)
                for other in others:
                    op = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
                    first = ast.BinOp(first, op, other)
                return first
            case ast.BoolOp():
                return ast.BoolOp(node.op, [*map(self.truth, node.values)])
            case ast.UnaryOp(op=ast.Not()):
                if isinstance(node.operand, ast.Name):
                    return self._comparison(ast.Compare(node.operand, [ast.Eq()], [_ZERO]))
                inner = self.truth(node.operand)
                return (
                    _call("np.logical_not", inner)
                    if self._for_numpy
                    else ast.UnaryOp(node.op, inner)
                )
        return self._comparison(ast.Compare(node, [ast.NotEq()], [_ZERO]))

    def _as_number(self, truth: ast.expr) -> ast.expr:
        return (
            ast.BinOp(ast.Constant(1.0), ast.Mult(), truth)
            if self._for_numpy
            else _call("int", truth)
        )

    def _alike(
        self, nodes: list[ast.expr], hint: Unit | None
    ) -> tuple[list[ast.expr], Unit | None]:
        terms = [self.term(x, hint) for x in nodes]
        units = [x.unit for x in terms if x.unit is not None]
        unit = hint if hint in units else next(iter(units), None)
        return [x.into(unit or PLAIN) for x in terms], unit

    def _comparison(self, node: ast.Compare) -> ast.expr:
        (left, right), unit = self._alike([node.left, *node.comparators], None)
        (op,), text = node.ops, f"{ast.unparse(left)} {ast.unparse(right)}"
        if unit != MS and "time" not in words(text):
            return ast.Compare(left, [op], [right])
        hair = parse("hair") if unit == MS else named("1e-9").into(unit or PLAIN)
        # Times in seconds that are equal but for rounding must compare as equal.
        if isinstance(op, ast.Eq | ast.NotEq):
            gap = _call("abs", ast.BinOp(left, ast.Sub(), right))
            return ast.Compare(gap, [ast.Lt() if isinstance(op, ast.Eq) else ast.Gt()], [hair])
        shift = ast.Sub() if isinstance(op, ast.GtE | ast.Lt) else ast.Add()
        return ast.Compare(left, [op], [ast.BinOp(right, shift, hair)])

    def _jump(self, node: Any) -> Term:
        """A time in seconds can fall a last digit short of the whole number that it stands for."""

        def plain(term: Term) -> ast.expr:
            is_timed = not {"ms", "time", "dt"}.isdisjoint(words(term.text(PLAIN)))
            return _call("np.round", term.into(PLAIN), _DIGITS) if is_timed else term.into(PLAIN)

        if isinstance(node, ast.Call):
            function = "np.floor" if ast.unparse(node.func) == "floor" else "np.trunc"
            return Term(_call(function, plain(self.term(node.args[0]))))
        left, right = self.term(node.left), self.term(node.right)
        remainder = Term(ast.BinOp(plain(left), node.op, plain(right)))
        return Term(remainder.into(left.unit or PLAIN), left.unit)

    def _arithmetic(self, node: ast.BinOp, hint: Unit | None) -> Term:
        if isinstance(node.op, ast.Add | ast.Sub):
            if _is_number(self.term(node.right).tree, 0):
                return self.term(node.left, hint)
            (left, right), unit = self._alike([node.left, node.right], hint)
            return Term(ast.BinOp(left, node.op, right), unit)
        one, other = self.term(node.left), self.term(node.right)
        if isinstance(node.op, ast.Pow):
            if isinstance(other.tree, ast.Constant) and isinstance(n := other.tree.value, int):
                return Term(
                    ast.BinOp(one.tree, node.op, other.tree), one.unit and PLAIN.times(one.unit, n)
                )
            return Term(ast.BinOp(one.into(PLAIN), node.op, other.into(PLAIN)))
        is_product = isinstance(node.op, ast.Mult)
        if _is_number(other.tree, 1) or (is_product and _is_number(one.tree, 1)):
            return one if _is_number(other.tree, 1) else other
        unit = (one.unit or PLAIN).times(other.unit or PLAIN, 1 if is_product else -1)
        is_bare = one.unit is None and other.unit is None
        return Term(ast.BinOp(one.tree, node.op, other.tree), None if is_bare else unit)

    def _call(self, call: ast.Call, hint: Unit | None) -> Term:
        function, prefix = ast.unparse(call.func), "np." * self._for_numpy
        if function == "where":
            return self._where(call, hint)
        if function == "sqrt":
            inner = self.term(call.args[0])
            return Term(
                _call(f"{prefix}sqrt", inner.tree), inner.unit and PLAIN.times(inner.unit, 0.5)
            )
        if function not in ("rectify", "minimum", "maximum", "abs"):
            return Term(_call(prefix + function, self.term(call.args[0]).into(PLAIN)))
        arguments, unit = self._alike([*call.args, *[_ZERO] * (function == "rectify")], hint)
        if function == "abs" or self._for_numpy:
            return Term(_call(prefix + function.replace("rectify", "maximum"), *arguments), unit)
        (value, limit), endless = arguments, named("inf").into(unit or PLAIN)
        ends = (
            (ast.UnaryOp(ast.USub(), endless), limit) if function == "minimum" else (limit, endless)
        )
        if function == "rectify" and self._is_capped(value):
            assert isinstance(value, ast.Call)
            return Term(_call("clip", value.args[0], limit, value.args[2]), unit)
        return Term(_call("clip", value, *ends), unit)

    def _is_capped(self, tree: ast.expr) -> bool:
        """Whether it is a minimum with something positive, which a floor of 0 can join."""
        match tree:
            case ast.Call(ast.Name("clip"), [_, low, high]) if "inf" in words(ast.unparse(low)):
                return self._is_positive(ast.unparse(high)) or _is_number(high, 1)
        return False

    def _where(self, call: ast.Call, hint: Unit | None) -> Term:
        test, (branches, unit) = self.truth(call.args[0]), self._alike(call.args[1:], hint)
        if self._for_numpy:
            plain = (Term(x, unit).into(PLAIN) for x in branches)
            return Term(Term(_call("np.where", test, *plain)).into(unit or PLAIN), unit or PLAIN)
        if not any(x.startswith("xi") for branch in branches for x in words(ast.unparse(branch))):
            flag = self.term(call.args[0])
            return Term(_call("where", flag.into(PLAIN), *branches), unit or PLAIN)
        # Brian2 must see noise as a term of a sum.
        gates = (_call("int", test), _call("int", ast.UnaryOp(ast.Not(), test)))
        one, other = (ast.BinOp(x, ast.Mult(), y) for x, y in zip(gates, branches, strict=True))
        return Term(ast.BinOp(one, ast.Add(), other), unit or PLAIN)


_ZERO, _DIGITS = ast.Constant(0), ast.Constant(9)


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(parse(function), list(arguments), [])


def _is_number(tree: ast.expr, number: float) -> bool:
    return isinstance(tree, ast.Constant) and tree.value == number
