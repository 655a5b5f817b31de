"""How a task's trials unfold, as plain data. Tasks make it, and both engines read it."""

from dataclasses import dataclass

import numpy as np

MAX_STATES = 400
MAX_ACTIONS = 32

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Evidence:
    """A stimulus that arrives as one log likelihood per state every `interval` ms."""

    n_samples: int
    interval: float
    threshold: float | None


@dataclass(frozen=True)
class WorldTables:
    """A finite world, laid out for drawing from it.

    A draw picks entry k of a row if k of that row's `*_bounds` are at or below it.
    """

    start_bounds: np.ndarray  # over the pairs of a first state and its cue
    start_state: np.ndarray
    start_cue: np.ndarray
    start_prior: np.ndarray
    move_bounds: np.ndarray  # (state, action, outcome)
    move_state: np.ndarray
    reward_mean: np.ndarray
    reward_sd: np.ndarray
    usual_cue: np.ndarray  # for each state, the cue that it gives with `usual_chance`
    usual_chance: np.ndarray
    other_bounds: np.ndarray  # (state, other cue)
    other_cue: np.ndarray
    cue_likelihood: np.ndarray  # (cue, state)
    transitions: np.ndarray  # (action, state, next state)
    terminal: np.ndarray
    gamma: float
    max_moves: int
    filters: bool  # whether the prior remembers earlier cues and moves


@dataclass(frozen=True)
class Design:
    """The kind of trial that a task has."""

    chooses: bool = False
    evidence: Evidence | None = None  # if the prior comes from a stream of `samples`
    world: WorldTables | None = None  # if a trial depends on the one before
    free_run: float | None = None  # its length in ms, if there is nothing to learn or choose
