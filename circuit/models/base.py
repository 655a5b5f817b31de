"""What all circuits have in common: how they run, and how a user changes one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from pwrl._fields import Checked, flag, number, one_of, several
from pwrl.circuit.description.description import Description, key, mentions
from pwrl.circuit.description.expressions import channels
from pwrl.circuit.description.parts import (
    PUBLIC_PARTS,
    Latch,
    Parameter,
    Part,
    Plasticity,
    Readout,
    Shortcut,
)
from pwrl.circuit.description.scopes import Scopes
from pwrl.circuit.interventions import Intervention, named
from pwrl.circuit.models.inputs import LEARNER_NUMBERS, surround
from pwrl.circuit.models.setting import Evidence, Setting, WorldTables
from pwrl.errors import InputError

RULES = ("winner-takes-all", "confidence-weighted", "pwrl", "pwrl-variance")
_REQUIRED_READOUTS = {"posterior": ("state",), "q": ("action", "state")}


def _edits() -> Any:
    return several((), PUBLIC_PARTS, "parts, such as a pwrl.circuit.Population")


@dataclass(frozen=True, kw_only=True)
class BaseCircuit(Checked):
    """Parameters, from which `describe` makes the circuit for a task."""

    dt: float = number(0.5, 0.001)
    check_range: bool = flag(True)
    layout: str = one_of("fused", ("fused", "anatomical"))
    target: str = one_of("auto", ("auto", "numpy"))
    added: Sequence[Any] = _edits()
    replaced: Sequence[Any] = _edits()
    removed: Sequence[str] = several(())
    old_faults: bool = flag(False)

    _is_exact: ClassVar[bool] = True  # whether it is held to the algorithm on every trial
    # The stages round which a difference between channels travels, and so is integrated.
    _LOOP: ClassVar[tuple[str, ...]] = ("cortex", "striatum", "output", "thalamus")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._is_edited:
            self._check_edits()

    def add(self, *parts: Part) -> Self:
        """This circuit with more parts."""
        return replace(self, added=(*self.added, *parts))

    def replace(self, *parts: Any) -> Self:
        """This circuit with parts in the places of those that have their names."""
        new = {key(part): part for part in parts}
        added, replaced = ([new.pop(key(x), x) for x in own] for own in (self.added, self.replaced))
        return replace(self, added=added, replaced=(*replaced, *new.values()))

    def remove(self, *names: str) -> Self:
        """This circuit without some parts, their projections, and what only watches them."""
        added = Description(tuple(self.added), 1, 1, self.dt)
        built_in = [name for name in names if name not in added.named]
        return replace(self, added=added.remove(names).parts, removed=(*self.removed, *built_in))

    def _parts(self, setting: Setting, intact: bool) -> Iterable[Part]:
        """The model itself. It is `intact` if nothing will change it."""
        raise NotImplementedError

    def _describe(
        self, setting: Setting, interventions: Sequence[Intervention] = ()
    ) -> Description:
        """The whole circuit for one task, with the user's changes and the interventions."""
        rule = setting.learner["rule"]
        if rule not in RULES and not self._is_edited:
            raise InputError(
                f"The circuit cannot run {rule!r}, only {', '.join(RULES)}. Use the algorithm "
                "engine, or give the circuit that plasticity with Circuit.replace."
            )
        d = self._assemble(setting, interventions)
        _require_readouts(d, setting)
        return d

    def _assemble(
        self, setting: Setting, interventions: Sequence[Intervention] = ()
    ) -> Description:
        intact = not (interventions or self._is_edited)
        own = Description(
            tuple(self._parts(setting, intact)), *setting.shape, self.dt, self.old_faults
        )
        given = set(map(key, surround((), setting)))
        for name in given & {*self.removed, *map(key, self.replaced)}:
            raise InputError(
                f"{name!r} comes from the task or the learner, so a circuit cannot replace or "
                "remove it. Change the task, or add a part of another name."
            )
        for name in self.removed:
            own.find(Part, name)
        own = own.replace(*self.replaced).remove(self.removed).add(*self.added)
        d = replace(own, parts=surround(own.parts, setting))
        for name, intervention in named(interventions).items():
            d = intervention._apply(d, name)
        if self._LOOP:
            # A loop adds an input's area over its own lag, so gains are set in terms of that.
            stages = d.stages(self._LOOP)
            saved = [x.ms for x in d.all(Shortcut).values() if x.projection in stages]
            lag = Latch("loop_lag", " - ".join(["longest_lag", *saved]))
            d = d.add(Parameter("longest_lag", d.lag(self._LOOP)), lag)
        return d

    @property
    def _is_edited(self) -> bool:
        return bool(self.added or self.replaced or self.removed)

    def _is_untried(self, interventions: Sequence[Intervention]) -> bool:
        """Whether the time step may be too long. It suits a built-in circuit as that comes."""
        return self._is_edited or bool(interventions) or self.dt > type(self).dt

    def _refuses_faults(self, interventions: Sequence[Intervention]) -> bool:
        """Whether a trial that is out of range is an error. Damage done on purpose is not."""
        return self.check_range and not interventions and not self._is_edited

    def _check_edits(self) -> None:
        """Refuse changes that fit no kind of task, with the error of the kind that fits best."""
        parts, errors = (*self.added, *self.replaced), []
        ends = [
            getattr(x, field, "") for x in parts for field in ("name", "source", "target", "at")
        ]
        wanted = {*self.removed, *ends, *(name for part in parts for name in mentions(part))}
        for setting in _kinds_of_task(self.dt):
            try:
                Scopes(self._assemble(setting))
                return
            except InputError as error:
                known = set(map(key, (*self._parts(setting, False), *surround((), setting))))
                known -= set() if setting.chooses else {"action"}  # which it then cannot read out
                errors.append((len(wanted & known), error))
        raise max(errors, key=lambda pair: pair[0])[1]


