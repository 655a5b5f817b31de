"""A table's prior over states, in whichever way the table gives it."""

import logging
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from pwrl._fields import check_number
from pwrl._protocol import MAX_STATES
from pwrl.errors import InputError
from pwrl.experiments.tables.columns import Columns
from pwrl.experiments.tables.labels import categories
from pwrl.experiments.tables.perception import NOISE_BOUNDS, any_percepts, fit_noise, percepts_on
from pwrl.experiments.tables.sheet import Sheet, label, plain
from pwrl.learners.theory import confusion

_log = logging.getLogger("pwrl")


class Priors(NamedTuple):
    """As in `Trials`. Those for the choice do not know the subject's report."""

    states: list[str]
    prior: np.ndarray
    choice_prior: np.ndarray
    percepts: np.ndarray | None = None
    chances: np.ndarray | None = None
    choice_chances: np.ndarray | None = None

    def given_the_report(self) -> "Priors":
        return self._replace(choice_prior=self.prior, choice_chances=self.chances)


def numeric_columns(sheet: Sheet, columns: Columns) -> list[str]:
    if columns.report or columns.stimulus or columns.certain:
        return [x for x in (columns.stimulus, columns.confidence) if isinstance(x, str)]
    return list(_prior_columns(sheet, columns).values())


def read_priors(sheet: Sheet, columns: Columns, subject: np.ndarray, subjects: list[str]) -> Priors:
    if columns.stimulus:
        return _prior_from_stimulus(sheet, columns, subject, subjects)
    if columns.report:
        return _prior_from_confidence(sheet, columns)
    found = {} if columns.certain else _prior_columns(sheet, columns)
    numbers, names = list(found), list(found.values())
    if columns.certain:
        numbers, prior = [0], np.ones((len(sheet.cells), 1))
    elif len(names) == 1 and (
        len(columns.states or ()) == 2 or sheet.probabilities(names[0]).min() < 0.995
    ):
        # One column that is not always 1 leaves the rest to a second state.
        own = sheet.probabilities(names[0]).clip(0, 1)
        numbers, prior = [0, 1], np.stack([1 - own, own] if numbers[0] else [own, 1 - own], -1)
        _log.info(f"Column {names[0]!r} is read as the chance of one of two states.")
    else:
        prior = sheet.distribution(names)
    states = list(dict.fromkeys(map(label, columns.states or numbers)))
    if len(states) != len(numbers):
        raise InputError(
            f"--states names {len(states)} states, but there are {len(numbers)} priors."
        )
    return Priors(states, prior, prior)


def _prior_columns(sheet: Sheet, columns: Columns) -> dict[int, str]:
    """The column of each state's prior, by the state's number."""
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
            "--report and --confidence, or with --stimulus; or give --certain."
        )
    check_number("The number of states", len(found), 1, MAX_STATES, whole=True)
    return found


def _prior_from_confidence(sheet: Sheet, columns: Columns) -> Priors:
    assert columns.report
    report, states = categories(sheet, columns.report, columns.states, "states")
    if len(states) < 2:
        raise InputError(f"Only the state {states[0]!r} is reported. List them all with --states.")
    if isinstance(columns.confidence, str):
        rho = sheet.probabilities(columns.confidence).clip(0, 1)[:, None]
    else:
        rho = check_number("Columns.confidence", columns.confidence, 0, 1)
    sure, mistaken = (confusion(len(states), extreme)[report] for extreme in (1, 0))
    if (is_low := np.broadcast_to(rho, (len(report), 1))[:, 0] < 1 / len(states) - 0.005).any():
        _log.warning(
            f"{sheet.place(int(is_low.argmax()))} and {is_low.sum() - 1:,} more have a confidence "
            f"below chance ({1 / len(states):.2g}), which reverses the report. If 0 means a "
            "guess, rescale it with --derive."
        )
    return Priors(states, rho * sure + (1 - rho) * mistaken, np.full(sure.shape, 1 / len(states)))


def _prior_from_stimulus(
    sheet: Sheet, columns: Columns, subject: np.ndarray, subjects: list[str]
) -> Priors:
    assert columns.stimulus
    stimulus = sheet.numbers(columns.stimulus)
    strongest = pd.Series(np.abs(stimulus)).groupby(subject).max().to_numpy()
    reach = np.full(len(subjects), columns.stimulus_range or np.where(strongest, strongest, 1.0))
    if not stimulus.min() < 0 < stimulus.max() and not columns.stimulus_range:
        raise InputError(
            f"Column {columns.stimulus!r} does not hold both signs, so it may be unsigned. Sign "
            "it, or confirm it with --stimulus-range."
        )
    sheet.require(
        np.abs(stimulus) <= reach[subject],
        columns.stimulus,
        "is beyond --stimulus-range. Widen it.",
    )

    side, states = None, [label(state) for state in columns.states or (0, 1)]
    if columns.report:
        report, states = categories(sheet, columns.report, columns.states, "states")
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
    observer = stimulus, noise[subject], reach[subject]
    if side is not None and plain(columns.report) != plain(columns.action or "action"):
        percepts, chances = percepts_on(side, *observer)
        unreported = chances
    else:
        percepts, unreported = any_percepts(*observer)
        chances = unreported
        if side is not None:
            within = percepts_on(side, *observer)[1]
            chances = np.hstack([within * (side == x)[:, None] for x in (-1, 1)])
    prior, unaided = (np.einsum("tk,tks->ts", x, percepts) for x in (chances, unreported))
    return Priors(states, prior, unaided, percepts, chances, unreported)
