"""The groups' means and spreads under the hierarchical model, and the differences between them."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from scipy.special import ndtr, ndtri

from pwrl.errors import InputError
from pwrl.experiments.fitting.hierarchy import Hierarchy
from pwrl.experiments.fitting.payoffs import in_table_unit
from pwrl.experiments.fitting.ranges import Ranges
from pwrl.experiments.tables.trials import Trials

_MOST_GROUPS = 12
_SCORES = np.linspace(-3.5, 3.5, 141)  # normal scores, at which the posteriors are tabulated
# The difference that is found in 80% of studies, over the width of its 95% interval
_DETECTABLE = (ndtri(0.975) + ndtri(0.8)) / (2 * ndtri(0.975))


def check_groups(members: pd.DataFrame) -> None:
    sizes = members["group"].value_counts()
    if not 2 <= len(sizes) <= _MOST_GROUPS:
        raise InputError(
            f"--group names {len(sizes):,} group(s). Give a column with 2 to {_MOST_GROUPS}."
        )
    if sizes.min() < 2:
        raise InputError(
            f"The group {sizes.idxmin()!r} has one subject, and a difference needs two or more in "
            "each. Name the people with --subject, or leave that group out with --where."
        )


def compare_groups(hierarchy: Hierarchy, ranges: Ranges, trials: Trials) -> xr.Dataset:
    """For one learner, in the table's units."""
    members: Any = trials.members
    group, groups = pd.factorize(members["group"])
    scales = trials.scale_of_subjects[np.unique(group, return_index=True)[1]]

    def value(name: str, logits: np.ndarray) -> np.ndarray:
        return in_table_unit({name: ranges[name].value(logits)}, scales)[name]

    pairs = list(combinations(range(len(groups)), 2))
    quantiles = hierarchy.groups.quantiles(hierarchy.across, ndtr(_SCORES))
    logits, log_spreads = np.split(quantiles, 2, -1)
    middle, means, spreads, differences = len(_SCORES) // 2, [], [], []
    for axis, name in enumerate(ranges):
        values, centre = value(name, logits[..., axis]), logits[middle, :, axis]
        spread = np.exp(log_spreads[middle, :, axis])
        means.append(values[middle])
        spreads.append((value(name, centre + spread) - value(name, centre - spread)) / 2)
        influence = pd.Series(hierarchy.influence[:, axis], [group, members["person"]])
        differences.append(
            [
                _difference(values[:, a], values[:, b], _correlation(influence[a], influence[b]))
                for a, b in pairs
            ]
        )
    estimate, low, high = np.moveaxis(np.array(differences), -1, 0)
    by_pair, by_group = ("parameter", "pair"), ("parameter", "cohort")
    return xr.Dataset(
        {
            "group_mean": (by_group, means),
            "group_spread": (by_group, spreads),
            "difference": (by_pair, estimate),
            "difference_low": (by_pair, low),
            "difference_high": (by_pair, high),
            "detectable": (by_pair, _DETECTABLE * (high - low)),
        },
        {
            "parameter": list(ranges),
            "cohort": np.array(groups, str),
            "pair": [f"{groups[b]} less {groups[a]}" for a, b in pairs],
        },
    )


def membership(members: pd.DataFrame) -> xr.Dataset:
    people = members.groupby("group", sort=False)["person"].agg(set)
    return xr.Dataset(
        {"n_paired": ("pair", [len(a & b) for a, b in combinations(people, 2)])},
        {name: ("subject", np.array(x, str)) for name, x in members.items()},
    )


def _correlation(first: pd.Series, second: pd.Series) -> float:
    """Of two groups' estimated means, from how the people who are in both move them."""
    if len(first.index.intersection(second.index)) < 3:
        return 0.0
    first, second = first - first.mean(), second - second.mean()
    size = np.sqrt((first**2).sum() * (second**2).sum())
    return float(np.clip((first * second).sum() / size, -1, 1)) if size else 0.0


def _difference(first: np.ndarray, second: np.ndarray, correlation: float) -> list[float]:
    """The second less the first, and its 95% interval, from each one's values at the scores."""
    one, other = ndtri(scipy.stats.qmc.Sobol(2, seed=0).random(4096)).T
    other = correlation * one + np.sqrt(1 - correlation**2) * other
    draws = np.interp(other, _SCORES, second) - np.interp(one, _SCORES, first)
    middle = len(_SCORES) // 2
    return [second[middle] - first[middle], *np.quantile(draws, [0.025, 0.975])]
