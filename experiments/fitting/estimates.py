"""One model fitted to every subject: the parameters, their intervals and the scores."""

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._protocol import Arrays
from pwrl.experiments.fitting.blocks import learn_all
from pwrl.experiments.fitting.differences import compare_groups
from pwrl.experiments.fitting.hierarchy import Hierarchy, fit_hierarchy
from pwrl.experiments.fitting.intervals import intervals
from pwrl.experiments.fitting.likelihood import Model, log_likelihood, log_probabilities
from pwrl.experiments.fitting.payoffs import in_table_unit
from pwrl.experiments.fitting.posterior import Samples, sample, wide_prior
from pwrl.experiments.fitting.ranges import as_points, as_values
from pwrl.experiments.fitting.search import Survey, best_values, search, search_from
from pwrl.experiments.tables.trials import Trials

SUMMARIES = ("low", "high", "median")  # of each parameter: its interval, and its posterior
_AS_FOUND = "as found: "
_AT_BOUND = 9.2  # the logit of a place within 1e-4 of either end of a range


def estimate(trials: Trials, model: Model, shrink: bool) -> xr.Dataset:
    """By subject, the parameters with their summaries, and the scores; and any groups' means."""
    if not model.ranges:
        column = _scores(trials, model, {})
        return _by_subject(column | {"log_evidence": column["log_likelihood"]}, {})
    survey, prior = search(trials, model), wide_prior(model.ranges)
    samples = _sample(trials, model, survey)
    survey = survey.plus(samples.points, samples.log_likelihood)
    values = best_values(trials, model, survey)
    column = {"log_evidence": samples.log_evidence(prior)}
    if model.settings is None:
        used = values | {x: np.where(y, values[x], np.nan) for x, y in _uses(trials, model).items()}
        return _by_subject(column | _scores(trials, model, values, used), values)

    covariance, groups = samples.approximation(prior).covariance, xr.Dataset()
    if shrink or trials.members is not None:
        hierarchy = _hierarchy(trials, model, samples)
        samples, prior = hierarchy.subjects, hierarchy.within
        if trials.members is not None:
            groups = compare_groups(hierarchy, model.ranges, trials)
    (median,) = samples.quantiles(prior, [0.5])
    if shrink:
        low, high = samples.quantiles(prior, [0.025, 0.975])
        values = as_values(model.ranges, median)
    else:
        objective, peak = partial(log_likelihood, trials, model), as_points(model.ranges, values)
        survey = survey.plus(peak[:, None], objective(np.arange(len(peak)), peak[:, None]))
        low, high = intervals(objective, survey, covariance)
    summaries = [as_values(model.ranges, x) for x in (low, high, median)]
    for kind, own in zip([*(f"_{x}" for x in SUMMARIES), ""], [*summaries, values], strict=True):
        column |= {x + kind: y for x, y in in_table_unit(own, trials.scale_of_subjects).items()}
    for rate, is_used in _uses(trials, model).items():
        for name in (rate, *(f"{rate}_{x}" for x in SUMMARIES)):
            column[name] = np.where(is_used, column[name], np.nan)
        if groups and not is_used.any():
            groups = groups.drop_sel(parameter=rate)
    used = {name: x + 0 * column[name] for name, x in values.items()}
    column = {name: column[name] for name in values} | column | _scores(trials, model, values, used)
    if "lapse_share" in values and trials.missed is not None:
        column |= _never_missing(trials, column)
    return _by_subject(column, supported(values, summaries[-1], column["at_bound"])).merge(groups)


def supported(values: Arrays, medians: Arrays, at_bound: np.ndarray) -> Arrays:
    """The best values, unless one lies at a bound: the data then say little, or favour a ridge."""
    return {name: np.where(at_bound, medians[name], x) for name, x in values.items()}


def _never_missing(trials: Trials, column: Arrays) -> Arrays:
    """The share of lapses of subjects who missed no trial, which needs no search."""
    n = np.bincount(trials.subject)
    is_such = np.isnan(column["lapse_share"]) & (trials.n_missed == 0)
    exact: dict[str, Any] = {"": 0, "_low": 0, "_high": -np.expm1(-(1.96**2) / 2 / n), "_median": 0}
    return {
        f"lapse_share{x}": np.where(is_such, y, column[f"lapse_share{x}"]) for x, y in exact.items()
    }


def _by_subject(column: Arrays, values: Arrays) -> xr.Dataset:
    column = column | {_AS_FOUND + name: x for name, x in values.items()}
    return xr.Dataset({name: ("subject", x) for name, x in column.items()})


def values_of(found: xr.Dataset) -> Arrays:
    """The parameters that an estimate supports, on the scale of each subject's rewards."""
    names = [name for name in map(str, found) if name.startswith(_AS_FOUND)]
    return {name.removeprefix(_AS_FOUND): found[name].to_numpy() for name in names}


