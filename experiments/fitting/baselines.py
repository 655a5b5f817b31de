"""Models that ignore reward. A learner that cannot beat them has shown no learning."""

import numpy as np

from pwrl._designs import Arrays
from pwrl.experiments.fitting.blocks import stack_blocks
from pwrl.experiments.fitting.likelihood import against_chosen, best_beta
from pwrl.experiments.tables.trials import Trials

_MEMORY_RATE = 0.3  # fixed, so that beta is the only parameter
_MAX_BETA = 50.0


def habits(trials: Trials) -> Arrays:
    """For each baseline, how strongly it favours each action on each trial.

    "repeat" remembers which actions were taken in each state. With two states and two actions,
    "repeat-mirrored" also takes an action in one state as a vote for the other in the other.
    """
    shape = (len(trials.action), len(trials.actions))
    favoured = {
        "chance": np.zeros(shape),
        "repeat": np.empty(shape),
        "repeat-mirrored": np.empty(shape),
    }
    is_square = len(trials.states) == len(trials.actions) == 2
    for blocks in stack_blocks(trials, np.arange(shape[0])):
        by_state, mirrored = np.zeros((2, len(blocks.rows), len(trials.states), shape[1]))
        for row, real in zip(blocks.rows.T, blocks.real.T, strict=True):
            for name, memory in (("repeat", by_state), ("repeat-mirrored", mirrored)):
                favoured[name][row[real]] = np.einsum(
                    "ls,lsa->la", trials.choice_prior[row], memory
                )[real]
            prior, taken = (
                trials.prior[row][..., None],
                np.eye(shape[1])[trials.action[row]][:, None],
            )
            by_state += _MEMORY_RATE * prior * (taken - by_state)
            vote = prior * taken
            mirrored += _MEMORY_RATE * (vote + vote[:, ::-1, ::-1] - mirrored)
    return {name: x for name, x in favoured.items() if is_square or name != "repeat-mirrored"}


def fit_habit(trials: Trials, favoured: np.ndarray) -> Arrays:
    lead = against_chosen(favoured, trials.action).T[..., None]
    return {"beta": best_beta(lead, trials.subject, _MAX_BETA)[0][:, 0]}
