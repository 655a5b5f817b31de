"""One row of the card."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import xarray as xr

from pwrl._fields import REQUIRED, Checked, about, flag, instance, number, text
from pwrl.errors import InputError
from pwrl.experiments.running.conditions import mean_with_margin


@dataclass(frozen=True)
class Finding(Checked):
    """A published result, and how to measure it in a circuit.

    With both bounds, a circuit passes if its mean over subjects lies between them. One bound alone
    is a direction, and then the mean's whole 95% interval must lie beyond it.
    """

    name: str = about(text(REQUIRED), "what was found, in a few words")
    measure: Any = about(
        instance(REQUIRED, Callable, "a function of a circuit"),
        "a function that takes a circuit and returns a number for each subject; it raises "
        "`pwrl.InputError` to say what the circuit lacks",
    )
    low: float | None = about(number(None), "the lowest value that passes, in `unit`")
    high: float | None = about(number(None), "the highest value that passes, in `unit`")
    _: KW_ONLY
    unit: str = about(text(""), "the unit of the values")
    published: float | None = about(number(None), "the published value, if there is a single one")
    source: str = about(text(""), "who found it")
    species: str = about(text(""), "in whom")
    fitted: bool = about(
        flag(False), "whether a parameter was fitted to it; if not, it is a prediction"
    )
    scored: bool = about(flag(True), "whether it counts; if not, it is only shown")

    def _check(self) -> None:
        if self.low is None and self.high is None:
            raise InputError(
                f"The finding {self.name!r} could never fail. Give it `low` or `high`."
            )
        if self.low is not None and self.high is not None and self.low > self.high:
            raise InputError(f"The finding {self.name!r} has `low` above `high`. Swap them.")


def judge(finding: Finding, values: Any) -> dict[str, Any]:
    """A circuit's entries in a row. One subject alone has no interval, and is taken at its word."""
    try:
        numbers = np.ravel(np.asarray(values, float))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The measure of {finding.name!r} must return numbers, not {values!r}."
        ) from error
    if not len(numbers) or not np.isfinite(numbers).all():
        return lacking("gave a value that is not finite")
    mean, margin = map(float, mean_with_margin(xr.DataArray(numbers), ..., "mean").values())
    low, high, reach = finding.low, finding.high, np.nan_to_num(margin)
    if low is not None and high is not None:
        holds = low <= mean <= high
    else:
        holds = mean - reach > low if low is not None else mean + reach < high
    return {"value": mean, "margin": margin, "passed": bool(holds and finding.scored), "note": ""}


def lacking(note: str) -> dict[str, Any]:
    return {"value": np.nan, "margin": np.nan, "passed": False, "note": note}


def jackknife(statistic: Callable[[Any], Any], by_subject: Any) -> np.ndarray:
    """A value for each subject, with the mean and the spread of a statistic of their mean."""
    n = by_subject.sizes["subject"]
    others = [statistic(by_subject.drop_isel(subject=x).mean("subject")) for x in range(n)]
    return n * float(statistic(by_subject.mean("subject"))) - (n - 1) * np.array(others, float)


def least_sure(steps: xr.DataArray) -> xr.DataArray:
    """Each subject's value of the step whose interval reaches lowest.

    All steps are reliably above 0 if that one is. The jackknife would not do, as a minimum has a
    corner where two steps are alike.
    """
    found = mean_with_margin(steps, "subject", "mean")
    return steps.isel(size=int(np.argmin((found["mean"] - found["mean_margin"].fillna(0)).data)))


def in_three_digits(value: float) -> str:
    """A row's value as it is shown: 1060, where the format "3g" gives 1.06e+03."""
    return f"{float(f'{value:.3g}'):g}"
