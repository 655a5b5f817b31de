"""Fit learners to each subject's choices, and compare them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._designs import Arrays
from pwrl._fields import Checked, flag, number, several
from pwrl._streams import MAX_SEED
from pwrl._system import progress_bar
from pwrl.errors import InputError
from pwrl.experiments.fitting import scores
from pwrl.experiments.fitting.baselines import fit_habit, habits
from pwrl.experiments.fitting.blocks import learn_all
from pwrl.experiments.fitting.likelihood import choice_log_probabilities
from pwrl.experiments.fitting.recovery import Simulator
from pwrl.experiments.fitting.search import maximise
from pwrl.experiments.fitting.variants import Learners, Variant, make_variants
from pwrl.experiments.running.config import to_table
from pwrl.experiments.running.results import stamp
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.files import Tables
from pwrl.experiments.tables.trials import Trials, read_trials
from pwrl.learners.parameters import Learner
from pwrl.learners.rewards import get_reward_model

DEFAULT_LEARNERS = ("winner-takes-all", "confidence-weighted", "pwrl")
REGRESSORS = ("posterior", "q", "prediction_error", "value", "choice_probability")
_FOLDS = 4

_log = logging.getLogger("pwrl")

Fits = dict[str, Arrays]  # by learner and parameter


@dataclass(frozen=True, kw_only=True)
class Method(Checked):
    """How the learners are fitted and checked."""

    separate_rates: bool = flag(False)
    free: Sequence[str] = several(())
    shrink: bool = flag(False)
    held_out: bool = flag(False)
    recover: bool = flag(False)
    seed: int = number(0, 0, MAX_SEED, whole=True)

    def _label(self, name: str) -> str:
        return name


def fit(
    table: Tables,
    learners: Learners = DEFAULT_LEARNERS,
    *,
    reward_model: str = "normal",
    q0: Any = None,
    v0: float | None = None,
    tied: bool = False,
    separate_rates: bool = False,
    free: Sequence[str] = (),
    shrink: bool = False,
    held_out: bool = False,
    recover: bool = False,
    columns: Columns = Columns(),
    seed: int = 0,
    progress: bool = True,
) -> xr.Dataset:
    """Fit alpha, the softmax beta and a rule's own parameters to each subject's choices.

    `learners` are rules' names, variants such as "pwrl+tied" or `Learner`s, in a list or by name.
    `free` adds "q0" or "stickiness" to every learner's parameters. `shrink` draws each subject's
    toward the group's. `held_out` scores each block by a fit to other blocks. `recover` simulates
    each fit and fits every learner to that. docs/tables.md describes the result.
    """
    method = Method(
        separate_rates=separate_rates,
        free=free,
        shrink=shrink,
        held_out=held_out,
        recover=recover,
        seed=seed,
    )
    template = Learner(reward_model=reward_model, q0=q0, v0=v0, tied=tied)
    trials = read_trials(table, columns, reward_model, to_fit=True)
    return fit_trials(trials, columns, template, learners, method, progress)


def fit_trials(
    trials: Trials,
    columns: Columns,
    template: Learner,
    learners: Learners,
    method: Method,
    progress: bool,
) -> xr.Dataset:
    free = [*method.free, *["alpha_unrewarded"] * method.separate_rates]
    variants = make_variants(learners, template, free, trials)
    folds = _folds(trials) if method.held_out else None
    if method.shrink and len(trials.subjects) < 3:
        raise InputError(
            "Shrinking toward a group needs at least 3 subjects. Name them with --subject."
        )
    model = next(iter(variants.values())).settings
    q0 = ", ".join(f"{x:g}" for x in np.unique(model.q0))
    _log.info(f"Fitting with {model.reward_model} rewards, q0 {q0} and v0 {model.v0:g}.")
    for (
        variant
    ) in variants.values():  # an overflow is reported with its line here, not in the search
        learn_all(trials, variant.settings, {})
    can_draw = get_reward_model(model.reward_model).quantile is not None
    if method.recover and not can_draw:
        raise InputError("Recovery draws rewards, so add the reward model with a quantile.")

    rounds = 1 + method.recover * len(variants) + (0 if folds is None else folds.max() + 1)
    with progress_bar(len(variants) * rounds, "fit", "fit", progress) as bar:

        def fit_all(data: Trials) -> Fits:
            fits = {}
            for name, variant in variants.items():
                fits[name] = maximise(data, variant, method.shrink)
                bar.update()
            return fits

        fits = fit_all(trials)
        runs = _run_all(trials, variants, fits)
        result = scores.tabulate(trials, variants, fits, runs).merge(scores.baselines(trials))
        parameters = {name for values in fits.values() for name in values}
        result.attrs["fitted"] = ", ".join(str(x) for x in result.data_vars if x in parameters)
        if folds is not None:
            result.update(_hold_out(trials, variants, folds, fit_all))
        if can_draw:
            simulator = Simulator(trials, model, method.seed)
            simulated = {x: simulator.subjects(variants[x].settings, fits[x]) for x in variants}
            result.update(simulator.learning_curves(simulated))
        if method.recover:
            result.update(_recover(simulated, variants, fit_all))

    for name in REGRESSORS:
        values = np.stack([trials.spread(run[name]) for run in runs.values()])
        result[name] = (
            ("learner", "row", "action" if name == "value" else "state")[: values.ndim],
            values,
        )
    result["n_trials"] = ("subject", np.bincount(trials.subject))
    result = scores.compare_models(result, variants)
    rows = trials.selected.cells.index.to_numpy()
    result = result.assign_coords(row=rows, state=trials.states, action=trials.actions)
    learners_used = {name: variant.learner for name, variant in variants.items()}
    options = {"learner": template, "columns": columns, "variants": learners_used}
    return stamp(result, "fit", to_table(options) | to_table(method), seed=method.seed)


def _run_all(trials: Trials, variants: dict[str, Variant], fits: Fits) -> dict[str, Arrays]:
    """What each fitted learner does on every trial."""
    runs = {name: learn_all(trials, x.settings, fits[name]) for name, x in variants.items()}
    for name, run in runs.items():
        run["log_probability"] = choice_log_probabilities(trials, run["value"], fits[name])
        run["choice_probability"] = np.exp(run["log_probability"])
    return runs


def _folds(trials: Trials) -> np.ndarray:
    """Each subject's blocks are dealt out to the folds in turn."""
    place = pd.Series(trials.block).groupby(trials.subject).rank(method="dense").to_numpy(int) - 1
    if not (has_two := np.bincount(trials.subject, place) > 0).all():
        raise InputError(
            f"Subject {trials.subjects[has_two.argmin()]!r} has one block, so none can be held "
            "out. Name the blocks with --block, or leave that subject out with --where."
        )
    return place % _FOLDS


