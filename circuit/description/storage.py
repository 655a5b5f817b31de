"""A description as the JSON text that a result holds, and back."""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from pwrl.circuit.description.description import Description, key
from pwrl.circuit.description.internal import INTERNAL_PARTS, Table
from pwrl.circuit.description.parts import PUBLIC_PARTS, Named

_KINDS = {kind.__name__.lower(): kind for kind in (*PUBLIC_PARTS, *INTERNAL_PARTS)}
# Format 2 does not say which parts were the task's, but these always are.
_ALWAYS_GIVEN = ("prior", "reward", "chosen", "feedback", "offered", "learning_rate")


def to_json(d: Description) -> str:
    """Every part of a circuit as it ran, but for the contents of the task's tables."""
    parts = []
    for part in d.parts:
        kind = next(x for x in type(part).__mro__ if x in _KINDS.values())
        own = {x.name: getattr(part, x.name) for x in fields(kind) if x.compare}
        if isinstance(part, Table) and key(part) not in d.given:
            own["values"] = np.asarray(part.values).tolist()
        parts.append({"kind": kind.__name__.lower()} | own)
    return json.dumps({"dt": d.dt, "parts": parts, "given": sorted(d.given), "rest": d.rest})


def from_json(text: str) -> Description:
    stored = json.loads(text)
    parts = tuple(map(_restored, stored["parts"]))
    values = {part.name: getattr(part, "value", 1) for part in parts}
    n_states, n_actions = (int(values.get(name, 1)) for name in ("n_states", "n_actions"))
    given = frozenset(stored.get("given", _ALWAYS_GIVEN))
    return Description(
        parts, n_states, n_actions, stored["dt"], given=given, rest=stored.get("rest")
    )


def _restored(stored: dict[str, Any]) -> Named:
    """A part as it was stored. It is a record, so today's checks and kinds do not bind it."""
    part: Any = object.__new__(_KINDS.get(stored.pop("kind"), Named))
    if "source" in stored:  # format 2 leaves out the usual name of a projection
        stored["name"] = stored.get("name") or f"{stored['source']}->{stored['target']}"
    vars(part).update({name: _frozen(value) for name, value in stored.items()})
    return part


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
