"""Fits as a table by subject and learner, and what a reader must be told about it."""

import logging

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._designs import Arrays
from pwrl.experiments.fitting.baselines import fit_habit, habits
from pwrl.experiments.fitting.group import select_models
from pwrl.experiments.fitting.likelihood import choice_log_probabilities
from pwrl.experiments.fitting.variants import Variant
from pwrl.experiments.tables.trials import Trials

_TIE = 1e-3  # in BIC

_log = logging.getLogger("pwrl")


def tabulate(
    trials: Trials, variants: dict[str, Variant], fits: dict[str, Arrays], runs: dict[str, Arrays]
) -> xr.Dataset:
    # The update on a block's last trial bears on no choice.
    matters = pd.Series(trials.block).duplicated(keep="last").to_numpy()
    uses = {
        name: np.bincount(trials.subject, matters & kind) > 0
        for name, kind in (("alpha", trials.reward > 0), ("alpha_unrewarded", trials.reward <= 0))
    }
    columns = []
    for name, variant in variants.items():
        values = dict(fits[name])
        if "alpha_unrewarded" in values:
            values |= {rate: np.where(used, values[rate], np.nan) for rate, used in uses.items()}
        height = np.bincount(trials.subject, runs[name]["log_probability"])
        n_free = np.isfinite(list(values.values())).sum(0)
        edges = [
            abs(values[x][:, None] - bounds) <= 1e-5 * np.ptp(bounds)
            for x, bounds in variant.bounds.items()
        ]
        values |= {
            "log_likelihood": height,
            "bic": _bic(trials, height, n_free),
            "at_bound": np.any(edges, (0, 2)),
        }
        columns.append(xr.Dataset({x: ("subject", column) for x, column in values.items()}))
    names = dict.fromkeys(str(name) for column in columns for name in column.data_vars)
    last = ("beta", "log_likelihood", "bic", "at_bound")
    absent = np.full(len(trials.subjects), np.nan)
    return xr.Dataset(
        {
            name: (("subject", "learner"), np.stack([x.get(name, absent) for x in columns], -1))
            for name in (*(name for name in names if name not in last), *last)
        },
        {"subject": trials.subjects, "learner": list(variants)},
    )


def _bic(trials: Trials, log_likelihood: np.ndarray, n_free: np.ndarray | int) -> np.ndarray:
    return n_free * np.log(np.bincount(trials.subject)) - 2 * log_likelihood


def baselines(trials: Trials) -> xr.Dataset:
    heights = {
        name: np.bincount(trials.subject, choice_log_probabilities(trials, x, fit_habit(trials, x)))
        for name, x in habits(trials).items()
    }
    bics = [_bic(trials, height, int(name != "chance")) for name, height in heights.items()]
    axes = ("subject", "baseline")
    variables = {
        "baseline_log_likelihood": (axes, np.transpose(list(heights.values()))),
        "baseline_bic": (axes, np.transpose(bics)),
    }
    return xr.Dataset(variables, {"baseline": list(heights)})


def is_best(bic: xr.DataArray) -> xr.DataArray:
    """True for the learner with the lowest BIC, and for all that tie with it."""
    return bic <= bic.min("learner") + _TIE


def compare_models(result: xr.Dataset, variants: dict[str, Variant]) -> xr.Dataset:
    """Add the group's verdict, and say what could mislead."""
    best = is_best(result["bic"])
    is_tie = best.sum("learner") > 1
    measures, risk = select_models(-result["bic"].to_numpy() / 2)
    result = result.assign({name: ("learner", values) for name, values in measures.items()})
    result = result.assign(best_for=(best & ~is_tie).sum("subject")).assign_attrs(omnibus_risk=risk)

    n = result.sizes["subject"]
    if is_tie.any():
        _log.warning(
            f"For {int(is_tie.sum())} of {n} subject(s) the best learners tie, so none wins."
        )
    for name, variant in variants.items():
        own = result.sel(learner=name)
        if count := int(own["at_bound"].sum()):
            bounds = ", ".join(
                f"{x} {low:g} to {high:g}" for x, (low, high) in variant.bounds.items()
            )
            _log.warning(
                f"{name}: {count} of {n} subject(s) have a parameter at a bound ({bounds}); see "
                "at_bound."
            )
        for parameter in variant.bounds:
            if count := int(own[parameter].isnull().sum()):
                _log.warning(
                    f"{name}: {count} of {n} subject(s) have no trial that uses {parameter}, so it "
                    "is neither estimated nor charged for."
                )
    rival = result["baseline_bic"].sum("subject")
    if rival.min() <= result["bic"].sum("subject").min() + _TIE:
        _log.warning(
            f"No learner beats the baseline {rival.idxmin().item()!r}, which ignores reward (BIC "
            f"{rival.min().item():,.1f}). These fits are no evidence of learning from reward."
        )
    return result
