"""The parts that a task and a learner add to any circuit. None of them is neural."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pwrl.circuit.description.description import in_order, key, mentions
from pwrl.circuit.description.parts import Check, Input, Latch, Outcome, Parameter, Part, Phase
from pwrl.circuit.models import world
from pwrl.circuit.models.setting import Setting
from pwrl.errors import InputError

LEARNER_NUMBERS = ("alpha", "alpha_unrewarded", "v0", "variance_floor", "degrees", "reward_unit")


def surround(own: Sequence[Any], setting: Setting) -> tuple[Any, ...]:
    """A circuit's parts among the task's. The outcome follows as soon as `action` is read."""
    names = list(map(key, own))
    chosen = names.index("action") + 1 if setting.chooses and "action" in names else 0
    at = getattr(own[chosen - 1], "at", "start") if chosen else "start"
    outcome = [replace(x, at=at) if isinstance(x, Latch | Check) else x for x in _outcome(setting)]
    parts = (*_opening(setting), *own[:chosen], *outcome, *own[chosen:])
    if chosen:
        _require_order(parts, set(map(key, outcome)), own)
    return parts


def _require_order(parts: Sequence[Any], outcome: set[str], own: Sequence[Any]) -> None:
    """Refuse a latch or check that would see the last trial's outcome, as this one's is to come."""
    phases = [part.name for part in parts if isinstance(part, Phase)]
    for part in in_order([x for x in parts if isinstance(x, Latch | Check)], phases):
        early = outcome.intersection(mentions(part)) if part in own else ()
        if early and part.at != "each phase":
            raise InputError(
                f"The {part} reads {min(early)!r} before the read-out 'action' has decided it. "
                "Give it a later moment, or write it after 'action'. For the last trial's value, "
                "latch that at 'end' under another name."
            )
        if part.name == "action":
            return


def _opening(setting: Setting) -> Iterator[Part]:
    for axis, size in zip(("state", "action"), setting.shape, strict=True):
        yield Parameter(f"{axis}_index", np.arange(size), channels=axis)
        yield Parameter(f"n_{axis}s", size)
    for name in (*LEARNER_NUMBERS, "q0"):
        value = setting.learner[name]
        axes = ("subject", "state", "action") if name == "q0" else ("subject",)
        yield Parameter(name, value, channels=axes[len(axes) - np.ndim(value) :])
    yield Input("reward_shown")
    yield Latch("feedback", "reward_shown")
    if setting.chooses:
        yield from (Input(name, "action") for name in ("offered", "handicap"))
    else:
        yield Input("action")
    if setting.world:
        yield from world.episodes(setting.world)
        return
    yield Input("payoff", "action") if setting.chooses else Input("reward")
    if setting.evidence:
        yield Input("samples", "state", at="evidence", every=setting.evidence.interval)
    else:
        yield Input("prior", "state")


def _outcome(setting: Setting) -> Iterator[Part]:
    yield Latch("chosen", "action_index == action")
    if setting.chooses:
        yield Check(
            "action_not_on_offer",
            "total(chosen * offered) != 1",
            "the read-out 'action' was not the number of an action on offer",
            "Make it a whole number from 0, and use `offered` to choose it.",
            at="start",
        )
    if setting.world:
        yield from world.move(setting.world)
    elif setting.chooses:
        yield Outcome("reward", "total(chosen * payoff)")
    yield Latch("learning_rate", "feedback * where(reward > 0, alpha, alpha_unrewarded)")
