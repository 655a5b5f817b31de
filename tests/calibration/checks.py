"""Fit a drawn study with the defaults, and measure the fit against the oracle and the truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp
from scipy.stats import norm

import pwrl
from calibration.oracle import NAMES, RULES, Surface
from calibration.studies import (
    draw_awkward,
    draw_awkward_groups,
    draw_design,
    draw_groups,
    draw_people,
    simulate,
)

CRITICAL = 1.96**2 / 2


def fit(table, learners, **columns):
    columns = pwrl.Columns(rt="rt" if "rt" in table else None, **columns)
    return pwrl.fit(table, learners, columns=columns, workers=1, progress=False)


def subjects(seed, n=12, n_points=1000, design=None, odd=0.45):
    """A row for each subject of one study."""
    rng = np.random.default_rng([0, seed])
    design = design or draw_design(rng)
    table, truth = simulate(rng, design, draw_people(rng, design, n, odd))
    learners = {"own": design.learner, "plain": design.rule}
    learners = learners if design.learner != design.rule else {"own": design.rule}
    # The oracle scores every time, as a fit does that is told of no limit.
    fits = fit(table, learners, deadline=np.inf if design.extra == "times" else None)
    free, rows = [name for name in NAMES if name in fits], []
    for subject in range(n):
        own = fits.isel(subject=subject).sel(learner="own")
        row = {"seed": seed, "extra": design.extra, "n_trials": design.n_trials}
        row["has_v0"] = "v0" in free
        row["beaten"] = (fits.log_likelihood[subject].max() - own.log_likelihood).item()
        if design.extra != "deadline":
            surface = Surface(table, subject, design.rule, free)
            values = {name: np.nan_to_num(own[name].item(), nan=0.5) for name in free}
            row["misreported"] = abs(surface.at(values) - own.log_likelihood.item())
            row["missed"] = surface.maximum(n_points) - own.log_likelihood.item()
            if len(free) == 2:
                row |= _against_a_grid(surface, own)
        for name in free if truth.bias[subject] == 0 else ():
            low, high = own[f"{name}_low"].item(), own[f"{name}_high"].item()
            if not np.isnan(low):
                row[f"covers_{name}"] = float(low <= truth[name][subject] <= high)
        rows.append(row)
    return pd.DataFrame(rows)


def _against_a_grid(surface, own):
    """The evidence's error, and how far within its own ends the likelihood beats the critical."""
    alphas, betas = np.linspace(-10, 14, 241), np.linspace(-10, 10, 161)
    heights = surface.grid(alphas, betas)
    prior = np.outer(norm.pdf(alphas, 0, 1.5), norm.pdf(betas, -np.log(9), 1.5)) * 0.1 * 0.125
    loss, errors = own.log_likelihood.item() - heights, []
    axes = {"alpha": (0.001 + 0.999 * expit(alphas), loss.min(1))}
    axes["beta"] = (surface.high[4] * expit(betas), loss.min(0))
    for name, (values, profile) in axes.items():
        low, high = own[f"{name}_low"].item(), own[f"{name}_high"].item()
        left_out = profile[(values < low) | (values > high)]
        errors.append(CRITICAL - left_out.min(initial=CRITICAL))
        # An end that reaches too far has no likely value of the grid beside it.
        for place in np.searchsorted(values, [low, high]):
            errors.append(profile[max(place - 2, 0) : place + 2].min() - CRITICAL)
    error = own.log_evidence.item() - logsumexp(heights, b=prior)
    return {"end_error": max(errors), "evidence_error": error}


