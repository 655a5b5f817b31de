"""What was on offer on each trial, what was taken, how soon, and what came of it."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pwrl.errors import InputError, unknown
from pwrl.experiments.tables.columns import Columns, missing_codes
from pwrl.experiments.tables.labels import categories
from pwrl.experiments.tables.sheet import Sheet, label, plain
from pwrl.learners.rewards import get_reward_model

_TIME = r"(?:.*[._])?(?:rt|(?:reaction|response)_?time|latency)(?:[._].*)?"


class Choices(NamedTuple):
    actions: list[str]
    action: np.ndarray
    offered: np.ndarray  # (trial, action)
    places: np.ndarray | None  # (trial, column of `offered`): the action there, or -1
    no_go: int | None = None


def _numbered(sheet: Sheet, stem: str) -> dict[int, str]:
    matches = (re.fullmatch(rf"{stem}_(\d+)", plain(name)) for name in sheet.cells.columns)
    return dict(sorted((int(match[1]), match[0]) for match in matches if match))


def read_choices(sheet: Sheet, columns: Columns, name: str | None, to_fit: bool) -> Choices:
    n_trials = len(sheet.cells)
    if not name:
        return Choices(["0"], np.zeros(n_trials, int), np.ones((n_trials, 1), bool), None)
    flags = _numbered(sheet, "offered") if columns.offered is None else {}
    listed, places = columns.actions or list(flags), None
    if columns.offered:
        actions, places = _named_offers(sheet, columns)
        action, _ = categories(sheet, name, actions, "actions")
        offered = (places[..., None] == np.arange(len(actions))).any(1)
    else:
        action, actions = categories(sheet, name, listed, "actions", to_fit)
        offered = np.ones((n_trials, len(actions)), bool)
        if not listed and columns.no_go is None:
            _refuse_coded_misses(sheet, columns, name, action, actions)
    if flags:
        offered = np.transpose([sheet.flags(x) for x in _by_action(flags, actions, "offered")])
    sheet.require(
        offered[np.arange(n_trials), action],
        name,
        "was not on offer. Correct it, or declare a code for a miss with --missing.",
    )
    return Choices(actions, action, offered, places, _no_go(sheet, columns, action, actions))


def _no_go(sheet: Sheet, columns: Columns, action: np.ndarray, actions: list[str]) -> int | None:
    """The action that is declared to be no response, or of two the one that never has a time."""
    if columns.no_go is not None:
        if label(columns.no_go) not in actions:
            raise unknown("action for no_go:", label(columns.no_go), actions)
        return actions.index(label(columns.no_go))
    if not columns.rt or len(set(action)) != 2 or len(actions) != 2:
        return None
    is_timed = _is_timed(sheet, columns, columns.rt, action)
    return int(is_timed.argmin()) if is_timed.sum() == 1 else None


def _is_timed(sheet: Sheet, columns: Columns, name: str, action: np.ndarray) -> np.ndarray:
    """Whether each action ever has a time in a column."""
    has_time = ~sheet.is_missing(name, codes=[0, -1, *missing_codes(columns, name)])
    return np.bincount(action, has_time) > 0


def _refuse_coded_misses(
    sheet: Sheet, columns: Columns, name: str, action: np.ndarray, actions: list[str]
) -> None:
    """Beside two or more actions that have times, one that never has any may stand for a miss."""
    headers = [x for x in sheet.cells.columns if re.fullmatch(_TIME, plain(x))]
    for header in [columns.rt] if columns.rt else headers:
        is_timed = _is_timed(sheet, columns, header, action)
        if is_timed.sum() >= 2 and not is_timed.all():
            code = actions[is_timed.argmin()]
            sheet.require(
                action != is_timed.argmin(),
                name,
                f"never has a time in {header!r}, so it may mark a miss. If so, give --missing "
                f'"{name}={code}"; if it is an action, give --actions={",".join(actions)}.',
            )


def _named_offers(sheet: Sheet, columns: Columns) -> tuple[list[str], np.ndarray]:
    """All actions, and the one that each column names. An empty cell offers nothing."""
    names, listed = list(columns.offered or ()), columns.actions or ()
    is_filled = ~np.array([sheet.is_missing(name, listed) for name in names])
    heading = " or ".join(names)
    stacked = pd.concat([sheet.column(name) for name in names])[is_filled.ravel()]
    index, actions = categories(
        replace(sheet, cells=stacked.to_frame(heading)), heading, listed, "actions", False
    )
    places = np.full(is_filled.shape, -1)
    places[is_filled] = index
    return actions, places.T


def _by_action(found: dict[int, str], actions: list[str], stem: str) -> list[str]:
    """Numbered columns in the actions' order. A number is an action's label, or else its place."""
    if sorted(map(str, found)) == sorted(actions):
        return [found[int(action)] for action in actions]
    if list(found) != list(range(len(actions))):
        raise InputError(
            f"The columns {', '.join(found.values())} do not fit the actions {', '.join(actions)}. "
            f"Give one column {stem}_N for each action, and list the actions with --actions."
        )
    return list(found.values())


def reward_columns(sheet: Sheet, columns: Columns) -> list[str]:
    numbered = [] if sheet.has(columns.reward) else list(_numbered(sheet, "reward").values())
    return list(columns.rewards or numbered or [columns.reward])


def _match_rewards(names: list[str], actions: list[str], are_listed: bool) -> list[str]:
    """Columns in the actions' order: by the actions' names in their own, or else as given."""
    if len(names) != len(actions):
        return names

    def mentions(name: str, action: str) -> bool:
        return bool(re.search(rf"(?<![^\W_]){re.escape(plain(action))}(?![^\W_])", plain(name)))

    for matches in (lambda name, action: plain(name) == plain(action), mentions):
        found = [[name for name in names if matches(name, action)] for action in actions]
        if all(len(x) == 1 for x in found) and len({x[0] for x in found}) == len(names):
            return [x[0] for x in found]
    if not (are_listed or all(map(str.isdigit, actions))):
        raise InputError(
            f"The columns {', '.join(names)} are not named after the actions "
            f"{', '.join(actions)}. List the actions in the columns' order with --actions."
        )
    return names


class Outcomes(NamedTuple):
    reward: np.ndarray  # without feedback, another trial's, which nothing learns from
    feedback: np.ndarray
    forgone: np.ndarray | None  # (trial, action), if all are shown; NaN for one that was not


def read_outcomes(
    sheet: Sheet, columns: Columns, choices: Choices, reward_model: str | None
) -> Outcomes:
    names, everyone = reward_columns(sheet, columns), np.arange(len(sheet.cells))
    is_single = names == [columns.reward]
    if not (is_single or columns.rewards):
        names = _by_action(_numbered(sheet, "reward"), choices.actions, "reward")
    elif not is_single and choices.places is None:
        names = _match_rewards(names, choices.actions, bool(columns.actions))
    feedback = np.ones(len(everyone), bool)
    if columns.feedback:
        feedback = sheet.flags(columns.feedback, may_lack=True)
        has_no_outcome = np.all([sheet.is_missing(name) for name in names], 0)
        is_plain = ~sheet.is_missing(columns.feedback) | has_no_outcome
        sheet.require(is_plain, columns.feedback, "is missing beside an outcome. Write 0 or 1.")
    shown = sheet.rows(feedback)
    if not columns.feedback:
        shown.gap_remedy += " If no outcome was shown, say so with --feedback."
    table = np.full((len(everyone), len(names)), np.nan)
    for name, column in zip(names, table.T, strict=True):
        column[feedback] = shown.numbers(name, may_lack=not is_single)
    if reward_model not in (None, "bernoulli"):  # for which each block may have any two outcomes
        model = get_reward_model(reward_model)
        for name, values in zip(names, table[feedback].T, strict=True):
            shown.require(
                np.isnan(values) | model.admits(values, as_rewards=True),
                name,
                f"is no {reward_model} reward; those are {model.describe(as_rewards=True)}. "
                "Correct it, or choose another reward model.",
            )
    forgone = None if is_single else _for_each_action(table, choices, bool(columns.rewards))
    reward = table[:, 0] if forgone is None else forgone[everyone, choices.action]
    if (lacks := feedback & np.isnan(reward)).any():
        raise InputError(
            f"{sheet.place(int(lacks.argmax()))} has no outcome for the action taken. Fill it in, "
            "or mark such trials with --feedback."
        )
    return Outcomes(
        np.where(feedback, reward, next(iter(reward[feedback]), 0.0)), feedback, forgone
    )


def _for_each_action(table: np.ndarray, choices: Choices, are_named: bool) -> np.ndarray:
    places = choices.places if are_named else None
    if table.shape[1] != (choices.offered if places is None else places).shape[1]:
        wanted = f"the actions {', '.join(choices.actions)}" if places is None else "--offered"
        raise InputError(
            f"--rewards names {table.shape[1]} columns. Give one for each of {wanted}."
        )
    if places is None:
        return table
    by_action, (row, column) = np.full(choices.offered.shape, np.nan), np.nonzero(places >= 0)
    by_action[row, places[row, column]] = table[row, column]
    return by_action
