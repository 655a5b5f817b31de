"""The physiological circuit's fields and its trial, and which tables a task needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pwrl._fields import about, flag, number
from pwrl._protocol import Protocol
from pwrl.circuit.description.description import Description, count_steps
from pwrl.circuit.description.parts import (
    Latch,
    Parameter,
    Part,
    Phase,
    Population,
    Projection,
)
from pwrl.circuit.models import pieces
from pwrl.circuit.models.base import BaseCircuit, precision_field
from pwrl.circuit.models.physiological import (
    anatomy,
    choosing,
    homeostasis,
    learning,
    perception,
    resolution,
    stopping,
    territory,
    vta,
)
from pwrl.circuit.models.physiological.checks import CHECKS
from pwrl.circuit.models.physiological.kit import DABNEY
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.models.surprise import range_checks, surprise
from pwrl.circuit.models.switches import with_detector
from pwrl.errors import InputError

_DELIBERATION = 100.0  # ms for the last evidence to pass round the loop
_PHASES = ("rest", "stimulus", "deadline", "hold", "reward", "latency", "burst", "plasticity")


def _lasts(default: float, note: str, **bounds: float) -> Any:
    return about(number(default, high=60_000, **bounds or {"above": 0}), f"how long {note}", "ms")


@dataclass(frozen=True, kw_only=True)
class PhysiologicalCircuit(BaseCircuit):
    """The circuit with delays, rates in Hz, noise, imperfect weights and phasic dopamine.

    Use it for lesions, disease, reaction times and recordings. Any other number of the model can be
    set through `changes`, and `pwrl.equations` lists them all.
    """

    dt: float = about(number(1.0, 0.001, 5), "the time step", "ms")
    check_range: bool = about(flag(False), "whether a trial that is out of range stops the run")

    precision: str = precision_field("single")
    delays: float = about(number(1.0, 0, 100), "a factor on every conduction delay")
    neurons: float = about(number(5000.0, 0), "the cells in a channel, or 0 for no noise")
    mismatch: float = about(number(0.05, 0, 1), "the sd of each weight's relative error")
    ceiling: float = about(number(400.0, above=0), "the highest rate of any cell", "Hz")
    homeostasis: float = about(
        number(0.03, 0, 1),
        "the share of its resting rate's error that a unit corrects in each rest",
    )
    warm_up: int = about(
        number(300, 0, 100_000, whole=True), "the number of rests before the first trial"
    )
    freeze_homeostasis: bool = about(
        flag(True), "whether homeostasis ends with the warm-up; if not, it makes up for a lesion"
    )
    misfit_feedback: float = about(
        number(0.5, 0, 2), "the share of the reward's expected inhibition that the cortex gets back"
    )
    tau_cortex: float = about(
        number(125.0, 25),
        "the time constant of the cortex for actions; that for states is 4 or more times as long",
        "ms",
    )

    tau_stn: float = about(number(16.0, above=0), "the time constant of the STN", "ms", "fitted")
    tau_gp: float = about(number(24.0, above=0), "the time constant of the GPe", "ms", "fitted")
    dopamine_tonic: float = about(number(6.0, above=0), "dopamine's resting rate", "Hz", DABNEY)
    dopamine_gain: float = about(
        number(3.0, above=0), "dopamine's burst for a prediction error of ordinary size", "Hz"
    )
    vta_gain: float = about(
        number(19.0, 0), "the pooled cells' response to the task's largest value", "Hz", "fitted"
    )
    d2_gain: float = about(
        number(2.3, 0), "the drive of D2 cells without any dopamine", "nat", "fitted"
    )
    stn_loss: float = about(
        number(1.0, 0), "the STN's loss of its own drive without any dopamine", "nat", "fitted"
    )
    coupling_gain: float = about(
        number(4.6, 0), "the growth of the GPe's pooled inputs without any dopamine", None, "fitted"
    )

    action_noise: float = about(number(1.2, above=0), "the noise in each action", "nat/sqrt(s)")
    motor_threshold: float = about(
        number(0.8, high=0.999, above=0.5), "the belief in an action at which it starts"
    )
    vigour: float = about(
        number(1.07, 0),
        "how much the task's largest value, if on offer, disinhibits all actions",
        "nat",
        "fitted",
    )
    haste: float = about(
        number(8.0, 0), "how much all actions are disinhibited as the deadline is reached", "nat"
    )
    non_decision: float = _lasts(100.0, "a choice takes before its race begins", low=0)
    stop_latency: float = about(
        number(197.0, 0, 60_000), "the time that a stop signal takes to act", "ms", "fitted"
    )

    rest: float = _lasts(250.0, "the cortex is clamped to a uniform belief", low=200)
    stimulus: float = _lasts(250.0, "the cortex is clamped to the prior")
    deadline: float = _lasts(2000.0, "a choice may take")
    hold: float = _lasts(300.0, "the loop holds the prior, unless the task has a `delay`")
    reward: float = _lasts(150.0, "the likelihood enters the cortex")
    latency: float = _lasts(50.0, "dopamine waits after the reward phase", low=0)
    burst: float = _lasts(200.0, "dopamine is driven")
    plasticity: float = _lasts(250.0, "the synapses stay sensitive after the burst", low=0)

    _is_exact: ClassVar[bool] = False
    _general_fields: ClassVar[tuple[str, ...]] = ("dt", "delays", "neurons", "mismatch")

    def _check(self) -> None:
        for phase in _PHASES:
            count_steps(getattr(self, phase), self.dt, f"PhysiologicalCircuit.{phase}")
        if 0 < self.neurons < 1:
            raise InputError("PhysiologicalCircuit.neurons must be at least 1, or 0 for no noise.")

    def _parts(self, setting: Setting, intact: bool) -> Iterator[Part]:
        return (pieces.with_source(self._realise(part)) for part in self._model(setting))

    def _model(self, setting: Setting) -> Iterator[Part]:
        yield from self._trial(setting)
        yield from self._parameters("ceiling", "homeostasis", "dopamine_tonic", "dopamine_gain")
        yield from self._parameters("d2_gain", "stn_loss", "coupling_gain")
        yield Parameter("slowness", _slowness(setting), note="the factor on the cortex's tau")
        yield from (*_scales(setting), *pieces.rule_switches(setting))
        yield from pieces.first_belief(
            setting, "learning_on", "burst_duration + plasticity_duration"
        )
        if setting.task.evidence:
            yield from (*pieces.decision(setting.task.evidence), *perception.EVIDENCE)
        else:
            yield from perception.CUE
        yield from (*perception.SENSATION, *anatomy.CONSTANTS)
        taus = {"cortex": self.tau_cortex, "stn": self.tau_stn, "gp": self.tau_gp}
        slow = taus | {"cortex": self.tau_cortex * _slowness(setting)}
        yield from (*territory.loop(perception.STATES, slow, self.delays), *perception.BELIEF)
        if setting.task.chooses:
            yield from self._choice(setting.task, taus)
        yield from learning.VALUES
        yield from (
            (*pieces.next_weight("reward"), *learning.TD_TARGET)
            if setting.task.world
            else learning.REWARD
        )
        yield from learning.EXPECTED_VARIANCE if setting.learns_variance else ()
        yield Latch(
            "surprise",
            surprise(setting, "(value_origin + outcome)", "(value_origin + expected)"),
            "reward",
        )
        yield from (*learning.LIKELIHOOD, *learning.DOPAMINE, *learning.ELIGIBILITY, *learning.TONE)
        yield pieces.prediction(setting)
        yield from learning.BY_PRIOR if setting.has_one_error else learning.BY_BELIEF
        yield from (*self._parameters("vta_gain"), *vta.VTA)
        yield from vta.MOVES if setting.task.world else vta.TRIALS
        yield from vta.SEVERAL_ACTIONS if setting.task.chooses else vta.ONE_ACTION
        if self.misfit_feedback:
            yield from (*self._parameters("misfit_feedback"), *learning.EXPECTED_MISFIT)
        yield from pieces.credit(setting)
        yield from with_detector(learning.WEIGHTS, setting, "direct_weight", "indirect_weight")
        yield from learning.VARIANCE if setting.learns_variance else ()
        yield from (*CHECKS, *range_checks(setting, "0.2 * error_scale"))

    def _choice(self, task: Protocol, taus: dict[str, float]) -> Iterator[Part]:
        yield from self._parameters("action_noise", "motor_threshold", "vigour", "haste")
        yield from self._parameters("non_decision", "deadline")
        actions = stopping.STOPPABLE_ACTIONS if task.stops else choosing.ACTIONS
        yield from (*territory.loop(actions, taus, self.delays), *choosing.CHOOSING)
        if task.stops:
            yield from (*self._parameters("stop_latency"), *stopping.STOPPING)
        yield from choosing.ending(task.no_go is not None)[1]

    def _trial(self, setting: Setting) -> Iterator[Part]:
        yield Phase("rest", self.rest, warm_up=self.warm_up, note="The belief is uniform.")
        yield Phase("stimulus", self.stimulus, note="The cortex is clamped to the prior.")
        yield from pieces.evidence_phases(setting.task.evidence, self._whole_steps(_DELIBERATION))
        if setting.task.chooses:
            moves, _ = choosing.ending(setting.task.no_go is not None)
            yield Phase("choice", self.deadline, until=moves, note="The actions race.")
        else:
            yield Phase("choice", 0)
        note = "The loop holds the prior by itself."
        yield pieces.hold_phase(setting.task, self.hold, self.dt, note)
        yield Phase("reward", self.reward, note="The likelihood inhibits the cortex.")
        yield Phase("latency", self.latency, note="The loop settles on the posterior.")
        yield Phase("burst", self.burst, note="Dopamine is driven, and the synapses listen.")
        yield Phase("plasticity", self.plasticity, note="The synapses still listen.")

        yield Parameter("frozen", float(self.freeze_homeostasis), note="1 ends homeostasis")
        yield from homeostasis.SCHEDULE

    def _realise(self, part: Part) -> Part:
        """Give a part what the fields say of all of its kind."""
        if isinstance(part, Population):
            cells = (part.neurons or 0) * self.neurons
            return replace(part, tau=max(part.tau, self.dt), neurons=cells or None)
        if isinstance(part, Projection) and part.delay is not None:
            return replace(part, delay=self._whole_steps(part.delay))
        if isinstance(part, Parameter) and part.sd is not None:
            return replace(part, sd=self.mismatch)
        return part

    def _whole_steps(self, ms: float) -> float:
        return self.dt * round(ms / self.dt)

    def _finish(self, d: Description) -> Description:
        for prefix in ("", "action_"):
            if f"{prefix}cortex" in d.named:
                d = pieces.with_loop_lag(d, prefix, against="pallidal_gain * indirect_gain")
        return d

    def _cautions(self, d: Description, setting: Setting) -> Iterator[str]:
        yield from resolution.blurs(d, self.neurons, setting)


def _slowness(setting: Setting) -> float:
    """A belief drifts with noise and wrong weights while it is held, and less in a slow loop."""
    longest = setting.task.delay[1] if setting.task.delay else 0
    return max(64 if setting.learner.persists else 4, longest / 250)


def _scales(setting: Setting) -> Iterator[Part]:
    sizes = resolution.scales(setting)
    told: dict[str, Any] = {"unit": "reward", "source": pieces.TASK}
    yield Parameter("error_scale", sizes.error, note="an ordinary prediction error", **told)
    yield Parameter("value_origin", sizes.origin, note="the value that has a rate of 0", **told)
    yield Parameter("largest_value", sizes.largest, **told)
    if setting.task.chooses:
        yield Parameter("middle_value", np.mean(setting.learner.value_range) - sizes.origin, **told)
        told = {"channels": ("subject",)[: np.ndim(sizes.beta)], "source": "the policy"}
        yield Parameter("softmax_beta", sizes.beta, unit="1/reward", **told)
