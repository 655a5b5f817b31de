"""Run one experiment on either engine."""

import json
import math
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import xarray as xr

from pwrl._designs import Arrays
from pwrl._streams import batches
from pwrl._system import count_workers, progress_bar, require_memory
from pwrl.circuit.backend.runner import Chunk, Runner, widest_batch
from pwrl.circuit.description.storage import to_json
from pwrl.circuit.interventions import Intervention
from pwrl.circuit.models.base import BaseCircuit, is_edited, is_exact
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError
from pwrl.experiments.running.collector import Collector, own_variables, result_bytes
from pwrl.experiments.running.config import to_table
from pwrl.experiments.running.experiment import BULKY, Experiment
from pwrl.experiments.running.preparation import Preparation
from pwrl.experiments.running.range_report import notify
from pwrl.experiments.running.reference import run_trials
from pwrl.experiments.running.results import stamp
from pwrl.experiments.tasks.task import Task
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import EpsilonGreedy, Policy
from pwrl.learners.rule import OVERFLOW

_REFERENCE_SUBJECTS = 1024
_REFERENCE_VALUES = 500_000  # of q in one chunk
_SHORT_RUN = 64_000  # trials, over all subjects
MEMORY_REMEDY = "Use fewer subjects or trials, record less, or keep fewer variables (keep = [])."

Sink = Callable[[int, range, range, Arrays], bool]  # (seed, subjects, trials, values) -> finished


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
    """Run a learner through a task, in a circuit or as an algorithm.

    Args:
        engine: "circuit" for the rate network, or "algorithm" for the reference.
        keep: Which of the large variables to store for each trial. An empty list saves memory.

    Returns:
        An `xarray.Dataset` by subject and trial. It has the `prior`, `choice`, `reward`,
        `posterior` and values `q` of each trial, `final_q`, and any recorded rates as `NAME_rate`.
    """
    arguments = (policy, circuit, interventions, record, keep, subjects, seed)
    return notify(run(Experiment(task, learner, engine, *arguments), workers, progress))


def estimate_bytes(experiment: Experiment, runner: Runner | None = None) -> int:
    """The size of the result, with recorded rates and a circuit's own read-outs."""
    if not runner and (
        experiment.record or is_edited(experiment.circuit) or not is_exact(experiment.circuit)
    ):
        runner = experiment.runner() if experiment.engine == "circuit" else None
    if not runner:
        return result_bytes(experiment)
    n_trials = experiment.subjects * experiment.task.shape[0]
    own = n_trials * sum(
        math.prod(runner.shape(name)) for name in own_variables(runner, experiment.keep)
    )
    return result_bytes(experiment) + 8 * (own + sum(map(math.prod, runner.rate_shapes().values())))


