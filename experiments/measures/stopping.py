"""The inhibition function, and the stop-signal reaction time (SSRT).

The estimate follows the consensus of Verbruggen et al. (2019).
"""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from pwrl._fields import check_instance
from pwrl.errors import InputError
from pwrl.experiments.measures.conditions import curves, into_levels
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.files import Tables
from pwrl.experiments.tables.stops import read_stops

_ENOUGH = 50  # stop trials of a subject
_LADDERS = 2  # staircases that may run side by side
_SHARES = (0.25, 0.75)  # of failed stops, between which an SSRT is estimated

_log = logging.getLogger("pwrl")


def stopping(
    result: xr.Dataset | Tables,
    rt: str | None = None,
    stop_delay: str | None = None,
    stop: str | None = None,
    subject: Any = None,
    columns: Columns = Columns(),
) -> xr.Dataset:
    """The other options name a table's columns, as the fields of `columns` do."""
    if not isinstance(result, xr.Dataset):
        check_instance("columns", columns, Columns, "a pwrl.Columns")
        named = {"rt": rt, "stop_delay": stop_delay, "stop": stop, "subject": subject}
        columns = replace(columns, **{role: x for role, x in named.items() if x is not None})
        result = read_stops(result, columns)
    if "stop" not in result or not (result["stop"] == 1).any():
        raise InputError("This result has no stop trials. Simulate a StopSignal that has some.")
    is_stop, is_go, time = result["stop"] == 1, result["stop"] == 0, result["reaction_time"]
    responds, delay = time.notnull().where(is_stop), result["stop_delay"]
    subjects = xr.Dataset(
        {
            "go_time": time.where(is_go).mean("trial"),
            "omitted_share": time.isnull().where(is_go).mean("trial"),
            "failed_time": time.where(is_stop).mean("trial"),
            "failed_share": responds.mean("trial"),
            "mean_delay": delay.mean("trial"),
            "n_stops": is_stop.sum("trial"),
        }
    )
    subjects.update(
        _ssrt(subjects, time.fillna(time.where(is_go).max("trial")).where(is_go), responds, delay)
    )
    if _is_tracked(delay):
        delay = delay - subjects["mean_delay"] + subjects["mean_delay"].mean()
    labels = ("stop-signal delay (ms)", "share of stop trials with a response")
    inhibition = curves(result, responds, into_levels(delay.to_numpy()), None, labels)
    return inhibition.assign(subjects)


def _is_tracked(delay: xr.DataArray) -> bool:
    """Whether subjects had delays of their own, as under a staircase.

    Poor stoppers then have the short delays, which would bend a function of the delay itself. So
    each subject's are moved to the group's mean.
    """
    own = [x[~np.isnan(x)] for x in delay.to_numpy() if (~np.isnan(x)).sum() > 1]
    return len(own) > 1 and float(delay.std()) > 0 and scipy.stats.kruskal(*own).pvalue < 0.001


def _ssrt(subjects: xr.Dataset, *by_trial: xr.DataArray) -> dict[str, Any]:
    """From the go times, in which an omission counts as the slowest, and the stop trials."""
    share, (fewest, most) = subjects["failed_share"], _SHARES
    reasons = {
        "no stop trial": subjects["n_stops"] == 0,
        "no go response": subjects["go_time"].isnull(),
        f"under {fewest:.0%} of stops fail": share < fewest,
        f"over {most:.0%} of stops fail": share > most,
        "failed stops are slower than go responses": subjects["failed_time"] > subjects["go_time"],
    }
    reason = np.select(list(reasons.values()), list(reasons), "")
    rows = zip(reason, *(x.to_numpy() for x in by_trial), strict=True)
    times = np.array([np.nan if lacking else _integrated(*own) for lacking, *own in rows])
    reason = np.where(np.isnan(times) & (reason == ""), "no delay at which only some fail", reason)
    if n_lacking := np.count_nonzero(reason):
        _log.warning(f"{n_lacking} of {len(times)} subject(s) have no SSRT. See `reason`.")
    if n_short := int((subjects["n_stops"] < _ENOUGH).sum()):
        _log.info(f"{n_short} subject(s) have under {_ENOUGH} stop trials, which an SSRT needs.")
    return {"stopping_time": ("subject", times), "reason": ("subject", reason)}


def _integrated(go_times: np.ndarray, responds: np.ndarray, delays: np.ndarray) -> float:
    """The nth go time less the mean delay, as STOP-IT computes it.

    That needs delays near one another, as a staircase gives them. A few fixed ones that lie further
    apart than the go times do each give an estimate of their own, and those are averaged.
    """
    stops = pd.DataFrame({"responds": responds, "delay": delays}).dropna()
    means, delay = stops.mean().to_frame().T, stops["delay"]
    is_fixed = 1 < delay.nunique() <= len(delay) / 5 and not _is_a_staircase(stops)
    if is_fixed and delay.std() > np.nanstd(go_times):
        means = stops.groupby("delay", as_index=False).mean().query("0.1 < responds < 0.9")
    nth = np.nanquantile(go_times, means["responds"], method="weibull") if len(means) else []
    return (nth - means["delay"]).mean()


def _is_a_staircase(stops: pd.DataFrame) -> bool:
    """In any order of rows: each stop leads up to a delay, from which a failure leads back."""
    counts = stops.groupby("delay")["responds"].agg(["sum", "size"])
    n_failed, n_stopped = counts["sum"].to_numpy(), (counts["size"] - counts["sum"]).to_numpy()
    return np.abs(n_stopped[:-1] - n_failed[1:]).mean() <= _LADDERS
