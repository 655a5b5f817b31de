"""A learner's settings made complete for one task."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Settings:
    """As `Learner`, with nothing left open. Rates, `q0` and `parameters` may be by subject."""

    rule: str
    alpha: Any
    alpha_unrewarded: Any
    reward_model: str
    q0: np.ndarray  # (state, action)
    v0: float
    variance_floor: float
    degrees: float
    tied: bool
    switch_threshold: float
    parameters: dict[str, Any]
    persistence: Any
    value_range: tuple[float, float]  # the lowest and highest value that is to be expected
    reward_unit: float  # what floors, ties and tolerances are relative to
