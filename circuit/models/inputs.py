"""The parts that a task and a learner add to any circuit, and those that they ask of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from pwrl._designs import Evidence, WorldTables
from pwrl.circuit.description.description import Description, in_order, key
from pwrl.circuit.description.expressions import channels
from pwrl.circuit.description.influence import sources
from pwrl.circuit.description.internal import Outcome
from pwrl.circuit.description.parts import (
    Check,
    Define,
    Input,
    Latch,
    Parameter,
    Part,
    Phase,
    Plasticity,
    Readout,
)
from pwrl.circuit.description.scopes import Scopes
from pwrl.circuit.models import world
from pwrl.circuit.models.setting import Setting
from pwrl.errors import InputError

LEARNER_NUMBERS = ("alpha", "alpha_unrewarded", "v0", "variance_floor", "degrees", "reward_unit")
_REQUIRED_READOUTS = {"posterior": ("state",), "q": ("action", "state")}


def surround(own: Sequence[Any], setting: Setting) -> tuple[Any, ...]:
    """A circuit's parts among the task's. The outcome follows as soon as `action` is read."""
    if setting.free_run:
        has_phases = any(isinstance(part, Phase) for part in own)
        return (*own, *[Phase("run", setting.free_run)] * (not has_phases))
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
    d, mine = Description(tuple(parts), 1, 1, 1), set(map(key, own))
    for part in in_order([x for x in parts if isinstance(x, Latch | Check)], phases):
        read = sources(d, [part.name], lambda x: isinstance(x, Define)) if part.name in mine else ()
        early = outcome.intersection(read)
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
        yield from (Input(name, "action") for name in ("offered", "policy_perturbation"))
        yield from [Input("taken")] * setting.is_led
    else:
        yield Input("action")
    if setting.world:
        yield from world.episodes(setting.world)
        return
    yield Input("payoff", "action") if setting.chooses else Input("reward")
    if setting.evidence:
        yield Input("samples", "state", at="evidence", every=setting.evidence.interval)
    elif not setting.persists:
        yield Input("prior", "state")
    if setting.persists:
        persistence = setting.learner["persistence"]
        yield Parameter("persistence", persistence, channels=("subject",)[: np.ndim(persistence)])
        yield from (Input("cue", "state"), Input("block_continues"))


def _outcome(setting: Setting) -> Iterator[Part]:
    yield Latch("chosen", f"action_index == {'taken' if setting.is_led else 'action'}")
    if setting.chooses:
        yield Check(
            "action_not_on_offer",
            "total(chosen * offered) != 1 and action != -1",
            "the read-out 'action' was not the number of an action on offer",
            "Make it a whole number from 0 that `offered` allows, or -1 for no response.",
            at="start",
        )
    if setting.world:
        yield from world.move(setting.world)
    elif setting.chooses:
        yield Outcome("reward", "total(chosen * payoff)")
    rate = "feedback * total(chosen) * where(reward > 0, alpha, alpha_unrewarded)"
    yield Latch("learning_rate", rate)


def require_readouts(d: Description, setting: Setting) -> None:
    if setting.free_run:
        if d.trial_steps != d.steps(setting.free_run, "FreeRun.duration"):
            raise InputError(
                f"The circuit's phases last {d.trial_steps * d.dt:g} ms, and the FreeRun "
                f"{setting.free_run:g}. Make them equal, or leave the phases out."
            )
        return
    required = _REQUIRED_READOUTS | ({"action": ()} if setting.chooses else {})
    required |= {"prior": ("state",)} if setting.persists else {}
    faulty = [name for name in required if not isinstance(d.named.get(name), Readout | Plasticity)]
    if not faulty:
        scopes = Scopes(d).of
        faulty = [name for name, axes in required.items() if channels(scopes[name]) != axes]
    if faulty:
        axes = " and ".join(required[faulty[0]][::-1])
        each = f"for each {axes}" if axes else "that is one number"
        raise InputError(
            f"The circuit needs a Readout or Plasticity {faulty[0]!r} {each}. Add it, or use "
            "pwrl.FreeRun as the task."
        )
    if evidence := setting.evidence:
        duration = evidence.n_samples * evidence.interval
        if len(d.timeline.get("evidence", ())) != d.steps(duration, "The evidence phase"):
            raise InputError(
                f"The circuit's phase 'evidence' must last the task's {duration:g} ms."
            )


@cache
def kinds_of_task(dt: float, runs_freely: bool) -> list[Setting]:
    """Between them, these settings give a circuit every part that it can have."""
    learner: dict[str, Any] = dict.fromkeys(LEARNER_NUMBERS, 1.0)
    learner |= {"q0": np.zeros((2, 2)), "reward_model": "normal", "tied": False}
    learner |= {"value_range": (0, 1), "persistence": 0}
    plain, full = (learner | {"rule": rule} for rule in ("pwrl", "pwrl-variance"))
    row, square, cube = (np.ones((2,) * n) for n in (1, 2, 3))
    world = WorldTables(*[row] * 4, *[cube] * 4, row, row, *[square] * 3, cube, row, 1, 1, True)  # type: ignore[arg-type,call-arg]
    return [
        *[Setting(learner=plain, free_run=dt)] * runs_freely,
        Setting(learner=plain),
        Setting(learner=full, chooses=True),
        Setting(learner=full, chooses=True, world=world),
        Setting(learner=full, evidence=Evidence(1, dt, 0.9)),
        Setting(learner=full, chooses=True, evidence=Evidence(1, dt, 0.9)),
        Setting(learner=full | {"persistence": 0.5}),
        Setting(learner=full | {"persistence": 0.5}, chooses=True),
    ]
