"""Long runs of the reference in the cliff world, reduced to what happened in each episode.

`pwrl.simulate` keeps every move, and for these it would take too long and too much memory.
"""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from pwrl._streams import Cohort
from pwrl.experiments.measures.regret import ACCOUNTINGS, best_return, booked_rewards
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.tasks.gridworld import Gridworld, grid_of
from pwrl.experiments.tasks.supply import Supply
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import QSampling

CRITICAL, DOWN = 10, 3
_MOVES_AT_ONCE = 8192


def walk(task: Gridworld, learner: Learner, policy: Any, n_runs: int, seed: int) -> xr.Dataset:
    """Regret, return and the critical state's values by episode; visits; and the last values."""
    experiment = Experiment(task, learner, "algorithm", policy, subjects=n_runs, seed=seed)
    runs = [_one_run(experiment, task, subject) for subject in range(n_runs)]
    found = {name: np.stack([run[name] for run in runs]) for name in runs[0]}
    by_state, by_episode = ("run", "state", "action"), ("run", "episode", "action")
    return (
        grid_of(task)
        .coordinates()
        .assign(
            regret=(("run", "episode", "accounting"), best_return(task) - found["booked"]),
            returns=(("run", "episode"), found["returns"]),
            visits=(("run", "state"), found["visits"]),
            q=(by_state, found["q"]),
            sd=(by_state, np.sqrt(found["variance"])),
            late_q=(by_state, found["late_q"] / (task.episodes - task.episodes // 2)),
            critical_q=(by_episode, found["watched_q"]),
            critical_sd=(by_episode, np.sqrt(found["watched_variance"])),
            accounting=list(ACCOUNTINGS),
            episode=np.arange(1, task.episodes + 1),
        )
    )


def _one_run(experiment: Experiment, task: Gridworld, subject: int) -> dict[str, np.ndarray]:
    from pwrl.experiments.studies import compiled_walk  # Numba is slow to import

    booked = np.stack([booked_rewards(task, name) for name in ACCOUNTINGS], axis=-1)
    world, learner, memory, tally = compiled_walk.prepare(experiment, booked, CRITICAL)
    supply = Supply(task, Cohort(experiment.seed, range(subject, subject + 1), slice(0, 1)))
    for start in range(0, task.shape[0], _MOVES_AT_ONCE):
        trials = range(start, min(start + _MOVES_AT_ONCE, task.shape[0]))
        draws = {name: x[0].copy() for name, x in supply.draw(trials).items()}
        if isinstance(experiment.policy, QSampling):
            draws["policy_draws"] = ndtri(draws["policy_draws"])
        if compiled_walk.walk(world, learner, memory, tally, compiled_walk.Draws(**draws)):
            break
    return tally._asdict() | {"q": memory.q, "variance": memory.variance}


def with_routes(task: Gridworld, runs: xr.Dataset) -> xr.Dataset:
    """Where each run's last values lead, by themselves and with the forced move."""
    grid = grid_of(task)
    for name, forced in (("route", False), ("forced_route", True)):
        routes = [greedy_route(task, q, forced) for q in runs["q"].to_numpy()]
        padded = [np.pad(route, (0, task.max_moves + 1 - len(route)), "edge") for route in routes]
        runs[name] = (("run", "move"), padded)
        runs[f"{name}_return"] = ("run", [grid.reward_mean[x[1:]].sum() for x in routes])
    return runs.assign(
        is_optimal=runs["route_return"] == best_return(task),
        reached_goal=("run", grid.reward_mean[runs["route"][:, -1]] > 0),
        reward_sd=("state", grid.reward_sd),
    )


def greedy_route(task: Gridworld, q: np.ndarray, forced: bool = False) -> list[int]:
    """The cells that following `q` visits; if `forced`, moving down at the critical state."""
    grid = grid_of(task)
    route = [grid.start]
    while len(route) <= task.max_moves and not grid.terminal[route[-1]]:
        is_forced = forced and route[-1] == CRITICAL and route.count(CRITICAL) == 1
        route.append(grid.successor[route[-1], DOWN if is_forced else q[route[-1]].argmax()])
    return route
