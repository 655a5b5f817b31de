"""The physiological circuit on the two-state bandit, as equations that both peers can take.

They are written out from the manual, so the peers' agreement with pwrl checks that too.
`name_7` is a rate 7 ms ago, `w_name` an imperfect weight, and `total(x)` a sum over the states.
Within the loop a signal is taken at the middle of the step, and each tau is half a step longer.
`late` is `awaited` after the one long delay, which each peer makes in its own way.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from workload import ALPHA, Q0, Workload

U = 8 - math.log(2)
LAG = 1.25 * 545 - 0.25 * 560  # ms round the direct and the indirect pathway
SPAN = 6.0  # of the rewards, from 0
LATE = 198  # ms


class Cells(NamedTuple):
    tau: float
    drive: str
    rate: str
    start: float = 0
    count: float = 1  # of cells, over the usual number


def mid(name: str, delay: int) -> str:
    """A delayed rate at the middle of the step."""
    return f"({name}_{delay} + {name}{f'_{delay - 1}' if delay > 1 else ''}) / 2"


CELLS = {
    "sensory": Cells(10, "shown", "10 * x"),
    "cortex": Cells(
        500.5,
        f"slope_c * (w_tc * {mid('thalamus', 5)} / 4 - {U} + bias_c)"
        f" + {LAG / 1500} * (0.9 * misfit - 0.3 * misfit_1 - w_l * likelihood)"
        f" + clamp * 80 * (slope_s * w_s * ({math.log(2)} - sensory / 10) - x)",
        f"5 * ({U} + x)",
    ),
    "striatum": Cells(
        4.5,
        f"(1 - 0.15 * lack) * (w_cs * {mid('cortex', 10)} / 4 - {1.25 * U}) + bias_d - 0.15 * lack",
        f"({1.25 * U} + x) / 10",
        count=92,
    ),
    "dtwo": Cells(
        4.5,
        f"(1 + 0.15 * lack) * (w_cd * {mid('cortex', 10)} / 10 - {U / 2}) + bias_i + 2.05 * lack",
        f"({U / 2} + x) / 4",
        count=92,
    ),
    "stn": Cells(
        16.5,
        f"slope_n * (w_cn * {mid('cortex', 3)} / 10 - {U / 2} - (w_gn * {mid('gp', 6)} - 65) / 20"
        " + bias_n) - 1.08 * lack",
        "20 * exp(x)",
    ),
    "gp": Cells(
        14.5,
        f"{U / 2} - w_dg * {mid('dtwo', 5)} * 4 + bias_g"
        f" + (1 + 2.2 * lack) * (w_ng * total({mid('stn', 6)}) / 40 - 1)",
        "65 + 20 * x",
    ),
    "arky": Cells(5, "0.3 * (total(stn_6) / 40 - 1) - (total(gp_1) - 130) / 100", "10 + 13 * x"),
    "outp": Cells(
        4.5,
        f"{1.25 * U} - w_so * {mid('striatum', 7)} * 10 - (w_go * {mid('gp', 3)} - 65) / 40"
        f" + bias_o + 2.5 * (w_no * total({mid('stn', 2)}) / 40 - 1)",
        "65 + 8 * x",
    ),
    "thalamus": Cells(
        10.5,
        f"slope_t * ((65 - w_ot * {mid('outp', 5)}) / 8 + bias_t)",
        f"4 * ({U} + fmin(x, {math.log(2) + 0.4}))",
    ),
    "belief": Cells(
        10.5, "(1.5 * thalamus - 0.5 * thalamus_1) / 4 - 8", f"50 * (exp(x) - {math.exp(-8)})"
    ),
    "pool": Cells(2, "total(belief)", "x"),
    "direct": Cells(10, "direct_drive", "40 * x", count=27.6),
    "indirect": Cells(10, "indirect_drive", "40 * x", count=27.6),
    "likelihood": Cells(5, "pulse", "10 * x"),
    "misfit": Cells(3.5, "total(1.5 * belief * pulse - 0.5 * belief_1 * pulse) / 50", "10 * x"),
    "awaited": Cells(
        10, "awaiting * (total(belief * lifted) - pool) / (pool + tiny)", "50 + 40 * x", count=92
    ),
    "relay": Cells(2, "late", "x", count=10),
    "dopamine": Cells(
        5,
        "6 + 15.2 * ((awaited - relay) / 40 + taste) + outcome * fmin(x, 0.0)",
        "x",
        start=6,
        count=10,
    ),
}
TRACES = {
    "worth": f"holding * (direct - indirect) * {SPAN / 40} / 300",
    "gating": "learning * belief / 50 / 450",
    "taste": "(tasted - taste) / 10",
    "counted": "gauging * 1",
    "signal": f"outcome * (dopamine - 6 * (1 + level)) * {SPAN / 15.2} / 200",
    "expectation": f"tasting * (relay - 50) * {SPAN / 40} / 200",
}
LEVEL = "gauging * (dopamine / 6 - 1 - level) / (counted + 1)"  # it lasts from trial to trial
LACK = f"exp(-(1 + level) * (1 + level) / {0.35**2})"
POOLED = ("arky", "pool", "misfit", "awaited", "relay", "dopamine", "late", "level", "lack")
POOLED += ("taste", "tasted", "tiny", "counted", "signal", "expectation")
GATES = ("clamp", "gauging", "awaiting", "holding", "outcome", "tasting", "learning")
# Each phase's steps of 1 ms, and its gates that are open.
PHASES = {
    "settling": (100, {"clamp"}),
    "rest": (150, {"clamp", "gauging"}),
    "stimulus": (250, {"clamp", "awaiting"}),
    "hold": (300, {"holding", "awaiting"}),
    "reward": (150, {"outcome", "tasting"}),
    "latency": (50, {"outcome", "tasting"}),
    "plasticity": (450, {"outcome", "learning"}),
}
_DRIVES = " ".join(cells.drive for cells in CELLS.values())
WEIGHTS = sorted(set(re.findall(r"\b(?:w|slope|bias)_\w+", _DRIVES)))
DELAYS = sorted({(name, int(ms)) for name, ms in re.findall(r"\b([a-z]+)_(\d+)", _DRIVES)})
LONGEST = dict(DELAYS)
FIRST_WEIGHTS = (0.6 * SPAN + Q0 / 2, 0.6 * SPAN - Q0 / 2)


def slopes(spread: float) -> dict[str, str]:
    """The change of each variable in a step. `name_white` is noise of unit variance."""
    all_slopes = TRACES | {"level": LEVEL}
    for name, cells in CELLS.items():
        drive = re.sub(r"\bx\b", f"{name}_x", cells.drive)
        all_slopes[f"{name}_x"] = f"({drive} - {name}_x) / {cells.tau}"
        spikes = f"{spread / math.sqrt(cells.count)} * sqrt({name}_mean) * {name}_white"
        all_slopes[f"{name}_noise"] = f"({spikes} - {name}_noise) / 5"
    return all_slopes


def _rates() -> Iterator[tuple[str, str]]:
    """Each rate without its noise, and then with it."""
    yield "lack", LACK
    for name, cells in CELLS.items():
        rate = re.sub(r"\bx\b", f"{name}_x", cells.rate)
        yield f"{name}_mean", f"fmax(fmin({rate}, 400.0), 0.0)"
        yield name, f"fmax({name}_mean + {name}_noise, 0.0)"


RATES = dict(_rates())


def first_state(workload: Workload) -> dict[str, np.ndarray]:
    state = {x: np.zeros(shape(x, workload)) for x in slopes(0)}
    state |= {f"{x}_x": state[f"{x}_x"] + cells.start for x, cells in CELLS.items()}
    for name, rate in RATES.items():
        state[name] = eval(rate, vars(np) | state)
    return state


def shape(name: str, workload: Workload) -> tuple[int, int]:
    is_pooled = name in POOLED or name.rpartition("_")[0] in POOLED
    return 1 if is_pooled else 2, workload.subjects


def imperfections(workload: Workload) -> tuple[float, dict[str, np.ndarray]]:
    """The noise of 5,000 cells for each root Hz, and the weights."""
    random, on = np.random.default_rng(0), workload.circuit == "physiological"
    weights = {
        x: random.normal(x[0] != "b", 0.05 * on * (x[0] == "w"), shape(x, workload))
        for x in WEIGHTS  # only a warm-up moves the slopes from 1 and the biases from 0
    }
    return on * math.sqrt(1000 / 5000), weights


def phase_inputs(xp, phase: str, prior, reward, worth, weights) -> dict:
    """What stays constant through a phase. `xp` is NumPy or its like."""
    resting, surprise = phase in ("settling", "rest"), (reward - worth) ** 2 / 2
    return {
        "shown": 0 * prior + math.log(2) if resting else xp.minimum(-xp.log(prior), 8),
        "direct_drive": (not resting) * weights[0] / SPAN,
        "indirect_drive": (not resting) * weights[1] / SPAN,
        "lifted": 1 + (weights[0] - weights[1]) / SPAN,
        "pulse": (phase == "reward") * xp.minimum(surprise - surprise.min(0), 10),
        "tasted": (phase in ("reward", "latency")) * reward[None] / SPAN,
        "tiny": 1e-9,
    }


def learn(xp, weights, traces: dict):
    """The direct and indirect weights after a trial."""
    level = 1 + traces["level"]
    error = traces["signal"] + level * (traces["expectation"] - weights[0] + weights[1])
    change = ALPHA / 2 * xp.where(error > 0, 1, 1.3 / (level + 0.3)) * traces["gating"] * error
    moved = weights + xp.stack([change, -change])
    return moved + xp.maximum(-moved.min(0), 0)
