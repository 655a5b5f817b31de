"""Reaction times: which cells hold one, and whether a deadline has cut off the slowest."""

import logging
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pwrl._protocol import MAX_DELAY
from pwrl.errors import InputError
from pwrl.experiments.tables.actions import Choices
from pwrl.experiments.tables.columns import SLOWEST, Columns, missing_codes
from pwrl.experiments.tables.deadlines import infer_deadlines, most_strays
from pwrl.experiments.tables.sheet import Sheet

_ROUND = r"[9.]+|0\.9+|\d+00|\d(\.\d)?"  # as 999, 1500 and 1.5 are
_QUICKEST = 0.15  # s; a quicker response began before its stimulus was seen
_FAR = 20  # times a subject's median

_log = logging.getLogger("pwrl")


class Times(NamedTuple):
    """By trial, as in `Trials`."""

    rt: np.ndarray | None = None
    deadline: np.ndarray | None = None
    window: np.ndarray | None = None
    missed: np.ndarray | None = None


def read_times(
    sheet: Sheet,
    columns: Columns,
    choices: Choices,
    subject: np.ndarray,
    block: np.ndarray,
    n_missed: np.ndarray,
) -> Times:
    """`n_missed` counts each block's trials without a response, which the sheet lacks."""
    assert columns.rt
    is_response = choices.action != choices.no_go
    is_choice = is_response & (choices.offered.sum(-1) > 1)
    times, is_early = np.full(len(subject), np.nan), np.zeros(len(subject), bool)
    times[is_response], is_early[is_response] = _clean(
        sheet.rows(is_response), columns, columns.rt, subject[is_response]
    )
    times[~is_choice], is_untimed = np.nan, np.isnan(times) & ~is_early & is_choice
    if columns.deadline:
        deadline = _stated(sheet, columns, times)
    else:
        deadline = infer_deadlines(times, subject, block)
    if n_unused := (is_untimed | (times > deadline) & bool(columns.deadline)).sum():
        _log.warning(f"{n_unused:,} choice(s) have no reaction time, or too late a one.")
    # The time that an inferred deadline was taken from is not one that had to meet it.
    is_late = times >= deadline
    times[is_late] = np.nan

    # A window is a subject's blocks of one deadline.
    longest = pd.Series(deadline).groupby(block).transform("max")
    window = pd.MultiIndex.from_arrays([subject, longest]).factorize()[0]
    n_timed, n_late = (np.bincount(window, x) for x in (~np.isnan(times), is_late))
    n_lost = np.bincount(window, is_untimed + (n_missed / np.bincount(block))[block])
    # A few stray times alone do not show that the table has kept its late trials.
    is_whole = np.bincount(subject, (n_lost + (n_late > most_strays(n_timed) + 1))[window]) > 0
    has_times = np.bincount(subject, ~np.isnan(times)) > 0
    is_whole &= has_times
    if columns.group:  # whose hierarchy also needs those who happened to miss nothing
        is_whole = has_times & is_whole.any()
    missed = np.where(is_whole[subject], ((n_lost + n_late) / n_timed.clip(1))[window], np.nan)
    return Times(
        times, deadline, window, missed if choices.no_go is None and is_whole.any() else None
    )


def _stated(sheet: Sheet, columns: Columns, times: np.ndarray) -> np.ndarray:
    if isinstance(deadline := columns.deadline, str):
        seconds = read_numbers(sheet, columns, deadline)
        seconds[np.isnan(seconds) & ~sheet.is_missing(deadline)] = np.inf
        problem = f"is no deadline in s. If it is in ms, give --derive 'limit=`{deadline}` / 1000'"
        is_valid = (seconds > 0) & (seconds <= SLOWEST) | np.isinf(seconds)
        sheet.require(is_valid, deadline, f"{problem} --deadline limit. For none, write inf.")
    else:
        seconds = np.full(len(times), deadline)
    if not (times < seconds).any():
        raise InputError(f"No time is below the deadline of {seconds.max():g}. Give it in s.")
    return seconds


def read_delays(sheet: Sheet, name: str) -> np.ndarray:
    """The times in ms from each response to its outcome."""
    delays = sheet.numbers(name)
    is_valid = (delays >= 0) & (delays <= MAX_DELAY)
    sheet.require(is_valid, name, f"is no delay. Give 0 to {MAX_DELAY:,} ms.")
    if 0 < delays.max() < SLOWEST:
        raise InputError(
            f"The delays in {name!r} look like seconds, as the longest is {delays.max():g}. Give "
            "them in ms."
        )
    return delays


def read_numbers(sheet: Sheet, columns: Columns, name: str, strictly: bool = True) -> np.ndarray:
    """A column of times, with NaN for a missing one, a declared code, and one without end."""
    codes = [*missing_codes(columns, name), "inf", "+inf", "infinity"]
    has_one, numbers = ~sheet.is_missing(name, codes=codes), np.full(len(sheet.cells), np.nan)
    numbers[has_one] = replace(sheet, is_strict=strictly).rows(has_one).numbers(name)
    return numbers


def without_codes(times: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """With NaN for the numbers that stand for no response, in any unit of time.

    Any other time below 0 is a response that came before its stimulus.
    """
    values, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    # Measured times hardly repeat in the tails, and a code does.
    beside = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    is_tail = (values < 0) | (counts.sum() - counts.cumsum() <= 0.1 * (counts.sum() - counts))
    is_last = np.arange(len(values)) == len(values) - 1
    is_round = np.array([bool(re.fullmatch(_ROUND, f"{x:g}")) for x in values], bool)
    repeats = np.where(is_last | (values < 0), 3, np.where(is_round & is_tail, 5, np.inf))
    is_frequent = (counts >= repeats * beside.clip(1)) & (len(values) > 1)
    is_code = np.isin(times, [0, -1, -9, -99, -999, -9999, *values[is_frequent]])
    median = pd.Series(times).mask(is_code).groupby(subject).transform("median").to_numpy()
    is_code |= times > _FAR * median
    if is_code.any():
        listed = ", ".join(f"{x:g}" for x in np.unique(times[is_code])[:5])
        _log.warning(
            f"{is_code.sum():,} time(s) are codes or far too slow ({listed}), and are unused."
        )
    return np.where(is_code, np.nan, times)


def _clean(
    sheet: Sheet, columns: Columns, name: str, subject: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The times with NaN for codes and anticipations, and which were anticipations."""
    times = without_codes(read_numbers(sheet, columns, name), subject)
    median = pd.Series(times).groupby(subject).transform("median").to_numpy()
    is_early = (times <= 0) | (times < np.minimum(_QUICKEST, median / 3))
    if is_early.any():
        _log.warning(f"{is_early.sum():,} response(s) are anticipations, whose time is unused.")
    times[is_early] = np.nan

    if np.isnan(times).all():
        raise InputError(f"Column {name!r} holds no time. Name another, or leave out --rt.")
    if (usual := np.nanmedian(times)) > SLOWEST:
        raise InputError(
            f"The times in {name!r} look like milliseconds, with a median of {usual:g}. Give "
            f"seconds: --derive 'seconds=`{name}` / 1000' --rt seconds."
        )
    return times, is_early
