"""Pass a user's trials through either engine."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._fields import Checked, check_instance, instance, number, one_of, several
from pwrl._streams import MAX_SEED, Party
from pwrl._system import PathLike, count_workers, progress_bar
from pwrl.circuit.backend.runner import Chunk, Runner
from pwrl.circuit.interventions import Intervention, switches
from pwrl.circuit.models.base import BaseCircuit
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, OperatingRangeError
from pwrl.experiments.fitting.blocks import (
    Blocks,
    learn_all,
    scatter,
    settings_for,
    stack_blocks,
    with_values,
)
from pwrl.experiments.fitting.fitted import Fitted
from pwrl.experiments.running.collector import own_variables
from pwrl.experiments.running.experiment import A_CIRCUIT, ENGINES, check_design
from pwrl.experiments.running.range_report import RangeReport, warn_if_sensitive
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.files import Tables
from pwrl.experiments.tables.sheet import with_numbers
from pwrl.experiments.tables.trials import Trials, read_trials
from pwrl.experiments.tasks.task import Arrays
from pwrl.learners.parameters import Learner, as_learner
from pwrl.learners.settings import Settings

_log = logging.getLogger("pwrl")


@dataclass(frozen=True)
class Replayer(Checked):
    """What the trials are passed through."""

    engine: str = one_of("circuit", ENGINES)
    circuit: BaseCircuit = instance(Circuit(), BaseCircuit, A_CIRCUIT)
    interventions: Sequence[Intervention] = several((), Intervention, "interventions")
    activity: Sequence[str] = several(())
    seed: int = number(0, 0, MAX_SEED, whole=True)

    def _label(self, name: str) -> str:
        return name

    def _check(self) -> None:
        if (self.activity or self.interventions) and self.engine != "circuit":
            raise InputError("Only the circuit has activity and interventions. Use that engine.")


def replay(
    table: Tables,
    learner: Learner | str = Learner(),
    *,
    engine: str = "circuit",
    columns: Columns = Columns(),
    circuit: BaseCircuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    seed: int = 0,
    fits: xr.Dataset | PathLike | None = None,
    activity: Sequence[str] = (),
    workers: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Return a table's selected rows with `posterior_i` and `q_i` for each state i.

    Values start afresh with each subject and block. With `fits`, a result of `fit` or its folder,
    each subject gets the parameters fitted for the learner's rule, and `columns` default to the
    fit's. `activity` names populations whose mean rate in each phase of each trial is added, as
    `stn_reward` and so on. An intervention's `trials` count within each block, and its `labels`
    name blocks. `seed` decides a circuit's noise and mismatch.
    """
    replayer = Replayer(engine, circuit, interventions, activity, seed)
    trials, added = replay_trials(table, learner, columns, fits, replayer, workers, progress)
    if isinstance(table, pd.DataFrame):
        derived = with_numbers(trials.selected.tidied(trials.derived), ())
        return beside(
            table.iloc[trials.selected.cells.index],
            {k: v.to_numpy() for k, v in derived.items()} | added,
        )
    return beside(with_numbers(trials.selected.tidied(), trials.label_columns), added)


def beside(rows: pd.DataFrame, added: Arrays) -> pd.DataFrame:
    """Append columns, in place of any of the same name."""
    replaced = rows.columns.isin(added)
    if replaced.any():
        _log.warning(f"The output has new values in: {', '.join(rows.columns[replaced])}.")
    kept = rows.loc[:, ~replaced]
    return pd.concat([kept, pd.DataFrame(added, rows.index)], axis=1)


def replay_trials(
    table: Tables,
    learner: Learner | str,
    columns: Columns,
    fits: xr.Dataset | PathLike | None,
    replayer: Replayer,
    workers: int | None,
    progress: bool,
) -> tuple[Trials, Arrays]:
    """The trials of a table, and the columns to add to its selected rows."""
    check_instance("columns", columns, Columns, "a pwrl.Columns")
    fitted = None if fits is None else Fitted(fits, learner)
    learner = fitted.learner if fitted else as_learner(learner)
    columns = fitted.columns(columns) if fitted else columns
    trials = read_trials(table, columns, learner.reward_model or "normal", to_fit=False)
    settings, values = (
        settings_for(learner, trials),
        fitted.values(trials.subjects) if fitted else {},
    )

    with progress_bar(len(trials.reward), replayer.engine, "trial", progress) as bar:
        if replayer.engine == "algorithm":
            results = learn_all(trials, settings, values, bar.update)
        else:
            own = with_values(settings, values)
            results = _through_circuit(trials, own, replayer, count_workers(workers), bar.update)

    added = {
        f"{name}_{state}": values
        for name in ("posterior", "q", "variance")
        if name in results
        for state, values in zip(trials.states, trials.spread(results[name]).T, strict=True)
    }
    return trials, added | {k: trials.spread(v) for k, v in results.items() if v.ndim == 1}


