"""The large draw of the calibration suite: `python benchmarks/fits.py [STUDIES]`."""

import logging
import sys
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from calibration import checks

DIFFERENCES = ("beta", "trials", "size", "paired", "alpha")


def subjects(n_studies: int) -> None:
    found = pd.concat(checks.subjects(seed) for seed in range(n_studies))
    searched, covers = found.dropna(subset="missed"), found.filter(like="covers")
    print(f"{len(found):,} subjects, of whom the oracle searched {len(searched):,}")
    print(f"maxima missed by over 0.01: {(searched.missed > 0.01).sum()}")
    print(searched[searched.missed > 0.01][["seed", "extra", "n_trials", "has_v0", "missed"]])
    print(f"beaten by a simpler model: {(found.beaten > 1e-4).sum()}")
    print(f"largest error of a reported likelihood: {found.misreported.max():.1g}")
    print("\nAgainst a grid")
    print(found[["end_error", "evidence_error"]].abs().describe(percentiles=[0.5, 0.99]).round(3))
    print("\nCoverage")
    print(covers.agg(["mean", "count"]).T.round(3))
    for name in ("n_trials", "extra"):
        pooled = covers.set_axis(found[name]).stack().dropna().groupby(level=0)
        print(pooled.agg(["mean", "count"]).round(3))


def learners(n_studies: int) -> None:
    found = pd.DataFrame(checks.learners(seed) for seed in range(n_studies))
    outcomes = ["wins", "surely_right", "surely_wrong"]
    print("\nThe true learner")
    for keys in ("rule", "is_normal", "n_trials"):
        print(found.assign(studies=1).groupby(keys)[["studies", *outcomes]].sum())
    print(found.filter(like="unit").max())


def groups(n_studies: int) -> None:
    found = pd.DataFrame(checks.groups(seed, x) for x in DIFFERENCES for seed in range(n_studies))
    print("\nStudies that find a difference in alpha, by what the groups truly differ in")
    print(found.groupby("difference").found.agg(["sum", "count"]))


def awkward(n_studies: int) -> None:
    seeds, kinds = range(n_studies // 4), ("lapses", "deadlines", "payoffs", "stimulus")
    found = pd.concat(checks.awkward_subjects(seed, x) for x in kinds for seed in seeds)
    by_kind = found.groupby(["kind", "is_stated"])
    print("\nAwkward studies: coverage, and the median of the estimate over the truth")
    print(by_kind.mean().filter(like="covers").round(2).to_string())
    print(by_kind.median().filter(like="ratio").round(2).to_string())
    kinds = ("lapses", "deadline", "payoffs")
    found = pd.DataFrame(checks.awkward_groups(x, y) for y in kinds for x in range(n_studies // 2))
    print(found.groupby(["kind", found.seed % 2]).found.agg(["sum", "count"]))
    found = pd.DataFrame(map(checks.learners_from_a_stimulus, range(3 * (n_studies // 10))))
    print(found.groupby("rule").mean().drop(columns="seed").round(2))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in (subjects, learners, groups, awkward):
        part(int(sys.argv[1]) if sys.argv[1:] else 80)
        sys.stdout.flush()
