"""The ideal circuit: exact, in nats, and finely tuned. docs/model.md gives the reasons."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from pwrl._fields import field_names, number
from pwrl.circuit.description.description import count_steps
from pwrl.circuit.description.parts import (
    Latch,
    Parameter,
    Part,
    Phase,
    Plasticity,
    Population,
    Projection,
    Readout,
    Trace,
)
from pwrl.circuit.models import ideal_checks, pieces
from pwrl.circuit.models.base import BaseCircuit
from pwrl.circuit.models.setting import Evidence, Setting
from pwrl.circuit.models.surprise import surprise
from pwrl.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Circuit(BaseCircuit):
    """The ideal circuit. Times are in ms; docs/model.md explains each parameter."""

    tau_sensory: float = number(5.0, above=0)
    tau_cortex: float = number(10.0, above=0)
    tau_striatum: float = number(5.0, above=0)
    tau_stn: float = number(6.0, above=0)
    tau_gp: float = number(14.0, above=0)
    tau_output: float = number(5.0, above=0)
    tau_thalamus: float = number(5.0, above=0)
    tau_likelihood: float = number(5.0, above=0)
    tau_dopamine: float = number(5.0, above=0)

    stimulus: float = number(200.0, high=60_000, above=0)
    hold: float = number(200.0, high=60_000, above=0)
    reward: float = number(200.0, high=60_000, above=0)
    settle: float = number(500.0, 0, 60_000)
    plasticity: float = number(100.0, high=60_000, above=0)

    c1: float = number(45.0, 15, 500)
    c2: float = number(60.0, 25)
    stn_rest: float = number(3.0, above=0)
    output_tonic: float = number(10.0, 0)
    tolerance: float = number(1e-3, above=0)

    def _check(self) -> None:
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
            self.steps(getattr(self, phase), f"Circuit.{phase}")

    def steps(self, duration: float, label: str) -> int:
        """A duration in ms as a whole number of time steps; any other is refused by its label."""
        return count_steps(duration, self.dt, label)

    def _parts(self, setting: Setting, intact: bool) -> Iterator[Part]:
        return chain(
            _trial(self, setting),
            _evidence(self, setting.evidence) if setting.evidence else (),
            _loop(self, setting),
            _action_channels(self) if setting.chooses else (),
            _td_target(self) if setting.world else (),
            _likelihood(self, setting),
            _dopamine(self, setting),
            _weights(setting),
            ideal_checks.checks(setting, self.tolerance, intact),
        )


def _trial(c: Circuit, setting: Setting) -> Iterator[Part]:
    evidence = setting.evidence
    yield Phase("stimulus", c.stimulus)
    yield Phase("evidence", evidence.n_samples * evidence.interval if evidence else 0)
    yield Phase("deliberation", c.settle if evidence else 0)
    yield Phase("hold", c.hold)
    yield Phase("reward", c.reward)
    yield Phase("settle", c.settle)
    yield Phase("plasticity", c.plasticity)
    yield Latch("dopamine_on", "reward_on + settle_on + plasticity_on", "each phase")
    yield Latch("outcome_on", "hold_on + dopamine_on", "each phase")
    yield from pieces.rule_switches(setting)


def _loop(c: Circuit, setting: Setting) -> Iterator[Part]:
    """The stimulus clamps the cortex to the log prior, and the loop then holds and normalises."""
    n, theta = setting.shape[0], c.c1 - c.stn_rest
    yield from (Parameter(name, getattr(c, name)) for name in ("c1", "c2", "output_tonic"))
    yield Parameter("theta", theta)
    yield Parameter("certainty", 1)  # the belief units' rate for a certain state
    prior = f"1 / {n} + 0 * state_index" if setting.evidence else "prior"
    yield Latch("encoded_prior", f"c1 + log({prior} + 1e-300)")

    # It starts on a uniform belief; a silent STN would take most of a stimulus to wake.
    uniform, resting_gp = c.c1 - math.log(n), c.stn_rest - math.log(c.stn_rest)
    clamped = "stimulus_on * sensed + (1 - stimulus_on) * input"
    yield Population("sensory", c.tau_sensory, "stimulus_on * encoded_prior")
    yield Population("cortex", c.tau_cortex, clamped, start=uniform)
    yield Population("striatum", c.tau_striatum, start=uniform)
    # This is exp(cortex - theta - gp), with a factor in common with the belief units.
    inhibited = "exp(input - c1) * exp(c1 - theta + pallidal)"
    yield Population("stn", c.tau_stn, inhibited, start=c.stn_rest / n)
    # The small constant keeps the logarithm finite when the STN is lesioned.
    yield Population("gp", c.tau_gp, "input - log(input + 1e-12)", channels=1, start=resting_gp)
    yield Population(
        "output", c.tau_output, "output_tonic + theta + input", start=c.output_tonic + math.log(n)
    )
    yield Population("thalamus", c.tau_thalamus, "c1 + output_tonic + input", start=uniform)
    # Cortex carries log probability, and a synapse needs the probability itself.
    yield Population("belief", c.tau_striatum, "minimum(exp(input - c1), 1)")
    yield Projection("sensory", "cortex", port="sensed")
    yield from pieces.LOOP
    yield Projection("cortex", "belief")

    yield (
        Readout("prior", "belief", "hold") if setting.evidence else Latch("held", "belief", "hold")
    )
    yield Readout("posterior", "belief")


def _evidence(c: Circuit, evidence: Evidence) -> Iterator[Part]:
    """Opponent units pass the cortex what the belief did not expect, until a state is likely.

    The loop's lag smooths the evidence in any one nucleus, and the STN and GP ring. But the rates
    weighted by their time constants hold all the evidence so far, and ringing moves all channels
    alike, so the decision is read from the differences in that sum.
    """
    for half, sign in pieces.OPPONENTS.items():
        units = f"evidence_{half}"
        yield Population(units, c.tau_sensory, f"{sign}sampling * (momentary - input)")
        yield Projection("belief", units, "momentary", pattern="pooled")
        yield Projection(units, "cortex", f"{sign}loop_lag / interval")
        yield Projection(units, "crossed", f"{sign}tau_evidence * loop_lag / interval")
    yield Parameter("tau_evidence", c.tau_sensory)
    yield Projection("cortex", "crossed", c.tau_cortex)
    yield Projection("striatum", "crossed", c.tau_striatum)
    yield Projection("output", "crossed", -c.tau_output)
    yield Projection("thalamus", "crossed", c.tau_thalamus)

    # Output nuclei that rest too low, as under a weak STN, need that much less evidence.
    yield Latch("disinhibition", "total(exp(output_tonic - output))", "evidence")
    yield Parameter("threshold", evidence.threshold or 2)
    yield Parameter("evidence_onset", c.stimulus)
    bound = "where(threshold > 1, 2, threshold / (threshold + (1 - threshold) * disinhibition))"
    yield from pieces.decision(evidence, pieces.softmax("input / loop_lag"), bound)


def _action_channels(c: Circuit) -> Iterator[Part]:
    """Opponent pathways carry each action's value; the quietest output wins."""
    # Enough to rule an action out, yet little enough to decay by the next choice.
    largest = "maximum(1e6 * reward_unit, 4 * total(abs(q)))"
    yield Latch("exploration", f"minimum(handicap, {largest})")
    drive = "output_tonic * minimum(reward_unit, 1) + input + (1 - outcome_on) * exploration"
    yield Population("direct", c.tau_striatum, channels="action")
    yield Population("indirect", c.tau_striatum, "-input", channels="action")
    yield Population("action_output", c.tau_output, drive, channels="action")
    yield Projection("belief", "direct", "q", pattern="pooled")
    yield Projection("belief", "indirect", "q", pattern="pooled")
    yield Projection("direct", "action_output", pattern="others")
    yield Projection("indirect", "action_output")
    quietest = pieces.first_least("action_output", "action", f"{pieces.TIE} * reward_unit")
    yield Readout("action", quietest, "hold")


