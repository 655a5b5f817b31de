"""One simulation, fully specified, and its translation for each engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pwrl._designs import Arrays, Design
from pwrl._fields import REQUIRED, Checked, instance, number, one_of, several
from pwrl._streams import MAX_SEED, Cohort, Streams
from pwrl.circuit.backend.runner import Runner
from pwrl.circuit.interventions import Delay, Intervention
from pwrl.circuit.models.base import BaseCircuit
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, unknown
from pwrl.experiments.running.preparation import Preparation
from pwrl.experiments.tables.sheet import RESPELT, respelt
from pwrl.experiments.tasks.task import Task, Traits, check_draws, labels_of, traits
from pwrl.learners.parameters import Learner, as_learner, complete
from pwrl.learners.policies import EpsilonGreedy, Policy, Softmax, exploration_noise
from pwrl.learners.settings import Settings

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
    policy: Policy = instance(EpsilonGreedy(), Policy, "a policy, such as pwrl.Softmax()")
    circuit: BaseCircuit = instance(Circuit(), BaseCircuit, A_CIRCUIT)
    interventions: Sequence[Intervention] = several((), Intervention, "interventions")
    record: Recording | None = instance(None, Recording, "a pwrl.Recording")
    keep: Sequence[str] = several(BULKY)
    subjects: int = number(1, 1, whole=True)
    seed: int = number(0, 0, MAX_SEED, whole=True)

    def _label(self, name: str) -> str:
        return name  # users know these as arguments and keys, not as this class's fields

    def _check(self) -> None:
        object.__setattr__(self, "learner", as_learner(self.learner or self.traits.default_rule))
        self.traits.check_reward_model(self.settings.reward_model)
        if self.traits.world and self.settings.persistence:
            raise InputError(
                "A world carries the belief from move to move by its own filter, which knows its "
                "transitions. Leave Learner.persistence at 0, and use the world's prior='filter'."
            )
        if self.traits.free_run:
            if self.engine == "algorithm":
                raise InputError(
                    "A FreeRun has nothing for the algorithm to learn. Simulate its circuit."
                )
            object.__setattr__(self, "record", self.record or Recording())
        for name in set(self.keep) - set(BULKY):
            raise unknown("variable to keep:", name, BULKY)
        if self.engine == "algorithm" and (self.interventions or self.record):
            raise InputError("Interventions and recordings need the circuit engine.")
        n_trials = self.task.shape[0]
        is_labelled = any(x.labels for x in self.interventions)
        labels = self.task.trial_labels(range(n_trials)) if is_labelled else None
        has_own_order = labels is not None and len(np.unique(np.atleast_2d(labels), axis=0)) > 1
        if has_own_order and any(isinstance(x, Delay) and x.labels for x in self.interventions):
            raise InputError(
                "Subjects share their delays, and this task's labels differ between subjects. Give "
                "the Delay `trials`, or run each order of labels by itself."
            )
        check_design([self.record, *self.interventions], n_trials, labels)

    @cached_property
    def settings(self) -> Settings:
        assert isinstance(self.learner, Learner)
        defaults = self.task.learner_defaults(self.learner.rule)
        return complete(self.learner, *self.task.shape[1:], **defaults)

    @property
    def traits(self) -> Traits:
        return traits(self.task)

    def draw(self, cohort: Cohort, trials: range) -> Arrays:
        """All that is random in some trials. Both engines get the same."""
        task, streams, subjects = self.task, Streams(cohort.seed), cohort.subjects
        draws, design = task.draw(streams, subjects, trials), self.traits
        if design.free_run:
            return draws
        if not design.world:
            draws = check_draws(task, draws, (len(subjects), len(trials)))
        if design.chooses:
            n_draws = task.shape[2] + 1
            return draws | {"policy_draws": streams.uniform("policy", subjects, trials, n_draws)}
        draws["action"] = np.zeros((len(subjects), len(trials)), np.int32)
        return draws | ({} if design.world else {"reward": draws["payoff"][..., 0]})

    def prepare(self) -> Preparation:
        design, policy = self.traits, self.policy
        is_steady = isinstance(policy, EpsilonGreedy) and not policy.decay
        if design.chooses and not (is_steady or isinstance(policy, Softmax)):
            raise InputError(
                f"The circuit cannot follow {policy}, only Softmax and EpsilonGreedy without "
                "decay. Use the algorithm engine."
            )
        setting = Setting(
            **{x.name: getattr(design, x.name) for x in fields(Design)},
            learner=vars(self.settings),
            beta=policy.beta if isinstance(policy, Softmax) else None,
        )
        preparation = Preparation(self.circuit, setting, self.interventions, self._for_a_circuit)
        taken = [part.name for part in preparation.own_inputs]
        for name in self._inputs if design.free_run else ():
            if name not in taken:
                raise unknown("input of the circuit:", name, taken or ["none"])
        return preparation

    @property
    def _inputs(self) -> Mapping[str, Any]:
        inputs = getattr(self.task, "inputs", None)
        return inputs if isinstance(inputs, Mapping) else {}

    def runner(self, seeds: Sequence[int] = ()) -> Runner:
        return self.prepare().runner(self.subjects, seeds or [self.seed], self.record)

    def _for_a_circuit(self, cohort: Cohort, trials: range) -> tuple[Arrays, np.ndarray]:
        draws, lead = self.draw(cohort, trials), (len(cohort.subjects), len(trials))
        if self.traits.chooses:
            offered = draws.get("offered")
            noise = draws["policy_perturbation"] = exploration_noise(
                self.policy, draws["policy_draws"], offered
            )
            draws["offered"] = np.ones(noise.shape) if offered is None else offered
        for name, values in self._inputs.items():
            draws.setdefault(name, np.broadcast_to(values, (*lead, *np.shape(values))))
        return draws, labels_of(self.task, cohort.subjects, trials)


def check_design(parts: Sequence[object], n_trials: int, labels: np.ndarray | None) -> None:
    """Refuse a recording or an intervention that is meant for trials that there are not."""
    known = [] if labels is None else list(dict.fromkeys(map(str, np.ravel(labels))))
    for part in parts:
        if (last := max(getattr(part, "trials", None) or [0])) >= n_trials:
            raise InputError(
                f"{type(part).__name__}.trials asks for trial {last}, but the task's trials "
                f"count from 0 to {n_trials - 1}."
            )
        for label in getattr(part, "labels", None) or ():
            if label not in known:
                raise unknown("label of trials:", label, known or ["none, as no trial has one"])
            for other in known:
                if other not in part.labels and respelt(pd.Series([label, other]))[1]:  # type: ignore[attr-defined]
                    raise InputError(f"The label {other!r}, beside {label!r}, {RESPELT}")
