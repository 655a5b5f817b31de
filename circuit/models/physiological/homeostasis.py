"""Homeostasis, which corrects for each unit what the errors in its weights would do.

Late in each rest the cortex is clamped to a known belief, and each unit compares its rate with the
one that this belief should give it. It moves its excitability a little by the shortfall. In the
warm-up that belief is a probe, which favours the even and the odd channels by turns, so that a unit
can correct its slope as well. If homeostasis goes on in the trials, the belief is then uniform. The
set points are exact.
"""

from collections.abc import Iterator
from typing import Any

from pwrl.circuit.description.parts import Define, Latch, Parameter, Part, Trace


def excitability(
    name: str, reach: float, shortfall: str, gate: str = "tuning_now", channels: Any = "state"
) -> Iterator[Part]:
    """`NAME_excitability` integrates a nucleus's shortfall, within its reach."""
    own, bound, lack = f"{name}_excitability", f"{name}_reach", f"{name}_shortfall"
    yield Define(lack, shortfall, unit="nat")
    yield Parameter(bound, reach, unit="nat", note="the most that homeostasis can correct")
    drive = f"{gate} * minimum(maximum({lack}, -{bound} - {own}), {bound} - {own})"
    yield Trace(own, drive, channels=channels, lasting=True)


def slope(name: str, code: str = "favour") -> Iterator[Part]:
    """`NAME_slope` grows while a nucleus swings less than the probe, and else shrinks."""
    yield Trace(f"{name}_steepening", f"probing * {code} * {name}_shortfall", lasting=True)
    yield Define(f"{name}_slope", f"1 + {name}_steepening")


# fmt: off
HOMEOSTASIS = (
    Latch("favour", "probe_size * (1 - 2 * (state_index % 2))"),
    Latch("probe", "favour - log(total(exp(favour)) / n_states)", note="in nats above uniform"),
    #             name            reach  shortfall
    # The cortex is clamped, so it adapts to its thalamic input instead.
    *excitability("cortex",       4,     "probe - cortex_slope * (thalamus_cortex_weight * thalamus"
                                         " / thalamus_per_nat - level + cortex_excitability)"),
    *excitability("striatum",     4,     "probe - (striatum - striatum_rest) / striatum_per_nat",
                  gate="tuning_in_health"),
    *excitability("stn",          2,     "1 - (1 + (stn - stn_rest) / (stn_per_nat * stn_share))"
                                         " * exp(-probe)",
                  gate="tuning_in_health"),
    *excitability("gp",           0.3,   "(gp_rest - gp) / gp_per_nat",
                  gate="tuning_in_health", channels=1),
    *excitability("arkypallidal", 0.5,   "(arkypallidal_rest - arkypallidal) * stn_sum"
                                         " / arkypallidal_per_nat",
                  gate="tuning_in_health", channels=1),
    *excitability("output",       0.75,  "-probe - (output - output_rest) / output_per_nat"),
    *excitability("thalamus",     4,     "probe - (thalamus - thalamus_rest) / thalamus_per_nat"),
    # Noise raises the mean of an exponential, and with it the sum of the beliefs.
    *excitability("belief",       0.5,   "1 - n_states * exp(-c1) - total(belief) / certainty",
                  gate="probing", channels=1),
    *slope("cortex"), *slope("striatum"), *slope("stn"), *slope("output", "-favour"),
    *slope("thalamus"),
)
# fmt: on

# When it acts. Both loops share this.
SCHEDULE = (
    Parameter("tuning_window", 50, unit="ms", note="the end of each rest, in which it acts"),
    Define("tuning_rate", "homeostasis / tuning_window", unit="1/ms"),
    Latch("tuning", "rest_on * tuning_rate * (warming_up or not frozen)", "each phase"),
    Define("tuning_onset", "rest_duration - tuning_window", unit="ms"),
    Define("tuning_now", "tuning * where(warming_up, 1.3 * youth, 1) * (time >= tuning_onset)"),
    Define("tuning_in_health", "tuning_now * (surviving == 1)"),
    Trace("rests", "warming_up / rest_duration", channels=1, lasting=True),
    Latch("probe_size", "warming_up * (1 - 2 * (floor(rests + 0.5) % 2))"),
    # A unit is most plastic in its first rests, so that it averages the noise of all of them.
    Latch("youth", "warming_up * 60 / (rests + 20)"),
    Define("probing", "tuning * youth * (time >= tuning_onset)"),
)
