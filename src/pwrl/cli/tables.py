"""`pwrl replay` and `pwrl fit`: a user's own trials."""

import argparse
import csv
from collections.abc import Iterable, Sequence
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import pwrl
from pwrl._fields import check_keys, field_names
from pwrl._system import require_folder, writable
from pwrl.cli.common import (
    add_circuit,
    add_command,
    add_job_options,
    add_workers,
    job_options,
    with_circuit,
)
from pwrl.cli.drawing import draw_all
from pwrl.cli.output import protect_inputs, results_folder
from pwrl.errors import InputError
from pwrl.experiments.fitting.estimates import SUMMARIES
from pwrl.experiments.fitting.scores import SCORES
from pwrl.experiments.fitting.simulated import trials_of
from pwrl.experiments.running.config import build_section, build_sections, read_config
from pwrl.experiments.running.experiment import ENGINES
from pwrl.experiments.running.results import fitted_names
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.sheet import write_csv
from pwrl.experiments.tables.trials import Trials
from pwrl.experiments.workflows.fit import DEFAULT_LEARNERS, SELECTIONS
from pwrl.experiments.workflows.replay import beside, read
from pwrl.learners.parameters import Learner
from pwrl.learners.rewards import REWARD_MODELS
from pwrl.learners.rules import RULES


