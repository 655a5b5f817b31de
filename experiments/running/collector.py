"""Gather what an engine reports, chunk by chunk, into one labelled dataset."""

import math
import re
import threading
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pwrl._designs import Arrays
from pwrl.circuit.backend.runner import Runner
from pwrl.errors import InputError
from pwrl.experiments.running.experiment import BULKY, Experiment
from pwrl.experiments.tasks.task import labels_of
from pwrl.learners.rules import RULES


class Variable(NamedTuple):
    axes: tuple[str, ...]  # after (subject, trial)
    dtype: Any
    meaning: str


_BY_STATE, _BY_PAIR = ("state",), ("state", "action")
VARIABLES = {
    "prior": Variable(_BY_STATE, float, "probability of each state before the reward"),
    "posterior": Variable(_BY_STATE, float, "weight that the learner gave each state"),
    "prediction_error": Variable(_BY_STATE, float, "reward or TD target less each state's value"),
    "q": Variable(_BY_PAIR, float, "values after the update"),
    "variance": Variable(_BY_PAIR, float, "variances after the update"),
    "action": Variable((), np.int32, "action taken; -1 without a response"),
    "reward": Variable((), float, "reward received"),
    "feedback": Variable(
        (), bool, "whether the reward was shown, so that it could be learned from"
    ),
    "responded": Variable(
        (), bool, "whether a motor unit reached its threshold before the deadline"
    ),
    "reaction_time": Variable((), float, "time until it did (ms); NaN without a response"),
    "belief_sum": Variable((), float, "sum of the beliefs that gated plasticity"),
    "true_state": Variable((), np.int32, "state that the reward came from"),
    "in_range": Variable((), bool, "whether the circuit stayed within its operating range"),
    "own_action": Variable((), np.int32, "action that the algorithm would have taken"),
    "forgone": Variable((), float, "the best value less that of the action taken"),
    "own_forgone": Variable((), float, "the same for the algorithm's own action"),
    "margin": Variable((), float, "lead of that action's score over the next best"),
    "coherence": Variable((), float, "strength of the stimulus"),
    "decision": Variable((), np.int32, "state that the evidence favoured"),
    "decided": Variable((), bool, "whether the threshold was reached"),
    "decision_time": Variable((), float, "time for which evidence was sampled (ms)"),
    "decision_margin": Variable(
        (), float, "log odds by which the algorithm missed another decision"
    ),
    "episode": Variable(
        (), np.int32, "episode that the move belongs to; -1 after a subject's last move"
    ),
    "cell": Variable((), np.int32, "cell in which the move began"),
    "next_cell": Variable((), np.int32, "cell that the move reached"),
    "cue": Variable((), np.int32, "cell that the cue then named"),
}
# xarray does not let a variable share its name with a dimension.
_RENAMED = {"action": "choice", "own_action": "algorithm_choice", "episode": "episode_index"}
# What results hold beside a circuit's read-outs, in any task and in a world.
_TAKEN = (
    "choice|algorithm_choice|episode_index|trial|recorded_trial|engine|seed|final_q|true_mean"
    r"|true_state|in_range|label|failure|phases|out_of_range|.*_rate|channel_\d+"
)
_TAKEN_IN_A_WORLD = "|episode_(return|moves)|optimal_q|reached_goal|row|column|symbol|action_name"
# In a world these are indices, which -1 pads. All else is padded with NaN, which means skip.
MOVE_LABELS = ("choice", "algorithm_choice", "episode_index", "cell", "next_cell", "cue")


def own_variables(runner: Runner, keep: Collection[str] = BULKY) -> dict[str, Variable]:
    """The read-outs and weights that only this circuit has; those as large as `q` go with it."""
    reported, parts = runner.lowering.reported, runner.description.named
    taken = (
        _TAKEN + _TAKEN_IN_A_WORLD * ("max_moves" in parts) + "|coherence" * ("samples" in parts)
    )
    for name in reported:
        is_misshapen = name in VARIABLES and runner.axes(name) != VARIABLES[name].axes
        if is_misshapen or re.fullmatch(taken, name):
            raise InputError(f"Results have another use for the name {name!r}. Choose another.")
    names = [name for name in reported if name not in VARIABLES]
    own = {name: Variable(runner.axes(name), float, name.replace("_", " ")) for name in names}
    return {name: x for name, x in own.items() if "q" in keep or x.axes != _BY_PAIR}


