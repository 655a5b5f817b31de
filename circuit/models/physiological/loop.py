"""One cortico-basal-ganglia-thalamic loop in Hz, with a channel for each state or each action.

A unit's `x` is its departure from rest, in nats, and its rate is the resting one plus a gain times
that. A weight divides by its source's gain, so without mismatch the nuclei pass nats to each other.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pwrl.circuit.description.parts import Parameter, Part, Population, Projection, Trace
from pwrl.circuit.models import pieces

if TYPE_CHECKING:
    from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit

C1 = 8.0  # nats: a certain state's activity, so the least belief that the cortex holds is exp(-8)
CERTAINTY = 50.0  # Hz of a certain state's belief units
_S0 = 1.5  # the summed STN at rest; the STN-GP loop's gain grows with it
_LEAST_S = 0.7  # where the arkypallidal logarithm stops, so that a silent STN lowers the GP
_CLAMP = 20.0

_PROJECTIONS = (
    *pieces.LOOP,
    Projection("stn", "arkypallidal", pattern="pooled"),
    Projection("arkypallidal", "gp", "-1"),
    Projection("d2", "gp", "-1"),
)
DELAYS = {
    "cortex->striatum": 10,
    "striatum->output": 7,
    "cortex->stn": 5,
    "stn->gp": 6,
    "stn->arkypallidal": 6,
    "arkypallidal->gp": 1,
    "d2->gp": 5,
    "gp->stn": 6,
    "stn->output": 5,
    "output->thalamus": 5,
    "thalamus->cortex": 5,
}


@dataclass(frozen=True)
class _Nucleus:
    tau: float
    rest: float  # Hz
    gain: float  # Hz for each nat that it passes on
    reach: float  # nats by which homeostasis can move its excitability
    pooled: bool = False
    drive: str = "{input}"
    departure: str = "x"  # what it passes on, less that at rest
    slope: float = 1.0  # of the departure, at rest
    needs_dopamine: bool = False  # for homeostasis


def _nuclei(c: "PhysiologicalCircuit", n: int) -> dict[str, _Nucleus]:
    uniform, share = C1 - math.log(n), _S0 / n
    # With many channels the STN has a tonic part, or a certain state's channel would fire at kHz.
    stn_gain, arky_gain = 20 * min(n, 10) / _S0, 10 / math.log(_S0 / _LEAST_S)
    logarithm = f"log(maximum(1 + x / {_S0}, 0.01))"
    return {
        "cortex": _Nucleus(c.tau_cortex, 5 * uniform, 5, 4),
        "striatum": _Nucleus(
            10, 2.5 * uniform, 2.5, 4, drive="d1_excitability * {input}", needs_dopamine=True
        ),
        "d2": _Nucleus(10, 1, 10, 0, pooled=True, drive="{input} + d2_gain * (1 - tone)"),
        "stn": _Nucleus(
            6,
            20,
            stn_gain,
            2,
            departure=f"{share} * (exp(x) - 1)",
            slope=share,
            needs_dopamine=True,
        ),
        "gp": _Nucleus(
            14,
            65,
            65 / (_S0 - math.log(_S0)),
            0.3,
            pooled=True,
            drive="coupling * {input}",
            needs_dopamine=True,
        ),
        "arkypallidal": _Nucleus(
            5,
            10,
            arky_gain,
            0.5,
            pooled=True,
            departure=logarithm,
            slope=1 / _S0,
            needs_dopamine=True,
        ),
        "output": _Nucleus(10, 65, 8, 0.75),
        "thalamus": _Nucleus(10, 4 * uniform, 4, 4),
    }


def cells(
    c: "PhysiologicalCircuit", name: str, tau: float, drive: str, rate: str, **more: Any
) -> Population:
    """A population in Hz, with the circuit's ceiling and noise."""
    transfer = f"minimum({rate}, ceiling)"
    return Population(
        name, tau, drive, transfer=transfer, neurons=c.neurons or None, unit="Hz", **more
    )


def mismatch(c: "PhysiologicalCircuit", name: str, channels: Any) -> Parameter:
    return Parameter(name, 1, channels=channels, sd=c.mismatch)


def delay(c: "PhysiologicalCircuit", ms: float) -> float:
    return c.dt * round(c.delays * ms / c.dt)


def loop(
    c: "PhysiologicalCircuit",
    prefix: str,
    axis: str,
    n: int,
    clamp: str,
    target: str,
    extra: str = "0",
) -> Iterator[Part]:
    """While `clamp` is 1 the cortex is held at `target`. `extra` is more for its drive."""
    nuclei = _nuclei(c, n)
    for name, nucleus in nuclei.items():
        channels: Any = 1 if nucleus.pooled else axis
        afferents = [x for x in _PROJECTIONS if x.target == name]
        # A fixed threshold cancels the resting input, as it would be without mismatch.
        threshold, summed = 0.0, "input"
        for projection in afferents:
            source, weight = nuclei[projection.source], f"{prefix}{projection.source}_{name}_weight"
            is_diffuse = projection.pattern == "pooled" and not nucleus.pooled
            threshold += (
                projection._sign
                * source.rest
                / source.gain
                * (n if projection.pattern == "pooled" else 1)
            )
            summed += f" + {weight} * diffuse" * is_diffuse
            yield mismatch(c, weight, 1 if source.pooled and nucleus.pooled else axis)
            yield replace(
                projection,
                source=prefix + projection.source,
                target=prefix + name,
                weight=f"{projection._sign / source.gain}" + f" * {weight}" * (not is_diffuse),
                delay=delay(c, DELAYS[projection.name]),
                port="diffuse" if is_diffuse else "input",
            )

        own = prefix + name
        drive = nucleus.drive.format(input=f"({summed} - {threshold})")
        shortfall = f"({nucleus.rest} - {own}) / {nucleus.gain * nucleus.slope}"
        if name == "cortex":
            drive += f" + {extra} + {clamp} * {_CLAMP} * ({target} - x)"
            # Its rate is clamped at rest, so it adapts to its thalamic input instead.
            feedback = (
                f"{prefix}thalamus_cortex_weight * {prefix}thalamus / {nuclei['thalamus'].gain}"
            )
            shortfall = f"{threshold} - {feedback} - {own}_excitability"
        if nucleus.reach:
            drive += f" + {own}_excitability"
            yield _homeostasis(f"{own}_excitability", shortfall, nucleus, channels)
        rate = f"{nucleus.rest} + {nucleus.gain} * {nucleus.departure}"
        yield cells(c, own, nucleus.tau, drive, rate, channels=channels)

    # The thalamus carries the belief after normalisation; the cortex's own level settles slowly.
    thalamus = nuclei["thalamus"]
    probability = f"{CERTAINTY} * (exp(x) - {math.exp(-C1)})"
    yield cells(
        c, f"{prefix}belief", 10, f"input - {C1}", probability, channels=axis, start=-math.log(n)
    )
    yield Projection(f"{prefix}thalamus", f"{prefix}belief", f"{1 / thalamus.gain}")


def _homeostasis(name: str, shortfall: str, nucleus: _Nucleus, channels: Any) -> Trace:
    """Late in each rest, a unit moves its excitability a little toward its resting rate."""
    bounded = f"minimum(maximum({shortfall}, {-nucleus.reach} - {name}), {nucleus.reach} - {name})"
    when = "tuning * (time >= tuning_onset)" + " * (surviving == 1)" * nucleus.needs_dopamine
    return Trace(name, f"{when} * {bounded}", channels=channels, lasting=True)
