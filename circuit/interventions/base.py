"""What an intervention is, and how it enters a circuit and finds its trials."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pwrl._fields import (
    Checked,
    about,
    check_instance,
    declare,
    numbers,
    several,
)
from pwrl.circuit.description.description import Description, key, mentions
from pwrl.circuit.description.expressions import channels, check_expression, words
from pwrl.circuit.description.internal import Switch
from pwrl.circuit.description.parts import (
    PUBLIC_PARTS,
    Latch,
    Part,
    Readout,
    Trace,
)
from pwrl.circuit.description.scopes import Scopes
from pwrl.errors import InputError, unknown

KINDS: dict[str, type["Intervention"]] = {}  # by the names that configurations and results use


def kind_name(kind: type) -> str:
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", kind.__name__).lower()
    is_built_in = name in KINDS and KINDS[name].__module__.startswith("pwrl.")
    return f"own-{name}" if is_built_in and KINDS[name] is not kind else name


@dataclass(frozen=True, kw_only=True)
class Intervention(Checked):
    """Base of the interventions. One of your own is a frozen dataclass with the method `change`.

    `trials` and `labels` limit one to some trials, and `when` to some times. None acts in a
    warm-up, so a circuit meets it as a settled animal would. In a configuration, its `kind` is its
    class's name in lower case, with hyphens between the words.
    """

    trials: Sequence[int] | None = about(
        numbers(None, 0, whole=True), "the trials that it acts on, from 0. None is all"
    )
    labels: Sequence[str] | None = about(
        several(None), "the labels of the trials that it acts on. None is all"
    )

    when: str | None = about(
        declare(None, check_expression),
        'a condition on populations or traces, such as "greatest(stn) > 40", which is tested at '
        "every time step. It acts only while that holds, and the result has the share of each "
        "trial in which it did. None is always",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("trials", "labels", "channels", "populations"):
            if isinstance(listed := getattr(self, name, None), tuple) and not listed:
                raise InputError(
                    f"{self._label(name)} is empty, so the intervention would do nothing. List "
                    "some, or leave the intervention out."
                )

    def __init_subclass__(cls) -> None:
        KINDS[kind_name(cls)] = cls

    def change(self, parts: Mapping[str, Any], name: str) -> Iterable[Part]:
        """New parts, and parts to put in the places of their namesakes among the circuit's `parts`.

        Begin each new name with `name`. In an expression, `name` followed by `_on` is 1 while
        the intervention acts, and else 0.
        """
        raise InputError(f"{type(self).__name__} does nothing. Give it the method `change`.")

    def _change(self, d: Description, name: str) -> Description:
        """The description with this change. Its new parts have the prefix `name`."""
        given: Any = self.change(_PartsByName(d.named), name)
        parts = list(given) if isinstance(given, Iterable) else [given]
        for part in parts:
            check_instance(f"What {type(self).__name__}.change gives", part, PUBLIC_PARTS, "a part")
            d = d.replace(part) if key(part) in d.named else d.add(part)
        is_limited = (self.trials, self.labels, self.when) != (None, None, None)
        if is_limited and not any(f"{name}_on" in mentions(part) for part in parts):
            raise InputError(
                f"{type(self).__name__} would act on every trial, whatever its `trials`, "
                "`labels` and `when`. Let its expressions use its `name` followed by _on."
            )
        return d


class _PartsByName(dict):
    def __missing__(self, name: str) -> Any:
        raise unknown("part", name, self)


def _named(interventions: Sequence[Intervention]) -> dict[str, Intervention]:
    """The names also address the streams of random numbers, so they must stay as they are."""
    stems = (re.sub("[^a-z0-9]", "", type(x).__name__.lower()) or "own" for x in interventions)
    return {f"{stem}{n}": x for n, (stem, x) in enumerate(zip(stems, interventions, strict=True))}


def intervene(d: Description, interventions: Sequence[Intervention]) -> Description:
    for name, intervention in _named(interventions).items():
        d = d.add(Switch(_switch(name, intervention)))
        d = intervention._change(
            _in_closed_loop(d, name, when) if (when := intervention.when) else d, name
        )
    return d


def _switch(name: str, intervention: Intervention) -> str:
    return f"{name}_armed" if intervention.when else f"{name}_on"


def _in_closed_loop(d: Description, name: str, when: str) -> Description:
    """The condition is tested first, so that other latches see its value of the same step."""
    d = d.add(
        Trace(
            f"{name}_time", f"{name}_on", channels=1, note="for which the intervention has acted"
        ),
        Readout(f"{name}_share", f"{name}_time / time"),
    )
    test = Latch(f"{name}_on", f"{name}_armed and ({when})", every=d.dt)
    return replace(d, parts=(test, *d.parts))


def require_conditions(d: Description, interventions: Sequence[Intervention]) -> None:
    """Refuse a `when` that is not one value of the whole circuit, which `d` must be."""
    conditions = {name: x.when for name, x in _named(interventions).items() if x.when}
    for name in conditions:
        d = d.change(f"{name}_on", expression="0")
    for name, when in conditions.items():
        if "input" in words(when):
            raise InputError(
                f"The condition {when!r} has no `input`. Name a population or a trace."
            )
        test = Latch(f"{name}_when", when)
        if axes := channels(Scopes(d.add(test)).of[test.name]):
            raise InputError(
                f"The condition {when!r} has a value for each {axes[0]}. Pool them, as with "
                "greatest(...) or total(...)."
            )


def switches(
    interventions: Sequence[Intervention], trials: np.ndarray, labels: np.ndarray
) -> dict[str, np.ndarray]:
    """The inputs that say which trials each intervention reaches."""
    return {
        _switch(name, x): _among(trials, x.trials) & _among(labels, x.labels)
        for name, x in _named(interventions).items()
    }


def _among(values: np.ndarray, wanted: Sequence[Any] | None) -> np.ndarray:
    return np.ones(values.shape, bool) if wanted is None else np.isin(values, wanted)
