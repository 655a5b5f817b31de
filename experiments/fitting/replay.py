"""Pass a user's trials through either engine."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from pwrl._fields import check_instance
from pwrl._system import PathLike, count_workers, progress_bar
from pwrl.circuit.model import Setup
from pwrl.circuit.operating_range import warn_if_sensitive
from pwrl.circuit.parameters import Circuit
from pwrl.circuit.recording import Recording
from pwrl.circuit.runner import Chunk, Runner
from pwrl.errors import InputError, OperatingRangeError, unknown
from pwrl.experiments.fitting.blocks import (
    Blocks,
    learn_all,
    scatter,
    settings_for,
    stack_blocks,
    with_rates,
)
from pwrl.experiments.fitting.fitted import Fitted
from pwrl.experiments.running.experiment import ENGINES, as_plasticity
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.sheet import with_numbers
from pwrl.experiments.tables.trials import Trials, read_trials
from pwrl.experiments.tasks.task import Arrays
from pwrl.learners.parameters import Learner, as_learner

_log = logging.getLogger("pwrl")


def replay(
    table: PathLike | pd.DataFrame,
    learner: Learner | str = Learner(),
    *,
    engine: str = "circuit",
    columns: Columns = Columns(),
    circuit: Circuit = Circuit(),
    fits: xr.Dataset | PathLike | None = None,
    activity: Sequence[str] = (),
    workers: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Return a table's selected rows with `posterior_i` and `q_i` for each state i.

    Values start afresh with each subject and block. With `fits`, a result of `fit` or its folder,
    each subject gets the parameters fitted for the learner's rule, and `columns` default to the
    fit's. `activity` names populations whose mean rate in each phase of each trial is added, as
    `stn_reward` and so on.
    """
    arguments = (engine, columns, circuit, fits, activity, workers, progress)
    trials, added = replay_trials(table, learner, *arguments)
    if isinstance(table, pd.DataFrame):
        return beside(table.iloc[trials.selected.cells.index], added)
    return beside(with_numbers(trials.selected.tidied()), added)


def beside(rows: pd.DataFrame, added: Arrays) -> pd.DataFrame:
    """Append columns, in place of any of the same name."""
    replaced = rows.columns.isin(added)
    if replaced.any():
        _log.warning(f"The output has new values in: {', '.join(rows.columns[replaced])}.")
    kept = rows.loc[:, ~replaced]
    return pd.concat([kept, pd.DataFrame(added, rows.index)], axis=1)


def replay_trials(
    table: PathLike | pd.DataFrame,
    learner: Learner | str,
    engine: str,
    columns: Columns,
    circuit: Circuit,
    fits: xr.Dataset | PathLike | None,
    activity: Sequence[str],
    workers: int | None,
    progress: bool,
) -> tuple[Trials, Arrays]:
    """The trials of a table, and the columns to add to its selected rows."""
    learner = as_learner(learner)
    check_instance("circuit", circuit, Circuit, "a pwrl.Circuit")
    check_instance("columns", columns, Columns, "a pwrl.Columns")
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if activity and engine != "circuit":
        raise InputError("Only the circuit has activity. Use the circuit engine.")
    fitted = None if fits is None else Fitted(fits, learner.rule)
    if fitted:
        learner, columns = fitted.learner(learner), fitted.columns(columns)
    trials = read_trials(table, columns, learner.reward_model or "normal", to_fit=False)
    settings = settings_for(learner, trials)
    rates = np.tile([settings.alpha, settings.alpha_unrewarded], (len(trials.subjects), 1))
    if fitted:
        rates = fitted.rates(trials.subjects)

    with progress_bar(len(trials.reward), engine, "trial", progress) as bar:
        if engine == "algorithm":
            results = learn_all(trials, settings, rates, bar.update)
        else:
            warn_if_sensitive(settings.reward_model, rates.max(), circuit)
            results = {}
            distinct, which = np.unique(rates, axis=0, return_inverse=True)
            for number, own in enumerate(distinct):
                setup = Setup(circuit, as_plasticity(with_rates(settings, own)))
                rows = np.flatnonzero(which.ravel()[trials.subject] == number)
                for blocks in stack_blocks(trials, rows):
                    _run_circuit(
                        trials, blocks, setup, activity, results, count_workers(workers), bar
                    )

    added = {
        f"{name}_{state}": values
        for name in ("posterior", "q", "variance")
        if name in results
        for state, values in zip(trials.states, trials.spread(results[name]).T, strict=True)
    }
    return trials, added | {k: trials.spread(v) for k, v in results.items() if v.ndim == 1}


def _run_circuit(
    trials: Trials,
    blocks: Blocks,
    setup: Setup,
    activity: Sequence[str],
    results: Arrays,
    workers: int,
    bar: tqdm,
) -> None:
    n_blocks, length = blocks.rows.shape
    recording = Recording(tuple(range(length)), activity) if activity else None
    runner = Runner(setup, n_blocks, recording)
    phases = {name: steps for name, steps in runner.model.timeline.items() if steps}
    sample_steps = np.round(runner.times / setup.circuit.dt)

    def feed(lanes: range, positions: range) -> Arrays:
        rows = blocks.rows[np.ix_(lanes, positions)]
        return {name: getattr(trials, name)[rows] for name in ("prior", "action", "reward")}

    def sink(chunk: Chunk) -> bool:
        values = {"posterior": chunk.values["posterior"]}
        if not setup.circuit.check_range:
            values["in_range"] = chunk.values["in_range"]
        action = chunk.values["action"][..., None, None]
        for name in filter(chunk.values.__contains__, ("q", "variance")):
            values[name] = np.take_along_axis(chunk.values[name], action, -1)[..., 0]
        for name in runner.recorded:
            rate = chunk.rates[name]
            pooled = rate.reshape(*rate.shape[:3], -1).mean(-1)
            for phase, steps in phases.items():
                values[f"{name}_{phase}"] = pooled[..., np.isin(sample_steps, steps)].mean(-1)
        part = np.ix_(chunk.subjects, chunk.trials)
        scatter(results, len(trials.reward), blocks.rows[part], blocks.real[part], values)
        bar.update(blocks.real[part].sum())
        return False

    try:
        runner.run(feed, length, sink, workers)
    except OperatingRangeError as error:
        error.place = trials.place(blocks.rows[error.subject, error.trial])
        raise
