"""Tell from the circuit's own activity whether it computed each trial's posterior."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pwrl.circuit.description import ACTION, STATE, Description, Moment
from pwrl.circuit.parameters import Circuit

_LARGEST_SURPRISE = 1e10  # beyond it, rounding alone moves a log likelihood by over 1e-5


@dataclass(frozen=True)
class Fault:
    """A way of leaving the range, and the (subject, trial) positions at which it happened."""

    where: np.ndarray
    cause: str
    remedy: str


def describe_gauges(d: Description, chooses: bool) -> None:
    """Add read-outs that nothing in the circuit depends on."""
    inhibition = "striatum - output_tonic - theta - total(stn)"
    d.trace("clipped", STATE, f"(1 - stimulus_on) * rectify({inhibition}) / plasticity")
    d.rules(Moment.OPEN, STATE, "clipped = 0")
    d.latch("early_surprise", STATE, "surprise", "reward_on")
    d.latch("early_belief", STATE, "belief", "plasticity_on")
    d.latch("early_error", STATE, "dopamine_burst - dopamine_dip", "plasticity_on")
    if chooses:
        d.latch("merit", ACTION, "total(belief * q) - handicap", "outcome_on")


def find_faults(
    ends: dict[str, np.ndarray], circuit: Circuit, accumulates: bool, weighs_reward: bool
) -> Iterator[Fault]:
    """Check the state at the end of each trial; axes are (subject, trial, ...)."""
    for name, values in ends.items():
        yield Fault(
            _anywhere(~np.isfinite(values)),
            f"{name} is not finite",
            "Use a smaller Circuit.dt or Circuit.stn_rest, or rescale the rewards.",
        )

    def apart(a: np.ndarray, b: np.ndarray | float) -> np.ndarray:
        return _anywhere(np.abs(a - b) > circuit.tolerance)

    held, belief = ends["held"], ends["belief"]
    yield Fault(
        apart(held.sum(-1), 1) if accumulates else apart(held, ends["prior"]),
        "the cortex had not settled on the prior",
        f"Lengthen Circuit.{'settle' if accumulates else 'stimulus'}.",
    )
    yield Fault(
        apart(ends["clipped"], 0),
        "an output channel was silenced, so the loop lost evidence",
        "Raise Circuit.output_tonic or lengthen Circuit.reward.",
    )
    yield Fault(
        apart(belief, ends["early_belief"]) | apart(belief.sum(-1), 1),
        "the loop had not settled when plasticity began",
        "Lengthen Circuit.settle; if the STN-GP loop oscillates, lower Circuit.stn_rest.",
    )
    yield Fault(
        apart(ends["dopamine_burst"] - ends["dopamine_dip"], ends["early_error"]),
        "dopamine had not settled when plasticity began",
        "Lengthen Circuit.settle or shorten Circuit.tau_dopamine.",
    )
    if "merit" in ends:
        yield Fault(
            apart((ends["merit"] * ends["chosen"]).sum(-1), ends["merit"].max(-1)),
            "the action channels had not settled when the action was read",
            "Lengthen Circuit.stimulus.",
        )
    if weighs_reward:
        yield from _likelihood_faults(ends, circuit)


def _likelihood_faults(ends: dict[str, np.ndarray], circuit: Circuit) -> Iterator[Fault]:
    surprise, shut = ends["surprise"], ends["shut"] > 0
    least = np.where(shut, np.inf, surprise).min(-1, keepdims=True)
    yield Fault(
        _anywhere((least > _LARGEST_SURPRISE) | (least < circuit.tolerance)),
        "the reward's likelihood is beyond the range of the surprise units",
        "Rescale the rewards, or give a q0 and v0 that suit them.",
    )
    heard = ~shut & (surprise < least + circuit.c2)
    yield Fault(
        _anywhere(heard & (np.abs(surprise - ends["early_surprise"]) > circuit.tolerance)),
        "the surprise units had not settled when the reward phase began",
        "Lengthen Circuit.hold.",
    )
    score = np.log(ends["prior"]) - surprise
    best = np.where(shut, -np.inf, score).max(-1, keepdims=True)
    yield Fault(
        _anywhere(shut & (score > best + np.log(circuit.tolerance / 100))),
        f"the reward favours a state whose prior is below exp(-c1) = {np.exp(-circuit.c1):.0e}",
        "Raise Circuit.c1 and Circuit.c2, or give that prior as exactly 0.",
    )


def warn_if_sensitive(reward_model: str, alpha: float, circuit: Circuit) -> None:
    """No single trial shows this fault: it is the algorithm that magnifies a settled error."""
    if reward_model == "bernoulli" and alpha > 0.95 and circuit.settle < 1000:
        logging.getLogger("pwrl").warning(
            "With alpha above 0.95, Bernoulli values come so near 0 and 1 that PWRL magnifies the "
            "circuit's errors of 1e-7 many times. Set Circuit.settle to 1000 ms."
        )


def _anywhere(flags: np.ndarray) -> np.ndarray:
    return np.asarray(flags.reshape(*flags.shape[:2], -1).any(-1))
