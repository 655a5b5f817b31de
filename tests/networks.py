"""Circuits on which the ways to run one are held to each other."""

import pwrl
from pwrl.circuit import (
    CustomCircuit,
    Latch,
    Parameter,
    Phase,
    Plasticity,
    Population,
    Projection,
    Readout,
    Trace,
)

BARE = CustomCircuit(dt=1, check_range=False).add(
    Phase("early", 50),
    Phase("late", 100),
    Readout("posterior", "prior"),
    Plasticity("q", "q + learning_rate * chosen * prior * (reward - q)", start="q0"),
)
CHOICES = pwrl.Bandit(means=[[0.8, 0.2], [0.2, 0.8]], reward_model="bernoulli", trials=2)
SHORT = {"rest": 200, "stimulus": 60, "hold": 40, "reward": 60, "latency": 10, "burst": 60}
WARMED_UP = pwrl.PhysiologicalCircuit(warm_up=2, plasticity=100, precision="double", **SHORT)


def draw_network(random):
    def pick(*options):
        return options[random.integers(len(options))]

    parts = [
        Parameter("gain", 1, channels="state", sd=0.3),
        Parameter("period", 49),
        Latch("beat", "beat + (time % period == 0)", "late", every=7),
        Latch("gate", "early_on + 0.5 * late_on", "each phase"),
    ]
    names = [f"unit{n}" for n in range(5)]
    for name in names:
        drive = pick("prior", "reward * late_on", "sin(time / 9)", "floor(time / period)", "beat")
        drive += pick(" + input", " + tanh(input)", " + gate * input", " + input + xi")
        transfer = pick(None, "x", "sqrt(rectify(x) + 1)", "gate * exp(minimum(x, 2))")
        noise = pick({}, {"neurons": 1000, "unit": "Hz"})
        tau, start = random.uniform(2, 20), pick(0.0, 1.0)
        parts.append(Population(name, tau, drive, transfer=transfer, start=start, **noise))
    parts.append(Trace("area", "late_on * input / 100", lasting=pick(True, False)))
    for source in names:
        for target in random.choice([*names, "area"], 2, replace=False):
            options = {
                "delay": pick(None, 0, 1, 13),
                "pattern": pick("matched", "pooled", "others", random.normal(0, 1, (2, 2))),
                "gate": pick(None, "late_on", "time > 20"),
            }
            weight = pick(random.normal(0, 0.2), "-gain / 4")
            parts.append(Projection(source, str(target), weight, **options))
    readouts = [Readout("first", "unit0", "start"), Readout("kept", "area + least(unit1)")]
    return BARE.add(*parts, *readouts)


def with_events(circuit, random):
    """The early phase ends on a rate, and the late one lasts as long as the reward says."""
    level = random.uniform(0.1, 0.6)
    return circuit.add(
        Population("ramp", 30, "early_on * (prior + xi)"),
        Readout("waited", "late_onset + time"),
    ).replace(
        Phase("early", 50, until=f"greatest(ramp) > {level}"),
        Phase(
            "late",
            100,
            lasts="minimum(10 * abs(reward), 100)",
            until=random.choice([None, "beat > 3"]),
        ),
    )
