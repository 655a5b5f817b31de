"""Another three-factor rule: dopamine saturates, so that an outlier moves a value only so far."""

import numpy as np

import pwrl
from pwrl.circuit import Parameter, Plasticity, Projection, Trace

saturated = "limit * tanh(dopamine / limit)"
circuit = (
    pwrl.Circuit()
    .add(
        Parameter("limit", 0.5),
        Trace("tag", f"plasticity_on * presynaptic * {saturated} / plasticity_duration"),
        Projection("belief", "tag", port="presynaptic"),
        Projection("dopamine_burst", "tag", port="dopamine"),
        Projection("dopamine_dip", "tag", weight=-1, port="dopamine"),
    )
    .replace(Plasticity("q", "q + learning_rate * chosen * tag", start="q0"))
)


def saturating(q, trial, limit):
    q[trial.taken] += trial.alpha * trial.posterior * limit * np.tanh(trial.error / limit)
    return q


pwrl.learners.add_rule("saturating", saturating, limit=(0.5, 0.01, 10))

task = pwrl.Bandit(trials=500)
result = pwrl.compare(task, "saturating", circuit=circuit)
print(f"The circuit and its algorithm differ by at most {result.max_q_error:.0e}.")
assert result.passed
assert not pwrl.compare(task, "pwrl", circuit=circuit).passed
