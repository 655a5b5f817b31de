"""Trials that already exist, as a task."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pwrl._streams import Streams
from pwrl.experiments.task import Arrays, Task


@dataclass(frozen=True, eq=False)
class GivenTrials(Task):
    """Checked priors, actions and rewards, with the leading axes (subject, trial)."""

    prior: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    n_actions: int

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.prior.shape[1], self.prior.shape[2], self.n_actions

    @property
    def _chooses(self) -> bool:
        return False

    def _learner_defaults(self, rule: str) -> dict[str, Any]:
        return {}

    def _check_reward_model(self, name: str) -> None:
        """The table's reader has done it, as it can name the line."""

    def _draw(self, streams: Streams, subjects: range, trials: range) -> Arrays:
        part = np.ix_(subjects, trials)
        return {name: getattr(self, name)[part] for name in ("prior", "action", "reward")}