@dataclass(frozen=True, kw_only=True)
class CustomCircuit(BaseCircuit):
    """A circuit of your own parts alone: `CustomCircuit(dt=1).add(...)`.

    It needs phases, a read-out `posterior`, values `q` and, where it chooses, a read-out `action`.
    """

    _LOOP: ClassVar[tuple[str, ...]] = ()

    def _parts(self, setting: Setting, intact: bool) -> Iterable[Part]:
        return ()

    def _refuses_faults(self, interventions: Sequence[Intervention]) -> bool:
        return self.check_range and not interventions


def _require_readouts(d: Description, setting: Setting) -> None:
    required = _REQUIRED_READOUTS | ({"action": ()} if setting.chooses else {})
    faulty = [name for name in required if not isinstance(d.named.get(name), Readout | Plasticity)]
    if not faulty:
        scopes = Scopes(d).of
        faulty = [name for name, axes in required.items() if channels(scopes[name]) != axes]
    if faulty:
        axes = " and ".join(required[faulty[0]][::-1])
        each = f"for each {axes}" if axes else "that is one number"
        raise InputError(f"The circuit needs a Readout or Plasticity {faulty[0]!r} {each}. Add it.")
    if evidence := setting.evidence:
        duration = evidence.n_samples * evidence.interval
        if len(d.timeline["evidence"]) != d.steps(duration, "The evidence phase"):
            raise InputError(
                f"The circuit's phase 'evidence' must last the task's {duration:g} ms."
            )


@cache
def _kinds_of_task(dt: float) -> list[Setting]:
    """Between them, these settings give a circuit every part that it can have."""
    learner: dict[str, Any] = dict.fromkeys(LEARNER_NUMBERS, 1.0)
    learner |= {
        "q0": np.zeros((2, 2)),
        "reward_model": "normal",
        "tied": False,
        "value_range": (0, 1),
    }
    plain, full = (learner | {"rule": rule} for rule in ("pwrl", "pwrl-variance"))
    row, square, cube = (np.ones((2,) * n) for n in (1, 2, 3))
    world = WorldTables(*[row] * 4, *[cube] * 4, row, row, *[square] * 3, cube, row, 1, 1, True)  # type: ignore[arg-type,call-arg]
    return [
        Setting(plain),
        Setting(full, chooses=True),
        Setting(full, chooses=True, world=world),
        Setting(full, evidence=Evidence(1, dt, 0.9)),
        Setting(full, chooses=True, evidence=Evidence(1, dt, 0.9)),
    ]
