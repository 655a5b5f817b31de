"""Run one experiment on either engine."""

import json
import math
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import xarray as xr

from pwrl._system import count_workers, progress_bar, require_memory
from pwrl.circuit.backend.runner import Chunk, Runner
from pwrl.circuit.interventions import Intervention
from pwrl.circuit.models.base import BaseCircuit
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError
from pwrl.experiments.running.collector import Collector, own_variables, result_bytes
from pwrl.experiments.running.config import describe_as_json, to_table
from pwrl.experiments.running.experiment import BULKY, Experiment
from pwrl.experiments.running.range_report import RangeReport, notify, warn_if_sensitive
from pwrl.experiments.running.reference import run_trials
from pwrl.experiments.running.results import stamp
from pwrl.experiments.tasks.task import Arrays, Task
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import EpsilonGreedy, Policy
from pwrl.learners.rule import OVERFLOW

_REFERENCE_SUBJECTS = 1024
_REFERENCE_VALUES = 500_000  # of q in one chunk
MEMORY_REMEDY = "Use fewer subjects or trials, record less, or keep fewer variables (keep = [])."

Sink = Callable[[range, range, Arrays], bool]


def simulate(
    task: Task,
    learner: Learner | str | None = None,
    *,
    engine: str = "circuit",
    policy: Policy = EpsilonGreedy(),
    circuit: BaseCircuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    record: Recording | None = None,
    keep: Sequence[str] = BULKY,
    subjects: int = 1,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run a learner through a task on the "circuit" or the "algorithm".

    The default learner is PWRL, with a learned variance in a world. `policy` matters where
    there is more than one action. `keep` names which of the large per-trial variables to store.
    The result depends on `seed` and not on `workers`, the number of cores to use.
    """
    arguments = (policy, circuit, interventions, record, keep, subjects, seed)
    return notify(run(Experiment(task, learner, engine, *arguments), workers, progress))


def estimate_bytes(experiment: Experiment, runner: Runner | None = None) -> int:
    """The size of the result, with recorded rates and a circuit's own read-outs."""
    if not runner and (
        experiment.record or experiment.circuit._is_edited or not experiment.circuit._is_exact
    ):
        runner = experiment.runner() if experiment.engine == "circuit" else None
    if not runner:
        return result_bytes(experiment)
    n_trials = experiment.subjects * experiment.task.shape[0]
    own = n_trials * sum(
        math.prod(runner.shape(name)) for name in own_variables(runner, experiment.keep)
    )
    return result_bytes(experiment) + 8 * (own + sum(map(math.prod, runner.rate_shapes().values())))


def run(
    experiment: Experiment,
    workers: int | None = None,
    progress: bool = False,
    leader: Arrays | None = None,
) -> xr.Dataset:
    runner = experiment.runner() if experiment.engine == "circuit" else None
    require_memory(estimate_bytes(experiment, runner), MEMORY_REMEDY)
    collector = Collector(experiment, own_variables(runner, experiment.keep) if runner else {})
    total = experiment.subjects * experiment.task.shape[0]
    with progress_bar(total, experiment.engine, "trial", progress) as bar:

        def sink(subjects: range, trials: range, values: Arrays) -> bool:
            bar.update(len(subjects) * len(trials))
            return collector.add(subjects, trials, values)

        if runner:
            extras = _run_circuit(experiment, runner, sink, count_workers(workers))
        else:
            with np.errstate(all="ignore"):
                _run_algorithm(experiment, sink, [*collector.wanted, "q"], leader)
            extras = xr.Dataset()
    result = collector.dataset().assign(extras).assign_attrs(extras.attrs)
    return stamp(result, "simulation", to_table(experiment), seed=experiment.seed)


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


def _run_circuit(experiment: Experiment, runner: Runner, sink: Sink, workers: int) -> xr.Dataset:
    """Run the circuit into `sink`; return the recorded rates, and what else there is to say."""
    task, description = experiment.task, runner.description
    warn_if_sensitive(experiment.settings, experiment.circuit)
    recorded = sorted(set(experiment.record.trials)) if experiment.record else []
    rates = {name: np.full(shape, np.nan) for name, shape in runner.rate_shapes().items()}
    report = RangeReport(experiment.circuit._refuses_faults(experiment.interventions))

    def store(chunk: Chunk) -> bool:
        happened = task._happened(chunk.values)
        for name, values in chunk.rates.items():
            subject, trial = np.nonzero(np.ones(values.shape[:2]) if happened is None else happened)
            places = np.searchsorted(recorded, chunk.trials)[trial]
            rates[name][chunk.subjects.start + subject, places] = values[subject, trial]
        in_range = report.add(chunk, happened)
        return sink(chunk.subjects, chunk.trials, chunk.values | {"in_range": in_range})

    runner.run(
        experiment.feed,
        task.shape[0],
        store,
        workers,
        experiment.seed,
        open_ended=bool(task._world),
    )
    attributes = {"description": describe_as_json(description)} | report.attributes()
    if not recorded:
        return xr.Dataset(attrs=attributes)
    dt, axes = description.dt, ("subject", "recorded_trial", "time")
    phases = {name: [x.start * dt, x.stop * dt] for name, x in description.timeline.items() if x}
    return xr.Dataset(
        {
            f"{name}_rate": (
                (*axes, *runner.axes(name)),
                x,
                {"units": description.named[name].unit},
            )
            for name, x in rates.items()
        },
        {"recorded_trial": recorded, "time": ("time", runner.times, {"unit": "ms"})}
        | {
            x: np.arange(n)
            for name in rates
            for x, n in zip(runner.axes(name), runner.shape(name), strict=True)
        },
        attributes | {"phases": json.dumps(phases)},
    )
