"""Pass a user's trials through either engine."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._designs import Arrays
from pwrl._fields import Checked, flag, instance, number, one_of, several
from pwrl._streams import MAX_SEED, Cohort
from pwrl._system import PathLike, count_workers, progress_bar
from pwrl.circuit.backend.runner import Chunk, Runner
from pwrl.circuit.interventions import Intervention
from pwrl.circuit.models.base import BaseCircuit, is_exact
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, OperatingRangeError
from pwrl.experiments.fitting.assumptions import describe, settings_for
from pwrl.experiments.fitting.blocks import (
    Blocks,
    learn_all,
    scatter,
    stack_blocks,
    with_values,
)
from pwrl.experiments.fitting.fitted import Fitted
from pwrl.experiments.fitting.simulated import Source, as_table
from pwrl.experiments.running.collector import own_variables
from pwrl.experiments.running.experiment import A_CIRCUIT, ENGINES, check_design
from pwrl.experiments.running.preparation import Preparation
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.reading import read_trials
from pwrl.experiments.tables.sheet import with_numbers
from pwrl.experiments.tables.trials import Trials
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
    choose: bool = flag(False)
    beta: float | None = number(None, above=0)

    def _label(self, name: str) -> str:
        return name

    def _check(self) -> None:
        if (self.activity or self.interventions) and self.engine != "circuit":
            raise InputError("Only the circuit has activity and interventions. Use that engine.")
        if self.choose and (self.engine != "circuit" or is_exact(self.circuit)):
            raise InputError(
                "Only the physiological circuit takes time to choose. Give --circuit "
                "physiological, or circuit=pwrl.PhysiologicalCircuit()."
            )
        if self.beta and not self.choose:
            raise InputError("Beta bears only on the circuit's own choices. Add --choose.")


def replay(
    table: Source,
    learner: Learner | str = Learner(),
    *,
    engine: str = "circuit",
    columns: Columns = Columns(),
    circuit: BaseCircuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    seed: int = 0,
    fits: xr.Dataset | PathLike | None = None,
    activity: Sequence[str] = (),
    choose: bool = False,
    beta: float | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Pass a table's trials through the circuit or the algorithm, with the actions that were taken.

    Args:
        table: A file, a list of files, a DataFrame, or a result of `simulate`.
        learner: The learning rule and its parameters. With `fits`, it names the fitted learner.
        engine: "circuit" or "algorithm".
        columns: What the table's columns mean. With `fits`, they are by default the fit's.
        circuit: The circuit to run.
        interventions: Changes to it. Their `trials` count within each block, and their `labels`
            name blocks.
        seed: Decides the circuit's noise and the errors in its weights.
        fits: A result of `fit`, or its folder, from which each subject gets their parameters.
        activity: Populations whose mean rate in each phase is added, as `stn_reward` and so on.
        choose: Whether the physiological circuit also makes each choice, which adds
            `predicted_action` and `predicted_rt` (s). It still learns from the table's action.
        beta: The inverse temperature of those choices, per unit of reward. None is the fitted one.

    Returns:
        The table's selected rows, with `posterior_i` and `q_i` for each state i.
    """
    replayer = Replayer(engine, circuit, interventions, activity, seed, choose, beta)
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
    table: Source,
    learner: Learner | str,
    columns: Columns,
    fits: xr.Dataset | PathLike | None,
    replayer: Replayer,
    workers: int | None,
    progress: bool,
) -> tuple[Trials, Arrays]:
    """The trials of a table, and the columns to add to its selected rows."""
    table, columns = as_table(table, columns)
    fitted = None if fits is None else Fitted(fits, learner)
    learner = fitted.learner if fitted else as_learner(learner)
    columns = fitted.columns(columns) if fitted else columns
    model = None if fitted else learner.reward_model  # some of a fit's rows may show one outcome
    trials = read_trials(table, columns, model, replayer.choose)
    settings = settings_for(learner, trials, fitted.outcomes if fitted else None)
    values = fitted.values(trials.subjects) if fitted else {}
    _log.info(f"Replaying {settings.rule} with {describe(settings, 'v0' in values)}.")

    with progress_bar(len(trials.reward), replayer.engine, "trial", progress) as bar:
        if replayer.engine == "algorithm":
            results = learn_all(trials, settings, values, bar.update)
        else:
            beta = replayer.beta or values.get("beta") if replayer.choose else None
            if replayer.choose and beta is None:
                raise InputError("The circuit needs a beta to choose by. Give --beta or --fits.")
            # The circuits know Bernoulli rewards only as 0 and 1.
            low, unit = settings.outcomes[0], settings.outcomes[1] - settings.outcomes[0]
            own = _recoded(with_values(settings, values), low, unit)
            setting = Setting(
                learner=vars(own),
                chooses=replayer.choose,
                is_led=replayer.choose,
                beta=None if beta is None else beta * unit,
            )
            coded = replace(trials, reward=(trials.reward - low) / unit)
            results = _through_circuit(coded, setting, replayer, count_workers(workers), bar.update)
            results["q"] = low + unit * results["q"]
            if "variance" in results:
                results["variance"] *= unit**2

    added = {
        f"{name.replace('prior', 'carried_prior')}_{state}": values
        for name in ("prior", "posterior", "q", "variance")
        if name in results
        for state, values in zip(trials.states, trials.spread(results[name]).T, strict=True)
    }
    added |= {name: trials.spread(x) for name, x in results.items() if x.ndim == 1}
    if replayer.choose:
        taken = added["predicted_action"]
        added["predicted_action"] = np.array([*trials.actions, ""])[
            np.nan_to_num(taken, nan=-1).astype(int)
        ]
    return trials, added


