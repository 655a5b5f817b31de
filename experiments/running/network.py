"""Hand the user a circuit: as its parts, as a script, or as live Brian2 objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np

from pwrl._fields import check_number
from pwrl._streams import Cohort, Streams
from pwrl.circuit.backend.lowering import Lowering
from pwrl.circuit.brian.script import Script
from pwrl.circuit.description.parts import PUBLIC_PARTS, Input, Population
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.models.base import BaseCircuit
from pwrl.circuit.models.ideal import Circuit
from pwrl.errors import InputError
from pwrl.experiments.running.experiment import BULKY, Experiment
from pwrl.experiments.tasks.supply import Supply
from pwrl.experiments.tasks.task import Task
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import Policy

_MOST_NUMBERS = 200_000


@dataclass(frozen=True)
class CircuitNetwork:
    """A `brian2.Network`, and the longest that one trial and the whole task can take.

    Weights change as the next trial opens, so `duration` includes that one time step. A subject who
    has finished sooner learns no more.
    """

    network: Any
    trial_duration: Any
    duration: Any
    _wiring: Any = field(repr=False)
    _description: Any = field(repr=False)

    def inlet(self, population: str) -> Any:
        """A new NeuronGroup whose `external` adds to a population's drive.

        Brian2 lets only one Synapses sum into a variable, so each further one needs an inlet.
        """
        return self._wiring.add_inlet(self._description.find(Population, population).name)


def describe(
    task: Task,
    learner: Learner | str | None = None,
    *,
    circuit: BaseCircuit = Circuit(),
    interventions: Sequence[Intervention] = (),
) -> dict[str, Any]:
    """The parts that a circuit has in a task, after any interventions.

    Returns:
        A dict by name, in which a phase goes by `NAME_on`. The parts are frozen dataclasses: change
        one with `dataclasses.replace`, and put it in with `circuit.replace`.
    """
    d = Experiment(
        task, learner, circuit=circuit, interventions=interventions
    ).preparation.description
    own = {name: x for name, x in d.named.items() if not (isinstance(x, Input) and name in d.given)}
    return {name: part for name, part in own.items() if isinstance(part, PUBLIC_PARTS)}


def brian2_script(
    task: Task,
    learner: Learner | str | None = None,
    *,
    policy: Policy | None = None,
    circuit: BaseCircuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    subject: int = 0,
    seed: int = 0,
) -> str:
    """Write a circuit and its trials as one Python file that needs only Brian2 to run.

    Args:
        subject: Whose trials and weight errors it has, of those of `simulate` at this seed.

    Returns:
        The text of the file. Its noise is Brian2's own, and it does not check the operating range.
    """
    subject = check_number("subject", subject, 0, whole=True)
    arguments = (policy, circuit, interventions, None, BULKY, subject + 1, seed)
    experiment = Experiment(task, learner, "circuit", *arguments)
    protocol, (n_trials, n_states, n_actions) = experiment.protocol, experiment.task.shape
    if protocol.world or protocol.evidence or protocol.stops or protocol.reacts:
        raise InputError(
            f"A script holds a list of trials, which cannot stand for {type(task).__name__}. Give "
            "a Bandit, a Switching task, a Schedule or a FreeRun; or use pwrl.build_network."
        )
    if n_trials * (n_states + n_actions) > _MOST_NUMBERS:
        raise InputError(
            f"A script holds at most {_MOST_NUMBERS:,} priors and rewards. Use fewer trials."
        )
    preparation, who = experiment.preparation, range(subject, subject + 1)
    d, trials = preparation.description, range(n_trials)
    inputs = preparation.inputs(
        Supply(experiment.task, Cohort(seed, who, slice(0, 1))).draw(trials), who, trials
    )
    lowering = Lowering(d, 1, "double")
    drawn = {x: draw(Streams(seed), [subject])[0] for x, draw in lowering.individual.items()}
    drawn = lowering.values | drawn
    kinds = f"{type(circuit).__name__} in the task {type(task).__name__}"
    title = f"{kinds}, as pwrl {version('pwrl')} wrote it."
    own = {name: np.asarray(x)[0] for name, x in inputs.items()}
    return Script(d, drawn, own, n_trials).text(title, seed % 2**32)


def build_network(
    task: Task,
    learner: Learner | str | None = None,
    *,
    policy: Policy | None = None,
    circuit: BaseCircuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    subjects: int = 1,
    seed: int = 0,
) -> CircuitNetwork:
    """Build a circuit as real Brian2 objects on the current device, with the task's trials loaded.

    Each population is a NeuronGroup with a `rate`, and an `external` input for your own synapses.
    Its unit number is `channel * subjects + subject`. A projection is a Synapses such as
    `stn_to_gp`, and the values are `network["corticostriatal"].q`. Nothing checks the operating
    range of a network that you run yourself.

    Returns:
        An object with the Brian2 `network`, the `trial_duration`, the whole task's `duration`, and
        `inlet(population)`, which gives one more input like `external`.
    """
    # Importing Brian2 changes global state, so it waits until someone asks for Brian2 objects.
    from pwrl.circuit.backend.live import wire_live

    arguments = (policy, circuit, interventions, None, BULKY, subjects, seed)
    experiment = Experiment(task, learner, "circuit", *arguments)
    if experiment.protocol.reacts:
        raise InputError(
            "A network has all its trials loaded, so its task cannot react. Simulate it."
        )
    preparation, n_trials = experiment.preparation, task.shape[0]
    description, cohort = preparation.description, Cohort(seed, range(subjects), slice(0, subjects))
    draws = Supply(task, cohort).draw(range(n_trials))
    inputs = preparation.inputs(draws, cohort.subjects, range(n_trials))
    wiring = wire_live(description, inputs, cohort, n_trials, circuit.precision, circuit.target)
    trial = description.trial_steps * wiring.step
    return CircuitNetwork(
        wiring.network, trial, n_trials * trial + wiring.step, wiring, description
    )
