"""What turns a learner's values into responses: softmax, the diffusion, or some circuits' races."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from pwrl._fields import check, check_instance, check_number, field_names, several
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit
from pwrl.errors import InputError, unknown
from pwrl.experiments.fitting.choices import Softmax
from pwrl.experiments.fitting.diffusion import Diffusion
from pwrl.experiments.fitting.free import ends_of
from pwrl.experiments.fitting.race import Further, Race
from pwrl.experiments.fitting.ranges import Range
from pwrl.experiments.fitting.tabulation import Setup, tabulate
from pwrl.experiments.fitting.variants import FREEABLE
from pwrl.experiments.running.config import Table, build_section, build_sections, to_table
from pwrl.experiments.running.network import describe
from pwrl.experiments.running.points import assign, axis_name
from pwrl.experiments.running.results import has_todays_circuit
from pwrl.experiments.tables.trials import Trials
from pwrl.experiments.tasks.bandits import Bandit

DIFFUSION = "diffusion"
Circuits: TypeAlias = PhysiologicalCircuit | str | Mapping[str, Any] | None

_USUAL_RANGES = {
    "vigour": (0, 4),
    "haste": (0, 4),
    "action_noise": (0.5, 2.5),
    "loss": (0, 1),
    "dose": (0, 1),
    "capture": (0, 1),
    "factor": (0, 1),
}
_ALWAYS_FREE = ("motor_threshold", "non_decision")
_NOT_IN_A_RACE = ("deadline", "reward_range", "motor_delay")
_SETUPS = 7  # along a further number
_SHORTEST = 8.0  # s that a race may last in a table; it doubles until the data's times fit


@dataclass(frozen=True)
class Decider:
    """A circuit with the `path` of its further free number, or else None for the usual model."""

    setup: Setup | None = None
    further: Further | None = None
    path: str | None = None

    def as_table(self) -> Table | None:
        if not self.setup:
            return None
        free = {self.further.name: self.path} if self.further else {}
        return to_table(vars(self.setup)) | {"free": free}

    def choice(self, trials: Trials, **options: Any) -> Softmax:
        """A circuit is tabulated here, with the `options` of `Jobs`."""
        if not self.setup:
            return Softmax() if trials.rt is None else Diffusion()
        setups = [self.setup]
        if self.further and self.path:
            numbers = np.linspace(*self.further.range[:2], _SETUPS).tolist()
            setups = [setup_at(to_table(vars(self.setup)), {self.path: x}) for x in numbers]
        doublings = np.ceil(np.log2(np.nanmax(trials.slowest) / _SHORTEST)).clip(0, 2)
        cells = tabulate(setups, len(trials.actions), _SHORTEST * 2**doublings, **options)
        circuit = self.setup.circuit
        if cells["shape"].isel(action=0, degree=0).notnull().mean() < 0.5:
            raise InputError(
                "This circuit hardly ever responds, so its race explains no times. Give it a "
                "milder lesion, or more `haste`."
            )
        tables = (cells[x].to_numpy() for x in ("count", "shape"))
        return Race(*tables, circuit.motor_delay / 1000, self.further, circuit.reward_range)  # type: ignore[call-arg,arg-type]


def setup_at(config: Table, values: Mapping[str, float]) -> Setup:
    """A circuit and its interventions from their tables, with some numbers set by their paths."""
    config = to_table(config)
    for path, value in values.items():
        assign(config, path, value)
    circuit: Any = build_section("circuit", config["circuit"])
    return Setup(circuit, build_sections("interventions", config["interventions"]))


def further_numbers(free: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the free names that are no learner's, with any ranges."""
    if bounded := next((x for x in FREEABLE if free.get(x) is not None), None):
        raise InputError(f"{bounded} has a range of its own. Give None in the place of yours.")
    return {name: ends for name, ends in free.items() if name not in FREEABLE}


def make_deciders(
    given: Circuits, interventions: Sequence[Intervention], free: Mapping[str, Any], trials: Trials
) -> dict[str, Decider]:
    """By label, which is "" for a single one. `free` has further numbers, with any ranges."""
    interventions = check(several, "interventions", interventions, Intervention, "interventions")
    labelled = dict(given) if isinstance(given, Mapping) and given else {"": given}
    setups = {str(label): _setup(x, interventions) for label, x in labelled.items()}
    if not any(setups.values()) and (interventions or free):
        remedy = "give circuit=pwrl.PhysiologicalCircuit(), or --circuit physiological."
        if free:
            error = unknown("parameter to free:", min(free), FREEABLE)
            raise InputError(f"{error} For a number of a circuit, {remedy}")
        raise InputError(f"Interventions act on a circuit, so {remedy}")
    if any(setups.values()):
        _require_timed_pairs(trials)
    if len(free) > 1:
        raise InputError(
            f"A fit frees one further number of a circuit, not {' and '.join(free)}. Fit them in "
            "turn, or use pwrl.calibrate."
        )
    deciders = {label: _with_free(x, free) for label, x in setups.items()}
    if free and not any(x.further for x in deciders.values()):
        raise InputError(
            f"Neither a learner, the circuit nor an intervention has the number {min(free)!r}. "
            "A patient's 'loss' needs interventions=[pwrl.Depletion()]."
        )
    return deciders


