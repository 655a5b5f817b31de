"""The circuit and the algorithm on the same trials, each learning from its own values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from pwrl._system import require_memory
from pwrl.circuit.interventions import Intervention
from pwrl.circuit.parameters import Circuit
from pwrl.circuit.recording import Recording
from pwrl.experiments.running.collector import result_bytes
from pwrl.experiments.running.experiment import BULKY, ENGINES, Experiment
from pwrl.experiments.running.simulation import run
from pwrl.experiments.tasks.task import Task
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import EpsilonGreedy, Policy

NEAR_TIE = 1e-3  # a lead in value below which either action counts as the same choice
_PER_ENGINE = (*BULKY, "final_q", "decision", "decided", "decision_time")


def compare(
    task: Task,
    learner: Learner | str | None = None,
    *,
    policy: Policy = EpsilonGreedy(),
    circuit: Circuit = Circuit(),
    interventions: Sequence[Intervention] = (),
    record: Recording | None = None,
    subjects: int = 1,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Run both engines, and return one dataset with an `engine` axis.

    Where there are actions, the circuit chooses and the algorithm shares its experience. The
    attributes `max_posterior_error`, `max_q_error` and `passed` sum the agreement up. The
    arguments are those of `simulate`.
    """
    arguments = (policy, circuit, interventions, record, BULKY, subjects, seed)
    return run_both(Experiment(task, learner, "circuit", *arguments), workers, progress)


def as_algorithm(experiment: Experiment) -> Experiment:
    return replace(experiment, engine="algorithm", interventions=(), record=None)


def run_both(
    experiment: Experiment, workers: int | None = None, progress: bool = False
) -> xr.Dataset:
    require_memory(4 * result_bytes(experiment), "Compare fewer subjects or trials.")
    driver = run(experiment, workers, progress)
    leader = {"action": driver["choice"].to_numpy()}
    if "decision_time" in driver:
        leader["decision_time"] = driver["decision_time"].to_numpy()
    follower = run(as_algorithm(experiment), workers, progress, leader)

    result = driver.assign_coords(engine=list(ENGINES)).assign_attrs(kind="comparison")
    for name in filter(driver.__contains__, _PER_ENGINE):
        result[name] = xr.concat([driver[name], follower[name]], result["engine"], join="exact")

    happened = driver["choice"].to_numpy() >= 0
    errors = {
        f"max_{name}_error": float(abs(driver[name] - follower[name]).to_numpy()[happened].max())
        for name in ("posterior", "q")
    }
    passed = all(np.less_equal(list(errors.values()), experiment.task._tolerances))
    if "margin" in follower:
        result.update(follower[["algorithm_choice", "margin"]])
        same = (driver["choice"] == follower["algorithm_choice"]).to_numpy()[happened]
        clear = follower["margin"].to_numpy()[happened] > NEAR_TIE
        passed = passed and bool(same[clear].all())
        result.attrs |= {
            "same_choice_share": float(same.mean()),
            "near_tie_share": float(1 - clear.mean()),
            "clear_choices_that_differ": int((clear & ~same).sum()),
        }
    return result.assign_attrs(errors, passed=int(passed))
