"""Fit learners to each subject's responses, and compare them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._fields import check, check_number, flag, one_of, several
from pwrl._streams import MAX_SEED
from pwrl._system import PathLike, count_workers
from pwrl.circuit.interventions.base import Intervention
from pwrl.errors import InputError
from pwrl.experiments.fitting import estimates, scores
from pwrl.experiments.fitting.assumptions import describe
from pwrl.experiments.fitting.baselines import baselines
from pwrl.experiments.fitting.blocks import learn_all
from pwrl.experiments.fitting.choices import HABITS
from pwrl.experiments.fitting.deciders import (
    Circuits,
    further_numbers,
    make_deciders,
    of_simulations,
)
from pwrl.experiments.fitting.differences import check_groups, membership
from pwrl.experiments.fitting.likelihood import Model
from pwrl.experiments.fitting.payoffs import with_reward_ranges, with_scales
from pwrl.experiments.fitting.recovery import Simulator, source_of_rewards
from pwrl.experiments.fitting.simulated import Source, simulations_in, trials_of
from pwrl.experiments.fitting.variants import FREEABLE, Learners, Variant, make_variants
from pwrl.experiments.running.config import to_table
from pwrl.experiments.running.jobs import Jobs
from pwrl.experiments.running.results import stamp
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.parameters import Learner
from pwrl.learners.rewards import assumed_by

DEFAULT_LEARNERS = ("winner-takes-all", "confidence-weighted", "pwrl")
REGRESSORS = ("posterior", "q", "prediction_error", "value", "choice_probability")
SELECTIONS = ("evidence", "bic")
_FOLDS = 4
_LONG_FIT = 100_000  # trials, over all fits; about ten seconds

_log = logging.getLogger("pwrl")


def fit(
    table: Source,
    learners: Learners = DEFAULT_LEARNERS,
    *,
    reward_model: str | None = None,
    q0: Any = None,
    v0: float | None = None,
    tied: bool = False,
    separate_rates: bool = False,
    free: Sequence[str] | Mapping[str, Any] = (),
    circuit: Circuits = None,
    interventions: Sequence[Intervention] = (),
    shrink: bool = False,
    held_out: bool = False,
    recover: bool = False,
    select: str = "evidence",
    columns: Columns = Columns(),
    seed: int = 0,
    out: PathLike | None = None,
    client: Any = None,
    workers: int | None = None,
    progress: bool = True,
    fresh: bool = False,
) -> xr.Dataset:
    """Fit learners to each subject's choices, and to the reaction times if `columns` names them.

    Args:
        table: A file, a list of files or a DataFrame, with a row for each trial. It can also be a
            result of `simulate`, or a mapping from the names of groups to such results.
        learners: The models to compare, in a list or by name. Each is a rule's name, a variant
            such as "pwrl+tied", or a `Learner`.
        reward_model: What the learners assume of the rewards. None is "bernoulli" if those have
            two values, and otherwise "normal".
        q0: The initial values, in units of reward. None is midway between two outcomes, and
            otherwise the mean reward of a random choice.
        v0: The variance that the learners assume of the rewards. None fits it for each learner
            whose choices depend on it.
        tied: Whether the values of a symmetric task with two states and two actions are tied.
        separate_rates: Whether a second learning rate applies to the lower of two outcomes, or
            otherwise when the reward is not above 0.
        free: Further parameters to fit, from "q0", "v0", "stickiness" and "persistence". With
            a circuit, one more can be a number of that or of an intervention, such as "vigour" or
            "loss". A mapping gives it a range, as in `{"gp.tau": (10, 30)}`.
        circuit: A physiological circuit, whose race then gives each choice and its time in the
            place of the diffusion. A mapping of labels sets several side by side, as "pwrl@LABEL";
            each is "diffusion", a circuit, or a list of a circuit and its interventions. None is
            the diffusion, but for a simulation it is the circuit that made it.
        interventions: Changes to every circuit.
        shrink: Whether each subject's parameters and intervals are those of the hierarchical
            model, which draws them toward the group's.
        held_out: Whether each block, or with one block each trial, is also scored by a fit to
            others.
        recover: Whether each fit is simulated, and every learner fitted to that.
        select: What decides between learners: the "evidence", or the "bic".
        columns: What the table's columns mean.
        seed: Decides the simulated subjects. A fit does not depend on it.

    Returns:
        A dataset by subject and learner, with each parameter, its interval and the scores. Its
        attribute `assumed` says what was taken from the rewards.
    """
    flags = {"separate_rates": separate_rates, "shrink": shrink}
    flags |= {"held_out": held_out, "recover": recover}
    method = {name: check(flag, name, x) for name, x in flags.items()} | {
        "free": check(several, "free", list(free) if isinstance(free, Mapping) else free),
        "select": check(one_of, "select", select, SELECTIONS),
        "seed": check_number("seed", seed, 0, MAX_SEED, whole=True),
    }
    template = Learner(reward_model=reward_model, q0=q0, v0=v0, tied=tied)
    trials = with_scales(trials_of(table, columns, reward_model), pools_everyone=shrink)
    trials = with_reward_ranges(trials)
    of_learners = [x for x in method["free"] if x in FREEABLE] + [
        "alpha_unrewarded"
    ] * separate_rates
    variants = make_variants(learners, template, of_learners, trials)
    _check(trials, variants, shrink, recover)
    further = further_numbers(free if isinstance(free, Mapping) else dict.fromkeys(method["free"]))
    given: Any = circuit or of_simulations(simulations_in(table), trials)
    deciders = make_deciders(given, interventions, further, trials)
    how: dict[str, Any] = {
        "client": client,
        "workers": workers,
        "progress": progress,
        "fresh": fresh,
    }
    choices = {label: x.choice(trials, **how) for label, x in deciders.items()}
    pairs = {f"{x}@{y}" if y else x: (x, y) for x in variants for y in deciders}
    models = {name: variants[x].model(trials, choices[y]) for name, (x, y) in pairs.items()}
    circuits = {name: own for name, (_, y) in pairs.items() if (own := deciders[y].as_table())}
    folds = _folds(trials) if held_out else None
    _log.info(assumed := _assumptions(variants, trials))

    n_fits = len(models) * (1 + _FOLDS * held_out + len(models) * recover)
    cores = count_workers(workers)
    if n_fits == 1 or n_fits * len(trials.action) < _LONG_FIT:
        cores = 1  # another process takes seconds to start
    with Jobs("fit", out, client, cores, progress, fresh) as jobs:
        result, fits = _fit_all(trials, models, folds, shrink, jobs)
        values = {name: estimates.values_of(x) for name, x in fits.items()}
        source = source_of_rewards([x.settings for x in variants.values()])
        if assumed_by(source).quantile is not None:
            simulator = Simulator(trials, source, seed)
            simulated = {x: simulator.subjects(models[x], values[x]) for x in fits}
            result.update(simulator.learning_curves(simulated))
            result.update(simulator.time_distributions(simulated))
            first = next(iter(models))
            learned = partial(_learned_values, models[first], values[first])
            result.update(simulator.quantile_probabilities(simulated, learned))
            if recover:
                result.update(_recovery(simulated, models, shrink, select, jobs))
        result = scores.compare_models(_completed(result, trials, models, fits), models, select)
        used = {name: variants[x].learner for name, (x, _) in pairs.items()}
        options = {"learner": template, "columns": trials.columns, "variants": used} | method
        if circuits:
            options["circuits"] = circuits
            ends = trials.reward_range[[x[0] for x in trials.by_subject]]
            result["reward_range"] = (("subject", "end"), ends)
        stamp(result, "fit", to_table(options | {"scales": _scales(trials)}), seed=seed)
        result.attrs["assumed"] = assumed
        jobs.finish(result, "fit.nc")
    return result


def _learned_values(model: Model, values: dict[str, np.ndarray], trials: Trials) -> np.ndarray:
    return estimates.run(trials, model, values)["value"]


def _fit_all(
    trials: Trials, models: Mapping[str, Model], folds: np.ndarray | None, shrink: bool, jobs: Jobs
) -> tuple[xr.Dataset, dict[str, xr.Dataset]]:
    """The table of the learners and the baselines, and each learner's own estimate."""
    habits, n = baselines(trials, next(iter(models.values())).choice), len(models)
    everyone = [*models.values(), *habits.values()]
    found = jobs.map(partial(estimates.estimate, trials, x, shrink) for x in everyone)
    columns = list(map(estimates.reported, found))
    if folds is not None:
        calls = [
            partial(estimates.held_out, trials, model, estimates.values_of(own), folds, shrink)
            for model, own in zip(everyone, found, strict=True)
        ]
        columns = [x | estimates.reported(y) for x, y in zip(columns, jobs.map(calls), strict=True)]
    result = scores.tabulate(trials, columns[:n], learner=list(models))
    rivals = scores.tabulate(trials, columns[n:], baseline=list(habits))
    shown = [name for name in (*scores.SCORES, "held_out") if name in rivals]
    result.update({f"baseline_{name}": rivals[name] for name in shown})
    return result, dict(zip(models, found, strict=False))


