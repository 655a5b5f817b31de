"""Means, medians and shares over subjects, with their 95% intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy
import xarray as xr


def mean_with_margin(values: xr.DataArray, over: Any, name: str) -> xr.Dataset:
    """A mean, and the half-width of its 95% confidence interval."""
    n, mean = values.count(over), values.mean(over)
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(((values - mean) ** 2).sum(over) / (n * (n - 1)))
    return xr.Dataset({name: mean, f"{name}_margin": error * scipy.special.stdtrit(n - 1, 0.975)})


class Estimate(NamedTuple):
    """A value with its 95% interval, which has no width if the value is exact."""

    value: float
    low: float
    high: float

    def less(self, other: "Estimate") -> "Estimate":
        """The difference from an independent estimate, with the two intervals added in squares."""
        gap = self.value - other.value
        below = np.hypot(self.value - self.low, other.high - other.value)
        return Estimate(
            gap, gap - below, gap + np.hypot(self.high - self.value, other.value - other.low)
        )

    def __str__(self) -> str:
        value, low, high = map(in_three_digits, self)
        return value if self.low == self.high else f"{value} [{low}, {high}]"


def mean_of(values: Any) -> Estimate:
    """Of independent values. One alone has no interval, and is taken at its word."""
    found = mean_with_margin(xr.DataArray(np.ravel(values)), ..., "mean")
    mean, margin = float(found["mean"]), float(found["mean_margin"].fillna(0))
    return Estimate(mean, mean - margin, mean + margin)


def median_of(values: Any) -> Estimate:
    ordered = np.sort(np.ravel(values))
    rank = max(int(scipy.stats.binom.ppf(0.025, len(ordered), 0.5)) - 1, 0)
    return Estimate(np.median(ordered), ordered[rank], ordered[-1 - rank])


def share_of(share: Any, n: int) -> Estimate:
    """A share of n runs, with Wilson's interval."""
    low, high = scipy.stats.binomtest(round(float(share) * n), n).proportion_ci(method="wilson")
    return Estimate(float(share), low, high)


def rms(miss: xr.DataArray) -> float:
    return float(np.sqrt((miss**2).mean(skipna=False)))


def jackknife(statistic: Callable[[Any], Any], by_subject: Any) -> np.ndarray:
    """A value for each subject, with the mean and the spread of a statistic of their mean."""
    n = by_subject.sizes["subject"]
    others = [statistic(by_subject.drop_isel(subject=x).mean("subject")) for x in range(n)]
    return n * float(statistic(by_subject.mean("subject"))) - (n - 1) * np.array(others, float)


def least_sure(steps: xr.DataArray) -> xr.DataArray:
    """Each subject's value of the step whose interval reaches lowest.

    All steps are reliably above 0 if that one is. The jackknife would not do, as a minimum has a
    corner where two steps are alike.
    """
    found = mean_with_margin(steps, "subject", "mean")
    lowest = (found["mean"] - found["mean_margin"].fillna(0)).fillna(-np.inf)
    return steps.isel({lowest.dims[0]: int(lowest.data.argmin())})


def in_three_digits(value: float) -> str:
    """A row's value as it is shown: 1060, where the format "3g" gives 1.06e+03."""
    return f"{float(f'{value:.3g}'):g}"
