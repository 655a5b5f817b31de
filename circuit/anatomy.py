"""The model: every population, its drive, and the plasticity rule.

A population that is named in another's drive projects to it. Names that end in `_on` are the
gates of `protocol.py`. docs/model.md gives the reasons.
"""

import math

from pwrl.circuit.description import (
    ACTION,
    PAIR,
    POOL,
    STATE,
    Description,
    Moment,
    Stored,
    substitute,
)
from pwrl.circuit.parameters import Circuit, Plasticity
from pwrl.circuit.protocol import likeliest
from pwrl.circuit.surprise import SURPRISE
from pwrl.errors import InputError

# The stages round which a difference between channels travels, and so is integrated.
LOOP = ("cortex", "striatum", "output", "thalamus")


def describe_loop(d: Description, cortical_input: str) -> None:
    """The cortico-basal-ganglia-thalamic loop, with eqs. 6.3-6.8 as its steady states."""
    d.population("sensory", STATE, "tau_sensory", "stimulus_on * stimulus")
    d.population(
        "cortex",
        STATE,
        "tau_cortex",
        f"stimulus_on * sensory + (1 - stimulus_on) * (thalamus + {cortical_input})",
    )
    d.population("striatum", STATE, "tau_striatum", "cortex")
    d.population("stn", STATE, "tau_stn", "exp(cortex - theta - gp)")
    # The small constant keeps the logarithm finite when the STN is lesioned.
    d.population("gp", POOL, "tau_gp", "total(stn) - log(total(stn) + 1e-12)")
    d.population("output", STATE, "tau_output", "output_tonic + theta + total(stn) - striatum")
    d.population("thalamus", STATE, "tau_thalamus", "c1 + output_tonic - output")
    # Cortex carries log probability, and a synapse needs the probability itself.
    d.population("belief", STATE, "tau_striatum", "exp(minimum(cortex - c1, 0))")


def start_at_rest(d: Description, circuit: Circuit) -> None:
    """Start the loop on a uniform belief; a silent STN would take most of a stimulus to wake."""
    n_states, total = d.structure.sizes["state"], circuit.stn_rest
    rates = dict.fromkeys(("cortex", "striatum", "thalamus"), circuit.c1 - math.log(n_states)) | {
        "stn": total / n_states,
        "gp": total - math.log(total),
        "output": circuit.output_tonic + math.log(n_states),
    }
    for name, rate in rates.items():
        d.start(name, rate)


def describe_likelihood(d: Description, plasticity: Plasticity, outcome: str) -> None:
    """Units that feed the cortex each state's log likelihood, the best one lifted to c2."""
    if plasticity.reward_model not in SURPRISE:
        raise InputError(
            f"The circuit does not know the reward model {plasticity.reward_model!r}. "
            "Add it with pwrl.circuit.add_reward_model."
        )
    variance = "expected_variance" if plasticity.rule == "pwrl-variance" else "v0"
    surprise = substitute(
        SURPRISE[plasticity.reward_model], {"R": f"({outcome})", "Q": "expected", "V": variance}
    )
    d.population("surprise", STATE, "tau_likelihood", f"outcome_on * (c2 + ({surprise}))")
    d.population("likelihood_pool", POOL, "tau_likelihood", "least(surprise + 1e30 * shut)")
    d.population(
        "likelihood",
        STATE,
        "tau_likelihood",
        "reward_on * (1 - shut) * (c2 + likelihood_pool - surprise)",
    )


def describe_dopamine(d: Description, outcome: str, shared: bool) -> None:
    """An opponent pair for each state's prediction error, as a rate cannot be negative."""
    expected = "total(belief * expected)" if shared else "expected"
    error = f"{outcome} - {expected} + dopamine_offset"
    d.population("dopamine_burst", STATE, "tau_dopamine", f"dopamine_on * ({error})")
    d.population("dopamine_dip", STATE, "tau_dopamine", f"-dopamine_on * ({error})")