def _list(text: str) -> list[str]:
    """An item that has a comma goes between double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]


def _numbers(text: str) -> list[float]:
    try:
        return [float(item) for item in _list(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number or a list such as 6,2"
        ) from None


def _number_or_column(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _condition(text: str) -> tuple[str, list[str]]:
    column, equals, values = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COLUMN=VALUE")
    return column, _list(values) or [""]


# How the fields of `Columns` are typed, where that is not as one column's name
_COLUMN_OPTIONS: dict[str, dict[str, Any]] = {
    **{x: {"metavar": "COLUMN,..."} for x in ("subject", "block")},
    **{x: {"metavar": "COLUMN,...", "type": _list} for x in ("priors", "offered", "rewards")},
    **{x: {"metavar": "LABEL,...", "type": _list} for x in ("states", "actions")},
    **{x: {"metavar": "X", "type": float} for x in ("noise", "stimulus_range")},
    "deadline": {"metavar": "COLUMN|S", "type": _number_or_column},
    "certain": {"action": "store_true", "default": None},
    "confidence": {"metavar": "COLUMN|P", "type": _number_or_column},
    "decimal": {"metavar": "MARK", "choices": (".", ",")},
    "derive": {"metavar": "NAME=EXPRESSION", "action": "append"},
    "missing": {
        "metavar": "[COLUMN=]CODE,...",
        "action": "extend",
        "type": lambda x: _list(x) or [""],
    },
    "no_go": {"metavar": "LABEL"},
    "require": {"metavar": "COLUMN", "action": "append"},
    "where": {"metavar": "COLUMN=VALUE[,...]", "action": "append", "type": _condition},
}


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "replay", replay, "results/replay.csv")
    add = parser.add_argument
    add("--engine", choices=ENGINES, default="circuit", help="default: circuit")
    add(
        "--learner",
        dest="rule",
        default="pwrl",
        metavar="NAME",
        help=f"{', '.join(RULES)} (default: pwrl)",
    )
    add("--alpha", type=float, metavar="A", help="learning rate (default: 0.05)")
    add(
        "--alpha-unrewarded",
        type=float,
        metavar="A",
        help="its own rate when the reward is not above 0",
    )
    add("--variance-floor", type=float, metavar="V", help="of pwrl-variance (default: 1e-6)")
    add(
        "--fits",
        type=Path,
        metavar="DIR",
        help="use each subject's parameters from this `pwrl fit`",
    )
    add(
        "--activity",
        type=_list,
        default=(),
        metavar="POPULATION,...",
        help="add mean rates by phase",
    )
    add("--config", type=Path, metavar="FILE.toml", help="with [circuit] or [[interventions]]")
    add("--seed", type=int, default=0, metavar="N", help="of the circuit's noise (default: 0)")
    add(
        "--choose",
        action="store_true",
        help="let the physiological circuit choose too, and time it",
    )
    add("--beta", type=float, metavar="B", help="of those choices (default: from --fits)")
    add_circuit(parser)
    add_workers(parser)
    _add_table_options(parser)

    parser = add_command(commands, "fit", fit, "results/fit")
    add = parser.add_argument
    add(
        "--learner",
        dest="rules",
        type=_list,
        nargs="+",
        action="extend",
        metavar="NAME",
        help="rules, or variants such as mine=pwrl+tied+separate-rates (default: "
        f"{', '.join(DEFAULT_LEARNERS)})",
    )
    add(
        "--separate-rates", action="store_true", help="fit one rate after reward and one after none"
    )
    add(
        "--free",
        type=_list,
        action="extend",
        default=[],
        metavar="NAME,...",
        help="also fit q0, v0, stickiness or persistence",
    )
    add("--shrink", action="store_true", help="draw each subject's parameters toward the group's")
    add("--held-out", action="store_true", help="score each block by a fit to the other blocks")
    add("--recover", action="store_true", help="simulate the fits and fit those again")
    add(
        "--select",
        choices=SELECTIONS,
        default=SELECTIONS[0],
        help="what decides between learners (default: evidence)",
    )
    add("--seed", type=int, default=0, metavar="N", help="of simulated subjects (default: 0)")
    add_job_options(parser)
    _add_table_options(parser)


def _add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "tables",
        type=Path,
        nargs="+",
        metavar="TABLE",
        help="text, .xlsx or .parquet, with a row for each trial; or a simulation's .nc",
    )
    add(
        "--reward-model",
        metavar="NAME",
        help=f"{', '.join(REWARD_MODELS)} (default: bernoulli for two outcomes, or else normal)",
    )
    add(
        "--q0",
        type=_numbers,
        metavar="V[,V...]",
        help="initial values: one, or one per state (--q0=-1,2)",
    )
    add(
        "--v0", type=float, metavar="V", help="assumed variance of rewards (default: from the data)"
    )
    add(
        "--tied", action="store_true", default=None, help="tie the values of a symmetric 2 x 2 task"
    )
    add_column_options(parser)


def add_column_options(parser: argparse.ArgumentParser, only: Sequence[str] = ()) -> None:
    """By default those of a table of choices."""
    add = parser.add_argument_group("what the columns mean").add_argument
    wanted = only or [x for x in field_names(Columns) if not x.startswith("stop")]
    for field in (x for x in fields(Columns) if x.name in wanted):
        note = field.metadata["about"]["note"].replace("`", "")
        how = _COLUMN_OPTIONS.get(field.name, {"metavar": "COLUMN"})
        add(f"--{field.name.replace('_', '-')}", help=note, **how)


def _given(names: Iterable[str], options: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def columns_of(options: argparse.Namespace) -> Columns:
    where = dict(options.where or ())
    if len(where) < len(options.where or ()):
        raise InputError("--where names a column twice. List its values together: COLUMN=A,B.")
    given = _given(field_names(Columns), options)
    given["where"] = where or None
    return Columns(**given)


def replay(options: argparse.Namespace) -> None:
    """Pass a table of trials through the circuit or the algorithm."""
    protect_inputs(options, [writable(options.out)])
    if options.out.suffix.lower() in (".tsv", ".xls", ".xlsx", ".nc"):
        raise InputError(f"The output is CSV, not {options.out.suffix}. Name a .csv file in --out.")
    config = read_config(options.config) if options.config else {}
    check_keys(config, ["circuit", "interventions"], "the configuration")
    circuit = build_section("circuit", with_circuit(config, options).get("circuit", {}))
    interventions = build_sections("interventions", config.get("interventions", []))
    given, columns = _given(field_names(Learner), options), columns_of(options)
    is_variant = options.fits and options.rule not in RULES
    learner = options.rule if is_variant else Learner(**given)
    require_folder(options.out.parent)
    trials = read(options.tables, learner, columns, options.fits, options.choose)
    own = _given(("engine", "fits", "activity", "seed", "choose", "beta", "workers"), options)
    rows = pwrl.replay(trials, learner, circuit=circuit, interventions=interventions, **own)
    write_csv(rows, options.out)
    print(f"{len(trials.reward):,} trials replayed; see {options.out}.")


def fit(options: argparse.Namespace) -> None:
    """Fit learners to each subject's choices, and compare them."""
    columns, learners = columns_of(options), list(chain(*options.rules or [DEFAULT_LEARNERS]))
    assumed = _given(("reward_model", "q0", "v0", "tied"), options)
    method = _given(("separate_rates", "free", "shrink", "held_out", "recover", "select"), options)
    trials = trials_of(options.tables, columns, Learner(**assumed).reward_model)
    stems = ["fits", "baselines", "regressors"]
    stems += ["differences", "groups"] if trials.columns.group else []
    stems += ["recovery"] if options.recover else []
    protect_inputs(options, [options.out / f"{stem}.csv" for stem in stems])
    with results_folder(options, "fit") as folder:
        where = job_options(options, folder)
        result = pwrl.fit(trials, learners, seed=options.seed, **assumed, **method, **where)
        _report_scores(result, folder)
        write_csv(_regressors(trials, result), folder / "regressors.csv")
        if trials.columns.group:
            _report_differences(result, folder)
        if options.recover:
            _report_recovery(result, folder)
        draw_all(result, folder)
    print(f"fits.csv, baselines.csv, regressors.csv, fit.nc and the figures are in {options.out}.")


