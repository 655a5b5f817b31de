"""What the columns of a user's table mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pwrl._fields import Checked, declare, flag, instance, number, one_of, several, text
from pwrl.errors import InputError
from pwrl.experiments.tables.derive import Formula

_LABEL = (str, Real)


def _one_or_more(label: str, value: Any) -> Any:
    return value if isinstance(value, str) else several(None).metadata["check"](label, value)


@dataclass(frozen=True, kw_only=True)
class Columns(Checked):
    """The roles of a table's columns, and which rows to use. docs/tables.md has examples.

    `subject`, `block` and `action` default to columns of exactly those names, if there are any.
    The prior is in the columns `priors` (default: prior_0, prior_1, ...); or is a `report`ed
    state with a `confidence` (a column or a constant); or comes from a signed `stimulus` with
    sensory `noise`, which is fitted per subject from the `report`s if not given; or there is one
    `certain` state. `subject` and `block` can each be several columns. `missing` are codes for
    no response, and `derive` makes columns, each as "NAME=EXPRESSION".
    """

    reward: str = text("reward")
    action: str | None = text(None)
    subject: str | Sequence[str] | None = declare(None, _one_or_more)
    block: str | Sequence[str] | None = declare(None, _one_or_more)

    priors: Sequence[str] | None = several(None)
    report: str | None = text(None)
    confidence: str | float | None = instance(None, _LABEL, "a column or a number")
    stimulus: str | None = text(None)
    noise: float | None = number(None, above=0)
    stimulus_range: float | None = number(None, above=0)

    states: Sequence[Any] | None = several(None, _LABEL, "labels")
    actions: Sequence[Any] | None = several(None, _LABEL, "labels")
    where: Mapping[str, Any] | None = instance(None, Mapping, "a mapping of columns to values")
    require: Sequence[str] = several(())
    decimal: str | None = one_of(None, (".", ","))
    missing: Sequence[Any] = several((), _LABEL, "codes")
    derive: Sequence[str] = several(())
    certain: bool = flag(False)

    def _check(self) -> None:
        for formula in self.derive:
            Formula(formula)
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
