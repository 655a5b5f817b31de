"""The physiological circuit in ANNarchy. A neuron holds a whole circuit, with its short delays.

Its noise is uniform, which is the cheapest that ANNarchy draws.
"""

import math
import re
from collections.abc import Callable

import ANNarchy as ann
import numpy as np
import physiology as model
from ideal_in_annarchy import PRECISIONS, compile_network
from workload import Workload

INPUTS = ("shown", "direct_drive", "indirect_drive", "lifted", "pulse", "tasted", "tiny")
TOTAL = r"total\(((?:[^()]|\([^()]*\))*)\)"
# In single precision ANNarchy miswrites a small number, or one beside 0.0, so those have names.
SMALL = {f"/ {x}": ("*", 1 / x) for x in (450, 300, 200)}
SMALL |= {f" {x}": ("", x) for x in [math.exp(-8)]}
SMALL |= {"dopamine_x, 0.0": ("dopamine_x,", 0.0)}


def _channels(name: str, workload: Workload) -> list[str]:
    return [f"{name}_c{n}" for n in range(model.shape(name, workload)[0])]


def _neuron(workload: Workload, slopes: dict[str, str]) -> ann.Neuron:
    def spell(text: str, channel: int) -> str:
        text = re.sub(TOTAL, lambda x: f"({spell(x[1], 0)} + {spell(x[1], 1)})", text)
        for number, (written, (operator, _)) in enumerate(SMALL.items()):
            text = text.replace(written, f"{operator} small_c{number}")
        text = re.sub(r"/ (\d+)(?![.\d])", r"/ \1.0", text)  # C++ would divide whole numbers
        text = re.sub(r"\w+_white", f"Uniform({-(3**0.5)}, {3**0.5})", text)
        return re.sub(r"\b[a-z]\w*\b(?!\()", lambda word: rename(word[0], channel), text)

    def rename(name: str, channel: int) -> str:
        is_spelt = name in model.GATES or re.search(r"_c\d$", name)
        return name if is_spelt else _channels(name, workload)[-channel]

    def each(name: str, line: str) -> list[str]:
        return [spell(line, channel) for channel in range(len(_channels(name, workload)))]

    lines = [x for name, slope in slopes.items() for x in each(name, f"{name} @ {slope}")]
    lines = [re.sub(r"(\w+) @", r"d\1/dt =", line) for line in lines]
    for name, length in model.LONGEST.items():
        for ms in range(length, 0, -1):
            lines += each(name, f"{name}_{ms} = {name}" + f"_{ms - 1}" * (ms > 1))
    lines += [x for name, rate in model.RATES.items() for x in each(name, f"{name} = {rate}")]
    own = [f"{x} = 0.0" for name in (*INPUTS, *model.WEIGHTS) for x in _channels(name, workload)]
    shared = [f"{name} = 0.0 : population" for name in model.GATES]
    # The rate from before the first step never enters ANNarchy's delay line.
    late = f"late_c0 = sum(exc) + ite(t == {model.LATE}.0, 50.0, 0.0)"
    lines = [late, *lines, "r = awaited_c0"]
    return ann.Neuron("\n".join(own + shared), "\n".join(lines))


def prepare(workload: Workload) -> Callable[[], np.ndarray]:
    spread, weights = model.imperfections(workload)
    network = ann.Network(dt=1.0)
    network.config(dtype=PRECISIONS[workload.precision])
    for number, (_, value) in enumerate(SMALL.values()):
        network.constant(f"small_c{number}", value)
    units = network.create(workload.subjects, _neuron(workload, model.slopes(spread)))
    # A rate reaches a synapse one step after it is set, whatever the delay.
    network.connect(units, units, "exc").one_to_one(1.0, delays=model.LATE + 1.0)
    compile_network(network)
    priors, rewards = workload.inputs()

    def put(arrays: dict) -> None:
        for name, array in arrays.items():
            rows = np.broadcast_to(array, model.shape(name, workload))
            units.set(dict(zip(_channels(name, workload), np.array(rows, float), strict=True)))

    def get(name: str) -> np.ndarray:
        return np.array([units.get(x) for x in _channels(name, workload)])

    def run() -> np.ndarray:
        network.reset(projections=True)
        put(weights | model.first_state(workload))
        values = np.multiply.outer(model.FIRST_WEIGHTS, np.ones(priors.shape[1:]))
        for prior, reward in zip(priors, rewards, strict=True):
            put(dict.fromkeys(model.TRACES, 0))
            for phase, (steps, gates) in model.PHASES.items():
                put(model.phase_inputs(np, phase, prior, reward, get("worth"), values))
                units.set({gate: float(gate in gates) for gate in model.GATES})
                network.simulate(steps)
            values = model.learn(np, values, {x: get(x) for x in (*model.TRACES, "level")})
        return np.subtract(*values).T

    return run
