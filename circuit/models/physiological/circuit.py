"""Its parameters, its trial, and the loop that holds the belief."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

from pwrl._fields import flag, number
from pwrl.circuit.description.description import count_steps
from pwrl.circuit.description.parts import (
    Check,
    Latch,
    Parameter,
    Part,
    Phase,
    Projection,
    Readout,
)
from pwrl.circuit.models import pieces
from pwrl.circuit.models.base import BaseCircuit
from pwrl.circuit.models.physiological import choosing, learning
from pwrl.circuit.models.physiological.loop import C1, CERTAINTY, cells, loop, mismatch
from pwrl.circuit.models.setting import Evidence, Setting
from pwrl.circuit.models.surprise import range_checks
from pwrl.errors import InputError

_TUNING = 50.0  # ms at the end of rest, in which units compare their rates with their set points
_SENSORY_GAIN = 10.0  # Hz for each nat by which a state is unlikely
_EVIDENCE_GAIN = 20.0  # Hz for each nat in a sample
_DELIBERATION = 100.0  # ms for the last evidence to pass round the loop
_PHASES = ("rest", "stimulus", "deadline", "hold", "reward", "latency", "burst", "plasticity")


@dataclass(frozen=True, kw_only=True)
class PhysiologicalCircuit(BaseCircuit):
    """The circuit with delays, rates in Hz, noise, imperfect weights and phasic dopamine.

    Times are in ms. A `delays`, `neurons`, `mismatch` or `homeostasis` of 0 turns that off.
    """

    dt: float = number(1.0, 0.001, 5)
    check_range: bool = flag(False)

    delays: float = number(1.0, 0, 100)
    neurons: float = number(5000.0, 0)
    mismatch: float = number(0.05, 0, 1)
    ceiling: float = number(400.0, above=0)
    homeostasis: float = number(0.03, 0, 1)
    warm_up: int = number(300, 0, 100_000, whole=True)
    freeze_homeostasis: bool = flag(False)
    tau_cortex: float = number(250.0, 25)

    dopamine_tonic: float = number(6.0, above=0)
    dopamine_gain: float = number(3.0, above=0)
    d2_gain: float = number(0.6, 0)
    coupling_gain: float = number(1.0, 0)

    action_noise: float = number(1.2, above=0)
    motor_threshold: float = number(0.8, high=0.999, above=0.5)
    urgency: float = number(0.8, 0)
    vigour: float = number(0.0, 0)

    rest: float = number(250.0, 2 * _TUNING, 60_000)
    stimulus: float = number(250.0, high=60_000, above=0)
    deadline: float = number(2000.0, high=60_000, above=0)
    hold: float = number(300.0, high=60_000, above=0)
    reward: float = number(150.0, high=60_000, above=0)
    latency: float = number(50.0, 0, 60_000)
    burst: float = number(200.0, high=60_000, above=0)
    plasticity: float = number(250.0, 0, 60_000)

    _is_exact: ClassVar[bool] = False

    def _check(self) -> None:
        for phase in _PHASES:
            count_steps(getattr(self, phase), self.dt, f"PhysiologicalCircuit.{phase}")
        if 0 < self.neurons < 1:
            raise InputError("PhysiologicalCircuit.neurons must be at least 1, or 0 for no noise.")

    def _parts(self, setting: Setting, intact: bool) -> Iterator[Part]:
        return chain(
            _trial(self, setting),
            _evidence(self, setting.evidence) if setting.evidence else (),
            _belief(self, setting),
            choosing.action_loop(self, setting) if setting.chooses else (),
            learning.parts(self, setting),
            _checks(setting),
        )


def _trial(c: PhysiologicalCircuit, setting: Setting) -> Iterator[Part]:
    evidence = setting.evidence
    yield Phase("rest", c.rest, warm_up=c.warm_up)
    yield Phase("stimulus", c.stimulus)
    yield Phase("evidence", evidence.n_samples * evidence.interval if evidence else 0)
    yield Phase("deliberation", c.dt * round(_DELIBERATION / c.dt) if evidence else 0)
    yield Phase("choice", c.deadline if setting.chooses else 0)
    yield from (Phase(name, getattr(c, name)) for name in _PHASES[3:])
    yield from pieces.rule_switches(setting)
    yield Parameter("ceiling", c.ceiling)
    yield Parameter("frozen", float(c.freeze_homeostasis))
    yield Parameter("tuning_rate", c.homeostasis / _TUNING)
    yield Parameter("tuning_onset", c.rest - _TUNING)
    yield Latch("tuning", "rest_on * tuning_rate * (warming_up or not frozen)", "each phase")


def _belief(c: PhysiologicalCircuit, setting: Setting) -> Iterator[Part]:
    """Rest clamps the cortex to a uniform belief, and the stimulus to the prior."""
    n = setting.shape[0]
    shown = "prior" if not setting.evidence else f"where(choice_on, prior, 1 / {n})"
    if setting.evidence:  # what the loop has gathered is kept through the choice
        yield Readout("prior", "(belief + 1e-9) / total(belief + 1e-9)", "choice")
    yield Parameter("uniform", math.log(n))
    for name, at in (("unlikeliness", "stimulus"), ("unlikeliness_now", "choice")):
        yield Latch(name, f"minimum(-log({shown} + 1e-300), {C1})", at)
    yield Latch("clamp", "rest_on + stimulus_on + choice_on", "each phase")
    drive = "where(rest_on, uniform, where(stimulus_on, unlikeliness, unlikeliness_now)) + input"
    yield cells(c, "sensory", 10, drive, f"{_SENSORY_GAIN} * x")
    yield mismatch(c, "sensory_weight", "state")
    yield Projection("sensory", "cortex", f"{1 / _SENSORY_GAIN}", port="sensed")
    yield from loop(c, "", "state", n, clamp="clamp", target="sensory_weight * (uniform - sensed)")


def _evidence(c: PhysiologicalCircuit, evidence: Evidence) -> Iterator[Part]:
    """Opponent units pass the cortex what the belief did not expect, until a state is likely."""
    for half, sign in pieces.OPPONENTS.items():
        units = f"evidence_{half}"
        yield cells(
            c, units, 5, f"rectify({sign}sampling * (momentary - input))", f"{_EVIDENCE_GAIN} * x"
        )
        yield Projection("belief", units, f"momentary / {CERTAINTY}", pattern="pooled")
        yield Projection(
            units, "cortex", f"{sign}evidence_weight * loop_lag / interval / {_EVIDENCE_GAIN}"
        )
    yield mismatch(c, "evidence_weight", "state")
    yield Parameter("threshold", evidence.threshold or 2)
    yield Parameter("evidence_onset", c.rest + c.stimulus)
    yield Projection("belief", "crossed")
    yield from pieces.decision(evidence, "(input / (total(input) + 1e-9))", "threshold")


def _checks(setting: Setting) -> Iterator[Part]:
    """Wide enough for noise and mismatch: they tell a broken loop, not a small error."""
    yield Check(
        "runaway",
        "belief_sum > 5",
        "the loop ran away, so the beliefs summed to over 5",
        "Restore the STN, or give homeostasis time to act.",
    )
    yield Latch("held", f"belief / {CERTAINTY}", "reward")
    yield Check(
        "belief_lost",
        "minimum(belief_sum, total(held)) < 0.1"
        " or total(abs(held / (total(held) + 1e-9) - prior)) > 1.6",
        "the loop lost its belief",
        "Restore the loop's feedback, or use less mismatch or more homeostasis.",
    )
    yield Check(
        "saturated",
        "striosome > 0.95 * ceiling or maximum(stn, output) > 0.95 * ceiling",
        "a nucleus was at its ceiling",
        "Raise PhysiologicalCircuit.ceiling, or use rewards nearer to 0.",
        at="reward",
    )
    yield Check(
        "dopamine_saturated",
        "posterior * abs(prediction_error - (outcome - expected)) > 3 * error_scale"
        " and (dopamine < 0.1 * dopamine_baseline or dopamine_peak > 0.95 * ceiling)",
        "dopamine could not carry the whole prediction error",
        "Lower PhysiologicalCircuit.dopamine_gain, or give a q0 and v0 that suit the rewards.",
    )
    yield Latch("dopamine_peak", "dopamine", "plasticity")
    yield from range_checks(setting, "0.2 * error_scale")