def _completed(
    result: xr.Dataset, trials: Trials, models: Mapping[str, Model], fits: Mapping[str, xr.Dataset]
) -> xr.Dataset:
    """With the groups, what each learner does on each trial, and the labels."""
    names = list(dict.fromkeys(name for model in models.values() for name in model.ranges))
    of_choice = {name for model in models.values() for name in model.choice.names} - {*HABITS}
    names.sort(key=lambda name: (name in of_choice) + (name == "lapse_share"))
    if trials.members is not None:
        groups = [x.drop_dims("subject").reindex(parameter=names) for x in fits.values()]
        result.update(xr.concat(groups, "learner").transpose("parameter", "learner", ...))
        result.update(membership(trials.members))
    runs = [
        estimates.run(trials, model, estimates.values_of(fits[x])) for x, model in models.items()
    ]
    for name in REGRESSORS:
        values = np.stack([trials.spread(run[name]) for run in runs])
        axes = ("learner", "row", "action" if name == "value" else "state")
        result[name] = axes[: values.ndim], values
    result["n_trials"] = ("subject", np.bincount(trials.subject))
    result["n_missed"] = ("subject", trials.n_missed)
    if trials.rt is not None and trials.deadline is not None:
        result["deadline"] = ("row", trials.spread(trials.deadline))
        result["n_times"] = ("subject", np.bincount(trials.subject, trials.rt > 0).astype(int))
    rows = trials.selected.cells.index.to_numpy()
    result = result.assign_coords(row=rows, state=trials.states, action=trials.actions)
    return result.assign_attrs(fitted=", ".join(names))


