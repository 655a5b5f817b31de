"""Split a result's trials by condition, and average them."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr

from pwrl.errors import InputError, unknown
from pwrl.experiments.measures.statistics import mean_with_margin

_MOST_LEVELS = 12
# Ways to split trials that follow from a result's variables
_CONDITIONS: dict[str | None, Callable[[xr.Dataset], xr.DataArray]] = {
    "rewarded": lambda x: _is_rewarded(x),
    "confidence": lambda x: find_variable(x, "prior").max("state"),
    "stopping": lambda x: xr.where(
        find_variable(x, "stop"), xr.where(x["choice"] < 0, "stopped", "failed"), "go"
    ),
    "half": lambda x: xr.where(x["trial"] < x["trial"].median(), "early", "late"),
}


def _is_rewarded(result: xr.Dataset) -> xr.DataArray:
    """Whether the higher of two outcomes was shown, or else a reward above 0."""
    is_shown = (result.get("feedback", 1) == 1) & (result.get("choice", 0) >= 0)
    reward = find_variable(result, "reward").where(is_shown)
    outcomes = np.unique(reward.to_numpy()[reward.notnull()])
    if len(outcomes) > 2 and (outcomes[0] > 0 or outcomes[-1] <= 0):
        raise InputError(
            f"The rewards range from {outcomes[0]:.3g} to {outcomes[-1]:.3g}, so 0 does not divide "
            "them. Give by='reward', which bins them."
        )
    return reward > (outcomes[0] if len(outcomes) == 2 else 0)


def find_variable(result: xr.Dataset, name: str) -> xr.DataArray:
    if name not in result.variables:
        raise unknown("variable", name, map(str, result.variables))
    return result[name]


def axis_label(result: xr.Dataset, name: str) -> str:
    """A variable's name in words, with its unit if it is a time."""
    is_time = name in result.variables and "(ms)" in result[name].attrs.get("long_name", "")
    return name.replace("_", " ") + (" (ms)" if is_time else "")


def per_trial(result: xr.Dataset, name: str | None) -> xr.DataArray:
    if name in _CONDITIONS and name not in result.variables:
        values = _CONDITIONS[name](result)
    else:
        values = xr.DataArray("all") if name is None else find_variable(result, name)
    own = {"state": result.get("true_state", result.get("cell")), "action": result.get("choice")}
    for axis, index in own.items():
        if axis in values.dims and index is not None:
            values = values.where(values[axis] == index).sum(axis, min_count=1)
    if extra := set(values.dims) - {"subject", "trial"}:
        raise InputError(
            f"{name} has an axis {min(map(str, extra))}. Name one value for each trial."
        )
    return xr.broadcast(values, result["subject"], result["trial"])[0].transpose("subject", "trial")


def into_levels(values: np.ndarray) -> np.ndarray:
    """Values as they are if they are few, and otherwise the means of equally full bins."""
    series = pd.Series(values.ravel())
    if values.dtype.kind in "fi" and series.nunique() > _MOST_LEVELS:
        series = series.groupby(pd.qcut(series, 7, duplicates="drop"), observed=True).transform(
            "mean"
        )
    return series.to_numpy().reshape(values.shape)


def curves(
    result: xr.Dataset, y: xr.DataArray, x: np.ndarray, by: str | None, labels: tuple[str, str]
) -> xr.Dataset:
    """Each subject's mean at each level of x in each condition, averaged over subjects."""
    columns = {"subject": np.indices(x.shape)[0], "x": x, "y": y.to_numpy().astype(float)}
    columns["condition"] = (
        into_levels(per_trial(result, by).to_numpy()) if by else np.full(x.shape, "all")
    )
    rows = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    means = rows.dropna().groupby(["condition", "x", "subject"])["y"].mean().to_xarray()
    attributes = {"xlabel": labels[0], "ylabel": labels[1], "by": by or ""}
    over = "one subject" if len(x) == 1 else f"{len(x)} subjects"
    return mean_with_margin(means, "subject", "y").assign_attrs(attributes, over=over)