def describe_weights(d: Description, plasticity: Plasticity) -> None:
    """The corticostriatal weights and their three-factor rule.

    Presynaptic activity and dopamine build a trace, which the synapses of the chosen action
    consolidate as the trial ends. A weight that moved while dopamine was on would learn
    1 - exp(-alpha p) of the error, not alpha p.
    """
    dopamine = "(dopamine_burst - dopamine_dip)"
    alpha = "(alpha * int(reward > 0) + alpha_unrewarded * int(reward <= 0))"

    d.store("q", Stored(PAIR, "kept"), plasticity.q0.T[..., None])
    d.rules(Moment.CHOICE, STATE, "expected = total(q * chosen)")
    d.trace("eligibility", STATE, f"plasticity_on * belief * {dopamine} / plasticity")
    change = "chosen * eligibility"
    if plasticity.tied:
        d.store("polarity", Stored(PAIR, "given"), [[[1], [-1]], [[-1], [1]]])
        change = f"polarity * total(polarity * {change})"
    d.rules(Moment.CLOSE, PAIR, f"q = q + {alpha} * {change}")

    if plasticity.rule == "pwrl-variance":
        d.store("variance", Stored(PAIR, "kept"), plasticity.v0)
        d.rules(Moment.CHOICE, STATE, "expected_variance = total(variance * chosen)")
        error = f"({dopamine}**2 - expected_variance)"
        d.trace("variance_eligibility", STATE, f"plasticity_on * belief * {error} / plasticity")
        moved = f"variance + {alpha} * chosen * variance_eligibility"
        d.rules(Moment.CLOSE, PAIR, f"variance = maximum({moved}, variance_floor)")
        d.rules(Moment.CLOSE, STATE, "variance_eligibility = 0")
    d.rules(Moment.CLOSE, STATE, "eligibility = 0")


def describe_action_channels(d: Description) -> None:
    """Direct and indirect pathways carry each action's value; the quietest output wins."""
    d.population("direct", ACTION, "tau_striatum", "total(belief * q)")
    d.population("indirect", ACTION, "tau_striatum", "-total(belief * q)")
    d.population(
        "action_output",
        ACTION,
        "tau_output",
        "output_tonic + total(direct) - direct + indirect + (1 - outcome_on) * handicap",
    )


def describe_target(d: Description) -> str:
    """Opponent units for the next state's value and the TD target; return the target."""
    d.rules(Moment.CHOICE, STATE, "best_q = -least(-q)")
    weight = f"competition * {likeliest(d, 'next_prior')} + (1 - competition) * next_prior"
    d.rules(Moment.CHOICE, STATE, f"next_weight = {weight}")
    d.rules(Moment.CHOICE, POOL, "prospect = (1 - terminated) * total(next_weight * best_q)")
    target = "reward + gamma * (next_value_plus - next_value_minus)"
    for suffix, sign in (("plus", ""), ("minus", "-")):
        d.population(f"next_value_{suffix}", POOL, "tau_striatum", f"{sign}outcome_on * prospect")
        d.population(f"target_{suffix}", POOL, "tau_dopamine", f"{sign}outcome_on * ({target})")
    return "target_plus - target_minus"


def describe_evidence(d: Description) -> str:
    """Opponent units that pass evidence until an output channel falls far enough; return it.

    They pass only what the belief did not expect. Evidence that moved all of the cortex would
    make the STN and GP ring, and the ringing would trip the threshold.
    """
    undecided = "int(total(crossed) == 0)"
    news = f"evidence_on * {undecided} * (momentary - total(belief * momentary))"
    d.population("evidence_plus", STATE, "tau_sensory", news)
    d.population("evidence_minus", STATE, "tau_sensory", f"-{news}")
    d.trace("crossed", STATE, f"evidence_on * {undecided} * int(output < release) / step")
    d.trace("steps_taken", POOL, f"evidence_on * {undecided} / step")
    d.rules(Moment.OPEN, STATE, "crossed = 0")
    d.rules(Moment.OPEN, POOL, "steps_taken = 0")
    return "evidence_plus - evidence_minus"
