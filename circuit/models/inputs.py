"""The parts that a task and a learner add to any circuit. None of them is neural."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pwrl.circuit.description.description import key
from pwrl.circuit.description.parts import Input, Latch, Parameter, Part, Readout
from pwrl.circuit.models import world
from pwrl.circuit.models.setting import Setting

LEARNER_NUMBERS = ("alpha", "alpha_unrewarded", "v0", "variance_floor", "degrees", "reward_unit")


def surround(own: Sequence[Any], setting: Setting) -> tuple[Any, ...]:
    """A circuit's parts among the task's. The outcome follows as soon as `action` is read."""
    names = list(map(key, own))
    chosen = names.index("action") + 1 if setting.chooses and "action" in names else 0
    at = getattr(own[chosen - 1], "at", "start") if chosen else "start"
    outcome = [replace(x, at=at) if isinstance(x, Latch) else x for x in _outcome(setting)]
    return (*_opening(setting), *own[:chosen], *outcome, *own[chosen:])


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
    if setting.world:
        yield from world.move(setting.world)
    elif setting.chooses:
        yield Readout("reward", "total(chosen * payoff)")
    yield Latch("learning_rate", "feedback * where(reward > 0, alpha, alpha_unrewarded)")
