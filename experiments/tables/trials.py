"""A user's table as checked trials: a prior, an action and a reward in each row."""

import logging
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pwrl._fields import check_instance, check_number
from pwrl._system import PathLike
from pwrl.errors import InputError
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.perception import NOISE_BOUNDS, expected_belief, fit_noise
from pwrl.experiments.tables.sheet import Sheet, label, plain, read_sheet
from pwrl.experiments.tasks.task import MAX_ACTIONS, MAX_STATES
from pwrl.learners.rewards import get_reward_model
from pwrl.learners.theory import confusion

_log = logging.getLogger("pwrl")
_LIMITS = {"states": MAX_STATES, "actions": MAX_ACTIONS}


@dataclass(frozen=True)
class Trials:
    """The selected rows of a table; the arrays hold only those that were `answered`."""

    selected: Sheet
    answered: np.ndarray
    prior: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    subject: np.ndarray  # an index into `subjects`
    block: np.ndarray  # numbered through all subjects
    block_labels: np.ndarray
    subjects: list[str]
    states: list[str]
    actions: list[str]

    def place(self, trial: int) -> str:
        return self.selected.place(np.flatnonzero(self.answered)[trial])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values for every selected row, with NaN where there was no response."""
        rows = np.full((len(self.answered), *values.shape[1:]), np.nan)
        rows[self.answered] = values
        return rows


def read_trials(
    table: PathLike | pd.DataFrame, columns: Columns, reward_model: str, to_fit: bool
) -> Trials:
    """Only a table that is read `to_fit` must say how many actions there were to choose from."""
    check_instance("columns", columns, Columns, "a pwrl.Columns")
    selected = _select(read_sheet(table, [columns.reward]), columns)
    action, subject, block = (
        getattr(columns, role) or (role if selected.has(role) else None)
        for role in ("action", "subject", "block")
    )
    answered = np.ones(len(selected.cells), bool)
    responses = {action: columns.actions, columns.report: columns.states}
    for name in filter(None, (*responses, *columns.require)):
        answered &= ~selected.is_missing(name, responses.get(name) or ())
    if not answered.any():
        raise InputError("The table has no trial with a response below its header.")
    if not answered.all():
        _log.warning(f"{(~answered).sum():,} trial(s) without a response are left out of learning.")
    sheet = replace(selected, cells=selected.cells[answered])

    priors = {} if columns.report or columns.stimulus else _prior_columns(sheet, columns)
    numeric = [columns.reward, *priors.values(), columns.stimulus, columns.confidence]
    sheet.settle_decimal([name for name in numeric if isinstance(name, str)], columns.decimal)
    selected.decimal = sheet.decimal

    subject_index, subjects = _groups(sheet, subject)
    block_index, blocks = _groups(sheet, block)
    if priors:
        prior, states = sheet.distribution(list(priors.values())), list(priors)
    elif columns.stimulus:
        prior, states = _prior_from_stimulus(sheet, columns, subject_index, subjects)
    else:
        prior, states = _prior_from_confidence(sheet, columns)

    reward, model = sheet.numbers(columns.reward), get_reward_model(reward_model)
    sheet.require(
        model.admits(reward, as_rewards=True),
        columns.reward,
        f"is no {reward_model} reward; those are {model.describe(as_rewards=True)}. Correct it, "
        "or choose another reward model.",
    )
    taken, actions = np.zeros(len(reward), int), ["0"]
    if action:
        taken, actions = _categories(sheet, action, columns.actions, "actions", to_fit)
    if to_fit and len(actions) < 2:
        raise InputError(
            "A fit explains choices, and the table shows only one action. Name the column with "
            "--action, or list all the actions with --actions."
        )
    through, pairs = pd.factorize(subject_index * len(blocks) + block_index)
    block_labels = np.array(blocks)[pairs % len(blocks)]
    trials = Trials(
        selected,
        answered,
        prior,
        taken,
        reward,
        subject_index,
        through,
        block_labels,
        subjects,
        states,
        actions,
    )
    _report(trials, {"subject": subject, "block": block, "action": action}, reward_model)
    return trials


def _report(trials: Trials, roles: dict[str, str | None], reward_model: str) -> None:
    """Say what was read, as a column left unnamed or a miss coded as an action is no error."""
    counts = np.bincount(trials.action, minlength=len(trials.actions))
    actions = ", ".join(f"{x} (n = {n:,})" for x, n in zip(trials.actions, counts, strict=True))
    _log.info(
        f"Read {len(trials.subjects):,} subject(s) and {trials.block.max() + 1:,} block(s). "
        f"States: {textwrap.shorten(', '.join(trials.states), 100)}. Actions: {actions}."
    )
    if unnamed := [f"--{role}" for role, column in roles.items() if not column]:
        _log.info(f"No column was given for {', '.join(unnamed)}, so all rows share one.")
    if reward_model == "normal" and np.array_equal(np.unique(trials.reward), [0, 1]):
        _log.warning("Every reward is 0 or 1, yet the reward model is normal. Consider bernoulli.")


def _select(sheet: Sheet, columns: Columns) -> Sheet:
    for name, values in (columns.where or {}).items():
        wanted = [label(x) for x in (values if isinstance(values, list | tuple) else [values])]
        codes, texts = pd.factorize(sheet.column(name))
        matches = np.isin([label(text) for text in texts], wanted)
        if not matches.any():
            raise InputError(
                f"No row has {name} = {' or '.join(wanted)}. Values there: {', '.join(texts[:10])}."
            )
        sheet = replace(sheet, cells=sheet.cells[matches[codes]])
    return sheet


def _groups(sheet: Sheet, name: str | None) -> tuple[np.ndarray, list[str]]:
    if name is None:
        return np.zeros(len(sheet.cells), int), ["0"]
    # NA may be someone's initials.
    is_missing = sheet.is_missing(name, labels=["na", "nan", "none"])
    sheet.require(~is_missing, name, "is missing. Fill it in on every row.")
    codes, names = pd.factorize(sheet.column(name))
    respelt = pd.Index([label(x).lstrip("0") for x in names]).duplicated()
    sheet.require(
        ~respelt[codes],
        name,
        "may be an earlier one spelt otherwise. Spell them alike, or rename one.",
    )
    return codes, list(names)


def _categories(
    sheet: Sheet, name: str, listed: Sequence[Any] | None, option: str, gaps_matter: bool = True
) -> tuple[np.ndarray, list[str]]:
    """Number a column's labels: as listed, or else sorted."""
    codes, texts = pd.factorize(sheet.column(name))
    found = [label(text) for text in texts]
    remedy = f"List the {option} with --{option}, or leave such rows out with --where."
    if listed:
        labels = list(dict.fromkeys(map(label, listed)))
    elif not any(re.fullmatch(r"[-+]?[\d.,]+", x) for x in found):
        labels = sorted(set(found))
    else:
        counts = np.array([bool(re.fullmatch(r"\d{1,9}", x)) for x in found])
        sheet.require(counts[codes], name, f"is not a whole number from 0 up. {remedy}")
        found, numbers = [str(int(x)) for x in found], np.array(found, int)
        if gaps_matter and numbers.min() <= 1:  # a stray 9 or 99 often marks a miss
            in_turn = numbers < numbers.min() + len(set(found))
            sheet.require(in_turn[codes], name, f"leaves a gap in the numbering. {remedy}")
        labels = sorted(set(found), key=int)
    if len(labels) > _LIMITS[option]:
        raise InputError(
            f"Column {name!r} has {len(labels):,} {option}; the limit is {_LIMITS[option]}."
        )
    index = pd.Index(labels).get_indexer(found)[codes]
    sheet.require(index >= 0, name, f"is not among the {option} {', '.join(labels)}. {remedy}")
    return index, labels


