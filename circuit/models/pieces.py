"""What the ideal and the physiological circuit share."""

from collections.abc import Iterator

from pwrl.circuit.description.parts import Latch, Parameter, Part, Projection, Readout
from pwrl.circuit.models.setting import Evidence, Setting

TIE = 1e-9  # activities that differ by less count as equal, and the first channel wins
OPPONENTS = {"plus": "", "minus": "-"}  # a rate cannot be negative, so a signed value is a pair

# The loop of Larsen et al.'s figure 6. With unit weights, eqs. 6.3-6.8 are its steady states.
LOOP = (
    Projection("cortex", "striatum"),
    Projection("cortex", "stn"),
    Projection("stn", "gp", pattern="pooled"),
    Projection("gp", "stn", "-1", port="pallidal"),
    Projection("stn", "output", pattern="pooled"),
    Projection("striatum", "output", "-1"),
    Projection("output", "thalamus", "-1"),
    Projection("thalamus", "cortex"),
)


def first_least(activity: str, axis: str, tie: object = TIE) -> str:
    """The number of the first channel whose `activity` is lowest."""
    return f"least({axis}_index + 1e6 * ({activity} > least({activity}) + {tie}))"


def likeliest(belief: str) -> str:
    """1 in the channel where `belief` is highest, and 0 in the others."""
    return f"(state_index == {first_least(f'-{belief}', 'state')})"


def softmax(scores: str) -> str:
    odds = f"exp({scores} + least(-({scores})))"
    return f"({odds} / total({odds}))"


def rule_switches(setting: Setting) -> Iterator[Part]:
    """The rival rules are the same circuit with other numbers, so they share a build."""
    yield Parameter("listens", float(setting.learner["rule"] != "confidence-weighted"))
    yield Parameter("competition", float(setting.learner["rule"] == "winner-takes-all"))


def weight_change(setting: Setting, trace: str) -> Iterator[Part]:
    """`credit` is the change that a trace asks of each value, before the learning rate."""
    change = f"chosen * {trace}"
    if setting.learner["tied"]:
        yield Parameter("polarity", [[1, -1], [-1, 1]], channels=("state", "action"))
        change = f"polarity * total(polarity * {change})"
    yield Latch("credit", change, "end")


def next_weight(at: str) -> Part:
    """The share of each next state in the TD target."""
    weight = f"where(competition, {likeliest('next_prior')}, next_prior)"
    return Latch("next_weight", f"(1 - terminated) * {weight}", at)


def decision(evidence: Evidence, share: str, bound: str) -> Iterator[Part]:
    """Take samples until, at the end of one, a state's `share` of the belief reaches `bound`."""
    beat = {"at": "evidence", "every": evidence.interval}
    yield Parameter("interval", evidence.interval)
    yield Latch("later_sample", "time > evidence_onset + dt / 2", **beat)  # type: ignore[arg-type]
    crossing = f"where(sampling, {share} * ({share} >= {bound}), crossed)"
    for kind, name, expression in (
        (Latch, "crossed", f"where(later_sample, {crossing}, 0)"),
        (Latch, "sampling", "evidence_on * (total(crossed) == 0)"),
        (Readout, "decision_time", "later_sample * decision_time + sampling * interval"),
        # Less the lowest, so that no log likelihood is negative.
        (Latch, "momentary", "samples - least(samples)"),
    ):
        yield kind(name, expression, **beat)  # type: ignore[arg-type]
    yield Readout("decided", "total(crossed) > 0")
    yield Readout("decision", first_least("-where(decided, crossed, prior)", "state"))