def _check(trials: Trials, variants: Mapping[str, Variant], shrink: bool, recover: bool) -> None:
    if shrink and len(trials.subjects) < 3:
        raise InputError(
            "Shrinking toward a group needs at least 3 subjects. Name them with --subject."
        )
    if trials.members is not None:
        check_groups(trials.members)
    settings = [x.settings for x in variants.values()]
    for own in settings:
        learn_all(trials, own, {})  # this reports an overflow with its line
    if recover and assumed_by(source_of_rewards(settings)).quantile is None:
        raise InputError("Recovery draws rewards, so add the reward model with a quantile.")


def _assumptions(variants: Mapping[str, Variant], trials: Trials) -> str:
    """What was taken from the rewards, in words."""
    by_assumption: dict[str, list[str]] = {}
    for name, variant in variants.items():
        told = describe(variant.settings, trials, "v0" in variant.ranges)
        by_assumption.setdefault(told, []).append(name)
    lines = [f"Fitting {', '.join(names)} with {told}." for told, names in by_assumption.items()]
    beta = next(iter(variants.values())).ranges["beta"]
    unit = np.median(trials.unit)
    lines.append(
        f"For rewards that spread over {unit:.3g}, beta lies between 0 and {beta.high / unit:.3g}, "
        f"and its prior's median is {beta.usual / unit:.3g}."
    )
    return "\n".join(lines)


def _scales(trials: Trials) -> dict[str, list[Any]]:
    """Each subject's usual scale of rewards and, if they have several, each block's."""
    blocks: list[dict[str, list[float]]] = [{} for _ in trials.subjects]
    has_several = trials.total(1.0 * (trials.scale != trials.usual_scale).any(-1)) > 0
    for block, first in enumerate(trials.block_starts):
        if has_several[subject := trials.subject[first]]:
            blocks[subject][str(trials.block_labels[block])] = trials.scale[first].tolist()
    rows = zip(trials.subjects, trials.scale_of_subjects.tolist(), blocks, strict=True)
    return {name: [usual, own] for name, usual, own in rows}


def _folds(trials: Trials) -> np.ndarray:
    """Each subject's blocks are dealt out to the folds in turn, or the trials of a single block.

    The learner still meets the trials that are held out, and only their responses are not scored.
    """
    place = pd.Series(trials.block).groupby(trials.subject).rank(method="dense").to_numpy(int) - 1
    has_one = np.bincount(trials.subject, place) == 0
    position = pd.Series(trials.subject).groupby(trials.subject).cumcount().to_numpy()
    return np.where(has_one[trials.subject], position, place) % _FOLDS


def _recovery(
    simulated: Mapping[str, Trials],
    models: Mapping[str, Model],
    shrink: bool,
    select: str,
    jobs: Jobs,
) -> xr.Dataset:
    """Whether the fitted learners are found again in their own data."""
    refits = []
    for own in simulated.values():
        own = own if shrink else replace(own, members=None)
        found = jobs.map(partial(estimates.estimate, own, x, shrink) for x in models.values())
        refits.append(scores.tabulate(own, [*map(estimates.reported, found)], learner=list(models)))
    generators = pd.Index(list(simulated), name="generator", dtype=object)
    recovered = xr.concat(refits, generators).drop_vars("at_bound")
    best = scores.is_best(scores.evidence(recovered, select))
    shares = (best / best.sum("learner")).mean("subject").transpose("generator", "learner")
    return recovered.rename({name: f"recovered_{name}" for name in recovered}).assign(
        model_recovery=shares
    )