def learners(seed, n=20, design=None):
    """Which of three learners wins on one's own data, and whether another unit changes anything."""
    rng = np.random.default_rng([1, seed])
    design = design or draw_design(rng, n_states=2, extra="")
    table, _ = simulate(rng, design, draw_people(rng, design, n))
    fits = fit(table, RULES)
    factor = 10 ** rng.uniform(-2, 2)
    other = fit(
        table.assign(reward=factor * (table.reward + design.unit * rng.normal(0, 5))), RULES
    )
    winner = fits.frequency.idxmax().item()
    is_sure = fits.protected_exceedance.max().item() > 0.95
    return {
        "seed": seed,
        "rule": design.rule,
        "is_normal": design.sd > 0,
        "n_trials": design.n_trials,
        "wins": winner == design.rule,
        "surely_right": is_sure and winner == design.rule,
        "surely_wrong": is_sure and winner != design.rule,
        "unit_changes_winner": other.frequency.idxmax().item() != winner,
        "unit_changes_evidence": abs(other.log_evidence - fits.log_evidence).max().item(),
        "unit_changes_alpha": abs(other.alpha_median - fits.alpha_median).max().item(),
    }


def groups(seed, difference):
    """Whether two groups seem to differ in alpha."""
    table = draw_groups(np.random.default_rng([2, seed, *difference.encode()]), difference)
    alpha = fit(table, "pwrl", group="group").sel(parameter="alpha").squeeze()
    low, high = alpha.difference_low.item(), alpha.difference_high.item()
    return {
        "seed": seed,
        "difference": difference,
        "low": low,
        "high": high,
        "found": low * high > 0,
    }


def awkward_subjects(seed, kind, n=12):
    """Whether each subject's intervals cover. Every other study states its deadlines."""
    rng = np.random.default_rng([3, seed, *kind.encode()])
    design = draw_awkward(rng, kind)
    table, truth = simulate(rng, design, draw_people(rng, design, n))
    columns = (
        {"stimulus": "stimulus", "noise": design.noise, "stimulus_range": 1} if design.noise else {}
    )
    is_stated = design.extra == "times" and seed % 2 == 1
    fits = fit(table, design.rule, **columns, deadline="limit" if is_stated else None).squeeze()
    truth = truth.assign(lapse_share=design.lapses)
    names = [x for x in ("alpha", "beta", "bound", "non_decision", "lapse_share") if x in fits]
    rows = {"seed": seed, "kind": kind, "is_stated": is_stated}
    for name in names:
        low, high = (fits[f"{name}_{x}"].values for x in ("low", "high"))
        rows[f"covers_{name}"] = np.where(
            np.isnan(low), np.nan, (low <= truth[name]) & (truth[name] <= high)
        )
        rows[f"ratio_{name}"] = fits[name].values / truth[name].where(truth[name] > 0)
    return pd.DataFrame(rows)


def awkward_groups(seed, kind):
    """Whether two like groups seem to differ: in alpha if paid otherwise, or else in the bound."""
    table = draw_awkward_groups(np.random.default_rng([4, seed, *kind.encode()]), kind)
    deadline = "limit" if kind != "payoffs" and seed % 2 else None
    fits = fit(table, "pwrl", group="group", deadline=deadline)
    gap = fits.sel(parameter="alpha" if kind == "payoffs" else "bound").squeeze()
    low, high = gap.difference_low.item(), gap.difference_high.item()
    return {"seed": seed, "kind": kind, "low": low, "high": high, "found": low * high > 0}


def learners_from_a_stimulus(seed, n=12):
    """Which of three learners wins on one's own data, if the percept is not recorded."""
    rng = np.random.default_rng([5, seed])
    design = replace(draw_awkward(rng, "stimulus"), rule=RULES[seed % 3], n_trials=240)
    people = draw_people(rng, design, n).assign(beta=7.0)
    table, _ = simulate(rng, design, people)
    fits = fit(table, RULES, stimulus="stimulus", noise=design.noise, stimulus_range=1)
    wins, is_sure = (
        fits.frequency.idxmax().item() == design.rule,
        fits.protected_exceedance.max() > 0.95,
    )
    own = fits.sel(learner=design.rule)
    return {
        "seed": seed,
        "rule": design.rule,
        "wins": wins,
        "surely_wrong": bool(is_sure and not wins),
        "best_for": own.best_for.item() / n,
        "beta": own.beta.median().item(),
    }
