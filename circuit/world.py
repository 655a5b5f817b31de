"""A gridworld as rules over tables, so that a move needs no Python.

None of this is neural. It stands for the environment and for perception: it turns an action
into a reward and the prior of the next move.
"""

import numpy as np

from pwrl.circuit.description import POOL, STATE, Description, Moment, Stored
from pwrl.circuit.parameters import World

_CELL_COLUMNS = ("terminal", "reward_mean", "reward_sd", "n_neighbours")


def describe_episodes(d: Description, world: World) -> None:
    """Go on from the last move, or from the start if that move ended an episode."""
    d.parameters(start=world.start, max_moves=world.max_moves, gamma=world.gamma)
    d.store("terminated", Stored(POOL, "kept"), 1)
    d.store("episode", Stored(POOL, "kept"), -1)
    d.rules(
        Moment.OPEN,
        POOL,
        """
        over = int(terminated > 0 or moves >= max_moves)
        episode = episode + over
        moves = (1 - over) * moves + 1
        cell = over * start + (1 - over) * next_cell
        """,
    )
    for draw in ("slip_draw", "reward_draw", "cue_draw", "neighbour_draw"):
        d.trial_input(draw, POOL)
    d.rules(
        Moment.OPEN, STATE, "prior = over * int(state_index == start) + (1 - over) * next_prior"
    )


def describe_move(d: Description, world: World) -> None:
    """The cell reached, its reward, the cue, and the belief that the cue gives."""
    d.parameters(rho=world.rho, slip=world.slip, filters=world.filters)
    for name in (*_CELL_COLUMNS, "successor", "neighbours", "cue_likelihood"):
        d.table(name, getattr(world, name))
    terminal, mean, sd, n_neighbours = (f"{name}(next_cell * step, 0)" for name in _CELL_COLUMNS)
    d.rules(
        Moment.CHOICE,
        POOL,
        f"""
        slipped = int(slip_draw < slip)
        next_cell = slipped * cell + (1 - slipped) * successor(cell * step, int(action))
        terminated = {terminal}
        reward = {mean} + {sd} * reward_draw
        neighbour = neighbours(next_cell * step, int(neighbour_draw * {n_neighbours}))
        cue = int(cue_draw < rho) * next_cell + int(cue_draw >= rho) * neighbour
        """,
    )
    _describe_filter(d, world)


def _describe_filter(d: Description, world: World) -> None:
    # On a grid, a move reaches a cell from the cell itself or from the one behind it.
    cells, actions = np.indices(world.successor.shape)
    moved = world.successor != cells
    behind = np.array(cells)
    behind[world.successor[moved], actions[moved]] = cells[moved]
    d.table("behind", behind)
    d.table("stays", np.where(moved, world.slip, 1))
    d.table("enters", np.where(behind != cells, 1 - world.slip, 0))

    at = "(state_index * step, int(action))"
    width = d.structure.sizes["subject"]
    d.lookup(Moment.CHOICE, "prior_behind", STATE, "prior", f"behind{at} * {width} + i % {width}")
    predicted = f"stays{at} * prior + enters{at} * prior_behind"
    likelihood = "cue_likelihood(cue * step, int(state_index))"
    d.rules(
        Moment.CHOICE,
        STATE,
        f"""
        support = {likelihood} * (filters * ({predicted}) + (1 - filters))
        next_prior = support / total(support)
        """,
    )
