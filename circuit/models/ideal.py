"""The ideal circuit: exact, in nats, and finely tuned. docs/model.md gives the reasons."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from pwrl._fields import about, field_names, number
from pwrl._protocol import Evidence
from pwrl.circuit.description.description import Description, count_steps
from pwrl.circuit.description.parts import (
    Define,
    Latch,
    Parameter,
    Part,
    Phase,
    Plasticity,
    Population,
    Projection,
    Readout,
    Trace,
    excites,
    inhibits,
)
from pwrl.circuit.models import ideal_checks, pieces
from pwrl.circuit.models.base import BaseCircuit
from pwrl.circuit.models.setting import Setting
from pwrl.circuit.models.surprise import surprise
from pwrl.circuit.models.switches import with_detector
from pwrl.errors import InputError

_OPPONENTS = {"plus": excites, "minus": inhibits}  # a rate cannot be negative, so a value is a pair

# Larsen et al.'s figure 6. With unit weights, their eqs. 6.3-6.8 are its steady states.
LOOP = (
    excites("cortex", "striatum"),
    excites("cortex", "stn"),
    excites("stn", "gp", pattern="pooled"),
    inhibits("gp", "stn", port="pallidal"),
    excites("stn", "output", pattern="pooled"),
    inhibits("striatum", "output"),
    inhibits("output", "thalamus"),
    excites("thalamus", "cortex"),
)


def _tau(default: float, of: str, source: str | None = None) -> Any:
    return about(number(default, above=0), f"the time constant of {of}", "ms", source)


def _phase(default: float, note: str) -> Any:
    return about(number(default, high=60_000, above=0), f"how long {note}", "ms")


@dataclass(frozen=True, kw_only=True)
class Circuit(BaseCircuit):
    """The ideal circuit, which computes the posterior exactly."""

    tau_sensory: float = _tau(5.0, "the sensory and evidence units")
    tau_cortex: float = _tau(10.0, "the cortex")
    tau_striatum: float = _tau(5.0, "the striatum, the belief units and the value units")
    tau_stn: float = _tau(6.0, "the subthalamic nucleus", pieces.NEVADO_HOLGADO)
    tau_gp: float = _tau(14.0, "the globus pallidus", pieces.NEVADO_HOLGADO)
    tau_output: float = _tau(5.0, "the output nuclei")
    tau_thalamus: float = _tau(5.0, "the thalamus")
    tau_likelihood: float = _tau(5.0, "the surprise and likelihood units")
    tau_dopamine: float = _tau(5.0, "the dopamine cells and the target units")

    stimulus: float = _phase(200.0, "the sensory units clamp the cortex to the prior")
    hold: float = _phase(200.0, "the loop holds the prior, unless the task has a `delay`")
    reward: float = _phase(200.0, "the likelihood enters the cortex")
    settle: float = about(
        number(500.0, 0, 60_000),
        "how long the loop settles; twice that at an alpha above 0.95, if the variance is learned "
        "or the rewards are not normal",
        "ms",
    )
    plasticity: float = _phase(100.0, "the synapses are sensitive to dopamine")

    c1: float = about(number(45.0, 15, 500), "the cortical rate of a certain state", "nat")
    c2: float = about(number(60.0, 25), "the rate of the best likelihood unit", "nat")
    stn_rest: float = about(number(3.0, above=0), "the summed rate of the STN at rest", "nat")
    output_tonic: float = about(number(10.0, 0), "the output rate of a certain state", "nat")
    tolerance: float = about(number(1e-3, above=0), "the error that puts a trial out of range")

    def _check(self) -> None:
        if self.precision == "single":
            raise InputError(
                "The ideal circuit needs double precision: its loop adds up every rounding error, "
                "so seven digits would not hold it to the algorithm. Leave out `precision`, or use "
                "pwrl.PhysiologicalCircuit()."
            )
        shortest = min(getattr(self, x) for x in field_names(type(self)) if x.startswith("tau_"))
        if self.dt > shortest:
            raise InputError(
                f"Circuit.dt ({self.dt:g} ms) exceeds the shortest time constant ({shortest:g} "
                "ms), so Euler steps would make rates negative. Use a smaller dt."
            )
        if self.c2 < self.c1 + 10:
            raise InputError(
                f"Circuit.c2 must be at least c1 + 10 = {self.c1 + 10:g}, so that a reward can "
                f"overturn any prior that the cortex can hold; it is {self.c2:g}."
            )
        for phase in ("stimulus", "hold", "reward", "settle", "plasticity"):
            count_steps(getattr(self, phase), self.dt, f"Circuit.{phase}")

    def _parts(self, setting: Setting, intact: bool) -> Iterator[Part]:
        parts = chain(
            self._parameters("c1", "c2", "stn_rest", "output_tonic", "tolerance"),
            _trial(self, setting),
            _evidence(self, setting.task.evidence) if setting.task.evidence else (),
            _loop(self, setting),
            _action_channels(self) if setting.task.chooses else (),
            _td_target(self) if setting.task.world else (),
            _likelihood(self, setting),
            _dopamine(self, setting),
            with_detector(_weights(setting), setting, "q"),
            ideal_checks.checks(setting, intact),
        )
        return map(pieces.with_source, parts)

    def _finish(self, d: Description) -> Description:
        return pieces.with_loop_lag(d)


def _settle(c: Circuit, setting: Setting) -> float:
    """Near an alpha of 1, values and variances reach their limits, where PWRL magnifies errors."""
    learner = setting.learner
    alpha = max(np.max(learner.alpha), np.max(learner.alpha_unrewarded))
    narrows = learner.reward_model != "normal" or setting.learns_variance
    return 2 * c.settle if narrows and alpha > 0.95 else c.settle


def _trial(c: Circuit, setting: Setting) -> Iterator[Part]:
    yield Phase("stimulus", c.stimulus, note="The sensory units clamp the cortex to the prior.")
    yield from pieces.evidence_phases(setting.task.evidence, c.settle)
    note = "The outcome is known, and the loop holds the prior."
    yield pieces.hold_phase(setting.task, c.hold, c.dt, note)
    yield Phase("reward", c.reward, note="The likelihood enters the cortex.")
    yield Phase("settle", _settle(c, setting), note="The loop settles on the posterior.")
    yield Phase("plasticity", c.plasticity, note="The synapses are sensitive to dopamine.")
    yield Latch("dopamine_on", "reward_on + settle_on + plasticity_on", "each phase")
    yield Latch("outcome_on", "hold_on + dopamine_on", "each phase")
    yield from pieces.rule_switches(setting)


def _loop(c: Circuit, setting: Setting) -> Iterator[Part]:
    """The stimulus clamps the cortex to the log prior, and the loop then holds and normalises."""
    yield from pieces.first_belief(setting, "plasticity_on", "plasticity_duration")
    yield Latch("encoded_prior", "c1 + log(first_belief + 1e-300)")
    yield Define("theta", "c1 - stn_rest", unit="nat", note="the threshold of the STN")
    yield Parameter("certainty", 1, note="the belief units' rate for a certain state")

    # It starts on a uniform belief; a silent STN would take most of a stimulus to wake.
    yield Define("level", "c1 - log(n_states)", unit="nat", note="the rate of a uniform belief")
    yield Define("stn_start", "stn_rest / n_states", unit="nat")
    yield Define("gp_start", "stn_rest - log(stn_rest)", unit="nat")
    yield Define("output_start", "output_tonic + log(n_states)", unit="nat")

    clamped = "stimulus_on * sensed + (1 - stimulus_on) * input"
    # This is exp(cortex - theta - gp), with a factor in common with the belief units.
    exponential = "exp(input - c1) * exp(c1 - theta + pallidal)"
    cited = f"the default time constant is from {pieces.NEVADO_HOLGADO}"
    yield Population("sensory", c.tau_sensory, "stimulus_on * encoded_prior")
    yield Population("cortex", c.tau_cortex, clamped, start="level")
    yield Population("striatum", c.tau_striatum, start="level")
    yield Population("stn", c.tau_stn, exponential, start="stn_start", note=cited)
    # The small constant keeps the logarithm finite when the STN is lesioned.
    yield Population(
        "gp", c.tau_gp, "input - log(input + 1e-12)", channels=1, start="gp_start", note=cited
    )
    yield Population("output", c.tau_output, "output_tonic + theta + input", start="output_start")
    yield Population("thalamus", c.tau_thalamus, "c1 + output_tonic + input", start="level")
    # Cortex carries log probability, and a synapse needs the probability itself.
    yield Population("belief", c.tau_striatum, "minimum(exp(input - c1), 1)")
    yield excites("sensory", "cortex", port="sensed")
    yield from LOOP
    yield excites("cortex", "belief")

    yield (
        Readout("prior", "belief", "hold")
        if setting.task.evidence
        else Latch("held", "belief", "hold")
    )
    yield Readout("posterior", "belief")


def _evidence(c: Circuit, evidence: Evidence) -> Iterator[Part]:
    """Opponent units pass the cortex what the belief did not expect, until a state is likely.

    The loop's lag smooths the evidence in any one nucleus, and the STN and GP ring. But the rates
    weighted by their time constants hold all the evidence so far, and ringing moves all channels
    alike, so the decision is read from the differences in that sum.
    """
    yield Population("evidence_plus", c.tau_sensory, "sampling * (momentary - input)")
    yield Population("evidence_minus", c.tau_sensory, "sampling * (input - momentary)")
    for half, projects in _OPPONENTS.items():
        yield Projection("belief", f"evidence_{half}", "momentary", pattern="pooled")
        yield projects(f"evidence_{half}", "cortex", "loop_lag / interval")
        yield projects(f"evidence_{half}", "crossed", "tau_evidence * loop_lag / interval")
    yield Parameter("tau_evidence", c.tau_sensory, unit="ms")
    yield excites("cortex", "crossed", c.tau_cortex)
    yield excites("striatum", "crossed", c.tau_striatum)
    yield inhibits("output", "crossed", c.tau_output)
    yield excites("thalamus", "crossed", c.tau_thalamus)
    yield Define("odds", "exp((input - greatest(input)) / loop_lag)")
    yield Define("belief_share", "odds / total(odds)")

    # Output nuclei that rest too low, as under a weak STN, need that much less evidence.
    yield Latch("disinhibition", "total(exp(output_tonic - output))", "evidence")
    yield Define("decision_bound", "threshold / (threshold + (1 - threshold) * disinhibition)")
    yield from pieces.decision(evidence)


def _action_channels(c: Circuit) -> Iterator[Part]:
    """Opponent pathways carry each action's value; the quietest output wins."""
    # Enough to rule an action out, yet little enough to decay by the next choice.
    yield Define("veto", "maximum(1e6 * reward_unit, 4 * total(abs(q)))")
    yield Latch("exploration", "minimum(policy_perturbation, veto)")
    drive = "output_tonic * minimum(reward_unit, 1) + input + (1 - outcome_on) * exploration"
    yield Population("direct", c.tau_striatum, channels="action")
    yield Population("indirect", c.tau_striatum, "-input", channels="action")
    yield Population("action_output", c.tau_output, drive, channels="action")
    yield Projection("belief", "direct", "q", pattern="pooled")
    yield Projection("belief", "indirect", "q", pattern="pooled")
    yield excites("direct", "action_output", pattern="others")
    yield excites("indirect", "action_output")
    yield Readout(
        "action", "argmax(action_output <= least(action_output) + tie * reward_unit)", "hold"
    )