def result_bytes(experiment: Experiment) -> int:
    """An upper estimate of a result's size."""
    n_trials, n_states, n_actions = experiment.task.shape
    sizes = {"state": n_states, "action": n_actions}
    kept = set(experiment.keep)
    if not RULES[experiment.settings.rule].rule.learns_variance:
        kept -= {"variance"}
    per_trial = 5 + n_states * bool(experiment.settings.persistence)
    per_trial += sum(math.prod(sizes[axis] for axis in VARIABLES[x].axes) for x in kept)
    per_subject = n_trials * per_trial + n_states * n_actions
    return 8 * experiment.subjects * per_subject + experiment.traits.annotation_bytes()


class Collector:
    """Chunks may come from several threads, but each subject's come in order."""

    def __init__(self, experiment: Experiment, own: dict[str, Variable]) -> None:
        self._task, self._n_subjects = experiment.task, experiment.subjects
        self._traits = experiment.traits
        self.wanted = {
            k: v for k, v in VARIABLES.items() if k in experiment.keep or k not in BULKY
        } | own
        if experiment.settings.persistence:
            self.wanted["cue"] = Variable(
                _BY_STATE, float, "probability of each state by the cue alone"
            )
        self._arrays: Arrays = {}
        self._final_q = np.empty((experiment.subjects, *self._task.shape[1:]))
        self._lengths = np.zeros(experiment.subjects, int)
        self._lock = threading.Lock()

    def add(self, subjects: range, trials: range, values: Arrays) -> bool:
        """Store a chunk, and say whether its subjects have run out of episodes."""
        rows = slice(subjects.start, subjects.stop)
        for name in filter(values.__contains__, self.wanted):
            self._array(name, values[name])[rows, trials.start : trials.stop] = values[name]
        happened = self._traits.happened(values)
        n_real = np.full(len(subjects), len(trials)) if happened is None else happened.sum(1)
        active = np.flatnonzero(n_real)
        if not self._traits.free_run:
            self._final_q[rows][active] = values["q"][active, n_real[active] - 1]
        self._lengths[rows] += n_real
        return bool((n_real < len(trials)).all())

    def dataset(self) -> xr.Dataset:
        variables: dict[str, Any] = {}
        for name in filter(self._arrays.__contains__, self.wanted):
            (axes, dtype, meaning), shown = self.wanted[name], _RENAMED.get(name, name)
            array = self._padded(self._arrays[name], -1 if shown in MOVE_LABELS else np.nan)
            array = _narrowed(array, dtype)
            variables[shown] = (("subject", "trial", *axes), array, {"long_name": meaning})
        if not self._traits.free_run:
            variables["final_q"] = (("subject", *_BY_PAIR), self._final_q, {})
        if "responded" in variables and "reaction_time" in variables:
            axes, times, facts = variables["reaction_time"]
            times = np.where(variables["responded"][1] == 1, times, np.nan)
            variables["reaction_time"] = (axes, times, facts)
        # A sweep makes a dataset for each seed, so this spares xarray's costlier operations.
        plain = xr.Dataset(variables)
        notes = self._traits.annotations(plain)
        coords: dict[Any, Any] = {name: notes.variables[name] for name in notes.coords}
        labels = labels_of(self._task, range(self._n_subjects), range(plain.sizes["trial"]))
        if labels.ndim:
            coords["label"] = (("subject", "trial")[-labels.ndim :], labels)
        counted = _counted(*{**plain.sizes, **notes.sizes}.items())
        added = {x: notes.variables[x] for x in notes.data_vars if x not in variables}
        result = xr.Dataset({**plain.variables, **added}, counted)
        others = {x: y for x, y in coords.items() if x not in counted}
        return result.assign_coords(others) if others else result

    def _padded(self, array: np.ndarray, padding: float) -> np.ndarray:
        array = array[:, : self._lengths.max()]
        if np.ptp(self._lengths):
            array = array.astype(float, copy=False)
            for row, length in zip(array, self._lengths, strict=True):
                row[length:] = padding
        return array

    def _array(self, name: str, like: np.ndarray) -> np.ndarray:
        with self._lock:
            if name not in self._arrays:
                shape = (self._n_subjects, self._task.shape[0], *like.shape[2:])
                self._arrays[name] = np.empty(shape, like.dtype)
            return self._arrays[name]


@lru_cache(maxsize=1)
def _counted(*sizes: tuple[Any, int]) -> xr.Coordinates:
    return xr.Coordinates({axis: np.arange(n) for axis, n in sizes})


def _narrowed(array: np.ndarray, dtype: Any) -> np.ndarray:
    """Whole numbers or flags, if that loses nothing. A circuit can report any number."""
    with np.errstate(invalid="ignore"):
        narrow = array.astype(dtype, copy=False)
    return narrow if dtype is float or (narrow == array).all() else array
