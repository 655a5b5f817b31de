"""Hand the user the circuit as live Brian2 objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pwrl._system import require_memory
from pwrl.circuit.interventions import Intervention
from pwrl.circuit.model import Model
from pwrl.circuit.parameters import Circuit
from pwrl.experiments.running.experiment import BULKY, Experiment
from pwrl.experiments.tasks.task import Task
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import EpsilonGreedy, Policy


@dataclass(frozen=True)
class CircuitNetwork:
    """A `brian2.Network`, and the Brian2 durations of one trial and of the whole task.

    Weights change as the next trial opens, so `duration` includes that one time step.
    """

    network: Any
    trial_duration: Any
    duration: Any


def build_network(
    task: Task,
    learner: Learner | None = None,
    *,
    policy: Policy = EpsilonGreedy(),
    circuit: Circuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    subjects: int = 1,
    seed: int = 0,
) -> CircuitNetwork:
    """Build the anatomical network on Brian2's current device, with the task's trials loaded.

    Each population is a NeuronGroup with a `rate`, and an `external` input for your own
    synapses; unit `channel * subjects + subject`. The values are `network["corticostriatal"].q`.
    Nothing checks the operating range of a network that you run yourself.
    """
    # Importing Brian2 changes global state, so it waits until someone asks for Brian2 objects.
    from pwrl.circuit.anatomical import wire_in_real_time

    arguments = (policy, circuit, interventions, None, BULKY, subjects, seed)
    experiment = Experiment(task, learner, "circuit", *arguments)
    model = Model(experiment.setup(), subjects)
    everyone, trials = range(subjects), range(task._shape[0])
    model.reserve({name: len(trials) * x.per_trial for name, x in model.description.inputs.items()})
    cells = sum(rows * columns for rows, columns in model.structure.tables.values())
    require_memory(32 * cells, "Use fewer subjects or trials.")
    tables = model.tables(experiment.feed(everyone, trials), everyone, trials)
    wiring = wire_in_real_time(model.structure, model.values() | tables)
    trial_duration = model.trial_steps * wiring.step
    return CircuitNetwork(
        wiring.network, trial_duration, len(trials) * trial_duration + wiring.step
    )