def _td_target(c: Circuit) -> Iterator[Part]:
    """In a world, the reward's place is taken by the reward plus the next state's value."""
    yield from pieces.next_weight("hold")
    yield Latch("prospect", "total(next_weight * greatest(q, action))", "hold")
    yield Population("next_value_plus", c.tau_striatum, "outcome_on * prospect", channels=1)
    yield Population("next_value_minus", c.tau_striatum, "-outcome_on * prospect", channels=1)
    yield Population("target_plus", c.tau_dopamine, "outcome_on * (reward + input)", channels=1)
    yield Population("target_minus", c.tau_dopamine, "-outcome_on * (reward + input)", channels=1)
    for target in ("target_plus", "target_minus"):
        yield Projection("next_value_plus", target, "gamma")
        yield Projection("next_value_minus", target, "-gamma")
    for reader in ("surprise", "dopamine_burst", "dopamine_dip"):
        yield Projection("target_plus", reader, port="target")
        yield Projection("target_minus", reader, "-1", port="target")


def _likelihood(c: Circuit, setting: Setting) -> Iterator[Part]:
    """Units that feed the cortex each state's log likelihood, the best one lifted to c2.

    Those of a state that is ruled out are shut. With `competition`, that is all but the likeliest.
    """
    yield Latch("loses", "competition * (1 - likeliest)", "hold")
    yield Latch("shut", "encoded_prior <= 0 or loses", "hold")
    yield Latch("expected", "total(q * chosen, action)", "hold")
    yield Define(
        "taught", "target" if setting.task.world else "reward", note="what values move toward"
    )
    yield Define("unlikelihood", surprise(setting, "taught"), unit="nat")
    lifted = "reward_on * feedback * (1 - shut) * (c2 + input)"
    lowest = "least(where(shut, infinity, input))"
    yield Population(
        "surprise", c.tau_likelihood, "where(outcome_on, c2 + unlikelihood, 0) + input"
    )
    yield Population("likelihood_pool", c.tau_likelihood, lowest, channels=1)
    yield Population("likelihood", c.tau_likelihood, lifted)
    yield excites("surprise", "likelihood_pool")
    yield excites("likelihood_pool", "likelihood")
    yield inhibits("surprise", "likelihood")
    yield excites("likelihood", "cortex", "listens * loop_lag / reward_duration")


