"""A trial as the network meets it: its phases, its inputs, and the read-out of a choice."""

import math
from itertools import accumulate, pairwise

import numpy as np

from pwrl.circuit.description import ACTION, POOL, SHARED, STATE, Description, Moment, Stored
from pwrl.circuit.parameters import Circuit, Evidence

PHASES = ("stimulus", "evidence", "deliberation", "hold", "reward", "settle", "plasticity")
TIE = 1e-9  # activities that differ by less count as equal, and the first channel wins

Timeline = dict[str, range]


def plan_trial(circuit: Circuit, evidence: Evidence | None) -> Timeline:
    """The time steps of each phase, in order."""
    durations = {phase: getattr(circuit, phase, 0) for phase in PHASES}
    if evidence:
        durations["evidence"] = evidence.n_samples * evidence.interval
        durations["deliberation"] = circuit.settle
    steps = [circuit.steps(ms, f"The {phase} phase") for phase, ms in durations.items()]
    edges = pairwise(accumulate(steps, initial=0))
    return {phase: range(*edge) for phase, edge in zip(PHASES, edges, strict=True)}


def describe_gates(d: Description, timeline: Timeline) -> None:
    d.parameters(trial=-1)
    d.rules(Moment.OPEN, SHARED, "trial = trial + 1 \n now = -tick_steps")
    d.rules(Moment.TICK, SHARED, "now = now + tick_steps")
    for phase in ("stimulus", "evidence", "reward", "plasticity"):
        d.gate(f"{phase}_on", timeline[phase].start, timeline[phase].stop)
    end = timeline["plasticity"].stop
    d.gate("outcome_on", timeline["hold"].start, end)
    d.gate("dopamine_on", timeline["reward"].start, end)
    for axis, scope in (("state", STATE), ("action", ACTION)):
        d.store(
            f"{axis}_index", Stored(scope, "given"), np.arange(d.structure.sizes[axis])[:, None]
        )


def _first_least(d: Description, name: str, activity: str, axis: str) -> str:
    """An expression for the first channel whose `activity` is lowest."""
    d.rules(Moment.CHOICE, POOL, f"{name}_level = least({activity})")
    return f"least({axis}_index + 1e6 * int({activity} > {name}_level + {TIE}))"


def likeliest(d: Description, belief: str) -> str:
    """An expression that is 1 in the channel where `belief` is highest, and 0 in the others."""
    return f"int(state_index == {_first_least(d, f'best_{belief}', f'-{belief}', 'state')})"


def describe_stimulus(d: Description, accumulates: bool) -> None:
    """Encode the prior, and shut the likelihood units of the states that are ruled out.

    With `competition`, that is all but the likeliest, so the reward phase makes it certain.
    """
    d.rules(Moment.OPEN, STATE, "stimulus = c1 + log(prior + 1e-300)")
    d.latch("held", STATE, "belief", "outcome_on")
    prior = "held" if accumulates else "prior"
    loses = f"(1 - {likeliest(d, prior)})"
    d.rules(Moment.CHOICE, STATE, f"shut = maximum(int(stimulus <= 0), competition * {loses})")


def describe_action(d: Description, chooses: bool) -> None:
    """Read the action from the output nuclei, or from the table of a given trial."""
    if chooses:
        d.trial_input("handicap", ACTION)
        d.latch("action", POOL, _first_least(d, "choice", "action_output", "action"), "outcome_on")
    else:
        d.trial_input("action", POOL)
    d.rules(Moment.CHOICE, ACTION, "chosen = int(action_index == action)")


def describe_reward(d: Description, chooses: bool) -> None:
    """Deliver a reward that was drawn beforehand, for each action if the circuit chooses."""
    if chooses:
        d.trial_input("payoff", ACTION)
        d.rules(Moment.CHOICE, POOL, "reward = total(chosen * payoff)")
    else:
        d.trial_input("reward", POOL)


def describe_samples(d: Description, circuit: Circuit, evidence: Evidence, onset: int) -> None:
    """Present each sample's log likelihoods, less the lowest so that none is negative."""
    interval = circuit.steps(evidence.interval, "The interval between samples")
    d.sampled_input("samples", STATE, onset, interval, evidence.n_samples)
    d.rules(Moment.TICK, STATE, "momentary = samples - least(samples)")
    # At rest an output channel fires at its tonic rate less the log of its belief.
    release = circuit.output_tonic - math.log(evidence.threshold) if evidence.threshold else -1
    d.parameters(release=release)
