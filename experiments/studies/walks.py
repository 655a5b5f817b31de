"""Long runs of the reference in the cliff world, reduced to what happened in each episode."""

import numpy as np
import xarray as xr

from pwrl._streams import Cohort
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.reference import run_trials
from pwrl.experiments.running.regret import ACCOUNTINGS, best_return, booked_rewards
from pwrl.experiments.tasks.gridworld import Gridworld, grid_of

CRITICAL, DOWN = 10, 3


def walk(experiment: Experiment) -> xr.Dataset:
    """Regret, return and the critical state's values by episode; visits; and the last values."""
    task, n_runs = experiment.task, experiment.subjects
    assert isinstance(task, Gridworld)
    booked = np.stack([booked_rewards(task, name) for name in ACCOUNTINGS], axis=-1)
    shape = (n_runs, *task.shape[1:])
    regret = np.full((n_runs, task.episodes, 2), best_return(task))
    returns, visits = np.zeros((n_runs, task.episodes)), np.zeros(shape[:2])
    critical = np.zeros((2, n_runs, task.episodes, shape[2]))
    final, late_q = np.zeros((2, *shape)), np.zeros(shape)

    for move in run_trials(experiment, [Cohort(experiment.seed, range(n_runs), slice(0, n_runs))]):
        runs = np.flatnonzero(move["episode"] < task.episodes)
        episode, reached = move["episode"][runs], move["next_cell"][runs]
        regret[runs, episode] -= booked[reached]
        returns[runs, episode] += move["reward"][runs]
        visits[runs, reached] += 1
        for run in runs[move["over"][runs]]:
            q, done = move["q"][run], move["episode"][run]
            final[:, run] = q, move["variance"][run] if "variance" in move else 0 * q
            critical[:, run, done] = final[:, run, CRITICAL]
            late_q[run] += q * (done >= task.episodes // 2)

    by_state, by_episode = ("run", "state", "action"), ("run", "episode", "action")
    return (
        grid_of(task)
        .coordinates()
        .assign(
            regret=(("run", "episode", "accounting"), regret),
            returns=(("run", "episode"), returns),
            visits=(("run", "state"), visits),
            q=(by_state, final[0]),
            sd=(by_state, np.sqrt(final[1])),
            late_q=(by_state, late_q / (task.episodes - task.episodes // 2)),
            critical_q=(by_episode, critical[0]),
            critical_sd=(by_episode, np.sqrt(critical[1])),
            accounting=list(ACCOUNTINGS),
            episode=np.arange(1, task.episodes + 1),
        )
    )


def greedy_route(task: Gridworld, q: np.ndarray, forced: bool = False) -> list[int]:
    """The cells that following `q` visits; if `forced`, moving down at the critical state."""
    grid = grid_of(task)
    route = [grid.start]
    while len(route) <= task.max_moves and not grid.terminal[route[-1]]:
        is_forced = forced and route[-1] == CRITICAL and route.count(CRITICAL) == 1
        route.append(grid.successor[route[-1], DOWN if is_forced else q[route[-1]].argmax()])
    return route