def _recoded(settings: Settings, low: float, unit: float) -> Settings:
    """The same learner, for rewards that are counted in a `unit` from `low`."""
    least, most = settings.value_range
    return replace(
        settings,
        q0=(settings.q0 - low) / unit,
        v0=settings.v0 / unit**2,
        variance_floor=settings.variance_floor / unit**2,
        value_range=((least - low) / unit, (most - low) / unit),
        reward_unit=settings.reward_unit / unit,
        outcomes=(0.0, 1.0),
    )


def _through_circuit(
    trials: Trials, setting: Setting, replayer: Replayer, workers: int, advance: Callable
) -> Arrays:
    """Each block is a subject to the circuit, with a number and so with noise of its own."""
    if trials.forgone is not None:
        raise InputError(
            "The circuit learns from the outcome of one action on each trial. Name that outcome "
            "with --reward, or use the algorithm engine."
        )
    interventions = replayer.interventions
    check_design(interventions, np.bincount(trials.block).max(), trials.block_labels)
    stacks = list(_stacks(trials, interventions))
    firsts = np.cumsum([0, *(len(blocks.rows) for blocks in stacks)])

    def locate(lanes: range, positions: range) -> tuple[np.ndarray, np.ndarray]:
        """The rows at some positions of some blocks, and which of them are no padding."""
        number = np.searchsorted(firsts, lanes.start, "right") - 1
        place = np.ix_(np.subtract(lanes, firsts[number]), np.array(positions))
        return stacks[number].rows[place], stacks[number].real[place]

    def row_at(lane: int, position: int) -> int:
        return locate(range(lane, lane + 1), range(position, position + 1))[0].item()

    def source(cohort: Cohort, positions: range) -> tuple[Arrays, np.ndarray]:
        rows, _ = locate(cohort.subjects, positions)
        given = {
            name: getattr(trials, name)[rows] for name in ("prior", "action", "reward", "feedback")
        }
        if setting.is_led:
            offered = trials.offered[rows]
            given |= {
                "taken": given["action"],
                "offered": offered,
                "policy_perturbation": 0 * offered,
            }
            given["payoff"] = given["reward"][..., None] * offered
        return given, trials.block_labels[trials.block[rows]]

    def store(runner: Runner, chunk: Chunk) -> bool:
        rows, real = locate(chunk.subjects, chunk.trials)
        values = {"posterior": chunk.values["posterior"], "in_range": report.add(chunk, real)}
        values |= {"prior": chunk.values["prior"]} if preparation.setting.persists else {}
        if setting.is_led:
            values["predicted_action"], responded = (
                chunk.values["action"],
                chunk.values["responded"],
            )
            values["predicted_rt"] = np.where(
                responded, chunk.values["reaction_time"] / 1000, np.nan
            )
        values |= _columns(chunk, runner, trials.action[rows])
        scatter(results, len(trials.reward), rows, real, values)
        advance(real.sum())
        return False

    preparation = Preparation(replayer.circuit, setting, interventions, source)
    preparation.warn()
    report, results = preparation.report(), Arrays()
    for first, blocks in zip(firsts.tolist(), stacks, strict=False):
        n_blocks, length = blocks.rows.shape
        record = (
            Recording(range(length), replayer.activity, replayer.circuit.dt)
            if replayer.activity
            else None
        )
        runner = preparation.runner(n_blocks, [replayer.seed], record)
        try:
            runner.run(
                preparation.feed,
                length,
                partial(store, runner),
                workers,
                first=first,
                person=lambda lane: trials.subject[row_at(lane, 0)],
            )
        except OperatingRangeError as error:
            error.place = trials.place(row_at(error.subject, error.trial))
            raise
    if notice := report.attributes().get("out_of_range"):
        _log.warning(f"{notice} See in_range.")
    return {x: y for x, y in results.items() if x != "in_range" or not preparation.refuses_faults}


def _stacks(trials: Trials, interventions: Sequence[Intervention]) -> Iterator[Blocks]:
    """Blocks side by side must meet the same delays, so they share their interventions."""
    reached = [np.isin(trials.block_labels, x.labels) for x in interventions if x.labels]
    _, kinds = np.unique(
        [np.zeros(len(trials.block_labels)), *reached], axis=1, return_inverse=True
    )
    for kind in np.unique(kinds):
        yield from stack_blocks(trials, np.flatnonzero(kinds.ravel()[trials.block] == kind))


def _columns(chunk: Chunk, runner: Runner, action: np.ndarray) -> Arrays:
    """The values of the action taken, a circuit's own read-outs, and mean rates by phase."""
    columns = {
        name: np.take_along_axis(chunk.values[name], action[..., None, None], -1)[..., 0]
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
