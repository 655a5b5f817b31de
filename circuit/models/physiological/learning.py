"""How values reach the circuit, and how phasic dopamine changes them."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from pwrl.circuit.description.parts import (
    Latch,
    Parameter,
    Part,
    Plasticity,
    Projection,
    Readout,
    Trace,
)
from pwrl.circuit.models import pieces
from pwrl.circuit.models.physiological.loop import C1, CERTAINTY, cells, mismatch
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.models.surprise import surprise

if TYPE_CHECKING:
    from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit

VALUE_RATE = 40.0  # Hz of a striatal unit whose weight is the task's largest value
_LIKELIHOOD_GAIN = 10.0  # Hz for each nat by which a state explains the reward worse than the best
_WORST = 10.0  # nats
_D1_SLOPE = 0.4  # of excitability against tonic dopamine
_D2_AFFINITY = 0.3  # the tonic dopamine, as a share of health's, that occupies half the receptors


def parts(c: "PhysiologicalCircuit", setting: Setting) -> Iterator[Part]:
    return chain(
        _scales(setting),
        _values(c, setting),
        _likelihood(c, setting),
        _dopamine(c),
        _tone(c),
        _weights(setting),
    )


def error_scale(setting: Setting) -> float:
    """The size of an ordinary prediction error in this task."""
    learner = setting.learner
    low, high = learner["value_range"]
    spreads = {"bernoulli": 0, "poisson": math.sqrt(abs(high)), "exponential": high / 2}
    return (
        max(spreads.get(learner["reward_model"], math.sqrt(learner["v0"])), (high - low) / 4) or 1
    )


def _mean_over(*phases: str) -> str:
    """The factor that makes a trace the mean of its input through some phases."""
    gates, durations = (" + ".join(f"{x}_{kind}" for x in phases) for kind in ("on", "duration"))
    return f"({gates}) / ({durations})"


def _scales(setting: Setting) -> Iterator[Part]:
    yield Parameter("error_scale", error_scale(setting))
    yield Parameter(
        "largest_value", max(*np.abs(setting.learner["value_range"]), error_scale(setting))
    )
    yield Parameter("certainty", CERTAINTY)


def _values(c: "PhysiologicalCircuit", setting: Setting) -> Iterator[Part]:
    """Each weight drives striosomal cells, and all that is known of a value is their rates."""
    yield Parameter("pathway", [1, -1], channels=2)
    weight = "where(pathway > 0, direct_weight, indirect_weight)"
    drive = f"(1 - rest_on) * {weight} / largest_value + input"
    yield cells(c, "striosome", 10, drive, f"{VALUE_RATE} * x", channels=("state", "action", 2))
    # The noise is averaged before any maximum or likelihood could turn it into a bias.
    mean = _mean_over("choice", "hold")
    difference = f"total(pathway * input, channel_2) * largest_value / {VALUE_RATE}"
    yield Trace("value", f"{mean} * {difference}", channels=("state", "action"))
    yield Projection("striosome", "value")
    yield Latch("expected", "total(chosen * value, action)", "reward")
    future = ""
    if setting.world:
        yield pieces.next_weight("reward")
        future = " + gamma * total(next_weight * -least(-value, action))"
    yield Latch("outcome", f"reward{future}", "reward")
    if setting.learner["rule"] == "pwrl-variance":
        yield Latch("expected_variance", "total(variance * chosen, action)", "reward")


def _likelihood(c: "PhysiologicalCircuit", setting: Setting) -> Iterator[Part]:
    """A pulse inhibits each channel by how much worse than the best it explains the reward."""
    yield Latch(
        "shut",
        f"prior < {math.exp(-C1)} * -least(-prior) or competition * (1 - "
        f"{pieces.likeliest('prior')})",
        "reward",
    )
    yield Latch("surprise", surprise(setting, "outcome"), "reward")
    excess = "surprise - least(where(shut, 1e300, surprise))"
    yield Latch(
        "misfit",
        f"listens * feedback * where(shut, {_WORST}, minimum({excess}, {_WORST}))",
        "reward",
    )
    yield cells(c, "likelihood", 5, "reward_on * misfit + input", f"{_LIKELIHOOD_GAIN} * x")
    yield mismatch(c, "likelihood_weight", "state")
    yield Projection(
        "likelihood",
        "cortex",
        f"-likelihood_weight * loop_lag / reward_duration / {_LIKELIHOOD_GAIN}",
    )


def _dopamine(c: "PhysiologicalCircuit") -> Iterator[Part]:
    """A tonic rate, and a burst or dip for each state's prediction error.

    A rate stops at zero, so a deep dip lasts longer instead: below zero `x` does not leak, and it
    holds the spikes that are still to be missed.
    """
    yield from (Parameter(name, getattr(c, name)) for name in ("dopamine_tonic", "dopamine_gain"))
    yield from (Parameter(f"{name}_gain", 1) for name in ("burst", "dip"))
    yield Latch("learning_on", "burst_on + plasticity_on", "each phase")
    error = "(burst_gain * rectify(outcome - expected) - dip_gain * rectify(expected - outcome))"
    phasic = f"burst_on * feedback * dopamine_gain / error_scale * {error}"
    yield cells(
        c,
        "dopamine",
        5,
        f"dopamine_tonic + {phasic} + learning_on * minimum(x, 0) + input",
        "x",
        start=c.dopamine_tonic,
    )
    # Synapses respond to the change from the level that they have just seen.
    quiet = _mean_over("stimulus", "hold", "reward")
    yield Trace("dopamine_baseline", f"{quiet} * input")
    per_spike = "error_scale / dopamine_gain / burst_duration"
    signal = f"learning_on * (released - dopamine_baseline) * {per_spike}"
    yield Trace("signalled_error", signal)
    yield Trace("eligibility", f"presynaptic / certainty * {signal}")
    yield Trace("gating_belief", f"{_mean_over('burst', 'plasticity')} * input / certainty")
    yield Projection("dopamine", "dopamine_baseline")
    yield from (
        Projection("dopamine", x, port="released") for x in ("signalled_error", "eligibility")
    )
    yield Projection("belief", "eligibility", port="presynaptic")
    yield Projection("belief", "gating_belief")
    yield Readout("prediction_error", "signalled_error")
    yield Readout("belief_sum", "total(gating_belief)")
    yield Readout("posterior", "(gating_belief + 1e-12) / total(gating_belief + 1e-12)")


def _tone(c: "PhysiologicalCircuit") -> Iterator[Part]:
    """Tonic dopamine, with 1 for health, and what it sets. Disease changes the first two."""
    yield Latch("surviving", "1")
    yield Latch("supplement", "0")
    yield Latch(
        "firing",
        "where(warming_up, 1, total(dopamine_baseline) / n_states / dopamine_tonic)",
        "end",
        start=1,
    )
    yield Latch("tone", "surviving * firing + supplement")
    yield from (Parameter(name, getattr(c, name)) for name in ("d2_gain", "coupling_gain"))
    yield Latch("d1_excitability", f"1 + {_D1_SLOPE} * (tone - 1)")
    yield Latch("d2_excitability", f"rectify(1 - {_D1_SLOPE} * (tone - 1))")
    yield Latch("coupling", "1 + coupling_gain * rectify(1 - tone)")

    # A dip is felt as far as it empties the D2 receptors, which a supplement keeps occupied.
    def occupied(level: str) -> str:
        return f"({level}) / ({level} + {_D2_AFFINITY})"

    emptied = f"{occupied('surviving + supplement')} - {occupied('supplement')}"
    yield Latch("dip_effect", f"({emptied}) / ({occupied('1')})")


def _weights(setting: Setting) -> Iterator[Part]:
    """A value is a direct less an indirect weight. Bursts add to one, and dips to the other.

    Both lose a share of the smaller, which keeps them bounded and leaves their difference alone.
    """
    q0, floor = setting.learner["q0"], 0.1 * error_scale(setting)
    axes = ("subject", "state", "action")[-q0.ndim :]
    yield from pieces.weight_change(setting, "eligibility")
    yield Latch("decay", "chosen * posterior * minimum(direct_weight, indirect_weight)", "end")
    for name, sign, effect in (("direct", 1, "surviving"), ("indirect", -1, "dip_effect")):
        yield Parameter(f"first_{name}_weight", np.maximum(sign * q0, 0) + floor, channels=axes)
        yield Plasticity(
            f"{name}_weight",
            f"{name}_weight + learning_rate * ({effect} * rectify({sign} * credit) - decay / 2)",
            start=f"first_{name}_weight",
            synapses="corticostriatal",
            site="belief->striatum",
        )
    yield Plasticity(
        "q",
        "direct_weight - indirect_weight",
        start="q0",
        synapses="corticostriatal",
        site="belief->striatum",
    )
    if setting.learner["rule"] == "pwrl-variance":
        share = "learning_rate * chosen * minimum(gating_belief, 1)"
        moved = f"variance + {share} * (signalled_error**2 - variance)"
        yield Plasticity("variance", f"maximum({moved}, variance_floor)", start="v0")
