"""A circuit made ready for a task, and that task's trials as its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pwrl._protocol import Arrays
from pwrl._streams import Cohort
from pwrl.circuit.backend.runner import Runner
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.parts import Input
from pwrl.circuit.interventions.base import Intervention, switches
from pwrl.circuit.models.base import BaseCircuit, describe_circuit, is_edited
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, unknown
from pwrl.experiments.tasks.supply import Supply
from pwrl.experiments.tasks.task import Task, labels_of
from pwrl.learners.policies import EpsilonGreedy, Policy, Softmax, exploration_noise

_NEVER = 1e9  # ms


class Preparation:
    def __init__(
        self,
        circuit: BaseCircuit,
        setting: Setting,
        interventions: Sequence[Intervention],
        task: Task,
        policy: Policy,
    ) -> None:
        is_steady = isinstance(policy, EpsilonGreedy) and not policy.decay
        if setting.task.chooses and not (is_steady or isinstance(policy, Softmax)):
            raise InputError(
                f"The circuit cannot follow {policy}, only Softmax and EpsilonGreedy without "
                "decay. Use the algorithm engine."
            )
        self._circuit, self._interventions, self.setting = circuit, interventions, setting
        self._task, self._policy = task, policy
        steady = getattr(task, "inputs", None)
        self._steady_inputs = dict(steady) if isinstance(steady, Mapping) else {}

        d = describe_circuit(circuit, setting, interventions)
        self.own_inputs = [x for x in d.parts if type(x) is Input and x.name not in d.given]
        if self.own_inputs:
            example = Supply(task, Cohort(0, range(1), slice(0, 1))).draw(range(1))
            example = self._steady((1, 1)) | example
            self.own_inputs = [_timed(d, part, example) for part in self.own_inputs]
        taken = [part.name for part in self.own_inputs]
        if setting.task.free_run and (strange := self._steady_inputs.keys() - taken):
            raise unknown("input of the circuit:", min(strange), taken or ["none"])
        self.description = d.replace(*self.own_inputs)

    def runner(self, n_subjects: int, seeds: Sequence[int], record: Recording | None) -> Runner:
        circuit = self._circuit
        # The step suits a built-in circuit as that comes.
        is_untried = (
            is_edited(circuit) or bool(self._interventions) or circuit.dt > type(circuit).dt
        )
        options = (record, circuit.layout, circuit.target, is_untried, circuit.precision)
        d = self.description
        if self._interventions:
            d = describe_circuit(circuit, self.setting, self._interventions, for_build=True)
        return Runner(d.replace(*self.own_inputs), n_subjects, seeds, *options)

    def inputs(self, draws: Arrays, subjects: range, trials: range) -> Arrays:
        """What a `Supply` drew for some trials, as the circuit takes it."""
        lead, labels = (len(subjects), len(trials)), labels_of(self._task, subjects, trials)
        given = self._steady(lead) | draws | {"reward_shown": draws.get("feedback", np.ones(lead))}
        numbers = draws.get("number_in_table", np.broadcast_to(trials, lead))
        given |= switches(self._interventions, numbers, labels)
        if self.setting.task.chooses and not self.setting.task.free_run:
            noise = exploration_noise(self._policy, draws["policy_draws"], draws.get("offered"))
            given = {"offered": np.ones(noise.shape), "policy_perturbation": noise} | given
        if self.setting.learner.persists and not self.setting.task.free_run:
            given["cue"] = given["prior"]
            is_new = given.get("new_block", np.zeros(lead, bool))
            given["block_continues"] = np.greater(trials, 0) & ~is_new
        if self.setting.task.stops:  # a NaN would call for a second, slower build
            given["stop_delay"] = np.where(given["stop"], given["stop_delay"], _NEVER)
        for part in self.own_inputs:
            given[part.name] = _with_channels(self.description, part, given[part.name])
        return given

    def _steady(self, lead: tuple[int, int]) -> Arrays:
        return {
            x: np.broadcast_to(y, (*lead, *np.shape(y))) for x, y in self._steady_inputs.items()
        }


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
    n_values = d.n_values(timed)
    if found not in ((n_values,), (n_values, *channels)):
        each = f", or the shape {(n_values, *channels)} with its channels" if channels else ""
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