def _td_target(c: Circuit) -> Iterator[Part]:
    """In a world, the reward's place is taken by the reward plus the next state's value."""
    yield pieces.next_weight("hold")
    yield Latch("prospect", "total(next_weight * -least(-q, action))", "hold")
    for half, sign in pieces.OPPONENTS.items():
        value, target = f"next_value_{half}", f"target_{half}"
        yield Population(value, c.tau_striatum, f"{sign}outcome_on * prospect", channels=1)
        yield Population(target, c.tau_dopamine, f"{sign}outcome_on * (reward + input)", channels=1)
        yield from (
            Projection(f"next_value_{x}", target, f"{y}gamma") for x, y in pieces.OPPONENTS.items()
        )
        for reader in ("surprise", "dopamine_burst", "dopamine_dip"):
            yield Projection(target, reader, f"{sign}1", port="target")


def _likelihood(c: Circuit, setting: Setting) -> Iterator[Part]:
    """Units that feed the cortex each state's log likelihood, the best one lifted to c2.

    Those of a state that is ruled out are shut. With `competition`, that is all but the likeliest.
    """
    yield Latch("loses", f"competition * (1 - {pieces.likeliest('prior')})", "hold")
    yield Latch("shut", "encoded_prior <= 0 or loses", "hold")
    yield Latch("expected", "total(q * chosen, action)", "hold")
    mismatch = surprise(setting, "target" if setting.world else "reward")
    lifted = "reward_on * feedback * (1 - shut) * (c2 + input)"
    yield Population(
        "surprise", c.tau_likelihood, f"where(outcome_on, c2 + ({mismatch}), 0) + input"
    )
    yield Population("likelihood_pool", c.tau_likelihood, "least(input + 1e30 * shut)", channels=1)
    yield Population("likelihood", c.tau_likelihood, lifted)
    yield Projection("surprise", "likelihood_pool")
    yield Projection("likelihood_pool", "likelihood")
    yield Projection("surprise", "likelihood", "-1")
    yield Projection("likelihood", "cortex", "listens * loop_lag / reward_duration")


