"""What acts on what in a circuit, for its diagram and its Methods."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pwrl.circuit.description.arithmetic import ELEMENTWISE, evaluate
from pwrl.circuit.description.definitions import expand
from pwrl.circuit.description.description import Description, mentions
from pwrl.circuit.description.expressions import POOLINGS, tree_of, words
from pwrl.circuit.description.parts import Parameter, Projection


def effects(written: Description) -> dict[str, str]:
    """Whether each projection "excites", "inhibits", "does both" or "is zero"."""
    d = expand(written)
    return {name: _effect(d, x) for name, x in d.all(Projection).items()}


def _effect(d: Description, projection: Projection) -> str:
    """As it says, or else as its numbers do. Every name that is no parameter counts as 1 here."""
    functions = defaultdict(lambda: lambda *_: 1, ELEMENTWISE)
    functions |= dict.fromkeys(POOLINGS, lambda x, *_: x)

    def value(expression: Any, **known: float) -> float:
        def look_up(name: str) -> Any:
            part = d.named.get(name)
            return np.mean(part.value) if isinstance(part, Parameter) else known.get(name, 1)

        return float(evaluate(tree_of(str(expression)), look_up, functions))

    weight = str(projection.weight)
    if value(weight) == value(weight, **dict.fromkeys(words(weight), 0.3)) == 0:
        return "is zero"
    if not isinstance(projection.pattern, str) and np.min(projection.pattern) < 0 < np.max(
        projection.pattern
    ):
        return "does both"
    if projection.effect:
        return projection.effect
    target = d.named[projection.target]
    formula, port = getattr(target, target.expressions[0]), projection.port
    # A threshold can hide a small difference, and a gate can be shut by 0 or by 1.
    others = dict.fromkeys(words(formula), 0.5)
    levels = [value(formula, **others | {port: x}) for x in (1, 2, -2, 100)]
    is_subtracted = next((x < 0 for x in np.diff(levels) * (1, -1, 1) if x), False)
    factors = [value(projection.weight), value(projection.gate or 1) or 1]
    factors += [] if isinstance(projection.pattern, str) else [np.sum(projection.pattern)]
    return "inhibits" if (np.prod(factors) < 0) != is_subtracted else "excites"


def sources(d: Description, names: Iterable[str], passes: Callable[[Any], bool]) -> set[str]:
    """All that some parts read, following each part that `passes` on to what it reads in turn."""
    found: set[str] = set()
    waiting = [d.named[name] for name in names]
    while waiting:
        part = waiting.pop()
        read = [*mentions(part), *(x.name for x in d.afferents(part.name))]
        for name in {*read, *([part.source] if isinstance(part, Projection) else [])} - found:
            if name in d.named:
                found.add(name)
                waiting += [d.named[name]] if passes(d.named[name]) else []
    return found
