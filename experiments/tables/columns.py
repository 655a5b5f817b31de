"""What the columns of a user's table mean."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pwrl._fields import (
    Checked,
    about,
    check,
    check_number,
    declare,
    field_names,
    flag,
    instance,
    number,
    one_of,
    several,
    text,
)
from pwrl.errors import IN_PYTHON, InputError
from pwrl.experiments.tables.derive import Formula
from pwrl.experiments.tables.sheet import label, plain

SLOWEST = 30.0  # s; a deadline or a median time beyond this is surely in ms
_LABEL = (str, Real)


def _one_or_more(label: str, value: Any) -> Any:
    return value if isinstance(value, str) else check(several, label, value)


def _column_or_seconds(label: str, value: Any) -> Any:
    if isinstance(value, str) or value == math.inf:
        return value
    if check_number(label, value, above=0) > SLOWEST:
        raise InputError(
            f"A deadline of {value:g} looks like milliseconds. Give it in s, as {value / 1000:g}."
        )
    return float(value)


@dataclass(frozen=True, kw_only=True)
class Columns(Checked):
    """The roles of a table's columns, and which rows to use.

    The prior, which is the probability of each state before the outcome, is given in one of four
    ways: `certain`; `priors`; `report` with `confidence`; or `stimulus` with `noise` or `report`.
    """

    reward: str = about(text("reward"), "the column with the outcome of the action taken")
    action: str | None = about(text(None), "the column with the choice, if it is not `action`")
    subject: str | Sequence[str] | None = about(
        declare(None, _one_or_more),
        'the columns that name the subject, if not `subject`; "" makes all rows one subject',
    )
    block: str | Sequence[str] | None = about(
        declare(None, _one_or_more),
        "the columns that name a block, in which values start afresh, if not `block`; "
        '"" makes each subject\'s rows one block',
    )
    group: str | None = about(text(None), "a column of groups or conditions to compare")
    rt: str | None = about(text(None), "the column with the reaction time, to fit that too", "s")
    no_go: str | float | None = about(
        instance(None, _LABEL, "a label"),
        "the action that is taken by withholding a response. An empty action is read as this one",
    )
    deadline: str | float | None = about(
        declare(None, _column_or_seconds),
        "the time that was allowed for a response, as a column, a number, or inf if there was "
        "no limit. None takes each subject's slowest time",
        "s",
    )
    delay: str | None = about(
        text(None), "the column with the time from response to outcome, for a circuit", "ms"
    )
    stop: str | None = about(text(None), "the column that tells stop trials from go trials")
    stop_delay: str | None = about(
        text(None), "the column with the time from the stimulus to the stop signal", "s or ms"
    )
    offered: Sequence[str] | None = about(
        several(None),
        "the columns that name the actions on offer. Without it, any columns `offered_N` say "
        "whether action N is on offer; an empty list ignores those",
    )
    feedback: str | None = about(
        text(None), "a column that is 0 on trials whose choice is scored but teaches nothing"
    )
    rewards: Sequence[str] | None = about(
        several(None),
        "a column of outcomes for each action, or for each of `offered`, if all are shown",
    )

    priors: Sequence[str] | None = about(
        several(None), "a column for each state's prior, if not `prior_0`, `prior_1`, ..."
    )
    report: str | None = about(text(None), "the column with the state that the subject reported")
    confidence: str | float | None = about(
        instance(None, _LABEL, "a column or a number"),
        "the chance that the report is right, as a column or a number",
    )
    stimulus: str | None = about(
        text(None), "the column with a signed strength, which is positive for the second state"
    )
    noise: float | None = about(
        number(None, above=0),
        "the sd of the sensory noise, which is otherwise fitted to each subject's reports",
        "stimulus",
    )
    stimulus_range: float | None = about(
        number(None, above=0), "the strongest stimulus, if the table lacks it", "stimulus"
    )

    states: Sequence[Any] | None = about(several(None, _LABEL, "labels"), "all states, in order")
    actions: Sequence[Any] | None = about(several(None, _LABEL, "labels"), "all actions, in order")
    where: Mapping[str, Any] | None = about(
        instance(None, Mapping, "a mapping of columns to values"),
        "the value, or the values, that a row must have in a column to be used",
    )
    require: Sequence[str] = about(several(()), "columns that are empty if there was no response")
    decimal: str | None = about(one_of(None, (".", ",")), "the decimal mark, if it is ambiguous")
    missing: Sequence[Any] = about(
        several((), _LABEL, "codes"),
        "the codes for no response; one written as `COLUMN=CODE` holds in that column alone",
    )
    derive: Sequence[str] = about(several(()), "columns to make, each as `NAME=EXPRESSION`")
    certain: bool = about(flag(False), "whether there is only one state, as in an ordinary bandit")

    def _check(self) -> None:
        for formula in self.derive:
            Formula(formula)
        if self.deadline and not self.rt:
            raise InputError("A deadline bears only on reaction times. Name them with --rt.")
        given = {name for name, value in vars(self).items() if value is not None}
        given &= {"priors", "report", "confidence", "stimulus", "noise", "stimulus_range"}
        given |= {"certain"} if self.certain else set()
        is_sensory = "stimulus" in given and given & {"noise", "report"}
        if given not in (set(), {"certain"}, {"priors"}, {"report", "confidence"}) and not (
            is_sensory and not given & {"priors", "confidence", "certain"}
        ):
            raise InputError(
                f"{' with '.join(sorted(given))} does not define a prior. Give priors; or report "
                "with confidence; or stimulus with noise, report or both; or certain."
            )


def missing_codes(columns: Columns, name: str) -> list[str]:
    """The codes for no response that hold in the column `name`."""
    codes = []
    for given in columns.missing:
        owner, _, code = str(given).rpartition("=")
        if not owner:
            codes.append(label(given))
        elif plain(owner) == plain(name):
            codes.append(label(code))
    return codes


@contextmanager
def with_python_remedies() -> Iterator[None]:
    """Errors name the command line's options. This adds what those are called in Python."""
    try:
        yield
    except InputError as error:
        options = (x.replace("-", "_") for x in re.findall(r"--([a-z-]+)", str(error)))
        names = [x for x in dict.fromkeys(options) if x in field_names(Columns)]
        if names and IN_PYTHON not in str(error):
            given = ", ".join(f"{name}=..." for name in names)
            error.args = (f"{error}{IN_PYTHON}give columns=pwrl.Columns({given}).",)
        raise
