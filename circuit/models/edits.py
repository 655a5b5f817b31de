"""A user's changes to a circuit: parts that are added, replaced or removed, and single fields."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pwrl._fields import check_instance, field_names
from pwrl.circuit.description.description import Description, key
from pwrl.circuit.description.parts import Define, Parameter, Part
from pwrl.errors import InputError, unknown


def check_changes(label: str, changes: Any) -> dict[str, Any]:
    """Paths and their values. TOML reads an unquoted gp.tau as a table within a table."""
    flat: dict[str, Any] = {}
    for path, value in check_instance(label, changes, Mapping, "a mapping of paths").items():
        inner = value if isinstance(value, Mapping) else {"": value}
        flat |= {f"{path}.{field}".rstrip("."): x for field, x in inner.items()}
    return flat


def edit(
    d: Description,
    added: Sequence[Any],
    replaced: Sequence[Any],
    removed: Sequence[str],
    given: Collection[str],
) -> Description:
    """`given` names the parts that the task will add."""
    for name in (*removed, *map(key, replaced)):
        if name in given:
            raise InputError(
                f"{name!r} comes from the task or the learner, so a circuit cannot replace or "
                "remove it. Change the task, or add a part of another name."
            )
        d.find(Part, name)
    return d.replace(*replaced).remove(removed).add(*added)


def change(d: Description, changes: Mapping[str, Any], other_names: Sequence[str]) -> Description:
    """Set fields by their paths, such as "gp.tau". A parameter's name stands for its value."""
    for path, value in changes.items():
        name, _, field = path.partition(".")
        # A phase and a population can share a name.
        namesakes = [x for x in d.parts if name in (x.name, key(x)) and key(x) not in d.given]
        if not namesakes:
            known = [*(x for x in d.named if x not in d.given), *other_names]
            raise unknown("part or field of the circuit:", name, dict.fromkeys(known))
        part = max(namesakes, key=lambda x: (field or "value") in field_names(type(x)))
        if isinstance(part, Define) and not field:
            d = d.replace(Parameter(name, value, unit=part.unit, note=part.note))
        elif (field := field or "value") in (
            known := [x for x in field_names(type(part)) if x != "name"]
        ):
            no_source = {"source": None} if isinstance(part, Parameter) else {}
            d = d.replace(replace(part, **no_source | {field: value}))
        else:
            raise unknown(f"field of the {part}:", field, known)
    return d


def overruled(
    replaced: Sequence[Any],
    changes: Mapping[str, Any],
    own: Mapping[str, Any],
    usual: Mapping[str, Any],
) -> Iterator[tuple[Part, str]]:
    """Where the circuit's fields ask for an unusual value, and an edit gives another.

    `own` has the parts under those fields, and `usual` those under their defaults.
    """
    for name, part in own.items():
        for field in field_names(type(part)) if name in usual else ():
            if (wanted := getattr(part, field)) == getattr(usual[name], field):
                continue
            paths = [f"{part.name}.{field}", *([name] if field == "value" else [])]
            given = [changes[path] for path in paths if path in changes]
            given += [getattr(x, field, None) for x in replaced if key(x) == name]
            if any(value != wanted for value in given):
                yield part, field