def _setup(given: Any, shared: Sequence[Intervention]) -> Setup | None:
    if given is None or (isinstance(given, str) and given == DIFFUSION):
        return None
    circuit, *own = given if isinstance(given, list | tuple) and given else [given]
    wanted = f'a pwrl.PhysiologicalCircuit, which takes time to choose, or "{DIFFUSION}"'
    check_instance("circuit", circuit, PhysiologicalCircuit, wanted)
    changes = (
        *check(several, "What follows a circuit", own, Intervention, "interventions"),
        *shared,
    )
    if limited := next(filter(_is_limited, changes), None):
        raise InputError(
            f"{type(limited).__name__} acts on some trials or channels only, and a fit has one "
            "race for all. Fit the conditions as groups, or use pwrl.calibrate."
        )
    return Setup(circuit, changes)


def _is_limited(change: Intervention) -> bool:
    return any(getattr(change, x, None) is not None for x in ("trials", "labels", "channels"))


def _require_timed_pairs(trials: Trials) -> None:
    if (offers := trials.offered.sum(-1)).max() > 2:
        raise InputError(
            f"{trials.place(int(offers.argmax()))} offers {offers.max()} actions, and a circuit's "
            "likelihood is that of a race between two. Fit it with pwrl.calibrate."
        )
    if trials.rt is None:
        raise InputError("A circuit is fitted to reaction times. Name their column with --rt.")


def _with_free(setup: Setup | None, free: Mapping[str, Any]) -> Decider:
    if not (setup and free):
        return Decider(setup)
    ((name, ends),) = free.items()
    if not (found := _find(setup, name)):
        return Decider(setup)
    path, default = found
    field = path.rpartition(".")[2]
    if path.removeprefix("circuit.") in (*_ALWAYS_FREE, *_NOT_IN_A_RACE):
        raise InputError(
            f"{name!r} cannot be freed: a fit has {' and '.join(_ALWAYS_FREE)} for each subject "
            "already, and takes the deadline and the rewards from the table. Leave it out."
        )
    if ends is None and field not in _USUAL_RANGES:
        raise InputError(
            f"Give the range of {name}, as in free={{{name!r}: (1, 5)}} or --free {name}=1:5."
        )
    low, high = ends_of(name, _USUAL_RANGES[field] if ends is None else ends)
    within = float(np.clip(default, low, high))
    return Decider(setup, Further(axis_name(name), Range(low, high), within), path)


def _find(setup: Setup, name: str) -> tuple[str, float] | None:
    """A number's path and value: a field of the circuit or of an intervention, or a part's."""
    bare = name.removeprefix("circuit.")
    if bare in field_names(PhysiologicalCircuit):
        return f"circuit.{bare}", check_number(name, getattr(setup.circuit, bare) or 0)
    for number, change in enumerate(setup.interventions):
        if (field := name.removeprefix(f"interventions.{number}.")) in field_names(type(change)):
            return f"interventions.{number}.{field}", check_number(name, getattr(change, field))
    part, _, field = bare.partition(".")
    parts = describe(Bandit(means=np.eye(2)), circuit=setup.circuit)
    value = getattr(parts.get(part), field or "value", None)
    return (f"circuit.{bare}", value) if isinstance(value, float) else None


def of_simulations(results: Sequence[xr.Dataset], trials: Trials) -> list[Any] | None:
    """The circuit that made some results, with its interventions, if its race can explain them.

    An experimenter would not know in what groups differ, so groups get what they have in common.
    """
    if not results or trials.rt is None or "coherence" in results[0]:
        return None
    setups = []
    for result in results:
        config = json.loads(result.attrs["parameters"])
        if config["circuit"].get("kind") != "physiological" or not has_todays_circuit(result):
            return None
        own = setup_at({"interventions": []} | config, {})
        usual: dict[str, Any] = {x: getattr(PhysiologicalCircuit, x) for x in _ALWAYS_FREE}
        setups.append(replace(own, circuit=replace(own.circuit, **usual)))
    first, *others = setups
    is_shared = all(x.circuit == first.circuit for x in others)
    changes = [x for x in first.interventions if all(x in y.interventions for y in others)]
    circuit = first.circuit if is_shared else PhysiologicalCircuit()
    return [circuit, *(x for x in changes if not _is_limited(x))]
