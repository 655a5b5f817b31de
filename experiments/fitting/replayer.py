"""The circuit's side of a replay: its columns, and its time courses."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._protocol import Arrays
from pwrl._streams import MAX_SEED
from pwrl._system import progress_bar, require_memory
from pwrl.circuit.models.base import is_damaged, is_exact
from pwrl.circuit.recording import Recording, RecordingByPhase
from pwrl.errors import InputError, OperatingRangeError
from pwrl.experiments.fitting import races
from pwrl.experiments.fitting.table_task import TableExperiment
from pwrl.experiments.fitting.tabulation import Setup
from pwrl.experiments.running.config import to_table
from pwrl.experiments.running.results import stamp
from pwrl.experiments.running.simulation import MEMORY_REMEDY, run_seeds
from pwrl.experiments.running.variables import VARIABLES

_RUNS = 8  # of a noisy circuit that makes no choices, whose noise is far less than a race's

_log = logging.getLogger("pwrl")


def _by_subject(
    experiment: TableExperiment, setups: Sequence[Setup], progress: bool
) -> Iterator[TableExperiment]:
    """Each subject's own experiment, whose noise follows from their name and no other's rows."""
    names = experiment.task.trials.subjects
    with progress_bar(len(names), "circuit", "subject", progress) as bar:
        for subject, name in enumerate(names):
            own = vars(setups[subject]) if setups else {}
            seed = zlib.crc32(f"{experiment.seed} {name}".encode()) % (MAX_SEED - races.RACES)
            yield replace(experiment, task=experiment.task.of_subject(subject), seed=seed, **own)
            bar.update()


def _run(
    experiment: TableExperiment, workers: int | None, progress: bool, n_runs: int = 1
) -> list[xr.Dataset]:
    task, seeds = experiment.task, range(experiment.seed, experiment.seed + n_runs)
    try:
        results = run_seeds(experiment, seeds, workers, progress)
    except OperatingRangeError as error:
        error.place = task.trials.place(task.rows[error.subject, error.trial])
        raise
    if notice := results[0].attrs.get("out_of_range"):
        who = f"subject {names[0]!r}" if len(names := task.trials.subjects) == 1 else "the table"
        _log.warning(f"In the circuit's runs of {who}, {notice} See in_range.")
    return [task.in_its_unit(x) for x in results]


def time_courses(
    experiment: TableExperiment, setups: Sequence[Setup], record: Recording, progress: bool
) -> xr.Dataset:
    """Each block is run many times, and each trial has a race that ended as the subject's did."""
    trials = experiment.task.trials
    if max(record.trials, default=0) >= (longest := trials.longest_block):
        raise InputError(
            f"Recording.trials asks for trial {max(record.trials)}, but the trials of the longest "
            f"block count from 0 to {longest - 1}."
        )
    blocks, names = [], []
    for name, own in zip(trials.subjects, _by_subject(experiment, setups, progress), strict=True):
        for block, label in enumerate(labels := own.task.trials.block_labels):
            task = own.task.repeating(block, 1 if own.beta is None else races.RACES)
            # A block may lack some of the recorded trials, or all.
            places = np.flatnonzero(np.isin(task.trials.number[task.rows[0]], record.trials))
            kept = replace(record, trials=places.tolist() or [0])
            (result,) = _run(replace(own, task=task, record=kept), 1, False)
            picked = races.matching(result, task.trials, task.rows[0])
            blocks.append(
                picked.reindex(trial=range(longest), recorded_trial=sorted({*record.trials}))
            )
            names.append(f"{name}/{label}" if len(labels) > 1 else name)
            require_memory(2 * len(trials.block_labels) * blocks[-1].nbytes, MEMORY_REMEDY)
    model = {"circuit": own.circuit, "interventions": own.interventions, "record": record}
    parameters = to_table(model | {"learner": {"rule": own.settings.rule}})
    result = races.side_by_side(blocks, names)
    if len(trials.subjects) > 1 and (setups or experiment.task.values):
        del result.attrs["description"]  # which has the first subject's numbers
    if len(setups) > 1:
        own_tables = (to_table(vars(x)) for x in setups)
        parameters["subjects"] = dict(zip(map(str, trials.subjects), own_tables, strict=True))
        del parameters["interventions"]
    return stamp(result, "simulation", parameters, seed=experiment.seed)


def _columns(experiment: TableExperiment, result: xr.Dataset) -> Arrays:
    """Columns by trial: the values of the action taken, the read-outs, and mean rates by phase."""
    task, trials, circuit = experiment.task, experiment.task.trials, experiment.circuit
    names = ["posterior", "prior"] if task.settings.persists else ["posterior"]
    if not circuit.check_range or is_damaged(circuit, experiment.interventions):
        names.append("in_range")
    columns = {name: task.by_row(result[name]) for name in names}
    if task.beta is not None:
        columns["predicted_action"] = task.by_row(result["choice"])
        columns["predicted_rt"] = task.by_row(result["reaction_time"]) / 1000
    taken = np.arange(len(trials.action)), slice(None), trials.action
    columns["q"] = task.by_row(result["q"])[taken]
    if "variance" in result:
        columns["variance"] = task.by_row(result["variance"])[taken]
    for name in sorted(
        {*map(str, result.data_vars)} - {*VARIABLES, "choice", "final_q", "reward_range"}
    ):
        if name.endswith("_rate"):
            means = task.by_row(result[name].mean(result[name].dims[3:]))
            labels = (f"{name.removesuffix('_rate')}_{x}" for x in result["phase"].to_numpy())
            columns |= dict(zip(labels, means.T, strict=True))
        elif result[name].dims[2:] != ("state", "action"):
            own = task.by_row(result[name])
            for channel in np.ndindex(*own.shape[1:]):
                columns["_".join(map(str, (name, *channel)))] = own[:, *channel]
    return columns


def through_circuit(
    experiment: TableExperiment,
    setups: Sequence[Setup],
    activity: Sequence[str],
    workers: int | None,
    progress: bool,
) -> tuple[Arrays, dict[str, float]]:
    """Columns by trial, and the median subject's reliability of each that is a mean over runs.

    If there are `setups`, each subject has one.
    """

    def columns(own: TableExperiment, n_runs: int, progress: bool) -> list[Arrays]:
        record = RecordingByPhase(range(own.task.shape[0]), activity) if activity else None
        return [
            _columns(own, x) for x in _run(replace(own, record=record), workers, progress, n_runs)
        ]

    chooses = experiment.beta is not None
    if is_exact(experiment.circuit) or not (activity or chooses):
        return columns(experiment, 1, progress)[0], {}
    n_runs = races.RACES if chooses else _RUNS
    parts, reliabilities = zip(
        *(
            races.expectations(columns(own, n_runs, False), own.task.trials)
            for own in _by_subject(experiment, setups, progress)
        ),
        strict=True,
    )
    order = np.concatenate(experiment.task.trials.by_subject).argsort()
    joined = {name: np.concatenate([x[name] for x in parts])[order] for name in parts[0]}
    return joined, pd.DataFrame(reliabilities).median().dropna().round(3).to_dict()
