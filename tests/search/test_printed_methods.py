"""The printed Methods are what runs: a solver that reads nothing else gives the same rates."""

import re
from dataclasses import replace

import numpy as np
import pytest

import pwrl
from pwrl.circuit import CustomCircuit, Define, Parameter, Population, excites, inhibits

SEEDS = (2, 8)
FUNCTIONS = {"rectify": lambda x: np.maximum(x, 0), "tanh": np.tanh, "where": np.where}
FUNCTIONS |= {"sqrt": np.sqrt, "floor": np.floor, "minimum": np.minimum, "maximum": np.maximum}


def table(text, title):
    section = text.partition(f"## {title}\n")[2].partition("\n## ")[0]
    rows = [x.strip("| ").split(" | ") for x in section.splitlines() if x.startswith("| ")]
    return [[cell.replace("`", "").replace("\\", "") for cell in row] for row in rows[2:]]


def solve(text, duration, n_copies=1, step=0.02):
    """By the Euler-Maruyama method, in steps far shorter than the circuit's."""
    rng, known = np.random.default_rng(0), FUNCTIONS | {"dt": step}
    for name, value, *_ in table(text, "Parameters"):
        entries = np.array(value.split(", "), float)
        known[name] = (
            entries[0].item()
            if len(entries) == 1
            else lambda i, _, x=entries: x.take(int(i), mode="clip")
        )
    known |= {name: 1 for name, origin in table(text, "Inputs") if "1 on the trials" in origin}
    definitions = [row[0].split(" = ", 1) for row in table(text, "Definitions")]
    connections = [(*x[:3], x[4], float(x[6])) for x in table(text, "Connections")]
    units = {}
    for name, equations in table(text, "Equations"):
        slope, *rate = equations.split("<br>")
        tau, variable, right = re.fullmatch(r"(\S+) d\((\w+)\)/dt = (.*)", slope).groups()
        rate = rate[0].partition(" = ")[2] if rate else variable
        units[name] = float(tau), variable, compile(right, "", "eval"), compile(rate, "", "eval")
    state = {x[0]: np.full(n_copies, float(x[6])) for x in table(text, "Populations")}
    rates = {name: [] for name in units}
    for n in range(round(duration / step)):
        known["time"] = n * step
        for name, expression in definitions:
            known[name] = float(eval(expression, known))
        for name, (_, variable, _, rate) in units.items():
            rates[name].append(eval(rate, known, {variable: state[name]}))
        for name, (tau, variable, right, _) in units.items():
            own = {variable: state[name], "input": 0, "xi": rng.normal(size=n_copies) / step**0.5}
            for source, target, port, weight, delay in connections:
                if target == name and n >= round(delay / step):
                    own[port] += eval(weight, known) * rates[source][n - round(delay / step)]
            state[name] = state[name] + step / tau * eval(right, known, own)
    return {name: np.array(x)[:: round(1 / step)] for name, x in rates.items()}


def draw_circuit(random):
    names, gain = ["a", "b", "c"], random.uniform(0.5, 2)
    drives = ["8 + input", "-2 + gain * input", "input > 3 or ramp > 4", "(6 + input) * tanh(ramp)"]
    transfers = [None, None, "10 * tanh(x / 10)", "x - 1"]
    parts = [Parameter("gain", gain), Define("ramp", "gain * time / 10")]
    for name in names:
        drive, transfer = str(random.choice(drives)), transfers[random.integers(4)]
        tau, start = random.uniform(4, 15), random.uniform(0, 3)
        parts.append(Population(name, tau, drive, channels=1, transfer=transfer, start=start))
    for source, target in zip(names, np.roll(names, 1).tolist(), strict=True):
        weight = [random.uniform(0.2, 1), "gain / 2", "gain > 0 and ramp > 1"][random.integers(3)]
        delay = [None, 1, 3][random.integers(3)]
        parts.append(random.choice([excites, inhibits])(source, target, weight, delay=delay))
    return CustomCircuit(dt=0.02).add(*parts)


def test_a_drawn_circuit_under_drawn_interventions(random):
    changes = [
        pwrl.Scale(str(random.choice(["a", "b", "a->c"])), random.uniform(0.3, 1.5)),
        pwrl.Stimulate("b", 5, window=(10, 40), waveform=random.uniform(-1, 1, 3)),
        pwrl.Stimulate("c", 4, rate=random.uniform(50, 200), width=2),
    ]
    options = {"circuit": draw_circuit(random), "interventions": changes}
    result = pwrl.simulate(pwrl.FreeRun(60), record=pwrl.Recording(interval=0.02), **options)
    for name, rate in solve(pwrl.equations(result), 60).items():
        own = result[f"{name}_rate"].sel(time=np.arange(60)).values.ravel()
        np.testing.assert_allclose(own, rate.ravel(), atol=0.05, err_msg=name)


@pytest.mark.parametrize("drive", ["20 * xi", "-3 + 20 * xi", "2 * (1 + 5 * xi)"])
def test_noise_is_printed_where_it_acts(drive):
    circuit = CustomCircuit(dt=0.1).add(Population("cell", 10, drive, channels=1))
    record = pwrl.Recording(interval=0.1)
    result = pwrl.simulate(pwrl.FreeRun(200), circuit=circuit, record=record, subjects=400)
    printed = solve(pwrl.equations(result), 200, n_copies=400, step=0.1)["cell"][50:]
    assert result.cell_rate.sel(time=slice(50, None)).mean() == pytest.approx(
        printed.mean(), rel=0.08
    )


TASK = pwrl.Bandit(means=[[1, 0], [0, 1]], trials=4)
LONG = np.linspace(0, 1, 300)


@pytest.mark.parametrize(
    "option",
    [
        lambda x: {"interventions": [pwrl.Noise("cortex", 0.1 + x)]},
        lambda x: {"interventions": [pwrl.Stimulate("stn", 1, waveform=np.roll(LONG, x))]},
        lambda x: {"interventions": [pwrl.Scale("stn", 0.5, trials=[1] if x else None)]},
        lambda x: {"interventions": [pwrl.Scale("stn", 0.5 + 1e-7 * x)]},
        lambda x: {"interventions": [pwrl.Delay("stn->gp", 1, trials=[x])]},
        lambda x: {"learner": pwrl.Learner(alpha_unrewarded=0.1 + x / 2)},
        lambda x: {"policy": pwrl.Softmax(1 + x)},
        lambda x: {"policy": pwrl.EpsilonGreedy(x / 2)},
        lambda x: {"task": replace(TASK, rho=0.7 + x / 10)},
    ],
)
@pytest.mark.parametrize("form", ["markdown", "latex"])
def test_runs_that_differ_print_differently(option, form):
    one, other = (
        pwrl.equations(pwrl.Circuit(), format=form, **{"task": TASK} | option(x)) for x in (0, 1)
    )
    assert one != other
