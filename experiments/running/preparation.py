"""A circuit made ready for some trials. Simulation and replay both run it from here."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pwrl._designs import Arrays
from pwrl._streams import Cohort
from pwrl.circuit.backend.runner import Runner
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.parts import Input
from pwrl.circuit.interventions import Intervention, switches
from pwrl.circuit.models.base import BaseCircuit, cautions, describe_circuit, is_damaged, is_edited
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError
from pwrl.experiments.running.range_report import RangeReport

# What some subjects meet on some trials, with the axes (subject, trial, ...), and those trials'
# labels
Source = Callable[[Cohort, range], tuple[Arrays, np.ndarray]]

_log = logging.getLogger("pwrl")


class Preparation:
    def __init__(
        self,
        circuit: BaseCircuit,
        setting: Setting,
        interventions: Sequence[Intervention],
        source: Source,
    ) -> None:
        self._circuit, self._interventions, self._source = circuit, interventions, source
        self.setting = setting
        self.refuses_faults = circuit.check_range and not is_damaged(circuit, interventions)
        d = describe_circuit(circuit, setting, interventions)
        self.own_inputs = [x for x in d.parts if type(x) is Input and x.name not in d.given]
        if self.own_inputs:
            example, _ = source(Cohort(0, range(1), slice(0, 1)), range(1))
            self.own_inputs = [_timed(d, part, example) for part in self.own_inputs]
        self.description = d.replace(*self.own_inputs)

    def runner(self, n_subjects: int, seeds: Sequence[int], record: Recording | None) -> Runner:
        circuit = self._circuit
        # The step suits a built-in circuit as that comes.
        is_untried = (
            is_edited(circuit) or bool(self._interventions) or circuit.dt > type(circuit).dt
        )
        options = (record, circuit.layout, circuit.target, is_untried, circuit.precision)
        return Runner(self.description, n_subjects, seeds, *options)

    def warn(self) -> None:
        for caution in cautions(self._circuit, self.description, self.setting):
            _log.warning(caution)

    def report(self) -> RangeReport:
        return RangeReport(self.refuses_faults)

    def feed(self, cohort: Cohort, trials: range) -> Arrays:
        """The inputs of some trials, as the circuit takes them."""
        (given, labels), lead = self._source(cohort, trials), (len(cohort.subjects), len(trials))
        given = given | switches(self._interventions, np.broadcast_to(trials, lead), labels)
        if self.setting.persists:
            given["cue"] = given["prior"]
            given["block_continues"] = np.greater(trials, 0) & ~given.get(
                "new_block", np.zeros(lead, bool)
            )
        for part in self.own_inputs:
            given[part.name] = _with_channels(self.description, part, given[part.name])
        return {"reward_shown": given.get("feedback", np.ones(lead))} | given


def _timed(d: Description, part: Input, given: Mapping[str, Any]) -> Input:
    """An input that is read at every time step, if the task gives it a value for each."""
    if part.name not in given:
        raise InputError(
            f"The task gives nothing for the circuit's {part}. Give it "
            f"inputs={{{part.name!r}: ...}}, or let its `draw` return an array of that name."
        )
    found, channels = np.shape(given[part.name])[2:], d.shape(part.channels)
    if found == () or (found == channels and not part.every):
        return replace(part, every=None)
    timed = replace(part, every=part.every or d.dt)
    steps = len(d.timeline.get(part.at, range(d.trial_steps)))
    n_values = -(-steps // d.steps(part.every or d.dt, f"The interval of {part}"))
    if found not in ((n_values,), (n_values, *channels)):
        each = f", or the shape {(n_values, *channels)} with its channels" * bool(channels)
        raise InputError(
            f"The {part} was given the shape {found}. It takes a number, or {n_values:,} values, "
            f"one for each {timed.every:g} ms{each}."
        )
    return timed


def _with_channels(d: Description, part: Input, values: Any) -> np.ndarray:
    values, channels = np.asarray(values, float), d.shape(part.channels)
    if not np.isfinite(values).all():
        raise InputError(f"The task gave the {part} a value that is not finite. Leave none out.")
    lead = values.shape[: 3 if part.every else 2]
    lacking = range(values.ndim, len(lead) + len(channels))
    return np.broadcast_to(np.expand_dims(values, tuple(lacking)), (*lead, *channels))
