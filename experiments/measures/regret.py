"""What each gridworld episode lost against the best that could be expected."""

import json

import numpy as np
import xarray as xr

from pwrl._fields import check_instance
from pwrl.errors import InputError, unknown
from pwrl.experiments.running.config import to_experiment
from pwrl.experiments.running.points import as_simulation
from pwrl.experiments.tasks.gridworld import CLIFF_WORLD, Gridworld, grid_of
from pwrl.experiments.tasks.task import protocol_of

ACCOUNTINGS = ("correct", "article")
_ARTICLE_DANGERS = [11, 21]  # the only cells that the article counts as dangerous


def regret(result: xr.Dataset, *, accounting: str = "correct") -> xr.DataArray:
    """What each gridworld episode lost against the best that could be expected.

    Regret is the best expected return, undiscounted, less the mean rewards of the cells entered.

    Args:
        result: A gridworld result, or one point of a sweep.
        accounting: "correct", or "article" to book a cliff and four of the six dangerous cells as
            ordinary steps, as Da Silva (2020) does.

    Returns:
        The regret by subject and episode, in units of reward.
    """
    check_instance("result", result, xr.Dataset, "a dataset from pwrl.simulate")
    result = as_simulation(result)
    if "symbol" not in result.coords or result["next_cell"].dims != ("subject", "trial"):
        raise InputError("Regret needs a whole gridworld result of `simulate` or `compare`.")
    if (result["episode_index"] >= 0).sum() != result["episode_moves"].sum():
        raise InputError("Regret needs all of the moves. Select from what it returns instead.")
    table = json.loads(result.attrs["parameters"])["task"]
    if table.get("kind") != "gridworld":
        raise InputError("Regret is defined for pwrl.Gridworld itself, and not for a subclass.")
    task = to_experiment({"task": table}).task
    assert isinstance(task, Gridworld)
    booked = booked_rewards(task, accounting)
    by_move = np.where(result["choice"] >= 0, booked[result["next_cell"]], 0)
    returns = [
        np.bincount(episode[episode >= 0], paid[episode >= 0], task.episodes)
        for episode, paid in zip(result["episode_index"].to_numpy(), by_move, strict=True)
    ]
    axes = {"subject": result["subject"], "episode": np.arange(task.episodes)}
    return best_return(task) - xr.DataArray(returns, axes, name="regret")


def best_return(task: Gridworld) -> float:
    """The most that an agent who knows its cell can expect within `max_moves`."""
    grid, value = grid_of(task), np.zeros(task.shape[1])
    world = protocol_of(task).world
    assert world
    for _ in range(task.max_moves):
        value = (world.transitions @ (grid.reward_mean + value * ~grid.terminal)).max(0)
    return float(value[grid.start])


def booked_rewards(task: Gridworld, accounting: str) -> np.ndarray:
    """What an accounting books for entering each cell."""
    if accounting not in ACCOUNTINGS:
        raise unknown("accounting", accounting, ACCOUNTINGS)
    means = grid_of(task).reward_mean
    if accounting == "correct":
        return means
    if task.cells or "".join(task.map.split()) != "".join(CLIFF_WORLD.split()):
        raise InputError("The article's accounting fits only its own map. Use 'correct'.")
    booked = np.where(means > 0, means, -2.0)
    booked[_ARTICLE_DANGERS] = means[_ARTICLE_DANGERS]
    return booked
