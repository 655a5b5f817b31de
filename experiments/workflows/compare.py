"""The circuit and the algorithm on the same trials, each learning from its own values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from pwrl._system import require_memory
from pwrl.circuit.description.parts import Readout
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.models.base import BaseCircuit, is_exact
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, OperatingRangeError
from pwrl.experiments.measures.drift import measure_drift
from pwrl.experiments.measures.stepwise import Steps
from pwrl.experiments.measures.verdict import judge
from pwrl.experiments.running.experiment import BULKY, ENGINES, Experiment
from pwrl.experiments.running.range_report import notify
from pwrl.experiments.running.simulation import run
from pwrl.experiments.running.variables import result_bytes
from pwrl.experiments.tasks.task import Task
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import Policy

_DECISIONS = ("decision", "decided", "decision_time")
_PER_ENGINE = (*BULKY, "final_q", *_DECISIONS)
_OF_THE_ALGORITHM = ("algorithm_choice", "margin", "decision_margin")
_OF_THE_DRIFT = ("posterior_error", "final_q_error", "strayed")


def compare(
    task: Task,
    learner: Learner | str | None = None,
    *,
    policy: Policy | None = None,
    circuit: BaseCircuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    record: Recording | None = None,
    subjects: int = 1,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run the circuit and the algorithm on the same trials, and judge whether they agree.

    Where there are actions, the circuit chooses and the algorithm shares its experience.

    Returns:
        A dataset like that of `simulate`, with an `engine` axis. Its attributes
        `mean_posterior_error`, `rms_q_error`, `max_posterior_error`, `max_q_error` and `step_error`
        measure the agreement. `passed` is the verdict, `failed` names the outputs that differ, and
        `verdict` says why. By subject, `posterior_error` and `final_q_error` say how far the two
        runs were apart, and `strayed` whether that was far.
    """
    arguments = (policy, circuit, interventions, record, BULKY, subjects, seed)
    return notify(run_both(Experiment(task, learner, "circuit", *arguments), workers, progress))


def as_algorithm(experiment: Experiment) -> Experiment:
    return replace(experiment, engine="algorithm", interventions=(), record=None)


def run_both(
    experiment: Experiment, workers: int | None = None, progress: bool = False
) -> xr.Dataset:
    algorithm = as_algorithm(experiment)
    require_memory(8 * result_bytes(experiment), "Compare fewer subjects or trials.")
    reported = set(experiment.preparation.description.all(Readout))
    if experiment.protocol.evidence and (missing := {*_DECISIONS} - reported):
        raise InputError(f"To compare decisions, give the circuit the Readout {min(missing)!r}.")
    if taken := reported.intersection((*_OF_THE_ALGORITHM, *_OF_THE_DRIFT)):
        raise InputError(
            f"A comparison has another use for the name {min(taken)!r}. Choose another."
        )
    driver = run(experiment, workers, progress)
    leader = {"action": _actions(driver, experiment.task)}
    leader |= {x: driver[x].to_numpy() for x in (*_DECISIONS, "reaction_time") if x in driver}
    if experiment.protocol.evidence:
        leader["led"] = np.full(driver["decision_time"].shape, not is_exact(experiment.circuit))
    follower = run(algorithm, workers, progress, leader)

    result = driver.assign_coords(engine=list(ENGINES)).assign_attrs(kind="comparison")
    for name in _PER_ENGINE:
        if name in driver and name in follower:
            result[name] = xr.concat([driver[name], follower[name]], result["engine"], join="exact")
    result.update(follower[[x for x in _OF_THE_ALGORITHM if x in follower]])
    drift = measure_drift(experiment, driver, follower)
    result.update(drift[["final_q_error", "strayed"]])
    result["posterior_error"] = drift["mean_posterior_error"]
    result.attrs |= judge(experiment, follower, drift, Steps(algorithm, driver, leader))
    return result


def _actions(result: xr.Dataset, task: Task) -> np.ndarray:
    """The circuit's actions, unless the algorithm could not take them."""
    choice = result["choice"].to_numpy()
    is_valid = np.isin(choice, range(-1, task.shape[2])) | result["reward"].isnull().to_numpy()
    if not is_valid.all():
        subject, trial = np.argwhere(~is_valid)[0]
        raise OperatingRangeError(
            f"the read-out 'action' was {choice[subject, trial]:g}, which is no action",
            f"Make it a whole number from 0 to {task.shape[2] - 1}, or -1 for no response.",
            subject,
            trial,
        )
    return np.nan_to_num(choice).astype(int)
