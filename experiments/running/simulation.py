"""Run one experiment on either engine."""

import json
import math
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import xarray as xr

from pwrl._system import count_workers, progress_bar, require_memory
from pwrl.circuit.interventions import Intervention
from pwrl.circuit.operating_range import warn_if_sensitive
from pwrl.circuit.parameters import Circuit
from pwrl.circuit.recording import Recording
from pwrl.circuit.runner import Chunk, Runner
from pwrl.errors import InputError
from pwrl.experiments.running.collector import Collector, result_bytes
from pwrl.experiments.running.config import to_table
from pwrl.experiments.running.experiment import BULKY, Experiment
from pwrl.experiments.running.reference import run_trials
from pwrl.experiments.running.results import stamp
from pwrl.experiments.tasks.task import Arrays, Task
from pwrl.learners.agents import OVERFLOW
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import EpsilonGreedy, Policy

_REFERENCE_SUBJECTS = 1024
_REFERENCE_VALUES = 500_000  # of q in one chunk
MEMORY_REMEDY = "Use fewer subjects or trials, record less, or keep fewer variables (keep = [])."


def simulate(
    task: Task,
    learner: Learner | str | None = None,
    *,
    engine: str = "circuit",
    policy: Policy = EpsilonGreedy(),
    circuit: Circuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    record: Recording | None = None,
    keep: Sequence[str] = BULKY,
    subjects: int = 1,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run a learner through a task on the "circuit" or the "algorithm".

    The default learner is PWRL, with a learned variance in the gridworld. `policy` matters where
    there is more than one action. `keep` names which of the large per-trial variables to store.
    The result depends on `seed` and not on `workers`, the number of cores to use.
    """
    arguments = (policy, circuit, interventions, record, keep, subjects, seed)
    return run(Experiment(task, learner, engine, *arguments), workers, progress)


def estimate_bytes(experiment: Experiment) -> int:
    """The size of the result, recorded rates included."""
    if not experiment.record:
        return result_bytes(experiment)
    shapes = Runner(experiment.setup(), experiment.subjects, experiment.record).rate_shapes()
    return result_bytes(experiment) + 8 * sum(map(math.prod, shapes.values()))


def run(
    experiment: Experiment,
    workers: int | None = None,
    progress: bool = False,
    leader: Arrays | None = None,
) -> xr.Dataset:
    require_memory(estimate_bytes(experiment), MEMORY_REMEDY)
    collector = Collector(experiment)
    total = experiment.subjects * experiment.task._shape[0]
    with progress_bar(total, experiment.engine, "trial", progress) as bar:

        def sink(subjects: range, trials: range, values: Arrays) -> bool:
            bar.update(len(subjects) * len(trials))
            return collector.add(subjects, trials, values)

        if experiment.engine == "circuit":
            rates = _run_circuit(experiment, sink, count_workers(workers))
        else:
            with np.errstate(all="ignore"):
                _run_algorithm(experiment, sink, [*collector.wanted, "q"], leader)
            rates = xr.Dataset()
    result = collector.dataset().assign(rates).assign_attrs(rates.attrs)
    return stamp(result, "simulation", to_table(experiment), seed=experiment.seed)


Sink = Callable[[range, range, Arrays], bool]


def _run_algorithm(
    experiment: Experiment, sink: Sink, wanted: Sequence[str], leader: Arrays | None = None
) -> None:
    """Hand the reference's trials to `sink` in chunks, as the circuit does."""
    everyone = range(experiment.subjects)
    for first in everyone[::_REFERENCE_SUBJECTS]:
        subjects = everyone[first : first + _REFERENCE_SUBJECTS]
        trials = (
            {name: np.array(trial[name]) for name in wanted if name in trial}
            for trial in run_trials(experiment, subjects, leader)
        )
        length = np.clip(_REFERENCE_VALUES // (len(subjects) * experiment.settings.q0.size), 1, 512)
        done = 0
        while chunk := list(islice(trials, length)):
            values = {name: np.stack([trial[name] for trial in chunk], 1) for name in chunk[0]}
            if not np.isfinite(values["q"][:, -1]).all():
                trial, lane = np.argwhere(~np.isfinite(values["q"]).all((2, 3)).T)[0]
                raise InputError(f"Trial {done + trial} of subject {subjects[lane]}: {OVERFLOW}")
            sink(subjects, range(done, done + len(chunk)), values)
            done += len(chunk)


def _run_circuit(experiment: Experiment, sink: Sink, workers: int) -> xr.Dataset:
    """Run the circuit into `sink`, and return the recorded rates."""
    runner = Runner(experiment.setup(), experiment.subjects, experiment.record)
    settings = experiment.settings
    warn_if_sensitive(settings.reward_model, settings.alpha, experiment.circuit)
    recorded = sorted(set(experiment.record.trials)) if experiment.record else []
    rates = {name: np.full(shape, np.nan) for name, shape in runner.rate_shapes().items()}

    def store(chunk: Chunk) -> bool:
        for name, values in chunk.rates.items():
            places = np.searchsorted(recorded, chunk.trials)
            rates[name][chunk.subjects.start : chunk.subjects.stop, places] = values
        return sink(chunk.subjects, chunk.trials, chunk.values)

    runner.run(experiment.feed, experiment.task._shape[0], store, workers)
    if not recorded:
        return xr.Dataset()
    dt, axes = experiment.circuit.dt, ("subject", "recorded_trial", "time")
    phases = {k: [x.start * dt, x.stop * dt] for k, x in runner.model.timeline.items() if x}
    channels = {name: runner.model.population(name).scope[:-1] for name in rates}
    return xr.Dataset(
        {f"{name}_rate": ((*axes, *channels[name]), values) for name, values in rates.items()},
        {"recorded_trial": recorded, "time": ("time", runner.times, {"unit": "ms"})},
        {"phases": json.dumps(phases)},
    )
