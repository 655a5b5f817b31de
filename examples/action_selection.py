"""The selection model of Gurney, Prescott and Redgrave (2001): the most salient action is freed."""

import numpy as np

import pwrl
from pwrl.circuit import CustomCircuit, Input, Parameter, Population, excites, inhibits


def ramp(name, drive, threshold):
    return Population(name, 10, drive, channels=3, transfer=f"minimum(x - {threshold}, 1)")


circuit = CustomCircuit(dt=0.5).add(
    Input("salience", channels=3),
    Parameter("dopamine", 0.2, source="Gurney et al. 2001"),
    ramp("d1", "(1 + dopamine) * salience", 0.2),
    ramp("d2", "(1 - dopamine) * salience", 0.2),
    ramp("stn", "salience + input", -0.25),
    ramp("gp", "input", -0.2),
    ramp("output", "input", -0.2),
    inhibits("d1", "output"),
    inhibits("d2", "gp"),
    inhibits("gp", "stn"),
    inhibits("gp", "output", 0.3),
    excites("stn", "gp", 0.9, pattern="pooled"),
    excites("stn", "output", 0.9, pattern="pooled"),
)
# A second each of rest, of one salient action, and of a more salient rival.
salience = np.repeat([[0, 0, 0], [0.4, 0, 0], [0.4, 0.6, 0]], 2000, axis=0)
result = pwrl.simulate(pwrl.FreeRun(3000, inputs={"salience": salience}), circuit=circuit)

output = result.output_rate.squeeze().sel(time=[990, 1990, 2990])
print(output.to_pandas().round(3))
assert list(output[1:].argmin("channel_3")) == [0, 1]
