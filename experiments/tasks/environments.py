"""The tasks as Gymnasium environments. An observation is the prior over states."""

from typing import Any

import gymnasium as gym
import numpy as np

from pwrl._streams import Streams
from pwrl.errors import InputError
from pwrl.experiments.tasks.bandits import Bandit, Switching
from pwrl.experiments.tasks.gridworld import Gridworld
from pwrl.experiments.tasks.task import Task

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class _TaskEnv(gym.Env):
    def __init__(self, task: Task, render_mode: str | None) -> None:
        if render_mode is not None:
            raise InputError("These environments do not render. Leave render_mode out.")
        _, n_states, n_actions = task._shape
        self.observation_space = gym.spaces.Box(0, 1, (n_states,), np.float64)
        self.action_space = gym.spaces.Discrete(n_actions)
        self._steps = 0

    def _begin_step(self, action: int) -> None:
        if not self.action_space.contains(action):
            raise InputError(f"The action must lie in {self.action_space}, not {action!r}.")
        self._steps += 1


class BanditEnv(_TaskEnv):
    """One episode is all the trials. It never terminates, and is truncated after the last."""

    _kind: type[Bandit] = Bandit

    def __init__(self, *, render_mode: str | None = None, **parameters: Any) -> None:
        self.task = self._kind(**parameters)
        super().__init__(self.task, render_mode)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._streams, self._steps = Streams(int(self.np_random.integers(2**63))), 0
        return self._present(), {}

    def step(self, action: int) -> Step:
        self._begin_step(action)
        reward = self._trial["payoff"][action] if self.task._chooses else self._trial["reward"]
        info = {"true_state": int(self._trial["true_state"])}
        return self._present(), float(reward), False, self._steps >= self.task.trials, info

    def _present(self) -> np.ndarray:
        drawn = self.task._draw(self._streams, range(1), range(self._steps, self._steps + 1))
        self._trial = {name: values[0, 0] for name, values in drawn.items()}
        return self._trial["prior"]


class SwitchingEnv(BanditEnv):
    _kind = Switching


class GridworldEnv(_TaskEnv):
    """A terminal cell terminates an episode, and `max_moves` truncates it."""

    def __init__(self, *, render_mode: str | None = None, **parameters: Any) -> None:
        self.task = Gridworld(**parameters)
        super().__init__(self.task, render_mode)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        start = self.task._grid.start
        self._cell, self._steps = np.array([start]), 0
        self._belief = np.eye(1, self.task._shape[1], start)
        return self._belief[0].copy(), {"cell": start, "cue": start}

    def step(self, action: int) -> Step:
        self._begin_step(action)
        draws = self.task._name_draws(self.np_random.random((1, 4)))
        move = self.task._move(self._cell, self._belief, np.array([action]), draws)
        self._cell, self._belief = move["next_cell"], move["next_prior"]
        terminated = move["terminated"].item()
        truncated = not terminated and self._steps >= self.task.max_moves
        info = {"cell": self._cell.item(), "cue": move["cue"].item()}
        return self._belief[0].copy(), move["reward"].item(), terminated, truncated, info


def register_environments() -> None:
    for name in ("Bandit", "Switching", "Gridworld"):
        if f"pwrl/{name}-v0" not in gym.registry:
            gym.register(f"pwrl/{name}-v0", f"{__name__}:{name}Env")