def _hold_out(
    trials: Trials,
    variants: dict[str, Variant],
    folds: np.ndarray,
    fit_all: Callable[[Trials], Fits],
) -> xr.Dataset:
    favoured = habits(trials)
    totals = {
        "learner": np.zeros((len(variants), len(folds))),
        "baseline": np.zeros((len(favoured), len(folds))),
    }
    for fold in range(folds.max() + 1):
        is_out = folds == fold
        rest = trials.only(~is_out)
        for row, run in zip(
            totals["learner"], _run_all(trials, variants, fit_all(rest)).values(), strict=True
        ):
            row[is_out] = run["log_probability"][is_out]
        for row, habit in zip(totals["baseline"], favoured.values(), strict=True):
            row[is_out] = choice_log_probabilities(trials, habit, fit_habit(rest, habit[~is_out]))[
                is_out
            ]
    learner, baseline = (
        (("subject", axis), np.transpose([np.bincount(trials.subject, row) for row in rows]))
        for axis, rows in totals.items()
    )
    return xr.Dataset({"held_out": learner, "baseline_held_out": baseline})


def _recover(
    simulated: dict[str, Trials], variants: dict[str, Variant], fit_all: Callable[[Trials], Fits]
) -> xr.Dataset:
    refits = []
    for data in simulated.values():
        fits = fit_all(data)
        refits.append(
            scores.tabulate(data, variants, fits, _run_all(data, variants, fits)).drop_vars(
                "at_bound"
            )
        )
    recovered = xr.concat(refits, pd.Index(list(simulated), name="generator", dtype=object))
    best = scores.is_best(recovered["bic"])
    shares = (best / best.sum("learner")).mean("subject").transpose("generator", "learner")
    return recovered.rename({name: f"recovered_{name}" for name in recovered}).assign(
        model_recovery=shares
    )
