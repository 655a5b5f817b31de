"""One simulation, fully specified, and its translation for each engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pwrl._fields import REQUIRED, Checked, instance, number, one_of, several
from pwrl._streams import MAX_SEED, Party, Streams
from pwrl.circuit.backend.runner import Runner
from pwrl.circuit.description.description import Description
from pwrl.circuit.interventions import Intervention, switches
from pwrl.circuit.models.base import BaseCircuit
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, unknown
from pwrl.experiments.tables.sheet import RESPELT, respelt
from pwrl.experiments.tasks.task import Arrays, Task, check_draws
from pwrl.learners.parameters import Learner, as_learner
from pwrl.learners.policies import EpsilonGreedy, Policy, Softmax, handicaps
from pwrl.learners.settings import Settings, complete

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
        object.__setattr__(self, "learner", as_learner(self.learner or self.task._default_rule))
        self.task._check_reward_model(self.settings.reward_model)
        for name in set(self.keep) - set(BULKY):
            raise unknown("variable to keep:", name, BULKY)
        if self.engine == "algorithm" and (self.interventions or self.record):
            raise InputError("Interventions and recordings need the circuit engine.")
        n_trials = self.task.shape[0]
        is_labelled = any(x.labels for x in self.interventions)
        labels = self.task.trial_labels(range(n_trials)) if is_labelled else None
        check_design([self.record, *self.interventions], n_trials, labels)

    @cached_property
    def settings(self) -> Settings:
        assert isinstance(self.learner, Learner)
        defaults = self.task.learner_defaults(self.learner.rule)
        return complete(self.learner, *self.task.shape[1:], **defaults)

    def draw(self, party: Party, trials: range) -> Arrays:
        """All that is random in some trials. Both engines get the same."""
        task, streams, subjects = self.task, Streams(party.seed), party.subjects
        draws = task.draw(streams, subjects, trials)
        if not task._world:
            draws = check_draws(task, draws, (len(subjects), len(trials)))
        if task._chooses:
            return draws | {"lots": streams.uniform("policy", subjects, trials, task.shape[2] + 1)}
        draws["action"] = np.zeros((len(subjects), len(trials)), np.int32)
        return draws | ({} if task._world else {"reward": draws["payoff"][..., 0]})

    def feed(self, party: Party, trials: range) -> Arrays:
        """The draws as the circuit takes them."""
        draws, lead = self.draw(party, trials), (len(party.subjects), len(trials))
        if self.task._chooses:
            offered = draws.get("offered")
            draws["handicap"] = handicaps(self.policy, draws["lots"], offered)
            draws["offered"] = np.ones(draws["handicap"].shape) if offered is None else offered
        labels = self.task.trial_labels(trials)
        numbers = np.broadcast_to(trials, lead)
        draws |= switches(self.interventions, numbers, np.asarray("" if labels is None else labels))
        return draws | {"reward_shown": draws.get("feedback", np.ones(lead))}

    def describe(self) -> Description:
        task, policy = self.task, self.policy
        is_steady = isinstance(policy, EpsilonGreedy) and not policy.decay
        if task._chooses and not (is_steady or isinstance(policy, Softmax)):
            raise InputError(
                f"The circuit cannot follow {policy}, only Softmax and EpsilonGreedy without "
                "decay. Use the algorithm engine."
            )
        beta = policy.beta if isinstance(policy, Softmax) else None
        setting = Setting(vars(self.settings), task._chooses, task._evidence, task._world, beta)
        return self.circuit._describe(setting, self.interventions)

    def runner(self, seeds: Sequence[int] = ()) -> Runner:
        circuit = self.circuit
        options = (
            self.record,
            circuit.layout,
            circuit.target,
            circuit._is_untried(self.interventions),
        )
        return Runner(self.describe(), self.subjects, seeds or [self.seed], *options)


def check_design(parts: Sequence[object], n_trials: int, labels: np.ndarray | None) -> None:
    """Refuse a recording or an intervention that is meant for trials that there are not."""
    known = [] if labels is None else list(dict.fromkeys(map(str, labels)))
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
