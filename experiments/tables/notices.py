"""Say what was read, and what looks amiss in a table that is no error."""

import logging
import textwrap

import numpy as np
import pandas as pd

from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.sheet import Sheet, label
from pwrl.experiments.tables.trials import Trials

_ENOUGH = 30  # trials, in which any action on offer would be tried

_log = logging.getLogger("pwrl")


def reports_by_acting(sheet: Sheet, columns: Columns, action: str | None) -> bool:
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


def report(trials: Trials, roles: dict[str, list[str]]) -> None:
    """Say what was read, as a column left unnamed or a miss coded as an action is no error."""
    counts = np.bincount(trials.action, minlength=len(trials.actions))
    actions = ", ".join(f"{x} (n = {n:,})" for x, n in zip(trials.actions, counts, strict=True))
    states = textwrap.shorten(", ".join(trials.states), 100) if trials.states[1:] else "just one"
    _log.info(
        f"Read {len(trials.subjects):,} subject(s) and {trials.block.max() + 1:,} block(s). "
        f"States: {states}. Actions: {actions}."
    )
    if trials.members is not None:
        people = trials.members["person"].nunique()
        _log.info(
            f"Those are {people:,} individual(s), each counted once for each of their groups."
        )
    if n_missed := len(trials.selected.cells) - len(trials.row):
        _log.warning(f"{n_missed:,} trial(s) without a response are left out of learning.")
    sizes = np.bincount(trials.subject)
    for subject in np.flatnonzero(sizes <= min(np.median(sizes) / 10, 3)):
        _log.warning(
            f"Subject {trials.subjects[subject]!r} has only {sizes[subject]} trial(s), and most "
            f"have {np.median(sizes):.0f}. If the name is mistyped, correct it."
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
    if len(trials.shown) > 1 and np.ptp(trials.shown) == 0:
        _log.warning(f"Every reward is {trials.shown[0]:g}. Check that --reward names the outcome.")


def doubt_the_offer(trials: Trials, sheet: Sheet) -> None:
    """A fit that takes all actions to be on offer when they were not is of the wrong model."""
    if not trials.offered.all() or len(trials.actions) < 3:
        return
    advice = "The actions seem not to be all on offer on every trial. Say which are with --offered."
    counts = pd.crosstab(trials.prior.argmax(-1), trials.action)
    if (counts[counts.sum(axis=1) >= _ENOUGH * len(trials.subjects) ** 0.5] == 0).any(axis=None):
        _log.warning(f"Some actions are never taken in some states. {advice}")
        return
    holds_the_choice = {}
    for name, cells in sheet.cells.items():
        codes, texts = pd.factorize(cells)
        if len(trials.actions) / 2 <= len(texts) <= len(trials.actions) and len(texts) > 2:
            index = pd.Index(trials.actions).get_indexer(list(map(label, texts)))
            if index.min() >= 0 and not (is_choice := index[codes] == trials.action).all():
                holds_the_choice[str(name)] = is_choice
    if len(codes) >= _ENOUGH and np.all(np.any(list(holds_the_choice.values()), 0)):
        _log.warning(f"The choice is always in {' or '.join(holds_the_choice)}. {advice}")
