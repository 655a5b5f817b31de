"""A user's table as checked trials: a prior, an action and a reward in each row."""

import logging
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pwrl._fields import check_instance
from pwrl.errors import InputError
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.derive import Formula
from pwrl.experiments.tables.files import Tables, read_sheet
from pwrl.experiments.tables.labels import categories, groups
from pwrl.experiments.tables.priors import numeric_columns, read_priors
from pwrl.experiments.tables.sheet import MISSING, SPACE, Sheet, label, plain
from pwrl.learners.rewards import get_reward_model

_log = logging.getLogger("pwrl")


@dataclass(frozen=True)
class Trials:
    """The selected rows of a table; the arrays hold only those that were `answered`."""

    selected: Sheet
    answered: np.ndarray
    prior: np.ndarray
    choice_prior: np.ndarray  # the same, unless that depends on the choice that it is to predict
    action: np.ndarray
    reward: np.ndarray
    subject: np.ndarray  # an index into `subjects`
    block: np.ndarray  # numbered through all subjects
    block_labels: np.ndarray
    subjects: list[str]
    states: list[str]
    actions: list[str]
    label_columns: list[str]
    derived: list[str]

    def only(self, kept: np.ndarray) -> Self:
        """Some whole blocks."""
        answered = self.answered.copy()
        answered[answered] = kept
        names = ("prior", "choice_prior", "action", "reward", "subject", "block")
        return replace(
            self, answered=answered, **{name: getattr(self, name)[kept] for name in names}
        )

    def repeats(self) -> np.ndarray:
        """1 for the action of the block's trial before, with the axes (trial, action)."""
        before = pd.Series(self.action).groupby(self.block).shift().to_numpy()
        return 1.0 * (before[:, None] == np.arange(len(self.actions)))

    def place(self, trial: int) -> str:
        return self.selected.place(np.flatnonzero(self.answered)[trial])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values for every selected row, with NaN where there was no response."""
        rows = np.full((len(self.answered), *values.shape[1:]), np.nan)
        rows[self.answered] = values
        return rows


def read_trials(table: Tables, columns: Columns, reward_model: str, to_fit: bool) -> Trials:
    """Only a table that is read `to_fit` must say how many actions there were to choose from."""
    check_instance("columns", columns, Columns, "a pwrl.Columns")
    formulas = list(map(Formula, columns.derive))
    selected = _prepare(table, columns, formulas)
    roles = {
        role: _names(selected, role, getattr(columns, role))
        for role in ("subject", "block", "action")
    }
    action = next(iter(roles["action"]), None)
    answered = _answered(selected, columns, action, formulas)
    sheet = replace(selected, cells=selected.cells[answered])
    sheet.settle_decimal([columns.reward, *numeric_columns(sheet, columns)], columns.decimal)
    selected.decimal = sheet.decimal

    subject, subjects = groups(sheet, roles["subject"])
    block, blocks = groups(sheet, roles["block"])
    states, prior, unreported = read_priors(sheet, columns, subject, subjects)
    reward, model = sheet.numbers(columns.reward), get_reward_model(reward_model)
    sheet.require(
        model.admits(reward, as_rewards=True),
        columns.reward,
        f"is no {reward_model} reward; those are {model.describe(as_rewards=True)}. Correct it, "
        "or choose another reward model.",
    )
    taken, actions = np.zeros(len(reward), int), ["0"]
    if action:
        taken, actions = categories(sheet, action, columns.actions, "actions", to_fit)
    if to_fit and len(actions) < 2:
        raise InputError(
            "A fit explains choices, and the table shows only one action. Name the column with "
            "--action, or list all the actions with --actions."
        )
    choice_prior = unreported if to_fit and _reports_by_acting(sheet, columns, action) else prior
    through, pairs = pd.factorize(subject * len(blocks) + block)
    arrays = (
        answered,
        prior,
        choice_prior,
        taken,
        reward,
        subject,
        through,
        np.array(blocks)[pairs % len(blocks)],
    )
    names = (
        subjects,
        states,
        actions,
        [*roles["subject"], *roles["block"]],
        [x.name for x in formulas],
    )
    trials = Trials(selected, *arrays, *names)
    _report(trials, roles, reward_model)
    return trials


def _prepare(table: Tables, columns: Columns, formulas: list[Formula]) -> Sheet:
    """The selected rows, with the derived columns."""
    inputs = [name for formula in formulas for name in formula.columns]
    derived = {plain(formula.name) for formula in formulas}
    sheet = read_sheet(table, [columns.reward, *inputs])
    wants_file = "file" in map(
        plain, np.ravel([*inputs, *np.ravel(columns.subject or ()), *np.ravel(columns.block or ())])
    )
    if wants_file and not sheet.has("file") and sheet.sources[0].name:
        sheet = sheet.with_file_names()
    # Rows that will be left out, such as instructions, need not hold numbers.
    where = columns.where or {}
    sheet = _select(sheet, {name: x for name, x in where.items() if plain(name) not in derived})
    if formulas:
        sheet.settle_decimal(
            [x for x in (*inputs, columns.reward) if sheet.has(x)], columns.decimal
        )
    for formula in formulas:
        sheet = sheet.with_column(formula.name, formula.evaluate(sheet))
    return _select(sheet, {name: x for name, x in where.items() if plain(name) in derived})


def _names(sheet: Sheet, role: str, given: str | Sequence[str] | None) -> list[str]:
    if not given:
        return [role] * sheet.has(role)
    if not isinstance(given, str):
        return list(given)
    return [given] if sheet.has(given) else [name.strip() for name in given.split(",")]


def _answered(
    sheet: Sheet, columns: Columns, action: str | None, formulas: list[Formula]
) -> np.ndarray:
    answered = np.ones(len(sheet.cells), bool)
    # Codes are those of the file: a derived 0 is no miss because a recorded 0 is one.
    coded: dict[str, Any] = {}

    def has_code(name: str) -> np.ndarray:
        if plain(name) in coded:
            return coded[plain(name)]
        return sheet.is_missing(name, MISSING, columns.missing)

    for formula in formulas:
        coded[plain(formula.name)] = np.any([*map(has_code, formula.columns)], 0)
    for name, option in {columns.report: "states", action: "actions"}.items():
        listed = getattr(columns, option) or ()
        if name and not listed and SPACE not in map(label, columns.missing):
            problem = (
                f"is blank, as the space bar is often saved. List the {option} with --{option}, "
                f"naming this one {SPACE!r}; or if it marks a miss, give --missing {SPACE}."
            )
            sheet.require((sheet.column(name) != " ").to_numpy(), name, problem)
        if name:
            answered &= ~(sheet.is_missing(name, listed) | has_code(name))
    for name in columns.require:
        answered &= ~(sheet.is_missing(name) | has_code(name))
    if not answered.any():
        raise InputError("The table has no trial with a response below its header.")
    if not answered.all():
        _log.warning(f"{(~answered).sum():,} trial(s) without a response are left out of learning.")
    return answered


def _reports_by_acting(sheet: Sheet, columns: Columns, action: str | None) -> bool:
    if not (columns.report and action):
        return False
    report, taken = sheet.column(columns.report), sheet.column(action)
    if report.name == taken.name:
        _log.warning(
            "The report is the action, and a prior built from a choice would predict that choice. "
            "Choices are predicted from the prior without the report; learning uses the report."
        )
    elif (
        len(report) > 20
        and len(pd.crosstab(report, taken).to_numpy().nonzero()[0])
        == report.nunique()
        == taken.nunique()
    ):
        _log.warning(
            f"Column {columns.report!r} decides the action on every row. If it is a copy of the "
            f"action, give --report {action}, or the prior will predict the choice it came from."
        )
    return report.name == taken.name


def _report(trials: Trials, roles: dict[str, list[str]], reward_model: str) -> None:
    """Say what was read, as a column left unnamed or a miss coded as an action is no error."""
    counts = np.bincount(trials.action, minlength=len(trials.actions))
    actions = ", ".join(f"{x} (n = {n:,})" for x, n in zip(trials.actions, counts, strict=True))
    _log.info(
        f"Read {len(trials.subjects):,} subject(s) and {trials.block.max() + 1:,} block(s). "
        f"States: {textwrap.shorten(', '.join(trials.states), 100)}. Actions: {actions}."
    )
    if unnamed := [f"--{role}" for role, column in roles.items() if not column]:
        _log.info(f"No column was given for {', '.join(unnamed)}, so rows are not split by it.")
    by_subject = pd.Series(trials.block).groupby(trials.subject)
    resumes = (by_subject.diff().fillna(0) != 0).to_numpy() & pd.Series(
        trials.block
    ).duplicated().to_numpy()
    if resumes.any():
        _log.warning(
            f"{trials.place(resumes.argmax())} goes on with an earlier block, whose values it "
            "keeps. If blocks are numbered within sessions, name both columns: --block "
            "session,block."
        )
    if reward_model == "normal" and np.array_equal(np.unique(trials.reward), [0, 1]):
        _log.warning("Every reward is 0 or 1, yet the reward model is normal. Consider bernoulli.")


def _select(sheet: Sheet, where: dict[str, object]) -> Sheet:
    for name, values in where.items():
        wanted = [label(x) for x in (values if isinstance(values, list | tuple) else [values])]
        codes, texts = pd.factorize(sheet.column(name))
        matches = np.isin([label(text) for text in texts], wanted)
        if not matches.any():
            raise InputError(
                f"No row has {name} = {' or '.join(wanted)}. Values there: {', '.join(texts[:10])}."
            )
        sheet = replace(sheet, cells=sheet.cells[matches[codes]])
    return sheet
