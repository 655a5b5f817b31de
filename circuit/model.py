"""Assemble the description of one circuit for one kind of task."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np

from pwrl._streams import Streams
from pwrl.circuit import anatomy, operating_range, protocol, world
from pwrl.circuit.description import STATE, Description, Population
from pwrl.circuit.interventions import Delay, Dopamine, Intervention
from pwrl.circuit.parameters import Circuit, Evidence, Plasticity, World
from pwrl.errors import InputError, unknown

RULES = ("winner-takes-all", "confidence-weighted", "pwrl", "pwrl-variance")
_LARGEST_HANDICAP = 1e6  # rules an action out, yet decays to nothing by the next choice

Arrays = dict[str, np.ndarray]
Feed = Callable[[range, range], Arrays]  # (subjects, trials) -> inputs with those leading axes


@dataclass(frozen=True)
class Setup:
    """Everything that the circuit is told before its first trial."""

    circuit: Circuit
    plasticity: Plasticity
    chooses: bool = False
    evidence: Evidence | None = None
    world: World | None = None
    interventions: Sequence[Intervention] = ()
    seed: int = 0


class Model:
    """The description of `width` subjects' circuits side by side."""

    def __init__(self, setup: Setup, width: int) -> None:
        if setup.plasticity.rule not in RULES:
            raise InputError(
                f"The circuit cannot run {setup.plasticity.rule!r}, only {', '.join(RULES)}. "
                "Use the algorithm engine."
            )
        self.setup, self.circuit, self.width = setup, setup.circuit, width
        self.streams = Streams(setup.seed)
        self.timeline = protocol.plan_trial(setup.circuit, setup.evidence)
        self.trial_steps = self.timeline["plasticity"].stop
        self.own_inputs: dict[str, Callable[[range, range], np.ndarray]] = {}

        n_states, n_actions = setup.plasticity.q0.shape
        self.description = Description(action=n_actions, state=n_states, subject=width)
        self.structure = self.description.structure
        self._give_parameters()
        self._describe()
        self.projections = {
            f"{source}->{target}": (source, target)
            for target, variable in self.structure.dynamic.items()
            for source in self.structure.mentioned(variable.drive)
            if source in self.structure.populations
        }
        for number, intervention in enumerate(setup.interventions):
            intervention._apply(self, f"{type(intervention).__name__.lower()}{number}")
        operating_range.describe_gauges(self.description, setup.chooses)

    def population(self, name: str) -> Population:
        if name not in self.structure.populations:
            raise unknown("population", name, self.structure.populations)
        return self.structure.populations[name]

    def projection(self, name: str) -> tuple[str, str]:
        """The variable that a projection delivers, and its target."""
        if name not in self.projections:
            raise unknown("projection", name, self.projections)
        return self.projections[name]

    def values(self, n_trials: int = 0, samples_per_trial: int = 1) -> Arrays:
        """The parameters and initial state, with each clock's period and the length of a run."""
        sample = self.trial_steps // samples_per_trial
        steps = {
            "trial_steps": self.trial_steps,
            "sample_steps": sample,
            "choice_steps": math.gcd(self.timeline["hold"].start, self.trial_steps),
            "tick_steps": math.gcd(sample, *self.description.boundaries),
            "run_steps": n_trials * self.trial_steps + 1,  # one more lets the last trial close
        }
        return self.description.values | {name: np.array([n]) for name, n in steps.items()}

    def reserve(self, rows: dict[str, int]) -> None:
        """Fix how many rows each input's table holds."""
        for name, wanted in self.description.inputs.items():
            self.structure.tables[f"{name}_table"] = (rows[name], self.structure.size(wanted.scope))

    def tables(self, inputs: Arrays, subjects: range, trials: range) -> Arrays:
        """Lay inputs out as tables. Spare subjects and trials repeat the last real one."""
        inputs = inputs | {name: draw(subjects, trials) for name, draw in self.own_inputs.items()}
        if self.setup.chooses:
            inputs["handicap"] = np.minimum(inputs["handicap"], _LARGEST_HANDICAP)
        tables = {}
        for name in self.description.inputs:
            rows, columns = self.structure.tables[f"{name}_table"]
            lanes = inputs[name][np.minimum(np.arange(self.width), len(subjects) - 1)]
            table = np.moveaxis(lanes, 0, -1).reshape(-1, columns).astype(float)
            tables[f"{name}_table"] = np.pad(table, ((0, rows - len(table)), (0, 0)), "edge")
        return tables

    def _give_parameters(self) -> None:
        d, circuit, plasticity = self.description, self.circuit, self.setup.plasticity
        taus = {name: ms for name, ms in asdict(circuit).items() if name.startswith("tau_")}
        d.durations(step=circuit.dt, plasticity=circuit.plasticity, **taus)
        # The loop adds an input's area over its own lag, so these gains count evidence once.
        stages = {f"{a}->{b}" for a, b in pairwise((*anatomy.LOOP, anatomy.LOOP[0]))}
        delays = [x for x in self.setup.interventions if isinstance(x, Delay)]
        lag = sum(taus[f"tau_{stage}"] for stage in anatomy.LOOP)
        lag += sum(delay.ms for delay in delays if delay.projection in stages)
        listens = plasticity.rule != "confidence-weighted"
        d.parameters(
            likelihood_gain=listens * lag / circuit.reward,
            evidence_gain=lag / self.setup.evidence.interval if self.setup.evidence else 0,
            competition=plasticity.rule == "winner-takes-all",
            c1=circuit.c1,
            c2=circuit.c2,
            theta=circuit.c1 - circuit.stn_rest,
            output_tonic=circuit.output_tonic,
            dopamine_offset=0,
            alpha=plasticity.alpha,
            alpha_unrewarded=plasticity.alpha_unrewarded,
            v0=plasticity.v0,
            variance_floor=plasticity.variance_floor,
            degrees=plasticity.degrees,
        )
        d.parameters(trial_steps=0, sample_steps=0, choice_steps=0, tick_steps=0, run_steps=0)

    def _describe(self) -> None:
        d, setup = self.description, self.setup
        protocol.describe_gates(d, self.timeline)
        if setup.world:
            world.describe_episodes(d, setup.world)
        else:
            d.trial_input("prior", STATE)
        protocol.describe_stimulus(d, setup.evidence is not None)

        cortical_input = "likelihood_gain * likelihood"
        if setup.evidence:
            protocol.describe_samples(
                d, self.circuit, setup.evidence, self.timeline["evidence"].start
            )
            cortical_input += f" + evidence_gain * ({anatomy.describe_evidence(d)})"
        anatomy.describe_loop(d, cortical_input)
        anatomy.start_at_rest(d, self.circuit)

        if setup.chooses:
            anatomy.describe_action_channels(d)
        protocol.describe_action(d, setup.chooses)
        if setup.world:
            world.describe_move(d, setup.world)
            outcome = anatomy.describe_target(d)
        else:
            protocol.describe_reward(d, setup.chooses)
            outcome = "reward"

        shared = any(isinstance(x, Dopamine) and x.shared for x in setup.interventions)
        anatomy.describe_likelihood(d, setup.plasticity, outcome)
        anatomy.describe_dopamine(d, outcome, shared)
        anatomy.describe_weights(d, setup.plasticity)
