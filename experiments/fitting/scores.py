"""Fits as a table by subject and model, and what a reader must be told about it."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from pwrl._protocol import Arrays
from pwrl.experiments.fitting.group import select_models
from pwrl.experiments.fitting.likelihood import Model
from pwrl.experiments.tables.trials import Trials

_TIE = 5e-4  # in log evidence
SCORES = ("log_likelihood", "bic", "log_evidence")

_log = logging.getLogger("pwrl")


def tabulate(trials: Trials, columns: Sequence[Arrays], **labels: list[str]) -> xr.Dataset:
    """The models' columns, along one more axis. A model lacks a parameter as NaN."""
    (axis,) = labels
    names = dict.fromkeys(name for column in columns for name in column)
    absent = np.full(len(trials.subjects), np.nan)
    return xr.Dataset(
        {x: (("subject", axis), np.stack([y.get(x, absent) for y in columns], -1)) for x in names},
        {"subject": trials.subjects, **labels},
    )


def evidence(result: xr.Dataset, select: str, prefix: str = "") -> xr.DataArray:
    """The log evidence by which models are selected: the integral, or the BIC's estimate of it."""
    return result[f"{prefix}bic"] / -2 if select == "bic" else result[f"{prefix}log_evidence"]


def is_best(log_evidence: xr.DataArray) -> xr.DataArray:
    """True for the learner with the most evidence, and for all that tie with it."""
    return log_evidence >= log_evidence.max("learner") - _TIE


def compare_models(result: xr.Dataset, models: Mapping[str, Model], select: str) -> xr.Dataset:
    """Add the group's verdict, and say what could mislead."""
    own, rival = (evidence(result, select, prefix) for prefix in ("", "baseline_"))
    best = is_best(own)
    is_tie = best.sum("learner") > 1
    measures, risk = select_models(own.to_numpy())
    result = result.assign({name: ("learner", values) for name, values in measures.items()})
    result = result.assign(best_for=(best & ~is_tie).sum("subject"))

    n = result.sizes["subject"]
    if is_tie.any():
        _log.warning(
            f"For {int(is_tie.sum())} of {n} subject(s) the best learners tie, so none wins."
        )
    for name, model in models.items():
        fits = result.sel(learner=name)
        if count := int(fits["at_bound"].sum()):
            _log.info(
                f"{name}: {count} of {n} subject(s) have a parameter at a bound; see at_bound."
            )
        for parameter in model.ranges:
            if parameter != "lapse_share" and (count := int(fits[parameter].isnull().sum())):
                _log.warning(
                    f"{name}: {count} of {n} subject(s) have no trial that uses {parameter}, so it "
                    "is neither estimated nor charged for."
                )
    totals = rival.sum("subject")
    if totals.max() >= own.sum("subject").max() - _TIE:
        _log.warning(
            f"No learner beats the baseline {totals.idxmax().item()!r}, which ignores reward. "
            "These fits are no evidence of learning from reward."
        )
    return result.assign_attrs(omnibus_risk=risk, selected_by=select)
