"""Is the table of races the circuit, and does it explain people better than a diffusion does?

`python benchmarks/races.py` fits fresh runs of the whole circuit. With a folder that has the
public data sets `selection` and `conflict_dbs`, it fits those instead.
"""

import logging
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

import pwrl

CIRCUIT = pwrl.PhysiologicalCircuit()
RANGES = {
    "alpha": (0.1, 0.5),
    "beta": (2, 8),
    "motor_threshold": (0.68, 0.93),
    "non_decision": (0.05, 0.5),
}
# Each lacks one part of the race.
RIVALS = {
    "diffusion": "diffusion",
    "circuit": CIRCUIT,
    "no urgency": replace(CIRCUIT, haste=0),
    "no vigour": replace(CIRCUIT, vigour=0),
    "no release": replace(CIRCUIT, changes={"release_gain": 0}),
}


def selection_task(random: np.random.Generator, trials: int = 300) -> pwrl.Schedule:
    pair = random.permutation(np.arange(trials) % 3)
    return pwrl.Schedule(
        means=[[[0.8, 0.2, 0.7, 0.3, 0.6, 0.4]]] * trials,
        offered=np.arange(6) // 2 == pair[:, None],
        reward_model="bernoulli",
    )


def recovery(n_studies: int = 16) -> None:
    """Each study has 8 subjects, whose numbers lie between the table's cells."""
    random, truths, results = np.random.default_rng(0), [], {}
    for seed in range(n_studies):
        own = {name: random.uniform(*ends) for name, ends in RANGES.items()}
        pace = {
            "motor_threshold": own["motor_threshold"],
            "non_decision": 1000 * own["non_decision"],
        }
        results[seed] = pwrl.simulate(
            selection_task(random),
            pwrl.Learner(alpha=own["alpha"]),
            circuit=replace(CIRCUIT, **pace),
            policy=pwrl.Softmax(own["beta"]),
            subjects=8,
            seed=1000 + seed,
        )
        truths += [own] * 8
    names = [f"{name}{x}" for name in RANGES for x in ("", "_low", "_high")]
    found = pd.concat(
        pwrl.fit(x, "pwrl").squeeze("learner")[names].to_pandas() for x in results.values()
    )
    for name, truth in pd.DataFrame(truths).items():
        best, low, high = (found[f"{name}{x}"].to_numpy() for x in ("", "_low", "_high"))
        covers, error = (low <= truth) & (truth <= high), best - truth
        print(
            f"{name}: coverage {covers.mean():.0%}, median error {error.median():+.3f}, median "
            f"size of error {error.abs().median():.3f}, rank correlation "
            f"{scipy.stats.spearmanr(best, truth).statistic:.2f}"
        )


def tables(folder: Path) -> dict[str, tuple[pd.DataFrame, dict]]:
    symbols = pd.read_csv(folder / "selection" / "trials.csv").query("drug == 'none'")
    symbols = symbols.assign(shown=symbols["reward"].notna().astype(int))
    by_symbol = pwrl.Columns(certain=True, offered=["left", "right"], feedback="shown", rt="rt")
    patients = pd.read_csv(folder / "conflict_dbs" / "trials.csv")
    patients = patients.assign(shown=0, reward=0)  # they saw no outcomes
    by_pair = pwrl.Columns(
        subject=["subj_idx", "dbs"],
        action="response",
        report="stim",
        confidence=1,
        feedback="shown",
        rt="rt",
    )
    # The worse and the better symbol of the pairs LL, WL and WW
    known = {"q0": [[0.2, 0.3], [0.25, 0.75], [0.7, 0.8]], "reward_model": "bernoulli"}
    return {
        "selection": (symbols, {"columns": by_symbol}),
        "conflict_dbs": (patients, {"columns": by_pair, **known}),
    }


def costs(table: pd.DataFrame, options: dict) -> None:
    seconds = []
    for circuit, fresh in ((CIRCUIT, True), (CIRCUIT, False), ("diffusion", False)):
        start = time.perf_counter()
        pwrl.fit(table, "pwrl", circuit=circuit, fresh=fresh, **options)
        seconds.append(time.perf_counter() - start)
    peaks = [
        resource.getrusage(x).ru_maxrss / 1e3
        for x in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    ]
    print("Seconds with a new table, with a cached one, and for the diffusion:", np.round(seconds))
    print("Peak MB of this process and of its largest worker:", np.round(peaks))


def against_the_diffusion(table: pd.DataFrame, options: dict) -> None:
    fits = pwrl.fit(table, "pwrl", circuit=RIVALS, held_out=True, **options)
    leads = (fits.held_out - fits.held_out.sel(learner="pwrl@diffusion")).to_pandas()
    for name, lead in leads.iloc[:, 1:].items():
        margin = scipy.stats.t.ppf(0.975, len(lead) - 1) * lead.sem() * len(lead)
        print(
            f"{name}: {lead.sum():.0f} ± {margin:.0f}, better for {(lead > 0).sum()} of {len(lead)}"
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    if len(sys.argv) < 2:
        recovery()
    else:
        data = tables(Path(sys.argv[1]))
        for name, own in data.items():
            print(name)
            against_the_diffusion(*own)
        costs(*data["selection"])
