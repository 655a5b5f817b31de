"""Put each `Define`'s expression where its name is used."""

from dataclasses import replace
from typing import Any

import numpy as np

from pwrl.circuit.description.arithmetic import ELEMENTWISE, evaluate
from pwrl.circuit.description.description import Description, mentions
from pwrl.circuit.description.expressions import is_elementwise, substitute, tree_of, words
from pwrl.circuit.description.parts import Define, Parameter, Phase
from pwrl.errors import InputError

_LONGEST = 50_000  # characters; definitions that each use the last one twice soon pass any limit


def expand(d: Description) -> Description:
    """The same circuit without definitions. One of parameters alone becomes a parameter."""
    constants = {name: x for name, x in d.all(Parameter).items() if x.sd is None}
    for name, phase in d.all(Phase).items():
        if not (phase.varies or d.rest):
            constants[f"{name}_duration"] = Parameter("duration", phase.duration)
    texts: dict[str, str] = {}

    def resolve(part: Define, users: tuple[str, ...] = ()) -> None:
        if part.name in users:
            circle = " -> ".join((*users, part.name))
            raise InputError(f"Definitions go round in a circle: {circle}. Make one a Latch.")
        if part.name in texts or part.name in constants:
            return
        for name in mentions(part):
            if isinstance(d.named.get(name), Define):
                resolve(d.named[name], (*users, part.name))
        if constant := _fold(part, constants):
            constants[part.name] = constant
        elif len(text := substitute(part.expression, texts)) > _LONGEST:
            raise InputError(f"The {part} is too long when it is written out. Use a Latch in it.")
        else:
            texts[part.name] = f"({text})"

    def written_out(part: Any) -> Any:
        if isinstance(part, Define):
            return constants[part.name]
        if texts.keys().isdisjoint(mentions(part)):
            return part
        fields = {x: getattr(part, x) for x in part.expressions if x != "start"}
        return replace(
            part, **{x: substitute(y, texts) for x, y in fields.items() if isinstance(y, str)}
        )

    for part in d.all(Define).values():
        resolve(part)
    parts = (x for x in d.parts if not (isinstance(x, Define) and x.name in texts))
    return replace(d, parts=tuple(map(written_out, parts)))


def _fold(part: Define, constants: dict[str, Parameter]) -> Parameter | None:
    names = set(words(part.expression)) - {*ELEMENTWISE, "and", "or", "not"}
    if not names <= constants.keys() or not is_elementwise(tree_of(part.expression)):
        return None
    used = {name: constants[name] for name in names}
    axes = max((x.channels for x in used.values()), key=len, default=())
    values = {name: np.array(x.value) for name, x in used.items()}
    if len({x.channels for x in used.values()} - {()}) > 1:
        # Only a number for each subject can join other axes, before which it then stands.
        others = {x.channels for x in used.values()} - {(), ("subject",)}
        if len(others) > 1 or any(np.ndim(x.value) < len(x.channels) for x in used.values()):
            return None
        axes = ("subject", *(x for x in others.pop() if x != "subject"))
        for name in (name for name, x in used.items() if x.channels == ("subject",)):
            values[name] = np.expand_dims(values[name], tuple(range(1, len(axes))))
    value = evaluate(tree_of(part.expression), values.__getitem__)
    if not np.isfinite(value).all():
        raise InputError(
            f"The {part} has no finite value. Check {', '.join(sorted(names)) or 'it'}."
        )
    return Parameter(part.name, value, channels=axes)
