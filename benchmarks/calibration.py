"""Does `calibrate` recover drawn circuits, and how soon? `python benchmarks/calibration.py [N]`."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import pwrl

RANGES = {
    "non_decision": (50, 400),
    "motor_threshold": (0.6, 0.95),
    "beta": (1, 12),
    "alpha": (0.02, 0.7),
    "action_noise": (0.6, 2.0),
}
USUAL = {"non_decision": 100, "motor_threshold": 0.8, "beta": 4, "alpha": 0.2, "action_noise": 1.2}


def study(seed: int, subjects: int = 16, trials: int = 80, workers: int = 1) -> pd.DataFrame:
    """Three of the numbers are drawn from the inner 80% of their ranges, and then fitted."""
    random = np.random.default_rng(seed)
    free = {name: RANGES[name] for name in random.choice(list(RANGES), 3, replace=False).tolist()}
    truth = {name: np.interp(random.uniform(0.1, 0.9), (0, 1), x) for name, x in free.items()}

    def model(alpha: float, beta: float, **fields: float) -> dict:
        circuit = pwrl.PhysiologicalCircuit(**fields)
        return {
            "circuit": circuit,
            "learner": pwrl.Learner(alpha=alpha),
            "policy": pwrl.Softmax(beta),
        }

    task = pwrl.Bandit(means=[[0.8, 0.2], [0.3, 0.6]], reward_model="bernoulli", trials=trials)
    quietly = {"workers": workers, "progress": False}
    data = pwrl.simulate(
        task, subjects=subjects, seed=seed + 1, **model(**USUAL | truth), **quietly
    )
    found = pwrl.calibrate(data=data, free=free, seed=1000 + seed, **model(**USUAL), **quietly)
    rows = []
    for name, value in truth.items():
        estimate, low, high = (found[name + x].item() for x in ("", "_low", "_high"))
        span = np.ptp(free[name])
        rows.append(
            [seed, name, low <= value <= high, abs(estimate - value) / span, (high - low) / span]
        )
    table = pd.DataFrame(rows, columns=["seed", "name", "covers", "error", "width"])
    print(table.round(3).to_string(header=False), found.verdict, flush=True)
    return table


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        found = pd.concat(
            pool.map(study, range(200, 200 + (int(sys.argv[1]) if sys.argv[1:] else 16)))
        )
    print("Errors and widths are shares of each range.")
    summary = {"covers": ["sum", "count"], "error": "median", "width": "median"}
    print(found.groupby("name").agg(summary).round(3))
    start = time.perf_counter()
    study(0, subjects=20, trials=300, workers=2)
    print(f"20 subjects of 300 trials took {time.perf_counter() - start:.0f} s on two cores.")
