"""A learner's settings made complete for one task."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pwrl._fields import field_names
from pwrl.errors import InputError
from pwrl.learners.parameters import Learner
from pwrl.learners.rewards import get_reward_model
from pwrl.learners.rules import RULES

_DEFAULTS = {"reward_model": "normal", "q0": 0.0, "v0": 1.0}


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
    value_range: tuple[float, float]  # the lowest and highest value that is to be expected
    reward_unit: float  # what floors, ties and tolerances are relative to


def complete(learner: Learner, n_states: int, n_actions: int, **defaults: Any) -> Settings:
    """Fill in what the learner leaves open from a task's `defaults`, and check the whole."""
    own = {name: getattr(learner, name) for name in field_names(Learner)}
    given = {name: value for name, value in own.items() if value is not None}
    values: dict[str, Any] = _DEFAULTS | {"alpha_unrewarded": learner.alpha} | defaults | given
    values.setdefault("reward_unit", values["v0"] ** 0.5)
    values.setdefault("variance_floor", 1e-6 * values["reward_unit"] ** 2)
    declared = {name: numbers[0] for name, numbers in RULES[learner.rule].parameters.items()}
    values["parameters"] = declared | dict(learner.parameters or {})

    q0 = np.asarray(values["q0"], float)
    if q0.shape not in ((), (1,), (n_states,), (n_states, n_actions)):
        raise InputError(
            f"q0 has the shape {q0.shape}, but the task has {n_states} states and {n_actions} "
            "action(s). Give one number, one per state, or one per state and action."
        )
    q0 = np.broadcast_to(q0[:, None] if q0.ndim == 1 else q0, (n_states, n_actions))
    model = get_reward_model(values["reward_model"])
    if not model.admits(q0).all():
        raise InputError(f"For {values['reward_model']} rewards, q0 takes {model.describe()}.")
    if learner.tied and RULES[learner.rule].is_function:
        raise InputError(
            f"The function of {learner.rule!r} makes the whole update, so it cannot be tied. "
            "Tie the values in the function, and leave out `tied`."
        )
    if learner.tied and q0.shape != (2, 2):
        raise InputError(
            f"Tied values need 2 states and 2 actions, not {n_states} and {n_actions}. Untie them."
        )
    if learner.tied and values["reward_model"] == "bernoulli" and not np.allclose(q0.sum(-1), 1):
        raise InputError("Tied Bernoulli values are each other's complement. Use a q0 of 0.5.")
    reached = [q0.min(), q0.max(), *values.get("value_range", ())]
    is_bounded = np.isfinite(model.bounds).all()
    values["value_range"] = (
        model.bounds if is_bounded else (float(min(reached)), float(max(reached)))
    )
    values["q0"] = q0
    return Settings(**values)
