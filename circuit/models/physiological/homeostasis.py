"""Homeostasis, which corrects for each unit what the errors in its weights would do.

Late in each rest the cortex is clamped to a known belief, and each unit compares its rate with the
one that this belief should give it. It moves its excitability a little by the shortfall. In the
warm-up that belief is a probe, which favours the even and the odd channels by turns, so that a unit
can correct its slope as well. If homeostasis goes on in the trials, the belief is then uniform. The
set points are exact.
"""

from collections.abc import Iterator

from pwrl.circuit.description.parts import Define, Latch, Part, Trace
from pwrl.circuit.models.physiological.anatomy import Nucleus

# These correct their slopes, and with them those of the nuclei before them.
SCALED = ("cortex", "stn", "thalamus")

_OWN_SHORTFALLS = {
    # The cortex is clamped, so it adapts to its thalamic input instead.
    "cortex": "{t}probe - (1 + {t}cortex_slope) * ({t}thalamus_cortex_weight * {t}thalamus"
    " / {t}thalamus_per_nat - {t}cortex_threshold + {t}cortex_bias)",
    "stn": "1 - exp(-{t}probe) * (1 + ({t}stn - {t}stn_rest) / {t}stn_per_nat * n_{axis}s)",
}


def schedule(is_frozen: bool) -> Iterator[Part]:
    """A unit is most plastic in its first rests, so that it averages the noise of all of them."""
    youth = f"where(warming_up, youth_gain / (1 + rests / youth_length), {int(not is_frozen)})"
    yield Trace("rests", "warming_up / rest_duration", channels=1, lasting=True)
    yield Latch("tuning", f"rest_on * {youth}", "each phase")
    yield Define(
        "tuning_rate",
        "tuning * homeostasis * (time >= settling) / (rest_duration - settling)",
        unit="1/ms",
    )


def probe(prefix: str, axis: str) -> Part:
    """Where it favours no channel it must be exactly 0, as its sign decides what a slope learns."""
    favour = f"(1 - 2 * (floor(rests + {axis}_index + 1 / 2) % 2))"
    shares = f"{favour} - log(total(exp({favour})) / n_{axis}s)"
    probing = f"where(warming_up and n_{axis}s > 1, {shares}, 0)"
    return Latch(f"{prefix}probe", probing, note="in nats above uniform")


def tuning(prefix: str, axis: str, nucleus: Nucleus) -> Iterator[Part]:
    """`NAME_bias` integrates a nucleus's shortfall, and `NAME_slope` that of its swing."""
    name = prefix + nucleus.name
    usual = f"({name}_rest - {name}) / {name}_per_nat + ({nucleus.follows}) * {prefix}probe"
    shortfall = _OWN_SHORTFALLS.get(nucleus.name, usual).format(t=prefix, axis=axis)
    yield bias(name, axis, shortfall)
    if nucleus.name in SCALED:
        yield slope(name, axis, f"sign({prefix}probe) * ({shortfall})")


def bias(name: str, channels: str | int, shortfall: str) -> Part:
    within_reach = f"minimum(maximum({shortfall}, -reach - {name}_bias), reach - {name}_bias)"
    return Trace(f"{name}_bias", f"tuning_rate * {within_reach}", channels=channels, lasting=True)


def slope(name: str, axis: str, shortfall: str) -> Part:
    return Trace(f"{name}_slope", f"tuning_rate * {shortfall}", channels=axis, lasting=True)
