"""The trials that every engine runs: the default bandit, PWRL and circuits."""

from dataclasses import dataclass

import numpy as np

import pwrl

CIRCUIT = pwrl.Circuit()
ALPHA, Q0 = 0.05, 4.0
PHASE_STEPS = {
    phase: round(getattr(CIRCUIT, phase) / CIRCUIT.dt)
    for phase in ("stimulus", "hold", "reward", "settle", "plasticity")
}
# For each phase, in order: stimulus_on, outcome_on, reward_on, dopamine_on, plasticity_on.
GATES = [(1, 0, 0, 0, 0), (0, 1, 0, 0, 0), (0, 1, 1, 1, 0), (0, 1, 0, 1, 0), (0, 1, 0, 1, 1)]
THETA = CIRCUIT.c1 - CIRCUIT.stn_rest
GAIN = (
    CIRCUIT.tau_cortex + CIRCUIT.tau_striatum + CIRCUIT.tau_output + CIRCUIT.tau_thalamus
) / CIRCUIT.reward


@dataclass(frozen=True)
class Workload:
    subjects: int
    states: int
    trials: int
    circuit: str = "ideal"  # or "physiological", or "noiseless": that without noise and mismatch
    precision: str = "double"

    @property
    def steps(self) -> int:
        """Euler steps of one subject's circuit, summed over subjects."""
        return (
            self.subjects
            * self.trials
            * (sum(PHASE_STEPS.values()) if self.circuit == "ideal" else 1450)
        )

    def simulate(self, engine: str, keep: tuple[str, ...] = ()):
        task = pwrl.Bandit(means=np.linspace(6, 2, self.states), trials=self.trials)
        learner = pwrl.Learner(alpha=ALPHA, q0=Q0)
        options = {"engine": engine, "subjects": self.subjects, "keep": keep, "progress": False}
        if self.circuit != "ideal":
            off = {"neurons": 0, "mismatch": 0} if self.circuit == "noiseless" else {}
            options["circuit"] = pwrl.PhysiologicalCircuit(
                warm_up=0, reward_range=(0, 6), precision=self.precision, **off
            )
        return pwrl.simulate(task, learner, **options)

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """Priors by (trial, state, subject) and rewards by (trial, subject)."""
        result = self.simulate("algorithm", keep=("prior",))
        prior = result["prior"].transpose("trial", "state", "subject")
        return np.ascontiguousarray(prior), np.ascontiguousarray(result["reward"].T)
