"""What every study is given, and what it says about a claim."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import stats

from pwrl.experiments.running.conditions import mean_with_margin

_Size = TypeVar("_Size")
QUIET: dict[str, Any] = {"workers": 1, "progress": False}  # a study's points run side by side


@dataclass(frozen=True)
class Bench:
    executor: Executor
    quick: bool
    seed: int
    random_dots: Path | None = None

    def size(self, full: _Size, quick: _Size) -> _Size:
        return quick if self.quick else full

    def grid(self, point: Callable[..., xr.Dataset], **axes: Sequence[Any]) -> xr.Dataset:
        """Call `point` with each combination of the axes' values, and stack the results."""
        futures = [self.executor.submit(point, *values) for values in product(*axes.values())]
        results = [future.result() for future in futures]
        for name, values in reversed(axes.items()):
            axis, n = xr.DataArray(list(values), dims=name, name=name), len(values)
            groups = (results[first : first + n] for first in range(0, len(results), n))
            results = [xr.concat(group, axis, data_vars="all", join="outer") for group in groups]
        return results[0]


@dataclass(frozen=True)
class Claim:
    claim: str
    published: str
    measured: str
    holds: bool


def mean_and_margin(values: ArrayLike) -> tuple[float, float]:
    """The mean of independent values, and the half-width of its 95% confidence interval."""
    mean, margin = mean_with_margin(xr.DataArray(np.ravel(values)), ..., "mean").values()
    return float(mean), float(margin)


def show_mean(values: ArrayLike, digits: int = 2) -> str:
    mean, margin = mean_and_margin(values)
    return f"{mean:.{digits}f} ± {margin:.{digits}f}"


def wilson(share: Any, n: int) -> tuple[Any, Any]:
    """The 95% Wilson interval of a share of n runs."""

    def interval(share: float) -> tuple[float, float]:
        return tuple(stats.binomtest(round(share * n), n).proportion_ci(method="wilson"))

    return xr.apply_ufunc(interval, share, vectorize=True, output_core_dims=[[], []])


def show_share(share: Any, n: int) -> str:
    low, high = wilson(float(share), n)
    return f"{float(share):.1%} [{max(low, 0):.1%}, {high:.1%}]"


def with_interval(result: xr.Dataset, name: str, n: int) -> xr.Dataset:
    low, high = wilson(result[name], n)
    return result.assign({f"{name}_low": low, f"{name}_high": high}).assign_attrs(runs=n)
