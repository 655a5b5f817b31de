"""Run one experiment on either engine."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from pwrl._protocol import Arrays
from pwrl._streams import Cohort
from pwrl._system import count_workers, progress_bar, require_memory
from pwrl.circuit.backend.runner import Chunk, Runner
from pwrl.circuit.description.storage import to_json
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.models.base import BaseCircuit, cautions
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.recording import Recording
from pwrl.experiments.running.collector import Collector
from pwrl.experiments.running.config import to_table
from pwrl.experiments.running.experiment import BULKY, Experiment
from pwrl.experiments.running.range_report import notify
from pwrl.experiments.running.reference import run_algorithm
from pwrl.experiments.running.results import stamp
from pwrl.experiments.running.variables import result_bytes
from pwrl.experiments.tasks.supply import Supply
from pwrl.experiments.tasks.task import Task
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import Policy

MEMORY_REMEDY = "Use fewer subjects or trials, record less, or keep fewer variables (keep = [])."
_CHUNK_OF_A_WORLD = 256  # its number of moves is not known ahead, so a chunk may overshoot


def simulate(
    task: Task,
    learner: Learner | str | None = None,
    *,
    engine: str = "circuit",
    policy: Policy | None = None,
    circuit: BaseCircuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    record: Recording | None = None,
    keep: Sequence[str] = BULKY,
    subjects: int = 1,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run a learner through a task, in a circuit or as an algorithm.

    Args:
        engine: "circuit" for the rate network, or "algorithm" for the reference.
        keep: Which of the large variables to store for each trial. An empty list saves memory.

    Returns:
        An `xarray.Dataset` by subject and trial. It has the `prior`, `choice`, `reward`,
        `posterior` and values `q` of each trial, `final_q`, and any recorded rates as `NAME_rate`.
        A circuit's also has the `onset` of each phase.
    """
    arguments = (policy, circuit, interventions, record, keep, subjects, seed)
    return notify(run(Experiment(task, learner, engine, *arguments), workers, progress))


def run(
    experiment: Experiment,
    workers: int | None = None,
    progress: bool = False,
    leader: Arrays | None = None,
) -> xr.Dataset:
    return run_seeds(experiment, [experiment.seed], workers, progress, leader)[0]


def runner_of(experiment: Experiment, seeds: Sequence[int]) -> Runner | None:
    if experiment.engine != "circuit":
        return None
    return experiment.preparation.runner(experiment.subjects, seeds, experiment.record)


def run_seeds(
    experiment: Experiment,
    seeds: Sequence[int],
    workers: int | None = None,
    progress: bool = False,
    leader: Arrays | None = None,
) -> list[xr.Dataset]:
    """The experiment's result under each of some seeds, which run side by side."""
    runner = runner_of(experiment, seeds)
    require_memory(len(seeds) * result_bytes(experiment, runner), MEMORY_REMEDY)
    collectors = {seed: Collector(experiment, runner) for seed in seeds}
    total = len(seeds) * experiment.subjects * experiment.task.shape[0]
    with progress_bar(total, experiment.engine, "trial", progress) as bar:

        def sink(chunk: Chunk) -> bool:
            bar.update(len(chunk.subjects) * len(chunk.trials))
            return collectors[chunk.seed].add(chunk)

        if runner:
            _run_circuit(experiment, runner, sink, count_workers(workers))
        else:
            run_algorithm(
                experiment, seeds, sink, [*collectors[seeds[0]].wanted, "q"], leader or {}
            )
    config = to_table(experiment)
    facts = {"description": to_json(experiment.preparation.description)} if runner else {}
    return [
        stamp(collectors[x].dataset(), "simulation", config | {"seed": x}, seed=x, **facts)
        for x in seeds
    ]


def _run_circuit(
    experiment: Experiment, runner: Runner, sink: Callable[[Chunk], bool], workers: int
) -> None:
    preparation, protocol, n_trials = (
        experiment.preparation,
        experiment.protocol,
        experiment.task.shape[0],
    )
    for caution in cautions(experiment.circuit, preparation.description, preparation.setting):
        logging.getLogger("pwrl").warning(caution)
    supplies: dict[tuple[int, range], Supply] = {}

    def feed(cohort: Cohort, trials: range) -> Arrays:
        if trials.start == 0:
            supplies[cohort.seed, cohort.subjects] = Supply(experiment.task, cohort)
        draws = supplies[cohort.seed, cohort.subjects].draw(trials)
        return preparation.inputs(draws, cohort.subjects, trials)

    def store(chunk: Chunk) -> bool:
        values, supply = dict(chunk.values), supplies[chunk.seed, chunk.subjects]
        if "responded" in values and "reaction_time" in values:
            values["reaction_time"] = np.where(values["responded"], values["reaction_time"], np.nan)
        if protocol.stops:
            values["stop_delay"] = np.where(values["stop"], values["stop_delay"], np.nan)
        if protocol.reacts:
            supply.report({name: x[:, 0] for name, x in values.items()})
        for part in preparation.own_inputs:
            if part.name not in supply.own:
                del values[part.name]
        return sink(replace(chunk, values=values))

    at_once = 1 if protocol.reacts else _CHUNK_OF_A_WORLD if protocol.world else n_trials
    runner.run(feed, n_trials, store, workers, at_once, experiment.person)
