"""Gather what an engine reports, chunk by chunk, into one labelled dataset."""

import math
import threading

import numpy as np
import xarray as xr

from pwrl.experiments.running.experiment import BULKY, Experiment
from pwrl.experiments.tasks.bandits import _Drawn
from pwrl.experiments.tasks.grid import ACTIONS
from pwrl.experiments.tasks.gridworld import Gridworld
from pwrl.experiments.tasks.task import Arrays

# The variables of a result: their axes after (subject, trial), and their meaning.
VARIABLES: dict[str, tuple[tuple[str, ...], str]] = {
    "prior": (("state",), "probability of each state before the reward"),
    "posterior": (("state",), "weight that the learner gave each state"),
    "prediction_error": (("state",), "reward or TD target less each state's value"),
    "q": (("state", "action"), "values after the update"),
    "variance": (("state", "action"), "variances after the update"),
    "action": ((), "action taken"),
    "reward": ((), "reward received"),
    "true_state": ((), "state that the reward came from"),
    "in_range": ((), "whether the circuit stayed within its operating range"),
    "own_action": ((), "action that the algorithm would have taken"),
    "margin": ((), "lead of that action's score over the next best"),
    "coherence": ((), "strength of the stimulus"),
    "decision": ((), "state that the evidence favoured"),
    "decided": ((), "whether the threshold was reached"),
    "decision_time": ((), "time for which evidence was sampled (ms)"),
    "episode": ((), "episode that the move belongs to; -1 after a subject's last move"),
    "cell": ((), "cell in which the move began"),
    "next_cell": ((), "cell that the move reached"),
    "cue": ((), "cell that the cue then named"),
}
# xarray does not let a variable share its name with a dimension.
_RENAMED = {"action": "choice", "own_action": "algorithm_choice", "episode": "episode_index"}
PADDING = {"f": np.nan, "i": -1, "b": True}


def result_bytes(experiment: Experiment) -> int:
    """An upper estimate of a result's size."""
    n_trials, n_states, n_actions = experiment.task._shape
    sizes = {"state": n_states, "action": n_actions}
    kept = set(experiment.keep)
    if experiment.settings.rule not in ("pwrl-variance", "bayesian-q"):
        kept -= {"variance"}
    per_trial = 5 + sum(math.prod(sizes[axis] for axis in VARIABLES[x][0]) for x in kept)
    return 8 * experiment.subjects * (n_trials * per_trial + n_states * n_actions)


class Collector:
    """Chunks may come from several threads, but each subject's come in order."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._task = experiment, experiment.task
        self.wanted = [x for x in VARIABLES if x in experiment.keep or x not in BULKY]
        self._arrays: Arrays = {}
        self._final_q = np.empty((experiment.subjects, *self._task._shape[1:]))
        self._lengths = np.zeros(experiment.subjects, int)
        self._lock = threading.Lock()

    def add(self, subjects: range, trials: range, values: Arrays) -> bool:
        """Store a chunk, and say whether its subjects have run out of episodes."""
        rows = slice(subjects.start, subjects.stop)
        for name in filter(values.__contains__, self.wanted):
            self._array(name, values[name])[rows, trials.start : trials.stop] = values[name]
        n_real = np.full(len(subjects), len(trials))
        if isinstance(self._task, Gridworld):
            n_real = (values["episode"] < self._task.episodes).sum(1)
        active = np.flatnonzero(n_real)
        self._final_q[rows][active] = values["q"][active, n_real[active] - 1]
        self._lengths[rows] += n_real
        return bool((n_real < len(trials)).all())

    def dataset(self) -> xr.Dataset:
        n_trials, variables = self._lengths.max(), {}
        for name in filter(self._arrays.__contains__, self.wanted):
            (axes, meaning), array = VARIABLES[name], self._arrays[name][:, :n_trials]
            for row, length in zip(array, self._lengths, strict=True):
                row[length:] = PADDING[array.dtype.kind]
            dimensions = ("subject", "trial", *axes)
            variables[_RENAMED.get(name, name)] = (dimensions, array, {"long_name": meaning})
        result = xr.Dataset(variables)
        result["final_q"] = (("subject", "state", "action"), self._final_q)
        if isinstance(self._task, Gridworld):
            self._add_episodes(result, self._task)
        elif isinstance(self._task, _Drawn):
            means = np.array(self._task._means_on(range(n_trials)))
            result["true_mean"] = (("trial", "state", "action"), means)
        return result.assign_coords({axis: np.arange(n) for axis, n in result.sizes.items()})

    def _array(self, name: str, like: np.ndarray) -> np.ndarray:
        with self._lock:
            if name not in self._arrays:
                shape = (self._experiment.subjects, self._task._shape[0], *like.shape[2:])
                self._arrays[name] = np.empty(
                    shape, np.int32 if like.dtype.kind == "i" else like.dtype
                )
            return self._arrays[name]

    def _add_episodes(self, result: xr.Dataset, task: Gridworld) -> None:
        grid = task._grid
        returns, moves, goals = np.zeros((3, len(self._lengths), task.episodes))
        is_goal = grid.terminal & (grid.reward_mean > 0)
        for subject, length in enumerate(self._lengths):
            episode, reward, reached = (
                self._arrays[name][subject, :length] for name in ("episode", "reward", "next_cell")
            )
            returns[subject], moves[subject] = np.bincount(episode, reward), np.bincount(episode)
            goals[subject] = np.bincount(episode, is_goal[reached])
        result["episode_return"] = (("subject", "episode"), returns)
        result["episode_moves"] = (("subject", "episode"), moves.astype(np.int32))
        result["reached_goal"] = (("subject", "episode"), goals > 0)
        result["optimal_q"] = (("state", "action"), task.optimal_q())
        result.update(grid_coordinates(task))


def grid_coordinates(task: Gridworld) -> xr.Dataset:
    """What is needed to draw a variable over states on the map."""
    grid = task._grid
    rows, columns = np.indices(grid.symbols.shape).reshape(2, -1)
    return xr.Dataset(
        coords={
            "row": ("state", rows),
            "column": ("state", columns),
            "symbol": ("state", grid.symbols.ravel()),
            "terminal": ("state", grid.terminal),
            "action_name": ("action", list(ACTIONS)),
        }
    )
