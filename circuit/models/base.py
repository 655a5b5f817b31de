"""What all circuits have in common: how they run, and how a user changes one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

from pwrl._fields import Checked, about, declare, field_names, flag, number, one_of, several
from pwrl.circuit.description.description import Description, key, mentions
from pwrl.circuit.description.parts import PUBLIC_PARTS, Parameter, Part
from pwrl.circuit.description.scopes import Scopes
from pwrl.circuit.interventions.base import Intervention, intervene, require_conditions
from pwrl.circuit.models import edits
from pwrl.circuit.models.inputs import kinds_of_task, require_readouts, surround
from pwrl.circuit.models.rest import at_rest
from pwrl.circuit.models.setting import Setting
from pwrl.errors import InputError

RULES = (
    "winner-takes-all",
    "confidence-weighted",
    "pwrl",
    "pwrl-variance",
    "pwrl-cusum",
    "belief-td",
)


def precision_field(default: str) -> Any:
    return about(
        one_of(default, ("single", "double")),
        '"single" or "double" for the time step of the compiled program; weights, clocks, slow '
        "sums and Brian2's own objects always have double precision",
    )


def _parts_field(note: str) -> Any:
    return about(several((), PUBLIC_PARTS, "parts, such as a pwrl.circuit.Population"), note)


@dataclass(frozen=True, kw_only=True)
class BaseCircuit(Checked):
    """Parameters, from which `describe` makes the circuit for a task."""

    dt: float = about(number(0.5, 0.001), "the time step", "ms")
    check_range: bool = about(flag(True), "whether a trial that is out of range stops the run")
    layout: str = about(
        one_of("fused", ("fused", "anatomical")),
        '"fused" for one compiled program, or "anatomical" for Brian2 groups and synapses',
    )
    target: str = about(
        one_of("auto", ("auto", "numpy")),
        '"auto" for C++ where there is a compiler, or "numpy" for the numpy target of Brian2',
    )
    precision: str = precision_field("double")
    added: Sequence[Any] = _parts_field("the parts that `add` has added")
    replaced: Sequence[Any] = _parts_field("the parts that `replace` has put in")
    removed: Sequence[str] = about(several(()), "the names of the parts that `remove` took out")
    changes: Any = about(
        declare(None, edits.check_changes), 'other values for fields of parts, as {"gp.tau": 20}'
    )

    _is_exact: ClassVar[bool] = True  # whether it is held to the algorithm on every trial
    _is_built_in: ClassVar[bool] = True
    _general_fields: ClassVar[tuple[str, ...]] = ("dt",)  # from which a single part may depart

    def __post_init__(self) -> None:
        super().__post_init__()
        if is_edited(self):
            self._check_edits()

    def add(self, *parts: Part) -> Self:
        """This circuit with some more `parts`."""
        return replace(self, added=(*self.added, *parts))

    def replace(self, *parts: Any) -> Self:
        """This circuit with some `parts` in the places of those that have their names."""
        new = {key(part): part for part in parts}
        added, replaced = ([new.pop(key(x), x) for x in own] for own in (self.added, self.replaced))
        return replace(self, added=added, replaced=(*replaced, *new.values()))

    def remove(self, *names: str) -> Self:
        """This circuit without the parts of these `names`.

        Their projections go too, and so does any read-out or check that uses them.
        """
        added = Description(tuple(self.added), 1, 1, self.dt)
        built_in = [name for name in names if name not in added.named]
        return replace(self, added=added.remove(names).parts, removed=(*self.removed, *built_in))

    def _parts(self, setting: Setting, intact: bool) -> Iterable[Part]:
        """The model itself. It is `intact` if nothing will change it."""
        raise NotImplementedError

    def _finish(self, d: Description) -> Description:
        """Add what follows from the circuit as it is after every change."""
        return d

    def _cautions(self, d: Description, setting: Setting) -> Iterable[str]:
        """What no single trial will show to be wrong, each with its remedy."""
        return ()

    def _parameters(self, *names: str) -> Iterator[Parameter]:
        """Some fields, as parameters of the same names."""
        declared = {x.name: x for x in fields(self)}
        for name in names:
            value, told = getattr(self, name), declared[name].metadata["about"]
            is_usual = value == declared[name].default
            yield Parameter(name, float(value), **told | ({} if is_usual else {"source": "given"}))

    def _assemble(
        self, setting: Setting, interventions: Sequence[Intervention] = (), for_build: bool = False
    ) -> Description:
        rest = setting.task.free_run if self._is_built_in else None
        if rest:
            setting = replace(setting, task=replace(setting.task, free_run=None))
        own = tuple(self._parts(setting, not (interventions or is_edited(self))))
        d = Description(
            own, setting.task.n_states, setting.task.n_actions, self.dt, is_for_build=for_build
        )
        given = set(map(key, surround((), setting)))
        d = edits.edit(d, self.added, self.replaced, self.removed, given)
        parts = surround(d.parts, setting)
        d = replace(d, parts=parts, given=frozenset(map(key, parts)).difference(d.named))
        d = edits.change(d, self.changes or {}, field_names(type(self)))
        return self._finish(
            intervene(at_rest(d, rest, [*map(key, self.added)]) if rest else d, interventions)
        )

    def _check_edits(self) -> None:
        """Refuse changes that fit no kind of task, with the error of the kind that fits best."""
        parts, errors = (*self.added, *self.replaced), []
        ends = [getattr(x, field, "") for x in parts for field in ("source", "target", "at")]
        wanted = {*self.removed, *ends, *map(key, parts), *(y for x in parts for y in mentions(x))}
        wanted |= {path.partition(".")[0] for path in self.changes or ()}
        wanted -= set(map(key, self.added))
        for setting in kinds_of_task(self.dt, runs_freely=not self._is_built_in):
            if "action" in map(key, self.added) and not (
                setting.task.chooses or setting.task.free_run
            ):
                continue
            try:
                Scopes(self._assemble(setting))
            except InputError as error:
                known = set(map(key, (*self._parts(setting, False), *surround((), setting))))
                errors.append((len(wanted & known), error))
            else:
                return
        raise max(errors, key=lambda pair: pair[0])[1]

    def _refuse_overruled_fields(self, setting: Setting) -> None:
        """Refuse a number that is set both by a field and by a change to its part."""
        usual = type(self)(**{name: getattr(self, name) for name in self._general_fields})
        own, plain = ({key(x): x for x in y._parts(setting, False)} for y in (self, usual))
        for part, field in edits.overruled(self.replaced, self.changes or {}, own, plain):
            raise InputError(
                f"The {field} of the {part} is set twice: by a field of the circuit, and by "
                "`changes` or `replace`. Set it in one way only."
            )


@dataclass(frozen=True, kw_only=True)
class CustomCircuit(BaseCircuit):
    """A circuit of your own parts alone: `CustomCircuit(dt=1).add(...)`.

    A `FreeRun` asks nothing more of it. To learn a task, it needs phases, a read-out `posterior`,
    values `q` and, where it chooses, a read-out `action`.
    """

    _is_built_in: ClassVar[bool] = False

    def _parts(self, setting: Setting, intact: bool) -> Iterable[Part]:
        return ()


def describe_circuit(
    circuit: BaseCircuit,
    setting: Setting,
    interventions: Sequence[Intervention] = (),
    for_build: bool = False,
) -> Description:
    """The whole circuit for one task, with the user's changes and the interventions."""
    if (rule := setting.learner.rule) not in RULES and not is_edited(circuit):
        raise InputError(
            f"The circuit cannot run {rule!r}, only {', '.join(RULES)}. Use the algorithm "
            "engine, or give the circuit that plasticity with Circuit.replace."
        )
    if not (circuit._is_built_in or circuit.added):
        raise InputError("This CustomCircuit has no parts. Give it some with `add`.")
    if circuit._is_built_in and (circuit.replaced or circuit.changes):
        circuit._refuse_overruled_fields(setting)
    d = circuit._assemble(setting, interventions, for_build)
    require_conditions(d, interventions)
    require_readouts(d, setting)
    return d


def cautions(circuit: BaseCircuit, d: Description, setting: Setting) -> list[str]:
    return list(circuit._cautions(d, setting))


def is_edited(circuit: BaseCircuit) -> bool:
    return bool(circuit.added or circuit.replaced or circuit.removed or circuit.changes)


def is_built_in(circuit: BaseCircuit) -> bool:
    return circuit._is_built_in


def is_exact(circuit: BaseCircuit) -> bool:
    return circuit._is_exact


def is_damaged(circuit: BaseCircuit, interventions: Sequence[Intervention]) -> bool:
    """Whether it was changed on purpose, so that a trial out of range is no error."""
    return bool(interventions) or (circuit._is_built_in and is_edited(circuit))
