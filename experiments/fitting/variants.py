"""The models in a comparison: each a learner, and the parameters that are free in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pwrl._fields import check_instance, field_names
from pwrl.errors import InputError, unknown
from pwrl.experiments.fitting.blocks import settings_for
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.parameters import Learner
from pwrl.learners.rewards import get_reward_model
from pwrl.learners.rules import RULES
from pwrl.learners.settings import Settings

ALPHA_BOUNDS = (0.001, 1.0)
FREEABLE = ("alpha_unrewarded", "q0", "stickiness")
_MODIFIERS = ("tied", "separate-rates", "q0", "stickiness")
_UNFITTABLE = (
    "online-em",
    "bayesian-q",
)  # the one leaves the values' range, the other has no alpha
_STRONGEST_BETA = 50.0  # for rewards of 0 and 1
_STICKIEST = 5.0  # in log odds

Learners = str | Learner | Sequence[str | Learner] | Mapping[str, str | Learner]


@dataclass(frozen=True)
class Variant:
    learner: Learner
    settings: Settings
    bounds: dict[str, tuple[float, float]]  # of each free parameter, with beta last


def make_variants(
    learners: Learners, template: Learner, free: Sequence[str], trials: Trials
) -> dict[str, Variant]:
    """Read each learner: a `Learner`, or text such as "pwrl+tied" or "mine=pwrl+q0"."""
    for name in set(free) - set(FREEABLE):
        raise unknown("parameter to free:", name, FREEABLE)
    if isinstance(learners, Mapping):
        named = list(learners.items())
    else:
        listed = [learners] if isinstance(learners, str | Learner) else list(learners) or [""]
        named = [
            (x.rule if isinstance(x, Learner) else str(x).partition("=")[0], x) for x in listed
        ]
    variants: dict[str, Variant] = {}
    for name, given in named:
        check_instance("Each of learners", given, Learner | str, "a pwrl.Learner or a rule's name")
        if dict(named)[name] != given:
            raise InputError(
                f"Two learners are named {name!r}. Give a mapping of names to learners."
            )
        learner, own = (
            _from_text(given, template) if isinstance(given, str) else _from_value(given, template)
        )
        settings = settings_for(learner, trials)
        variants[str(name)] = Variant(learner, settings, _bounds(settings, {*free, *own}, trials))
    if len({variant.learner.reward_model for variant in variants.values()}) > 1:
        for variant in variants.values():
            if (
                not get_reward_model(variant.settings.reward_model)
                .admits(trials.reward, True)
                .all()
            ):
                raise InputError(
                    f"The table's rewards are not {variant.settings.reward_model}. Use another "
                    "model."
                )
    return variants


def _from_text(text: str, template: Learner) -> tuple[Learner, list[str]]:
    rule, *modifiers = text.rpartition("=")[2].split("+")
    fittable = [name for name in RULES if name not in _UNFITTABLE]
    if rule not in fittable:
        raise unknown("learner to fit:", rule, fittable)
    for modifier in set(modifiers) - set(_MODIFIERS):
        raise unknown("variant", modifier, _MODIFIERS)
    learner = replace(template, rule=rule, tied=template.tied or "tied" in modifiers)
    return learner, [x.replace("separate-rates", "alpha_unrewarded") for x in modifiers]


def _from_value(learner: Learner, template: Learner) -> tuple[Learner, list[str]]:
    """What it leaves open is the fit's. If it has a second rate, that is free too."""
    base = _from_text(learner.rule, template)[0]
    own: dict[str, Any] = {name: getattr(learner, name) for name in field_names(Learner)}
    own = {name: value for name, value in own.items() if value is not None} | {
        "tied": learner.tied or base.tied
    }
    return replace(base, **own), ["alpha_unrewarded"] * (learner.alpha_unrewarded is not None)


def _bounds(settings: Settings, free: set[str], trials: Trials) -> dict[str, tuple[float, float]]:
    if "q0" in free and settings.tied:
        raise InputError("Tied values start at the rewards' midpoint, so q0 cannot be free too.")
    rewards = np.unique(trials.reward)
    # Beta has the inverse unit of the rewards, so its bound follows their spread.
    spread = np.ptp(rewards) if len(rewards) <= 2 else 2 * trials.reward.std()
    spread = spread or np.abs(rewards).max() or 1
    optional = {
        "alpha_unrewarded": ALPHA_BOUNDS,
        "q0": (
            settings.value_range[0],
            settings.value_range[1]
            if np.ptp(settings.value_range)
            else settings.value_range[1] + spread,
        ),
        "stickiness": (-_STICKIEST, _STICKIEST),
    }
    own = {name: numbers[1:] for name, numbers in RULES[settings.rule].parameters.items()}
    chosen = {name: bounds for name, bounds in optional.items() if name in free}
    return {"alpha": ALPHA_BOUNDS, **chosen, **own, "beta": (0.0, _STRONGEST_BETA / float(spread))}
