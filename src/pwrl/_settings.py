"""A learner's settings made complete for one task. Both engines follow them."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Settings:
    """As `Learner`, with nothing left open. What is `Any` may be by subject."""

    rule: str
    alpha: Any
    alpha_unrewarded: Any
    reward_model: str
    q0: np.ndarray  # (state, action)
    v0: Any
    variance_floor: Any
    degrees: float
    tied: bool
    switch_threshold: float
    parameters: dict[str, Any]
    persistence: Any
    value_range: tuple[float, float]  # the lowest and highest value that is to be expected
    reward_unit: float  # what floors, ties and tolerances are relative to
    # Of Bernoulli rewards. Under any model, a reward that is not above the first counts as none.
    outcomes: Any = (0.0, 1.0)

    @property
    def persists(self) -> bool:
        return bool(np.any(self.persistence))
