"""What a learner leaves open is taken from the scale of each block's rewards."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pwrl._protocol import Arrays
from pwrl._settings import Settings
from pwrl.errors import InputError
from pwrl.experiments.fitting.payoffs import in_table_unit, is_an_outcome
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.parameters import Learner, complete
from pwrl.learners.rewards import assumed_by

_ON_ANY_SCALE: dict[str, Any] = {"q0": 0.5, "v0": 0.25, "variance_floor": 0.25e-6}
_ENOUGH = 10  # trials, after which two outcomes are taken to be all that there are


@dataclass(frozen=True)
class TableSettings(Settings):
    relative: tuple[str, ...] = ()  # the fields that are counted on each block's scale


def filled_in(learner: Learner, trials: Trials, free: Collection[str] = ()) -> Learner:
    """The learner with a reward model."""
    if learner.reward_model:
        return learner
    is_outcome, q0 = is_an_outcome(trials), 0 * trials.scale if learner.q0 is None else learner.q0
    # A variance, or a value beyond both outcomes, has no meaning for Bernoulli rewards.
    is_within = trials.scale[:, 0].max() <= np.min(q0) and np.max(q0) <= trials.scale[:, 1].min()
    if learner.v0 is not None or not (learner.q0 is None or is_within):
        return replace(learner, reward_model="normal")
    has_two = (trials.total(1.0 * ~is_outcome) == 0) & (
        trials.total(1.0 * trials.feedback) >= _ENOUGH
    )
    matters = len(trials.states) > 1 or {"q0", "alpha_unrewarded"} & {*free}
    if matters and has_two.any() and not is_outcome.all():
        raise InputError(
            f"Subject {trials.subjects[has_two.argmax()]!r} has two outcomes, and subject "
            f"{trials.subjects[trials.subject[is_outcome.argmin()]]!r} has more. Correct any stray "
            "reward, or name one reward model for all, such as normal."
        )
    return replace(learner, reward_model="bernoulli" if is_outcome.all() else "normal")


def settings_for(learner: Learner, trials: Trials, free: Collection[str] = ()) -> TableSettings:
    """What is `free` is counted on the scale, as is what the learner leaves open."""
    is_known = learner.q0 is not None and 0 <= np.min(learner.q0) <= np.max(learner.q0) <= 1
    if not (is_known or trials.feedback.any()):
        raise InputError(
            "No trial has feedback, so nothing can be learned. Check --feedback, or give the "
            "values that the subjects knew beforehand as q0, on a scale from 0 to 1."
        )
    learner, (low, high) = filled_in(learner, trials, free), trials.usual_scale[0]
    is_bernoulli = learner.reward_model == "bernoulli"
    settings = complete(
        learner,
        len(trials.states),
        len(trials.actions),
        q0=(low + high) / 2,
        v0=((high - low) / 2) ** 2,
        value_range=(trials.shown.min(initial=low), trials.shown.max(initial=high)),
        outcomes=(low, high) if is_bernoulli else (0.0, 1.0),
    )
    if is_bernoulli and not (is_outcome := is_an_outcome(trials)).all():
        rewards = pd.Series(trials.reward)[~is_outcome]
        stray = rewards.index[rewards.map(rewards.value_counts()).argmin()]
        raise InputError(
            f"{trials.place(stray)} has no bernoulli reward, as there are more than two outcomes. "
            "Correct it, or choose another reward model."
        )
    if not (is_bernoulli or assumed_by(settings).admits(trials.shown, True).all()):
        raise InputError(f"The table's rewards are not {learner.reward_model}. Use another model.")
    relative = [x for x in _ON_ANY_SCALE if getattr(learner, x) is None or x in free]
    usual = {x: _ON_ANY_SCALE[x] + 0 * getattr(settings, x) for x in relative}
    return TableSettings(**vars(settings) | usual, relative=tuple(relative))


def for_learners(settings: TableSettings, values: Arrays, scale: np.ndarray) -> Settings:
    """Settings in the table's unit, in which each of some learners has its `values` and `scale`."""
    own: dict[str, Any] = {
        x: values.get(x, getattr(settings, x)) for x in ("alpha", "q0", "v0", "persistence")
    }
    own["alpha_unrewarded"] = values.get(
        "alpha_unrewarded", values.get("alpha", settings.alpha_unrewarded)
    )
    relative = {x: values.get(x, _ON_ANY_SCALE[x]) for x in settings.relative}
    own |= in_table_unit(relative, scale)
    if "q0" in relative:
        own["q0"] = own["q0"][:, None, None] + np.zeros_like(settings.q0)
    if "variance_floor" in relative:
        own["variance_floor"] = relative["variance_floor"] * (scale[:, 1] - scale[:, 0]) ** 2
    if settings.reward_model == "bernoulli":
        own["outcomes"] = tuple(scale.T)
    parameters = {name: values.get(name, x) for name, x in settings.parameters.items()}
    return replace(settings, parameters=parameters, **own)


def describe(settings: TableSettings, trials: Trials, fits_v0: bool = False) -> str:
    own = for_learners(settings, {}, scales := np.unique(trials.scale, axis=0))

    def span(values: np.ndarray) -> str:
        distinct = list(dict.fromkeys(f"{x:.4g}" for x in np.unique(values)))
        return ", ".join(distinct) if len(distinct) < 4 else f"{distinct[0]} to {distinct[-1]}"

    if settings.reward_model == "bernoulli":
        pairs = " or of ".join(f"{low:g} and {high:g}" for low, high in scales[:4])
        return (
            f"bernoulli rewards of {pairs}{' and so on' * (len(scales) > 4)}, and q0 {span(own.q0)}"
        )
    v0 = "a fitted v0" if fits_v0 else f"v0 {span(own.v0)}"
    return f"{settings.reward_model} rewards, q0 {span(own.q0)} and {v0}"