def seeds_at_once(experiment: Experiment) -> int:
    """How many seeds are quicker side by side than apart."""
    is_circuit = experiment.engine == "circuit"
    width = (
        widest_batch(experiment.prepare().description) if is_circuit else _REFERENCE_SUBJECTS // 4
    )
    # Short runs also share the preparation of their circuit.
    n_batches = (
        int(np.clip(_SHORT_RUN // (width * experiment.task.shape[0]), 1, 8)) if width > 1 else 1
    )
    return max(1, n_batches * width // experiment.subjects)


def run(
    experiment: Experiment,
    workers: int | None = None,
    progress: bool = False,
    leader: Arrays | None = None,
) -> xr.Dataset:
    return run_seeds(experiment, [experiment.seed], workers, progress, leader)[0]


def run_seeds(
    experiment: Experiment,
    seeds: Sequence[int],
    workers: int | None = None,
    progress: bool = False,
    leader: Arrays | None = None,
) -> list[xr.Dataset]:
    """The experiment's result under each of some seeds, which run side by side."""
    preparation = experiment.prepare() if experiment.engine == "circuit" else None
    runner = (
        preparation.runner(experiment.subjects, seeds, experiment.record) if preparation else None
    )
    require_memory(len(seeds) * estimate_bytes(experiment, runner), MEMORY_REMEDY)
    own = own_variables(runner, experiment.keep) if runner else {}
    collectors = {seed: Collector(experiment, own) for seed in seeds}
    total = len(seeds) * experiment.subjects * experiment.task.shape[0]
    with progress_bar(total, experiment.engine, "trial", progress) as bar:

        def sink(seed: int, subjects: range, trials: range, values: Arrays) -> bool:
            bar.update(len(subjects) * len(trials))
            return collectors[seed].add(subjects, trials, values)

        if preparation and runner:
            extras = _run_circuit(
                experiment, seeds, preparation, runner, sink, count_workers(workers)
            )
        else:
            with np.errstate(all="ignore"):
                _run_algorithm(experiment, seeds, sink, [*collectors[seeds[0]].wanted, "q"], leader)
            extras = [xr.Dataset()] * len(seeds)
    config, results = to_table(experiment), []
    for seed, more in zip(seeds, extras, strict=True):
        result = collectors[seed].dataset()
        result = result.assign(more) if more else result
        results.append(
            stamp(result, "simulation", config | {"seed": seed}, seed=seed, **more.attrs)
        )
    return results


def _run_algorithm(
    experiment: Experiment,
    seeds: Sequence[int],
    sink: Sink,
    wanted: Sequence[str],
    leader: Arrays | None,
) -> None:
    """Hand the reference's trials to `sink` in chunks, as the circuit does."""
    for cohorts in batches(seeds, range(experiment.subjects), _REFERENCE_SUBJECTS):
        subjects = [subject for cohort in cohorts for subject in cohort.subjects]
        trials = (
            {name: np.array(trial[name]) for name in wanted if name in trial}
            for trial in run_trials(experiment, cohorts, leader)
        )
        length = np.clip(_REFERENCE_VALUES // (len(subjects) * experiment.settings.q0.size), 1, 512)
        done = 0
        while chunk := list(islice(trials, length)):
            values = {name: np.stack([trial[name] for trial in chunk], 1) for name in chunk[0]}
            if not np.isfinite(values["q"][:, -1]).all():
                trial, lane = np.argwhere(~np.isfinite(values["q"]).all((2, 3)).T)[0]
                raise InputError(f"Trial {done + trial} of subject {subjects[lane]}: {OVERFLOW}")
            for cohort in cohorts:
                own = {name: x[cohort.places] for name, x in values.items()}
                sink(cohort.seed, cohort.subjects, range(done, done + len(chunk)), own)
            done += len(chunk)


def _run_circuit(
    experiment: Experiment,
    seeds: Sequence[int],
    preparation: Preparation,
    runner: Runner,
    sink: Sink,
    workers: int,
) -> list[xr.Dataset]:
    """Run the circuit into `sink`. Return each seed's rates, and what else there is to say."""
    task, shapes = experiment.task, runner.rate_shapes()
    preparation.warn()
    recorded = sorted(set(experiment.record.trials)) if experiment.record else []
    rates = {seed: {name: np.full(x, np.nan) for name, x in shapes.items()} for seed in seeds}
    reports, design = {seed: preparation.report() for seed in seeds}, experiment.traits
    own_inputs = {part.name for part in preparation.own_inputs}

    def store(chunk: Chunk) -> bool:
        happened = design.happened(chunk.values)
        for name, values in chunk.rates.items():
            subject, trial = np.nonzero(np.ones(values.shape[:2]) if happened is None else happened)
            places = chunk.subjects.start + subject, np.searchsorted(recorded, chunk.trials)[trial]
            rates[chunk.seed][name][places] = values[subject, trial]
        in_range = reports[chunk.seed].add(chunk, happened)
        kept = {x: y for x, y in chunk.values.items() if x not in own_inputs}
        return sink(chunk.seed, chunk.subjects, chunk.trials, kept | {"in_range": in_range})

    runner.run(preparation.feed, task.shape[0], store, workers, open_ended=bool(design.world))
    description = to_json(runner.description)
    return [
        _label_rates(
            runner, rates[seed], recorded, description=description, **reports[seed].attributes()
        )
        for seed in seeds
    ]


def _label_rates(runner: Runner, rates: Arrays, recorded: list[int], **facts: str) -> xr.Dataset:
    if not recorded:
        return xr.Dataset(attrs=facts)
    d, lead = runner.description, ("subject", "recorded_trial", "time")
    variables = {
        f"{name}_rate": ((*lead, *runner.axes(name)), x, {"units": d.named[name].unit})
        for name, x in rates.items()
    }
    timing = {"unit": "ms", "dt": d.dt, "smoothed_over": runner.interval}
    labels: dict = {"recorded_trial": recorded, "time": ("time", runner.times, timing)}
    for name in rates:
        labels |= {x: range(n) for x, n in zip(runner.axes(name), runner.shape(name), strict=True)}
    phases = {
        name: [round(x.start * d.dt, 9), round(x.stop * d.dt, 9)]
        for name, x in d.timeline.items()
        if x
    }
    return xr.Dataset(variables, labels, {"phases": json.dumps(phases)} | facts)
