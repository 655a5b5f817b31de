"""The physiological circuit in BrainPy, with pwrl's own cheap noise.

The short delays are queues, and the long one is a ring.
"""

from collections.abc import Callable

import brainpy as bp
import brainpy.math as bm
import jax.numpy as jnp
import numpy as np
import physiology as model
from workload import Workload

FUNCTIONS = {name: getattr(jnp, name) for name in ("exp", "log", "sqrt")}
FUNCTIONS |= {"fmin": jnp.minimum, "fmax": jnp.maximum, "total": lambda x: x[:1] + x[1:]}


def white(key, step, is_single):
    h = key + step.astype(jnp.uint32) * jnp.uint32(0x9E3779B9)
    h = (h ^ h >> 16) * jnp.uint32(0x85EBCA6B)
    h = (h ^ h >> 13) * jnp.uint32(0xC2B2AE35)
    if is_single:
        return h.astype(jnp.int32) * (3**0.5 / 2**31)
    h ^= h >> 16
    h = (h & 0x00FF00FF) + (h >> 8 & 0x00FF00FF)
    return (((h & 0xFFFF) + (h >> 16)).astype(jnp.int32) - 510) / 21845**0.5


class Loop(bp.DynamicalSystem):
    def __init__(self, workload: Workload):
        super().__init__()
        self.is_single = workload.precision == "single"
        spread, self.weights = model.imperfections(workload)
        self.slopes, random = model.slopes(spread), np.random.default_rng(0)
        self.first = model.first_state(workload)
        shapes = {name: x.shape for name, x in self.first.items()}
        self.keys = {
            x: random.integers(2**32, size=shapes[x], dtype=np.uint32) for x in model.CELLS
        }
        self.first |= {f"{x}_past": np.zeros((n, *shapes[x])) for x, n in model.LONGEST.items()}
        self.first |= {
            "values": np.multiply.outer(model.FIRST_WEIGHTS, np.ones(shapes["worth"])),
            "ring": np.zeros((model.LATE + 1, *shapes["arky"])),
            "step": np.zeros((), np.int32),
        }
        self.state = bm.var_dict({x: bm.Variable(jnp.asarray(y)) for x, y in self.first.items()})

    def update(self, constants, open_gates):
        now = {name: variable.value for name, variable in self.state.items()}
        step = now["step"]
        names = FUNCTIONS | now | self.weights | constants
        names |= {gate: float(gate in open_gates) for gate in model.GATES}
        names |= {f"{x}_white": white(key, step, self.is_single) for x, key in self.keys.items()}
        ring = now["ring"].at[step % (model.LATE + 1)].set(now["awaited"])
        names["late"] = ring[(step + 1) % (model.LATE + 1)]
        for name, ms in model.DELAYS:
            names[f"{name}_{ms}"] = now[f"{name}_past"][ms - 1]
        new = {
            name: now[name] + eval(slope, names)
            for name, slope in self.slopes.items()
            if slope.split()[0] not in set(model.GATES) - open_gates
        }
        for name, rate in model.RATES.items():
            new[name] = eval(rate, FUNCTIONS | now | new)
        for name in model.LONGEST:
            new[f"{name}_past"] = jnp.concatenate([now[name][None], now[f"{name}_past"][:-1]])
        for name, value in (new | {"step": step + 1, "ring": ring}).items():
            self.state[name].value = value

    def trial(self, prior, reward):
        s = self.state
        for name in model.TRACES:
            s[name].value = jnp.zeros_like(s[name].value)
        for phase, (steps, gates) in model.PHASES.items():
            held = (s[name].value for name in ("worth", "values"))
            constants = model.phase_inputs(jnp, phase, prior, reward, *held)
            bm.for_loop(lambda _, x=constants, y=gates: self.update(x, y), jnp.arange(steps))
        traces = {name: s[name].value for name in (*model.TRACES, "level")}
        s["values"].value = model.learn(jnp, s["values"].value, traces)


def prepare(workload: Workload) -> Callable[[], np.ndarray]:
    bm.set(x64=workload.precision == "double")
    loop = Loop(workload)
    priors, rewards = map(jnp.asarray, workload.inputs())
    trial = bm.jit(loop.trial)

    def run(n_trials: int = workload.trials) -> np.ndarray:
        for name, value in loop.first.items():
            loop.state[name].value = jnp.asarray(value)
        for prior, reward in zip(priors[:n_trials], rewards, strict=False):
            trial(prior, reward)
        return np.subtract(*np.asarray(loop.state["values"].value)).T

    run(2)
    return run
