"""One simulation, fully specified, and its translation for each engine."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from pwrl._fields import REQUIRED, Checked, instance, number, one_of, several
from pwrl._streams import MAX_SEED, Streams
from pwrl.circuit.interventions import Intervention
from pwrl.circuit.model import Setup
from pwrl.circuit.parameters import Circuit, Evidence, Plasticity, World
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, unknown
from pwrl.experiments.tasks.bandits import RandomDots
from pwrl.experiments.tasks.gridworld import Gridworld
from pwrl.experiments.tasks.task import Arrays, Task
from pwrl.learners.parameters import Learner, as_learner
from pwrl.learners.policies import EpsilonGreedy, Policy, Softmax, handicaps
from pwrl.learners.settings import Settings, complete

ENGINES = ("circuit", "algorithm")
# The per-trial variables that have a state axis, and so make up most of a result's size.
BULKY = ("prior", "posterior", "prediction_error", "q", "variance")


@dataclass(frozen=True)
class Experiment(Checked):
    """The arguments of `pwrl.simulate`."""

    task: Task = instance(REQUIRED, Task, "a task, such as pwrl.Bandit()")
    learner: Learner | str | None = None
    engine: str = one_of("circuit", ENGINES)
    policy: Policy = instance(EpsilonGreedy(), Policy, "a policy, such as pwrl.Softmax()")
    circuit: Circuit = instance(Circuit(), Circuit, "a pwrl.Circuit")
    interventions: Sequence[Intervention] = several((), Intervention, "interventions")
    record: Recording | None = instance(None, Recording, "a pwrl.Recording")
    keep: Sequence[str] = several(BULKY)
    subjects: int = number(1, 1, whole=True)
    seed: int = number(0, 0, MAX_SEED, whole=True)

    def _label(self, name: str) -> str:
        return name  # users know these as arguments and keys, not as this class's fields

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "learner", as_learner(self.learner or self.task._default_rule))
        self.task._check_reward_model(self.settings.reward_model)
        for name in set(self.keep) - set(BULKY):
            raise unknown("variable to keep:", name, BULKY)
        if self.engine == "algorithm" and (self.interventions or self.record):
            raise InputError("Interventions and recordings need the circuit engine.")
        n_trials = self.task._shape[0]
        for part in (self.record, *self.interventions):
            if (last := max(getattr(part, "trials", None) or [0])) >= n_trials:
                raise InputError(
                    f"{type(part).__name__}.trials asks for trial {last}, but the task's trials "
                    f"count from 0 to {n_trials - 1}."
                )

    @cached_property
    def settings(self) -> Settings:
        assert isinstance(self.learner, Learner)
        defaults = self.task._learner_defaults(self.learner.rule)
        return complete(self.learner, *self.task._shape[1:], **defaults)

    def draw(self, subjects: range, trials: range) -> Arrays:
        """All that is random in some trials. Both engines get the same."""
        streams = Streams(self.seed)
        draws = self.task._draw(streams, subjects, trials)
        if self.task._chooses:
            draws["lots"] = streams.uniform("policy", subjects, trials, self.task._shape[2] + 1)
        return draws

    def feed(self, subjects: range, trials: range) -> Arrays:
        """The draws as the circuit takes them."""
        draws = self.draw(subjects, trials)
        if self.task._chooses:
            draws["handicap"] = handicaps(self.policy, draws["lots"])
        return draws

    def setup(self) -> Setup:
        task, policy = self.task, self.policy
        is_steady = isinstance(policy, EpsilonGreedy) and not policy.decay
        if task._chooses and not (is_steady or isinstance(policy, Softmax)):
            raise InputError(
                f"The circuit cannot follow {policy}, only Softmax and EpsilonGreedy without "
                "decay. Use the algorithm engine."
            )
        evidence = world = None
        if isinstance(task, RandomDots):
            evidence = Evidence(task._n_samples, task.interval, task.threshold)
        if isinstance(task, Gridworld):
            known: dict[str, Any] = (
                vars(task) | vars(task._grid) | {"filters": task.prior == "filter"}
            )
            world = World(**{field.name: known[field.name] for field in fields(World)})
        plasticity = as_plasticity(self.settings)
        return Setup(
            self.circuit, plasticity, task._chooses, evidence, world, self.interventions, self.seed
        )


def as_plasticity(settings: Settings) -> Plasticity:
    return Plasticity(*(getattr(settings, field.name) for field in fields(Plasticity)))
