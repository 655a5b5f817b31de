"""What every task offers the two engines."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pwrl._fields import Checked
from pwrl._streams import Streams

MAX_STATES = 400
MAX_ACTIONS = 32

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Task(Checked):
    """Base of the tasks."""

    # The largest errors in a posterior and in a value at which the engines count as agreeing.
    _tolerances: ClassVar[tuple[float, float]] = (1e-4, 1e-4)
    _default_rule: ClassVar[str] = "pwrl"

    @property
    def _shape(self) -> tuple[int, int, int]:
        """The largest number of trials, and the numbers of states and actions."""
        raise NotImplementedError

    @property
    def _chooses(self) -> bool:
        return self._shape[2] > 1

    def _learner_defaults(self, rule: str) -> dict[str, Any]:
        raise NotImplementedError

    def _check_reward_model(self, name: str) -> None:
        """Refuse a model under which this task's rewards cannot occur."""
        raise NotImplementedError

    def _draw(self, streams: Streams, subjects: range, trials: range) -> Arrays:
        """All that is random in some trials, with the leading axes (subject, trial)."""
        raise NotImplementedError
