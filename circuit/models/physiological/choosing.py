"""A second loop, with a channel for each action, integrates values and noise until one wins."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pwrl.circuit.description.parts import Latch, Parameter, Part, Projection, Readout, Trace
from pwrl.circuit.models import pieces
from pwrl.circuit.models.physiological.learning import VALUE_RATE, error_scale
from pwrl.circuit.models.physiological.loop import C1, CERTAINTY, cells, delay, loop
from pwrl.circuit.models.setting import Setting

if TYPE_CHECKING:
    from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit

_GREED = 30.0  # beta under any policy but softmax, times the size of a prediction error
_TAU_MOTOR = 80.0  # ms; a faster unit would let the ringing of STN and GP trip the threshold
_TAU_BEST = 40.0  # ms
_PALLIDAL_GAIN = 40.0  # Hz for the task's largest value
_THALAMIC_REST = 50.0  # Hz
_STRONGEST = 10.0  # nats of input against an action


def action_loop(c: "PhysiologicalCircuit", setting: Setting) -> Iterator[Part]:
    yield from _value_pathway(c)
    # Two channels diffuse between bounds, so choices are logistic; this gain gives them beta.
    beta = setting.beta or _GREED / error_scale(setting)
    bound = math.log(c.motor_threshold / (1 - c.motor_threshold))
    yield Parameter("value_gain", beta * c.action_noise**2 / bound / 1000)
    yield Parameter("action_noise", c.action_noise / math.sqrt(1000))
    yield from (Parameter(name, getattr(c, name)) for name in ("motor_threshold", "urgency"))

    yield Latch("n_offered", "maximum(total(offered), 1)")
    yield Latch("on_offer", f"where(offered, log(n_actions / n_offered), {-C1})")
    yield Trace(
        "responded_for",
        "choice_on * (responded_for > 0 or -least(-motor) > motor_threshold * certainty)",
        channels=1,
    )
    yield Trace(
        "winner", "choice_on * (responded_for == 0) * (motor - winner) / dt", channels="action"
    )
    deliberating = "choice_on * (responded_for == 0)"
    # Feedforward inhibition by the best action keeps the loop's level apart from the values' own.
    # It is slow, as the best of several noisy rates would be too high.
    yield Trace("steady_worth", f"(input - steady_worth) / {_TAU_BEST}", channels="action")
    yield Projection("value_thalamus", "steady_worth", f"largest_value / {_PALLIDAL_GAIN}")
    best = "-least(where(offered, -steady_worth, 1e300))"
    lead = f"worth - ({best})"
    pull = (
        f"where(offered, maximum(loop_lag * value_gain * ({lead}), {-_STRONGEST}), {-_STRONGEST})"
    )
    # A good offer still excites all channels a little. The STN holds that back, if it is whole.
    urge = f"urgency * rectify({best} / largest_value - {_THALAMIC_REST / _PALLIDAL_GAIN})"
    extra = f"{deliberating} * ({pull} + {urge} + loop_lag * action_noise * xi)"
    yield from loop(
        c,
        "action_",
        "action",
        setting.shape[1],
        f"(1 - {deliberating})",
        "(1 - rest_on) * on_offer",
        extra,
    )
    yield Projection(
        "value_thalamus",
        "action_cortex",
        f"largest_value / {_PALLIDAL_GAIN}",
        delay=delay(c, 5),
        port="worth",
    )
    yield cells(c, "motor", _TAU_MOTOR, "choice_on * input", "x", channels="action")
    yield Projection("action_belief", "motor")

    yield Readout("responded", "responded_for > 0", "hold")
    yield Readout("reaction_time", "choice_duration - responded_for", "hold")
    yield Readout("action", pieces.first_least("where(offered, -winner, 1e300)", "action"), "hold")


def _value_pathway(c: "PhysiologicalCircuit") -> Iterator[Part]:
    """D1 cells inhibit the output nuclei, and D2 cells the GP cells that inhibit those."""
    for name, receptor in (("direct", "d1"), ("indirect", "d2")):
        drive = f"(1 - rest_on) * {receptor}_excitability * input / largest_value"
        yield cells(c, name, 10, drive, f"{VALUE_RATE} * x", channels="action")
        yield Projection("belief", name, f"{name}_weight / {CERTAINTY}", pattern="pooled")
    passed = _PALLIDAL_GAIN / VALUE_RATE
    yield cells(c, "value_gp", 14, "input", "65 + x", channels="action")
    yield cells(c, "value_output", 10, "input + 65", "65 + x", channels="action")
    yield cells(c, "value_thalamus", 10, "input + 65", f"{_THALAMIC_REST} + x", channels="action")
    yield Projection("direct", "value_output", f"{-passed}", delay=delay(c, 7))
    yield Projection("indirect", "value_gp", f"{-passed}", delay=delay(c, 5))
    yield Projection("value_gp", "value_output", "-1", delay=delay(c, 3))
    yield Projection("value_output", "value_thalamus", "-1", delay=delay(c, 5))
    # With vigour, a better offer also disinhibits all actions alike, and so is taken sooner.
    yield Parameter("vigour", c.vigour)
    for name, sign in (("direct", "-"), ("indirect", "")):
        yield Projection(
            name,
            "action_output",
            f"{sign}vigour * offered / n_offered / {VALUE_RATE}",
            pattern="pooled",
        )
