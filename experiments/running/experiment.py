"""One simulation, fully specified."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pwrl._fields import REQUIRED, Checked, instance, number, one_of, several
from pwrl._protocol import Protocol
from pwrl._settings import Settings
from pwrl._streams import MAX_SEED
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.models.base import BaseCircuit, is_built_in
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, unknown
from pwrl.experiments.running.preparation import Preparation
from pwrl.experiments.tables.sheet import RESPELT, respelt
from pwrl.experiments.tasks.free_run import FreeRun
from pwrl.experiments.tasks.reward_range import outcomes_of, widened
from pwrl.experiments.tasks.task import Task, default_policy, protocol_of, settings_in
from pwrl.learners.parameters import Learner, as_learner
from pwrl.learners.policies import Policy, Softmax

ENGINES = ("circuit", "algorithm")
# The per-trial variables that have a state axis, and so make up most of a result's size.
BULKY = ("prior", "posterior", "prediction_error", "q", "variance")
A_CIRCUIT = "a circuit, such as pwrl.Circuit()"


@dataclass(frozen=True)
class Experiment(Checked):
    """The arguments of `pwrl.simulate`."""

    task: Task = instance(REQUIRED, Task, "a task, such as pwrl.Bandit()")
    learner: Learner | str | None = None
    engine: str = one_of("circuit", ENGINES)
    policy: Any = instance(None, Policy, "a policy, such as pwrl.Softmax()")
    circuit: BaseCircuit = instance(Circuit(), BaseCircuit, A_CIRCUIT)
    interventions: Sequence[Intervention] = several((), Intervention, "interventions")
    record: Recording | None = instance(None, Recording, "a pwrl.Recording")
    keep: Sequence[str] = several(BULKY)
    subjects: int = number(1, 1, whole=True)
    seed: int = number(0, 0, MAX_SEED, whole=True)

    def _label(self, name: str) -> str:
        return name  # users know these as arguments and keys, not as this class's fields

    def _check(self) -> None:
        if isinstance(task := self.task, FreeRun) and is_built_in(self.circuit):
            task = replace(task, states=task.states or 2, actions=task.actions or 2)
            object.__setattr__(self, "task", task)
        protocol = self.protocol
        object.__setattr__(self, "learner", as_learner(self.learner or protocol.default_rule))
        object.__setattr__(self, "policy", self.policy or default_policy(self.task))
        if protocol.stops and self.engine == "algorithm":
            raise InputError(
                "The algorithm takes no time to choose, so a signal cannot stop it. Simulate this "
                "task with circuit=pwrl.PhysiologicalCircuit()."
            )
        if self.settings.persists and protocol.world:
            raise InputError(
                "A world carries the belief from move to move by its own filter, which knows its "
                "transitions. Leave Learner.persistence at 0, and use the world's prior='filter'."
            )
        if protocol.free_run:
            if self.engine == "algorithm":
                raise InputError(
                    "A FreeRun has nothing for the algorithm to learn. Simulate its circuit."
                )
            object.__setattr__(self, "record", self.record or Recording())
        if strange := set(self.keep) - set(BULKY):
            raise unknown("variable to keep:", min(strange), BULKY)
        if self.engine == "algorithm" and (self.interventions or self.record):
            raise InputError("Interventions and recordings need the circuit engine.")
        for part in (self.record, *self.interventions):
            if part and (last := max(part.trials or [0])) >= self.task.shape[0]:
                raise InputError(
                    f"{type(part).__name__}.trials asks for trial {last}, but the task's trials "
                    f"count from 0 to {self.task.shape[0] - 1}."
                )
        for intervention in self.interventions:
            if intervention.labels:
                _require_labels(self.task, intervention.labels)

    @cached_property
    def protocol(self) -> Protocol:
        return protocol_of(self.task)

    @cached_property
    def settings(self) -> Settings:
        assert isinstance(self.learner, Learner)
        return settings_in(self.task, self.learner)

    @property
    def beta(self) -> Any:
        return self.policy.beta if isinstance(self.policy, Softmax) else None

    def person(self, subject: int) -> int:
        """Whose parameters and weight errors a subject has."""
        return subject

    @cached_property
    def reward_range(self) -> np.ndarray | None:
        """For a circuit that is scaled to one: a row for all people, or one for each."""
        if not isinstance(self.circuit, PhysiologicalCircuit) or self.protocol.free_run:
            return None
        if self.circuit.reward_range:
            return self._as_paid(np.array([self.circuit.reward_range], float))
        if self.settings.reward_model == "bernoulli":
            return np.array([[0.0, 1.0]])
        return self._usual_range()

    def _as_paid(self, stated: np.ndarray) -> np.ndarray:
        """A range in the unit in which rewards reach the circuit."""
        return stated

    def _usual_range(self) -> np.ndarray:
        return widened(outcomes_of(self.task, self.subjects), self.settings.q0)

    @cached_property
    def preparation(self) -> Preparation:
        setting = Setting(self.protocol, self.settings, self.beta)
        if (ends := self.reward_range) is not None:
            setting = replace(setting, reward_range=ends if np.ptp(ends, 0).any() else ends[0])
        return Preparation(self.circuit, setting, self.interventions, self.task, self.policy)


def _require_labels(task: Task, wanted: Sequence[str]) -> None:
    labels = task.trial_labels(range(task.shape[0]))
    known = [] if labels is None else list(dict.fromkeys(map(str, np.ravel(labels))))
    for label in wanted:
        if label not in known:
            raise unknown("label of trials:", label, known or ["none, as no trial has one"])
        for other in known:
            if other not in wanted and respelt(pd.Series([label, other]))[1]:
                raise InputError(f"The label {other!r}, beside {label!r}, {RESPELT}")