def reported(found: xr.Dataset) -> Arrays:
    """What a result shows of an estimate for each subject."""
    own = {str(name): x.to_numpy() for name, x in found.items() if x.dims == ("subject",)}
    return {name: x for name, x in own.items() if not name.startswith(_AS_FOUND)}


def held_out(
    trials: Trials, model: Model, fitted: Arrays, folds: np.ndarray, shrink: bool
) -> xr.Dataset:
    """Each subject's log likelihood, with each fold scored under a fit to the others.

    The values that were `fitted` to all folds only start those searches.
    """
    logs, values = np.zeros(len(folds)), fitted
    for is_out in (folds == fold for fold in range(folds.max() + 1)):
        others = replace(trials, scored=~is_out)
        if model.ranges:
            survey = search_from(others, model, as_points(model.ranges, fitted)[:, None])
            values = best_values(others, model, survey)
        if shrink and model.settings:
            found = _hierarchy(others, model, _sample(others, model, survey))
            values = as_values(model.ranges, found.subjects.quantiles(found.within, [0.5])[0])
        logs[is_out] = run(trials, model, values)["log_probability"][is_out]
    return _by_subject({"held_out": trials.total(logs)}, {})


def run(trials: Trials, model: Model, values: Arrays) -> Arrays:
    """What a fitted model does on every trial."""
    if model.settings is None:
        assert model.fixed is not None
        done = {"worth": model.fixed[trials.row, None]}
    else:
        done = learn_all(trials, model.settings, values)
    response, choice = log_probabilities(trials, model, done["worth"], values)
    return done | {"log_probability": response, "choice_probability": np.exp(choice)}


def _sample(trials: Trials, model: Model, survey: Survey) -> Samples:
    objective, prior = partial(log_likelihood, trials, model), wide_prior(model.ranges)
    # The likeliest point can lie on a narrow peak at a bound, which holds none of the posterior.
    best = (survey.heights + prior.log_density(survey.points.clip(-5, 5))).argmax(-1)
    starts = survey.points[np.arange(len(best)), best].clip(-5, 5)
    # A subject's points follow from their own choices, and not from their place in the table.
    seeds = [zlib.crc32(trials.action[x].astype(np.uint8).tobytes()) for x in trials.by_subject]
    count = 128 * 2 ** int(np.ceil(np.log2(len(model.ranges))))
    return sample(objective, prior, starts, count, seeds)


def _hierarchy(trials: Trials, model: Model, samples: Samples) -> Hierarchy:
    group = np.zeros(len(trials.subjects), int)
    if trials.members is not None:
        group = pd.factorize(trials.members["group"])[0]
    objective = partial(log_likelihood, trials, model)
    return fit_hierarchy(objective, samples, wide_prior(model.ranges), group)


def _scores(trials: Trials, model: Model, values: Arrays, used: Arrays | None = None) -> Arrays:
    """`used` has the values with NaN for one that no trial uses, which is not charged for."""
    height = trials.total(run(trials, model, values)["log_probability"])
    n_free, at_bound = np.zeros(len(height)), np.zeros(len(height), bool)
    for name, value in (used or values).items():
        n_free += np.isfinite(value)
        if name != "lapse_share":  # to have no lapses is usual
            at_bound |= np.abs(model.ranges[name].point(value)) > _AT_BOUND
    bic = n_free * np.log(np.bincount(trials.subject)) - 2 * height
    return {"log_likelihood": height, "bic": bic, "at_bound": at_bound}


def _uses(trials: Trials, model: Model) -> Arrays:
    """For the parameters that some subjects may not need, whether each subject does.

    Of two learning rates, one is needed if a choice follows an update by it.
    """
    uses = {}
    if trials.rt is not None:
        has_times = np.bincount(trials.subject, ~np.isnan(trials.rt)) > 0
        uses = dict.fromkeys(model.choice.ranges(trials).keys() & model.ranges, has_times)
    if trials.missed is not None:
        uses["lapse_share"] = np.bincount(trials.subject, ~np.isnan(trials.missed)) > 0
    if model.settings and "alpha_unrewarded" in model.ranges:
        matters = pd.Series(trials.block).duplicated(keep="last").to_numpy() & trials.feedback
        seen = trials.reward[:, None] if trials.forgone is None else trials.forgone
        nothing = trials.scale[:, :1] if model.settings.reward_model == "bernoulli" else 0
        for name, is_such in {"alpha": seen > nothing, "alpha_unrewarded": seen <= nothing}.items():
            uses[name] = np.bincount(trials.subject, matters & is_such.any(-1)) > 0
    return uses