def _dopamine(c: Circuit, setting: Setting) -> Iterator[Part]:
    """An opponent pair for each state's prediction error."""
    yield pieces.prediction(setting)
    for name, difference in (("burst", "taught - prediction"), ("dip", "prediction - taught")):
        drive = f"dopamine_on * feedback * ({difference}) + input"
        yield Population(f"dopamine_{name}", c.tau_dopamine, drive)
    yield Readout("prediction_error", "dopamine_burst - dopamine_dip")


def _weights(setting: Setting) -> Iterator[Part]:
    """The corticostriatal weights and their three-factor rule.

    Presynaptic activity and dopamine build a trace, which the synapses of the chosen action
    consolidate as the trial ends. A weight that moved while dopamine was on would learn
    1 - exp(-alpha p) of the error, not alpha p.
    """

    def trace(name: str, signal: str) -> Iterator[Part]:
        share = "prior" if setting.has_one_error else "presynaptic"
        yield Trace(name, f"plasticity_on * {share} * {signal} / plasticity_duration")
        if not setting.has_one_error:
            yield excites("belief", name, port="presynaptic")
        yield excites("dopamine_burst", name, port="dopamine")
        yield inhibits("dopamine_dip", name, port="dopamine")

    def weights(name: str, update: str, start: str) -> Part:
        site = "belief->direct" if setting.task.chooses else "belief->striatum"
        return Plasticity(name, update, start=start, synapses="corticostriatal", site=site)

    yield from trace("eligibility", "dopamine")
    yield from pieces.credit(setting)
    yield weights("q", "q + learning_rate * credit", "q0")
    if setting.learns_variance:
        yield Latch("expected_variance", "total(variance * chosen, action)", "hold")
        yield from trace("variance_eligibility", "(dopamine**2 - expected_variance)")
        moved = "maximum(variance + learning_rate * chosen * variance_eligibility, variance_floor)"
        yield weights("variance", moved, "v0")
