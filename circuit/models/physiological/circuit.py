"""The physiological circuit's fields and its trial, and which tables a task needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from pwrl._fields import about, flag, number, numbers
from pwrl._protocol import Protocol
from pwrl.circuit.description.description import Description, count_steps, mentions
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
    choosing,
    dopamine,
    homeostasis,
    learning,
    likelihood,
    perception,
    resolution,
    stopping,
    territory,
)
from pwrl.circuit.models.physiological.anatomy import DABNEY
from pwrl.circuit.models.physiological.checks import CHECKS, VALUE_MARGIN
from pwrl.circuit.models.physiological.constants import CONSTANTS
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.models.surprise import range_checks, surprise
from pwrl.circuit.models.switches import with_detector
from pwrl.errors import InputError

_DELIBERATION = 100.0  # ms for the last evidence to pass round the loop
_STATES_SLOWER = 4  # than actions, since a held belief drifts less in a slow cortex
_PHASES = ("rest", "stimulus", "deadline", "hold", "reward", "latency", "plasticity")
_FOR_BETA = "chosen: the beta rhythm"
_BURST_TAIL = 50.0  # ms for a burst to pass the filters on its way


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
    reward_range: Any = about(
        numbers(None),
        "the lowest and highest reward for which rates are scaled. None follows from the task, or "
        "from each subject's own rows",
        "units of reward",
    )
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
        number(0.6, 0, 2), "the share of the reward's expected inhibition that the cortex gets back"
    )
    tau_cortex: float = about(
        number(125.0, 25),
        "the time constant of the cortex for actions; that for states is 4 times as long",
        "ms",
    )

    tau_stn: float = about(number(16.0, above=0), "the time constant of the STN", "ms", _FOR_BETA)
    tau_gp: float = about(number(14.0, above=0), "the time constant of the GPe", "ms", _FOR_BETA)
    dopamine_tonic: float = about(number(6.0, above=0), "dopamine's resting rate", "Hz", DABNEY)
    vta_gain: float = about(
        number(15.2, above=0),
        "dopamine's response to an error as wide as `reward_range`",
        "Hz",
        "fitted",
    )
    d2_gain: float = about(
        number(2.05, 0), "the drive of D2 cells without any dopamine", "nat", "fitted"
    )
    stn_loss: float = about(
        number(1.08, 0), "the STN's loss of its own drive without any dopamine", "nat", "fitted"
    )
    coupling_gain: float = about(
        number(2.2, 0),
        "the growth of the GPe's pooled inputs without any dopamine",
        None,
        _FOR_BETA,
    )

    action_noise: float = about(number(1.2, above=0), "the noise in each action", "nat/sqrt(s)")
    motor_threshold: float = about(
        number(0.8, high=0.999, above=0.5), "the belief in an action at which it starts"
    )
    vigour: float = about(
        number(1.37, 0),
        "how much an offer that is better by the width of `reward_range` disinhibits all actions",
        "nat",
        "fitted",
    )
    haste: float = about(
        number(1.2, 0), "the urgency: how quickly time disinhibits all actions", "nat/s"
    )
    non_decision: float = _lasts(100.0, "a choice takes before its race begins", low=0)
    motor_delay: float = about(
        number(100.0, 0, 1000), "the time from the race to the muscles", "ms"
    )
    stop_latency: float = about(
        number(164.0, 0, 60_000),
        "the time that a stop signal takes to reach the basal ganglia, plus `motor_delay`",
        "ms",
        "fitted",
    )

    rest: float = _lasts(250.0, "the cortex is clamped to a uniform belief", low=200)
    stimulus: float = _lasts(250.0, "the cortex is clamped to the prior")
    deadline: float = _lasts(4000.0, "a choice may take")
    hold: float = _lasts(300.0, "the loop holds the prior, unless the task has a `delay`")
    reward: float = _lasts(150.0, "the likelihood enters the cortex")
    latency: float = _lasts(50.0, "the loop then settles on the posterior", low=0)
    burst: float = _lasts(200.0, "a cue or an outcome drives dopamine")
    plasticity: float = _lasts(450.0, "the synapses take up the posterior")

    _is_exact: ClassVar[bool] = False
    _general_fields: ClassVar[tuple[str, ...]] = ("dt", "delays", "neurons", "mismatch")

    def _check(self) -> None:
        for phase in _PHASES:
            count_steps(getattr(self, phase), self.dt, f"PhysiologicalCircuit.{phase}")
        if 0 < self.neurons < 1:
            raise InputError("PhysiologicalCircuit.neurons must be at least 1, or 0 for no noise.")
        if (ends := self.reward_range) is not None and (len(ends) != 2 or ends[0] >= ends[1]):
            raise InputError(
                f"PhysiologicalCircuit.reward_range must be (lowest, highest), not {ends}."
            )
        if (window := self.reward + self.latency + self.plasticity) < self.burst + _BURST_TAIL:
            raise InputError(
                f"Dopamine's burst of {self.burst:g} ms must end {_BURST_TAIL:g} ms before the "
                f"trial does, which is {window:g} ms after the outcome. Shorten `burst`, or "
                "lengthen `plasticity`."
            )

    def _parts(self, setting: Setting, intact: bool) -> Iterator[Part]:
        model = list(self._model(setting))
        used = {name for part in model for name in mentions(part)}
        constants = [part for name, part in CONSTANTS.items() if name in used]
        return (pieces.with_source(self._realise(part)) for part in (*constants, *model))

    def _model(self, setting: Setting) -> Iterator[Part]:
        yield from (*self._trial(setting), *resolution.scale(setting))
        yield from self._states(setting)
        yield from self._choice(setting.task) if setting.task.chooses else ()
        yield from (*self._likelihood(setting), *self._learning(setting))
        yield from (*CHECKS, *range_checks(setting, VALUE_MARGIN))

    def _loop(self, t: territory.Territory, tau_cortex: float) -> Iterator[Part]:
        taus = {"cortex": tau_cortex, "stn": self.tau_stn, "gp": self.tau_gp}
        return territory.loop(t, taus, self.delays)

    def _states(self, setting: Setting) -> Iterator[Part]:
        yield from self._parameters("ceiling", "d2_gain", "stn_loss", "coupling_gain")
        yield from pieces.rule_switches(setting)
        yield from pieces.first_belief(setting, "plasticity_on", "plasticity_duration")
        if setting.task.evidence:
            yield from (*pieces.decision(setting.task.evidence), *perception.EVIDENCE)
        else:
            yield from perception.CUE
        yield from (*perception.SENSATION, territory.DIRECT_GAIN)
        yield from self._loop(perception.STATES, _STATES_SLOWER * self.tau_cortex)
        yield from perception.BELIEF

    def _choice(self, task: Protocol) -> Iterator[Part]:
        yield from self._parameters("action_noise", "motor_threshold", "vigour", "haste")
        yield from self._parameters("non_decision", "deadline")
        actions = stopping.STOPPABLE_ACTIONS if task.stops else choosing.ACTIONS
        yield from self._loop(actions, self.tau_cortex)
        yield from (*choosing.READINESS, *choosing.VALUES, *choosing.response(self.motor_delay))
        if task.stops:
            yield from (self._signal_latency(), *stopping.stopping(self.delays))
        yield from choosing.ending(task.no_go is not None)[1]

    def _signal_latency(self) -> Parameter:
        if self.stop_latency < self.motor_delay:
            raise InputError(
                f"The stop_latency of {self.stop_latency:g} ms includes the motor_delay, which is "
                f"{self.motor_delay:g} ms. Lengthen the first, or shorten the second."
            )
        latency, note = self.stop_latency - self.motor_delay, "stop_latency less motor_delay"
        return Parameter("signal_latency", latency, unit="ms", source="derived", note=note)

    def _likelihood(self, setting: Setting) -> Iterator[Part]:
        yield from likelihood.VALUES
        if setting.task.world:
            yield from (*pieces.next_weight("reward"), *likelihood.TD_TARGET)
        else:
            yield from likelihood.REWARD
        yield from likelihood.EXPECTED_VARIANCE if setting.learns_variance else ()
        yield from (
            Latch("surprise", surprise(setting, "outcome"), "reward"),
            *likelihood.LIKELIHOOD,
        )
        if self.misfit_feedback:
            yield from (*self._parameters("misfit_feedback"), *likelihood.EXPECTED_MISFIT)

    def _learning(self, setting: Setting) -> Iterator[Part]:
        yield from self._parameters("dopamine_tonic", "vta_gain", "burst")
        yield from dopamine.expectation(setting.task, self.burst)
        yield from (*dopamine.CELLS_AND_INPUTS, *dopamine.TONE, *learning.SIGNAL)
        yield pieces.prediction(setting, "total(chosen * q, action)")
        share = "prior" if setting.has_one_error else "gating_belief"
        yield from pieces.credit(setting, f"{share} * prediction_error")
        yield from with_detector(learning.WEIGHTS, setting, "direct_weight", "indirect_weight")
        yield from learning.VARIANCE if setting.learns_variance else ()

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
        yield Phase("plasticity", self.plasticity, note="The synapses take up the posterior.")

        yield from self._parameters("homeostasis")
        yield from homeostasis.schedule(self.freeze_homeostasis)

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