def _dopamine(c: Circuit, setting: Setting) -> Iterator[Part]:
    """An opponent pair for each state's prediction error."""
    error = f"feedback * ({'target' if setting.world else 'reward'} - expected)"
    yield Population("dopamine_burst", c.tau_dopamine, f"dopamine_on * {error} + input")
    yield Population("dopamine_dip", c.tau_dopamine, f"-dopamine_on * {error} + input")
    yield Readout("prediction_error", "dopamine_burst - dopamine_dip")


def _weights(setting: Setting) -> Iterator[Part]:
    """The corticostriatal weights and their three-factor rule.

    Presynaptic activity and dopamine build a trace, which the synapses of the chosen action
    consolidate as the trial ends. A weight that moved while dopamine was on would learn
    1 - exp(-alpha p) of the error, not alpha p.
    """

    def trace(name: str, signal: str) -> Iterator[Part]:
        yield Trace(name, f"plasticity_on * presynaptic * ({signal}) / plasticity_duration")
        yield Projection("belief", name, port="presynaptic")
        yield Projection("dopamine_burst", name, port="dopamine")
        yield Projection("dopamine_dip", name, "-1", port="dopamine")

    def weights(name: str, update: str, start: str) -> Part:
        site = f"belief->{'direct' if setting.chooses else 'striatum'}"
        return Plasticity(name, update, start=start, synapses="corticostriatal", site=site)

    yield from trace("eligibility", "dopamine")
    yield from pieces.weight_change(setting, "eligibility")
    yield weights("q", "q + learning_rate * credit", "q0")
    if setting.learner["rule"] == "pwrl-variance":
        yield Latch("expected_variance", "total(variance * chosen, action)", "hold")
        yield from trace("variance_eligibility", "dopamine**2 - expected_variance")
        moved = "variance + learning_rate * chosen * variance_eligibility"
        yield weights("variance", f"maximum({moved}, variance_floor)", "v0")