def _prior_columns(sheet: Sheet, columns: Columns) -> dict[str, str]:
    """The column of each state's prior, by the state's label."""
    if columns.priors:
        found = dict(enumerate(columns.priors))
    else:
        matches = (re.fullmatch(r"prior_?(\d+)", plain(name)) for name in sheet.cells.columns)
        found = dict(sorted((int(match[1]), match[0]) for match in matches if match))
    first = min(found, default=2)
    if first > 1 or list(found) != list(range(first, first + len(found))):
        raise InputError(
            "The table needs the columns prior_0, prior_1, ... without a gap; it has "
            f"{', '.join(sheet.cells.columns)}. Or say where the prior is, with --priors, with "
            "--report and --confidence, or with --stimulus."
        )
    check_number("The number of states", len(found), 1, MAX_STATES, whole=True)
    labels = list(dict.fromkeys(map(label, columns.states or found)))
    if len(labels) != len(found):
        raise InputError(f"--states names {len(labels)} states, but there are {len(found)} priors.")
    return dict(zip(labels, found.values(), strict=True))


def _prior_from_confidence(sheet: Sheet, columns: Columns) -> tuple[np.ndarray, list[str]]:
    assert columns.report
    report, states = _categories(sheet, columns.report, columns.states, "states")
    if len(states) < 2:
        raise InputError(f"Only the state {states[0]!r} is reported. List them all with --states.")
    if isinstance(columns.confidence, str):
        rho = sheet.probabilities(columns.confidence).clip(0, 1)[:, None]
    else:
        rho = check_number("Columns.confidence", columns.confidence, 0, 1)
    sure, mistaken = (confusion(len(states), extreme)[report] for extreme in (1, 0))
    return rho * sure + (1 - rho) * mistaken, states


def _prior_from_stimulus(
    sheet: Sheet, columns: Columns, subject: np.ndarray, subjects: list[str]
) -> tuple[np.ndarray, list[str]]:
    assert columns.stimulus
    stimulus = sheet.numbers(columns.stimulus)
    reach = columns.stimulus_range or np.abs(stimulus).max()
    if not stimulus.min() < 0 < stimulus.max() and not columns.stimulus_range:
        raise InputError(
            f"Column {columns.stimulus!r} does not hold both signs, so it may be unsigned. Sign "
            "it, or confirm it with --stimulus-range."
        )
    sheet.require(
        np.abs(stimulus) <= reach, columns.stimulus, "is beyond --stimulus-range. Widen it."
    )

    side, states = None, [label(state) for state in columns.states or (0, 1)]
    if columns.report:
        report, states = _categories(sheet, columns.report, columns.states, "states")
        side = 2 * report - 1
    if len(states) != 2 or not (columns.states or states[0].isdigit()):
        raise InputError(
            f"A signed stimulus has two states, and the table has {', '.join(states[:10])}. Give "
            "--states NEGATIVE,POSITIVE."
        )

    if side is not None and side @ stimulus < 0:
        raise InputError(
            f"The reports in {columns.report!r} fall as the stimulus rises. Give the order of the "
            f"states as --states {states[1]},{states[0]}."
        )

    noise = np.full(len(subjects), columns.noise)
    if side is not None and columns.noise is None:
        noise = fit_noise(stimulus, side, subject, reach)
        if lost := [subjects[x] for x in np.flatnonzero(noise > 0.99 * NOISE_BOUNDS[1] * reach)]:
            _log.warning(
                f"Reports do not follow the stimulus, so priors are flat, for: {', '.join(lost)}."
            )
    return expected_belief(stimulus, noise[subject], reach, side), states