def _through_circuit(
    trials: Trials, settings: Settings, replayer: Replayer, workers: int, advance: Callable
) -> Arrays:
    circuit, interventions = replayer.circuit, replayer.interventions
    check_design(interventions, np.bincount(trials.block).max(), trials.block_labels)
    warn_if_sensitive(settings, circuit)
    description = circuit._describe(Setting(vars(settings)), interventions)
    refuses = circuit._refuses_faults(interventions)
    report, results, first_lane = RangeReport(refuses), {}, 0  # type: ignore[var-annotated]

    def run(blocks: Blocks) -> None:
        n_blocks, length = blocks.rows.shape
        recording = (
            Recording(tuple(range(length)), replayer.activity) if replayer.activity else None
        )
        runner = Runner(
            description,
            n_blocks,
            [replayer.seed],
            recording,
            circuit.layout,
            circuit.target,
            circuit._is_untried(interventions),
        )

        def place(lanes: range, positions: range) -> tuple:
            return np.ix_(np.subtract(lanes, first_lane), np.array(positions))

        def feed(party: Party, positions: range) -> Arrays:
            rows = blocks.rows[place(party.subjects, positions)]
            given = {name: getattr(trials, name)[rows] for name in ("prior", "action", "reward")}
            numbers, labels = (
                np.broadcast_to(positions, rows.shape),
                trials.block_labels[trials.block[rows]],
            )
            return (
                given
                | switches(interventions, numbers, labels)
                | {"reward_shown": np.ones(rows.shape)}
            )

        def sink(chunk: Chunk) -> bool:
            part = place(chunk.subjects, chunk.trials)
            in_range = report.add(chunk, blocks.real[part])
            values = {"posterior": chunk.values["posterior"]} | (
                {} if refuses else {"in_range": in_range}
            )
            values |= _columns(chunk, runner)
            scatter(results, len(trials.reward), blocks.rows[part], blocks.real[part], values)
            advance(blocks.real[part].sum())
            return False

        def person(lane: int) -> int:
            return trials.subject[blocks.rows[lane - first_lane, 0]]

        try:
            runner.run(feed, length, sink, workers, person=person, first=first_lane)
        except OperatingRangeError as error:
            error.place = trials.place(blocks.rows[error.subject - first_lane, error.trial])
            raise

    # Blocks side by side must meet the same delays. Each has a number, and so noise, of its own.
    reached = [np.isin(trials.block_labels, x.labels) for x in interventions if x.labels]
    kinds = np.unique([np.zeros(len(trials.block_labels)), *reached], axis=1, return_inverse=True)[
        1
    ].ravel()
    for kind in np.unique(kinds):
        for blocks in stack_blocks(trials, np.flatnonzero(kinds[trials.block] == kind)):
            run(blocks)
            first_lane += len(blocks.rows)
    if notice := report.attributes().get("out_of_range"):
        _log.warning(f"{notice} See in_range.")
    return results


def _columns(chunk: Chunk, runner: Runner) -> Arrays:
    """The values of the action taken, a circuit's own read-outs, and mean rates by phase."""
    action = chunk.values["action"][..., None, None]
    columns = {
        name: np.take_along_axis(chunk.values[name], action, -1)[..., 0]
        for name in filter(chunk.values.__contains__, ("q", "variance"))
    }
    for name in own_variables(runner, keep=()):
        for channel in np.ndindex(*runner.shape(name)):
            columns["_".join(map(str, (name, *channel)))] = chunk.values[name][:, :, *channel]
    sample_steps = np.round(runner.times / runner.description.dt)
    for name, rate in chunk.rates.items():
        pooled = rate.reshape(*rate.shape[:3], -1).mean(-1)
        for phase, steps in runner.description.timeline.items():
            if steps:
                columns[f"{name}_{phase}"] = pooled[..., np.isin(sample_steps, steps)].mean(-1)
    return columns
