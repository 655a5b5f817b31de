"""The inhibition function, and the time that stopping takes."""

import numpy as np
import scipy
import xarray as xr

from pwrl.errors import InputError
from pwrl.experiments.measures.conditions import curves, into_levels
from pwrl.experiments.tables.files import Tables
from pwrl.experiments.tables.stops import read_stops


def stopping(
    result: xr.Dataset | Tables,
    rt: str | None = None,
    stop_delay: str | None = None,
    stop: str | None = None,
    subject: str | None = None,
) -> xr.Dataset:
    """The options name a table's columns."""
    if not isinstance(result, xr.Dataset):
        result = read_stops(result, rt=rt, stop_delay=stop_delay, stop=stop, subject=subject)
    if "stop" not in result or not (result["stop"] == 1).any():
        raise InputError("This result has no stop trials. Simulate a StopSignal that has some.")
    is_stop, is_go, time = result["stop"] == 1, result["stop"] == 0, result["reaction_time"]
    responds, delay = time.notnull().where(is_stop), result["stop_delay"]
    subjects = xr.Dataset(
        {
            "go_time": time.where(is_go).mean("trial"),
            "failed_time": time.where(is_stop).mean("trial"),
            "failed_share": responds.mean("trial"),
            "mean_delay": delay.mean("trial"),
        }
    )
    # By the integration method, a go trial without a response counts as the slowest.
    go_times = time.fillna(time.where(is_go).max("trial")).where(is_go)
    arrays = (x.to_numpy() for x in (go_times, delay, subjects["failed_share"]))
    subjects["stopping_time"] = ("subject", list(map(_stopping_time, *arrays)))
    label = "stop-signal delay (ms)"
    if _is_tracked(delay):
        delay, label = delay - subjects["mean_delay"], "delay less the subject's mean (ms)"
    labels = (label, "share of stop trials with a response")
    inhibition = curves(result, responds, into_levels(delay.to_numpy()), None, labels)
    return inhibition.assign(subjects)


def _is_tracked(delay: xr.DataArray) -> bool:
    """Whether subjects had delays of their own, as under a staircase.

    Poor stoppers then have the short delays, which would bend a function of the delay itself.
    """
    own = [x[~np.isnan(x)] for x in delay.to_numpy() if (~np.isnan(x)).sum() > 1]
    return len(own) > 1 and float(delay.std()) > 0 and scipy.stats.kruskal(*own).pvalue < 0.001


def _stopping_time(go_times: np.ndarray, delays: np.ndarray, failed_share: float) -> float:
    """The time after the signal within which that share of go responses would have come.

    It is NaN for a subject who always or never stopped, as the race then sets only a bound.
    """
    lags = np.subtract.outer(go_times[~np.isnan(go_times)], delays[~np.isnan(delays)])
    return np.quantile(lags, failed_share) if lags.size and 0 < failed_share < 1 else np.nan
