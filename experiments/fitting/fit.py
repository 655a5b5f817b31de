"""Fit learners to each subject's choices, and compare them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._fields import check_number
from pwrl._streams import MAX_SEED
from pwrl._system import PathLike, progress_bar
from pwrl.errors import unknown
from pwrl.experiments.fitting.blocks import as_values, learn_all, settings_for
from pwrl.experiments.fitting.likelihood import ALPHA_BOUNDS, MAX_BETA, Optimum, maximise
from pwrl.experiments.fitting.recovery import simulate_subjects
from pwrl.experiments.running.config import to_table
from pwrl.experiments.running.results import stamp
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.trials import Trials, read_trials
from pwrl.learners.parameters import Learner

DEFAULT_LEARNERS = ("winner-takes-all", "confidence-weighted", "pwrl")
FITTABLE = (*DEFAULT_LEARNERS, "pwrl-variance", "pwrl-cusum")
PARAMETERS = ("alpha", "alpha_unrewarded", "beta")

_log = logging.getLogger("pwrl")


def fit(
    table: PathLike | pd.DataFrame,
    learners: Sequence[str] = DEFAULT_LEARNERS,
    *,
    reward_model: str = "normal",
    q0: Any = None,
    v0: float | None = None,
    tied: bool = False,
    separate_rates: bool = False,
    recover: bool = False,
    columns: Columns = Columns(),
    seed: int = 0,
    progress: bool = True,
) -> xr.Dataset:
    """Fit alpha and the softmax beta of each learner to each subject, by maximum likelihood.

    The result holds the parameters, `log_likelihood` and `bic` by subject and learner, and the
    regressors `posterior`, `q`, `prediction_error` and `value` for each selected row. `recover`
    also simulates each fit and fits every learner to that, along an axis `generator`.
    """
    template = Learner(reward_model=reward_model, q0=q0, v0=v0, tied=tied)
    trials = read_trials(table, columns, reward_model, to_fit=True)
    return fit_trials(trials, columns, template, learners, separate_rates, recover, seed, progress)


def fit_trials(
    trials: Trials,
    columns: Columns,
    template: Learner,
    learners: Sequence[str],
    separate_rates: bool,
    recover: bool,
    seed: int,
    progress: bool,
) -> xr.Dataset:
    rules = [learners] if isinstance(learners, str) else list(dict.fromkeys(learners))
    for rule in [rule for rule in rules or [""] if rule not in FITTABLE][:1]:
        raise unknown("learner to fit:", rule, FITTABLE)
    check_number("seed", seed, 0, MAX_SEED, whole=True)
    settings = {rule: settings_for(replace(template, rule=rule), trials) for rule in rules}
    model = settings[rules[0]]
    q0 = ", ".join(f"{x:g}" for x in np.unique(model.q0))
    _log.info(f"Fitting with {model.reward_model} rewards, q0 {q0} and v0 {model.v0:g}.")
    # Any overflow is reported with its line here, and not deep in the search.
    learn_all(trials, settings[rules[-1]], {})

    with progress_bar(len(rules) * (1 + recover * len(rules)), "fit", "fit", progress) as bar:

        def fit_all(data: Trials) -> dict[str, Optimum]:
            optima = {}
            for rule in rules:
                optima[rule] = maximise(data, settings[rule], 1 + separate_rates)
                bar.update()
            return optima

        optima = fit_all(trials)
        result = _tabulate(trials, optima)
        if recover:
            simulated = [simulate_subjects(trials, settings[x], optima[x], seed) for x in rules]
            refits = [_tabulate(data, fit_all(data)).drop_vars("at_bound") for data in simulated]
            recovered = xr.concat(refits, pd.Index(rules, name="generator", dtype=object))
            result.update(recovered.rename({name: f"recovered_{name}" for name in recovered}))
            wins = recovered["bic"].idxmin("learner") == result["learner"]
            result["model_recovery"] = wins.mean("subject").transpose("generator", "learner")

    runs = [learn_all(trials, settings[rule], as_values(optima[rule].rates)) for rule in rules]
    for name in ("posterior", "q", "prediction_error", "value"):
        axes = ("learner", "row", "action" if name == "value" else "state")
        result[name] = (axes, np.stack([trials.spread(run[name]) for run in runs]))
    result["n_trials"] = ("subject", np.bincount(trials.subject))
    _warn_of_bounds(result)
    rows = trials.selected.cells.index.to_numpy()
    result = result.assign_coords(row=rows, state=trials.states, action=trials.actions)
    parameters = {"learner": template, "columns": columns, "separate_rates": separate_rates}
    return stamp(result, "fit", to_table(parameters), seed=seed)


def _tabulate(trials: Trials, optima: dict[str, Optimum]) -> xr.Dataset:
    rates, beta, log_likelihood = (
        np.stack([getattr(optimum, name) for optimum in optima.values()], axis=1)
        for name in ("rates", "beta", "log_likelihood")
    )
    penalty = (rates.shape[-1] + 1) * np.log(np.bincount(trials.subject))[:, None]
    rate_at_bound = np.isclose(rates[..., None], ALPHA_BOUNDS, rtol=1e-4).any((-2, -1))
    variables = dict(zip(PARAMETERS, np.moveaxis(rates, -1, 0), strict=False)) | {
        "beta": beta,
        "log_likelihood": log_likelihood,
        "bic": penalty - 2 * log_likelihood,
        "at_bound": rate_at_bound | (beta == 0) | (beta == MAX_BETA),
    }
    return xr.Dataset(
        {name: (("subject", "learner"), values) for name, values in variables.items()},
        {"subject": trials.subjects, "learner": list(optima)},
    )


def _warn_of_bounds(result: xr.Dataset) -> None:
    for rule, count in result["at_bound"].sum("subject").to_series().items():
        if count:
            _log.warning(
                f"{rule}: {count} of {result.sizes['subject']} subject(s) have a parameter at a "
                f"bound (alpha {ALPHA_BOUNDS[0]} to 1, beta 0 to {MAX_BETA:g}); see at_bound."
            )
