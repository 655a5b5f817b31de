"""The STN-GP oscillator of Nevado-Holgado, Terry and Bogacz (2010), from health to disease.

Its numbers are quoted from memory of the paper, so check them before you cite them.
"""

import pwrl
from pwrl.circuit import CustomCircuit, Define, Input, Parameter, Population, excites, inhibits

SIGMOID = "{M} / (1 + ({M} - {B}) / {B} * exp(-4 * ({input}) / {M}))"
# Each weight in health and in full disease: c is the cortex, x the striatum, s the STN, g the GP.
WEIGHTS = {
    "sg": (19, 20),
    "gs": (1.12, 10.7),
    "gg": (6.6, 12.3),
    "cs": (2.42, 9.2),
    "xg": (15.1, 139.4),
}

circuit = CustomCircuit(dt=0.05).add(
    Parameter("disease", 0, note="0 in health, and 1 in full disease"),
    *(Define(f"w_{x}", f"{a} + disease * ({b} - {a})") for x, (a, b) in WEIGHTS.items()),
    Input("cortex"),
    Input("striatum"),
    Population("stn", 6, SIGMOID.format(M=300, B=17, input="input + w_cs * cortex"), unit="Hz"),
    Population("gp", 14, SIGMOID.format(M=400, B=75, input="input - w_xg * striatum"), unit="Hz"),
    excites("stn", "gp", "w_sg", delay=6),
    inhibits("gp", "stn", "w_gs", delay=6),
    inhibits("gp", "gp", "w_gg", delay=4),
)
task = pwrl.FreeRun(6000, inputs={"cortex": 27, "striatum": 2})
over = {"circuit.disease": [0, 0.25, 0.35, 1]}
result = pwrl.sweep(task, circuit=circuit, over=over, workers=1)
modes = pwrl.stability(circuit, task, over=over, workers=1)
late = result.sel(time=slice(5000, None))
swing = (late.stn_rate.max("time") - late.stn_rate.min("time")).squeeze()
healthy, ill = late.sel(circuit_disease=0), late.sel(circuit_disease=1)
peak = pwrl.analyse(ill, "spectrum", populations="stn").power.idxmax("frequency").item()
print(f"Health: STN {healthy.stn_rate.mean():.2f} Hz, GP {healthy.gp_rate.mean():.2f} Hz.")
print(f"Disease: a rhythm at {peak:.0f} Hz, which begins at {modes.onset:.2f} of the way.")
assert swing[1] < 0.1 < 5 < swing[2]  # it starts three tenths of the way
