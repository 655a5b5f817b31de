"""From a user's table, and what its columns mean, to checked trials."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pwrl._fields import check_instance
from pwrl.errors import InputError
from pwrl.experiments.tables import notices
from pwrl.experiments.tables.actions import Choices, read_choices, read_outcomes, reward_columns
from pwrl.experiments.tables.columns import Columns, missing_codes
from pwrl.experiments.tables.derive import Formula
from pwrl.experiments.tables.files import Tables
from pwrl.experiments.tables.labels import groups
from pwrl.experiments.tables.people import read_subjects, refuse_pooling
from pwrl.experiments.tables.priors import numeric_columns, read_priors
from pwrl.experiments.tables.selection import select_rows, with_a_response
from pwrl.experiments.tables.sheet import Sheet
from pwrl.experiments.tables.times import read_delays, read_times
from pwrl.experiments.tables.trials import Trials


def read_trials(
    table: Tables,
    columns: Columns,
    reward_model: str | None,
    to_fit: bool,
    by_diffusion: bool = True,
) -> Trials:
    """Only a table that is read `to_fit` must say how many actions there were to choose from.

    If its times are explained `by_diffusion`, no trial may offer more than two.
    """
    check_instance("columns", columns, Columns, "a pwrl.Columns")
    formulas = list(map(Formula, columns.derive))
    selected = select_rows(table, columns, formulas)
    roles = {x: _names(selected, x, getattr(columns, x)) for x in ("subject", "block")}
    action = columns.action or ("action" if selected.has("action") else None)
    if action and columns.no_go is not None:
        is_withheld = selected.is_missing(action, codes=missing_codes(columns, action))
        cells = np.where(is_withheld, str(columns.no_go), selected.column(action))
        selected = selected.with_column(action, cells)
    answered = with_a_response(selected, columns, action, formulas)
    sheet = selected.rows(answered)
    numeric = [*reward_columns(sheet, columns), *numeric_columns(sheet, columns)]
    sheet.settle_decimal([*numeric, *filter(None, [columns.rt, columns.delay])], columns.decimal)
    selected.decimal = sheet.decimal

    subject, subjects, members = read_subjects(sheet, roles["subject"], columns.group)
    block, blocks = groups(sheet, roles["block"])
    block, pairs = pd.factorize(subject * len(blocks) + block)
    if columns.subject is None and not roles["subject"]:
        refuse_pooling(sheet, block, [*roles["block"], *filter(None, [action, columns.group])])
    states, prior, unreported = read_priors(sheet, columns, subject, subjects)
    choices = read_choices(sheet, columns, action, to_fit)
    outcomes = read_outcomes(sheet, columns, choices, reward_model)
    if to_fit and len(choices.actions) < 2:
        raise InputError(
            "A fit explains choices, and the table shows only one action. Name the column with "
            "--action, or list all the actions with --actions. If withholding a response was the "
            "other action, give it a name with --no-go."
        )
    owners = [*roles["subject"], *filter(None, [columns.group])]
    rt = deadline = late = None
    if to_fit and columns.rt:
        n_missed = None
        if by_diffusion:
            _require_pairs(sheet, choices, str(action))
            n_missed = _count_misses(selected, answered, owners, subject)
        rt, deadline, late = read_times(sheet, columns, subject, n_missed, choices)
    is_circular = to_fit and notices.reports_by_acting(sheet, columns, action)
    number, block_size = _places(selected, answered, [*owners, *roles["block"]], block)
    trials = Trials(
        selected=selected,
        columns=columns,
        row=np.flatnonzero(answered),
        prior=prior,
        choice_prior=unreported if is_circular else prior,
        offered=choices.offered,
        action=choices.action,
        no_go=choices.no_go,
        rt=rt,
        deadline=deadline,
        late=late,
        delay=read_delays(sheet, columns.delay) if columns.delay else None,
        reward=outcomes.reward,
        feedback=outcomes.feedback,
        forgone=outcomes.forgone,
        subject=subject,
        block=block,
        number=number,
        block_size=block_size,
        block_labels=np.array(blocks)[pairs % len(blocks)],
        subjects=subjects,
        members=members,
        states=states,
        actions=choices.actions,
        label_columns=[*roles["subject"], *roles["block"]],
        derived=[x.name for x in formulas],
    )
    notices.report(trials, roles | {"action": [action] if action else []})
    if to_fit:
        notices.doubt_the_offer(trials, sheet)
    return trials


def _names(sheet: Sheet, role: str, given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        return [role] if sheet.has(role) else []
    if not isinstance(given, str):
        return list(given)
    if not given:
        return []
    return [given] if sheet.has(given) else [name.strip() for name in given.split(",")]


def _require_pairs(sheet: Sheet, choices: Choices, action: str) -> None:
    """A diffusion decides between two actions. A stray label is likeliest to be the rarest."""
    is_crowded = choices.offered.sum(-1) > 2
    counts = np.bincount(choices.action[is_crowded], minlength=len(choices.actions))
    sheet.require(
        ~is_crowded | (counts[choices.action] > counts[counts > 0].min(initial=len(is_crowded))),
        action,
        "is one of more than two actions on offer, and a diffusion decides between two. Correct "
        "it if it is a stray label, name the two with --offered, or leave out --rt.",
    )


def _of_every_row(
    selected: Sheet, answered: np.ndarray, names: list[str], own: np.ndarray
) -> pd.Series:
    """`own` numbers the answered rows by the columns `names`. This extends it to the missed."""
    labels = [np.zeros(len(answered)), *(selected.column(name).to_numpy() for name in names)]
    known = pd.Series(own, np.flatnonzero(answered)).reindex(range(len(answered)))
    return known.groupby(labels).transform("first")


def _count_misses(
    selected: Sheet, answered: np.ndarray, owners: list[str], subject: np.ndarray
) -> np.ndarray:
    """Each subject's rows without a response. `owners` are the columns that tell subjects apart."""
    missed = _of_every_row(selected, answered, owners, subject)[~answered].dropna()
    return np.bincount(missed.astype(int), minlength=subject.max() + 1)


def _places(
    selected: Sheet, answered: np.ndarray, names: list[str], block: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's number in its block and the block's size, as the table's rows count them."""
    blocks = _of_every_row(selected, answered, names, block).fillna(-1)
    rows = blocks.groupby(blocks)
    return rows.cumcount().to_numpy()[answered], rows.transform("size").to_numpy()[answered]
