"""Add a nucleus that listens to the STN and, after a delay, inhibits the thalamus."""

import pwrl
from pwrl.circuit import Population, Projection

circuit = pwrl.Circuit().add(
    Population("reticular", tau=20, drive="rectify(input - 2)"),
    Projection("stn", "reticular"),
    Projection("reticular", "thalamus", weight=-0.1, delay=8),
)

# A number can change without a new build. The part's name is its path.
result = pwrl.sweep(
    pwrl.Bandit(trials=300),
    circuit=circuit,
    record=pwrl.Recording([200], ["stn", "reticular"]),
    over={"circuit.reticular->thalamus.weight": [0.0, -0.05, -0.2]},
    workers=1,
)

# It inhibits only the likelier state's channel, so the loop holds its belief less firmly.
certainty = result.posterior.max("state").mean(["seed", "subject", "trial"])
print(certainty.to_series())
assert (certainty.diff("circuit_reticular_to_thalamus_weight") < 0).all()
assert result.reticular_rate.max() > 0.3
