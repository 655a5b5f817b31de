"""Da Silva's cliff world, or any other grid, seen through a noisy cue."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from pwrl._fields import build, instance, number, one_of, text
from pwrl._streams import Streams
from pwrl.errors import InputError
from pwrl.experiments.tasks.grid import ACTIONS, CellKind, Grid
from pwrl.experiments.tasks.task import Arrays, Task
from pwrl.learners.rewards import REWARD_MODELS

CLIFF_WORLD = """\
S C C C C C C C C G
* D D . . . . . . .
. D D . . . . . . .
. D D . . . . . . .
. . . . . . . . . .
. . . . . . . . . .
"""
_KINDS = {
    "S": CellKind(-2, 2),
    ".": CellKind(-2, 2),
    "*": CellKind(-2, 2),
    "D": CellKind(-15, 15),
    "C": CellKind(-50, terminal=True),
    "G": CellKind(50, terminal=True),
}


@dataclass(frozen=True, kw_only=True)
class Gridworld(Task):
    """A walk from `S` until a terminal cell or `max_moves`, repeated for `episodes`.

    After each move a cue names the cell reached with probability `rho`, otherwise a neighbour.
    With probability `slip` a move leaves the agent in place. The `prior` over cells comes from
    the "cue" alone or from a Bayes "filter". `cells` adds or changes kinds of cell, as in
    {"W": {"mean": -5, "sd": 1, "terminal": False}}.
    """

    map: str = text(CLIFF_WORLD)
    cells: Mapping[str, Mapping[str, Any]] | None = instance(None, Mapping, "a table of symbols")
    rho: float = number(0.8, high=1, above=0)
    slip: float = number(0.2, 0, 1)
    prior: str = one_of("filter", ("cue", "filter"))
    gamma: float = number(0.99, 0, 0.9999)
    episodes: int = number(100, 1, whole=True)
    max_moves: int = number(60, 1, whole=True)

    _tolerances: ClassVar[tuple[float, float]] = (1e-3, 0.05)
    _default_rule: ClassVar[str] = "pwrl-variance"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._grid.terminal[self._grid.start]:
            raise InputError("The start cell is terminal, so no move can be made. Change `cells`.")

    def optimal_q(self) -> np.ndarray:
        """Exact Q* by cell and action, for an agent that knows its cell and has no move limit."""
        grid, cells = self._grid, np.arange(self._shape[1])
        policy = np.zeros_like(cells)
        rewards, onward = self._transitions @ grid.reward_mean, self._transitions * ~grid.terminal
        while True:  # policy iteration
            system = np.eye(len(cells)) - self.gamma * onward[policy, cells]
            value = np.linalg.solve(system, rewards[policy, cells])
            q = (rewards + self.gamma * onward @ value).T
            better = q.max(-1) > value + 1e-9 * (1 + np.abs(value))
            if not better.any():
                return np.where(grid.terminal[:, None], 0, q)
            policy = np.where(better, q.argmax(-1), policy)

    @cached_property
    def _grid(self) -> Grid:
        kinds = dict(_KINDS)
        for symbol, kind in (self.cells or {}).items():
            if not isinstance(symbol, str) or len(symbol) != 1:
                raise InputError(f"A cell's symbol is one character, not {symbol!r}.")
            kinds[symbol] = build(CellKind, kind, f"cells.{symbol}")
        return Grid(self.map, kinds, self.rho)

    @cached_property
    def _transitions(self) -> np.ndarray:
        """Probabilities with the axes (action, cell, next cell)."""
        staying = np.eye(self._shape[1])
        return self.slip * staying + (1 - self.slip) * staying[self._grid.successor.T]

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.episodes * self.max_moves, self._grid.symbols.size, len(ACTIONS)

    def _learner_defaults(self, rule: str) -> dict[str, Any]:
        return {"v0": 50.0 if rule == "bayesian-q" else 400.0, "variance_floor": 0.25}

    def _check_reward_model(self, name: str) -> None:
        if np.isfinite(REWARD_MODELS[name].bounds).any():
            raise InputError(f"A TD target can be any number, so not {name}. Use normal rewards.")

    def _draw(self, streams: Streams, subjects: range, trials: range) -> Arrays:
        return self._name_draws(streams.uniform("world", subjects, trials, 4))

    @staticmethod
    def _name_draws(uniforms: np.ndarray) -> Arrays:
        slip, reward, cue, neighbour = np.moveaxis(uniforms, -1, 0)
        return {
            "slip_draw": slip,
            "reward_draw": ndtri(reward),
            "cue_draw": cue,
            "neighbour_draw": neighbour,
        }

    def _move(
        self, cell: np.ndarray, belief: np.ndarray, action: np.ndarray, draws: Arrays
    ) -> Arrays:
        """One move of each subject: the cell reached, the reward, the cue and the new belief."""
        grid = self._grid
        reached = np.where(draws["slip_draw"] < self.slip, cell, grid.successor[cell, action])
        which = (draws["neighbour_draw"] * grid.n_neighbours[reached]).astype(int)
        cue = np.where(draws["cue_draw"] < self.rho, reached, grid.neighbours[reached, which])
        support = grid.cue_likelihood[cue]
        if self.prior == "filter":
            support = support * (belief @ self._transitions)[action, np.arange(len(action))]
        return {
            "next_cell": reached,
            "reward": grid.reward_mean[reached] + grid.reward_sd[reached] * draws["reward_draw"],
            "terminated": grid.terminal[reached],
            "cue": cue,
            "next_prior": support / support.sum(-1, keepdims=True),
        }