def _report_scores(result: xr.Dataset, folder: Path) -> None:
    scores, names = [x for x in (*SCORES, "held_out") if x in result], fitted_names(result)
    listed = [*names, *(x for x in scores if x != "log_evidence"), "n_trials", "at_bound"]
    listed += ["log_evidence", *(f"{name}_{x}" for name in names for x in SUMMARIES)]
    listed += [x for x in ("person", "group", "n_missed", "n_times") if x in result.variables]
    fits = result.reset_coords()[listed].to_dataframe(["subject", "learner"])
    write_csv(fits.reset_index(), folder / "fits.csv")
    baselines = xr.Dataset({x: result[f"baseline_{x}"] for x in scores})
    write_csv(baselines.to_dataframe().reset_index(), folder / "baselines.csv")

    totals = result[scores].sum("subject").to_dataframe().round(1)
    shares = result[["best_for", "frequency", "protected_exceedance"]].to_dataframe().round(3)
    print(totals.join(shares).to_string(index_names=False))
    print("\nBaselines, which ignore reward")
    print(baselines.sum("subject").to_dataframe().round(1).to_string(index_names=False))


def _regressors(trials: Trials, result: xr.Dataset) -> pd.DataFrame:
    rows, tables = trials.selected.tidied(), []
    for rule in result["learner"].to_numpy():
        added: dict[str, Any] = {"learner": rule}
        for name in ("posterior", "q", "prediction_error", "value"):
            for column in result[name].sel(learner=rule).T:
                added[f"{name}_{column[result[name].dims[-1]].item()}"] = column.to_numpy()
        added["choice_probability"] = result["choice_probability"].sel(learner=rule).to_numpy()
        tables.append(beside(rows, added))
    return pd.concat(tables, ignore_index=True)


def _report_differences(result: xr.Dataset, folder: Path) -> None:
    found = result[["difference", "difference_low", "difference_high", "n_paired", "detectable"]]
    table = found.to_dataframe(["learner", "pair", "parameter"]).dropna(subset="difference")
    write_csv(table.reset_index(), folder / "differences.csv")
    groups = result[["group_mean", "group_spread"]].to_dataframe(["learner", "cohort", "parameter"])
    write_csv(groups.dropna().reset_index(), folder / "groups.csv")
    print("\nDifferences between groups, with 95% intervals and what 80% of such studies detect")
    print(table.to_string(float_format="{:.3g}".format))


def _report_recovery(result: xr.Dataset, folder: Path) -> None:
    recovered = result[[x for x in result.data_vars if str(x).startswith("recovered_")]]
    write_csv(
        recovered.to_dataframe(["subject", "generator", "learner"]).reset_index(),
        folder / "recovery.csv",
    )
    print("\nModel recovery: share of subjects simulated from each row whom each column fits best")
    print(result["model_recovery"].to_pandas().round(2).to_string(index_names=False))
    if result.sizes["subject"] > 2:
        same = result.sel(generator=result["learner"]).transpose("subject", ...)

        def ranks(name: str) -> pd.DataFrame:
            # One subject who ends at a bound would swamp a linear correlation.
            return pd.DataFrame(same[name].to_pandas()).rank()

        correlations = {
            name: ranks(name).corrwith(ranks(f"recovered_{name}")) for name in fitted_names(result)
        }
        print("\nParameter recovery: rank correlation of simulated and recovered values")
        print(pd.DataFrame(correlations).round(2).to_string(index_names=False))
        covered = {
            x: ((same[f"recovered_{x}_low"] <= same[x]) & (same[x] <= same[f"recovered_{x}_high"]))
            .where(same[x].notnull())
            .mean("subject")
            .to_pandas()
            for x in fitted_names(result)
        }
        print("\nCoverage: share of subjects whose 95% interval holds the simulated value")
        print(pd.DataFrame(covered).round(2).to_string(index_names=False))
