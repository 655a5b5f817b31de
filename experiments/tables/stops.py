"""A table of a stop-signal task, in the form of a simulation's result."""

import logging
import re

import numpy as np
import pandas as pd
import xarray as xr

from pwrl.errors import IN_PYTHON, InputError
from pwrl.experiments.tables.columns import SLOWEST, Columns, with_python_remedies
from pwrl.experiments.tables.files import Tables
from pwrl.experiments.tables.people import read_subjects, refuse_pooling
from pwrl.experiments.tables.selection import columns_named, select_rows, with_a_response
from pwrl.experiments.tables.sheet import Sheet, label, plain
from pwrl.experiments.tables.times import read_numbers, without_codes

_HEADERS = {
    "rt": ("rt", "reaction_time", "reactiontime", "response_time", "responsetime"),
    "stop_delay": ("ssd", "stop_delay", "stopdelay", "stop_signal_delay", "stopsignaldelay"),
    "stop": ("type", "trial_type", "trialtype", "stop", "signal", "stop_signal", "stop_trial"),
    "subject": ("subject", "participant"),
}
_GO, _STOP = ("go", "0", "false", "no", "nosignal"), ("stop", "1", "true", "yes", "signal")
_LONGEST_DELAY = 3  # s; a subject's delays with a higher median are in ms
_FAR = 10  # times the median response, past which a delay is a code
_TWO_TIMES = "rt=go_rt if type == 'go' else failed_rt"


@with_python_remedies()
def read_stops(table: Tables, columns: Columns) -> xr.Dataset:
    """`stop`, `stop_delay` and `reaction_time` in ms, by subject and trial."""
    given = filter(None, (columns.rt, columns.stop_delay))
    sheet = select_rows(table, columns, ["--rt", *given, *_HEADERS["rt"], *_HEADERS["stop_delay"]])
    rt, delay = (_required(sheet, columns, role) for role in ("rt", "stop_delay"))
    sheet.settle_decimal([rt, delay], columns.decimal)
    sheet, stop = _trials(sheet, columns, rt, delay)

    owners = columns.subject if columns.subject is not None else _column(sheet, columns, "subject")
    if columns.subject is None and not owners:
        refuse_pooling(sheet, np.zeros(len(stop), int), [columns.group or ""])
    subject, names, _ = read_subjects(sheet, columns_named(sheet, "", owners), columns.group)
    times = np.where(with_a_response(sheet, columns, columns.action), 1, np.nan)
    times = without_codes(times * read_numbers(sheet, columns, rt), subject)
    delays = np.full(len(stop), np.nan)
    delays[stop] = read_numbers(sheet.rows(stop), columns, delay)
    sheet.require(~stop | (delays >= 0), delay, "is no delay. Give 0 or more.")
    times, delays = _in_ms(times, subject, SLOWEST), _in_ms(delays, subject, _LONGEST_DELAY)
    problem = "comes long after every response. Correct it, or leave that row out."
    sheet.require(~(delays > _FAR * pd.Series(times).median()), delay, problem)
    _require_a_race(~np.isnan(times[stop]), rt)

    trials = pd.DataFrame({"stop": 1.0 * stop, "stop_delay": delays, "reaction_time": times})
    places = [subject, trials.groupby(subject).cumcount()]
    trials.index = pd.MultiIndex.from_arrays(places, names=["subject", "trial"])
    return trials.to_xarray().assign_coords(subject=names)


def _column(sheet: Sheet, columns: Columns, role: str) -> str:
    if given := getattr(columns, role):
        return given
    found = [name for name in sheet.cells.columns if plain(name) in _HEADERS[role]]
    if len(found) > 1:
        option = role.replace("_", "-")
        raise InputError(f"{' and '.join(found)} could each be {role}. Name one with --{option}.")
    return found[0] if found else ""


def _required(sheet: Sheet, columns: Columns, role: str) -> str:
    if name := _column(sheet, columns, role):
        return name
    two = f' If failed stops have their own, join the two, as in --derive "{_TWO_TIMES}".'
    raise InputError(
        f"The table has no column for {role}; it has {', '.join(sheet.cells.columns)}. Name it "
        f"with --{role.replace('_', '-')}.{two * (role == 'rt')}"
    )


def _trials(sheet: Sheet, columns: Columns, rt: str, delay: str) -> tuple[Sheet, np.ndarray]:
    """The rows that are trials, and which of them have a signal."""
    has_delay = ~np.isnan(read_numbers(sheet, columns, delay, strictly=False))
    named = (x for x, cells in sheet.cells.items() if {"go", "stop"} <= {*map(label, {*cells})})
    if not (name := _column(sheet, columns, "stop") or next(named, "")):
        stop, is_trial = has_delay, np.ones(len(has_delay), bool)
    else:
        kinds = sheet.column(name).map(lambda x: re.sub(r"[ _-]", "", label(x)))
        stop, is_trial = kinds.isin(_STOP).to_numpy(), kinds.isin(_GO + _STOP).to_numpy()
        problem = (
            "is none of go, stop, 0, 1, no and yes. Leave such rows out with --where, recode them "
            "with --derive, or name another column with --stop."
        )
        sheet.require(is_trial | (~has_delay & sheet.is_missing(rt)), name, problem)
        if n_others := (~is_trial).sum():
            logging.getLogger("pwrl").info(f"{n_others:,} row(s) are no trials, and are left out.")
    if not 0 < stop.sum() < (is_trial.sum() if name else len(stop) / 2):
        raise InputError(
            f"The table needs both go and stop trials, and {stop.sum():,} of {is_trial.sum():,} "
            "seem to have a signal. Name the column that tells them apart with --stop."
        )
    return sheet.rows(is_trial), stop[is_trial]


def _in_ms(values: np.ndarray, subject: np.ndarray, most_seconds: float) -> np.ndarray:
    """Subjects who were run on different days may have been saved in different units."""
    usual = pd.Series(values).where(values > 0).groupby(subject).transform("median")
    return np.where(usual < most_seconds, np.round(1000 * values, 6), values)


def _require_a_race(responds: np.ndarray, rt: str) -> None:
    if responds.all():
        raise InputError(
            f"Nobody ever stops: every stop trial has a time in {rt!r}. If a code stands for no "
            "response, give it as in --missing 999. If the time is the window's length, name a "
            f"column that tells, as in --require pressed --missing pressed=0.{IN_PYTHON}give "
            "columns=pwrl.Columns(missing=[999]), or "
            'columns=pwrl.Columns(require=["pressed"], missing=["pressed=0"]).'
        )
    if not responds.any():
        raise InputError(
            f"Everybody always stops: no stop trial has a time in {rt!r}. If failed stops have a "
            f'column of their own, join the two, as in --derive "{_TWO_TIMES}" --rt rt.'
        )
