"""Parameters that are declared once, with their bounds, and checked on construction."""

import math
import reprlib
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from pwrl.errors import InputError, unknown

REQUIRED: Any = MISSING
_LARGEST = {False: sys.float_info.max, True: 2**63 - 1}  # by whether a number is whole
_Built = TypeVar("_Built", bound="Checked")


@dataclass(frozen=True)
class Checked:
    """Base of the parameter classes: checks each field and stores it as plain Python."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            left_open = value is None and declared.default is None
            if "check" in declared.metadata and not left_open:
                checked = declared.metadata["check"](self._label(declared.name), value)
                object.__setattr__(self, declared.name, checked)
        self._check()

    def _check(self) -> None:
        """Refuse fields that are each valid and do not fit together."""

    def _label(self, name: str) -> str:
        return f"{type(self).__name__}.{name}"


def declare(default: Any, check: Callable[[str, Any], Any]) -> Any:
    return field(default=default, metadata={"check": check})


def check_number(
    label: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above: float = -math.inf,
    whole: bool = False,
) -> Any:
    """Return `value` as an int or float within [low, high] and over `above`, or refuse it."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if is_number and low <= value <= high and above < value and abs(value) <= _LARGEST[whole]:
        return int(value) if whole else float(value)
    limits = {"above": above, "at least": low, "at most": high}
    bounds = " and ".join(f"{word} {x:,}" for word, x in limits.items() if math.isfinite(x))
    wanted = f"a {'whole' if whole else 'finite'} number {bounds}".strip()
    if hasattr(value, "dimensions"):
        wanted += " without a Brian2 unit (times are in ms)"
    raise InputError(f"{label} must be {wanted}, not {_brief(value)}.")


def _brief(value: Any) -> str:
    is_huge = isinstance(value, int) and value.bit_length() > 63
    return (
        f"one of about {int(value.bit_length() * 0.30103) + 1} digits"
        if is_huge
        else reprlib.repr(value)
    )


def number(default: Any, *bounds: float, **options: Any) -> Any:
    """A number; the other arguments are those of `check_number`."""
    return declare(default, lambda label, value: check_number(label, value, *bounds, **options))


def numbers(default: Any, *bounds: float, depth: tuple[int, ...] = (1,), **options: Any) -> Any:
    """A rectangular nest of numbers whose number of axes is in `depth`, stored as tuples."""

    def check(label: str, value: Any) -> Any:
        if hasattr(value, "dimensions"):
            check_number(label, value)
        array = np.array(value, dtype=object)
        if array.ndim not in depth or any(map(np.ndim, array.flat)):
            forms = ("a number", "a list of numbers", "a list of equally long lists of numbers")
            wanted = " or ".join(forms[x] if x < 3 else f"lists nested {x} deep" for x in depth)
            raise InputError(f"{label} must be {wanted}, not {_brief(value)}.")
        # A large table has few types, and within each its extremes are the only suspects.
        suspects = list(array.flat)
        if len(suspects) > 100 and all(
            x in (int, float, np.float64) for x in {*map(type, suspects)}
        ):
            suspects = [array.min(), array.max(), *(x for x in suspects if x != x)]
            suspects += [x for x in array.flat if options.get("whole") and not isinstance(x, int)]
        for item in suspects:
            check_number(f"Each of {label}", item, *bounds, **options)
        return _freeze(array.astype(int if options.get("whole") else float).tolist())

    return declare(default, check)


def flags(default: Any, depth: tuple[int, ...]) -> Any:
    """As `numbers`, of true and false or of 1 and 0."""

    def check(label: str, value: Any) -> Any:
        array = np.array(value, dtype=object)
        if array.ndim not in depth or not all(np.ndim(x) == 0 and x in (0, 1) for x in array.flat):
            nest = "a list of " + "equally long lists of " * (depth[0] - 1)
            raise InputError(f"{label} must be {nest}true and false, not {_brief(value)}.")
        return _freeze(array.astype(bool).tolist())

    return declare(default, check)


def _freeze(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return tuple(map(_freeze, value) if value and isinstance(value[0], list) else value)


def one_of(default: Any, known: Collection[str]) -> Any:
    """One of the `known` names, looked up when the value is given."""

    def check(label: str, value: Any) -> str:
        if not isinstance(value, str) or value not in known:
            raise unknown(label, value, known)
        return value

    return declare(default, check)


def check_instance(label: str, value: Any, kind: Any, wanted: str) -> Any:
    """Return a value of the type `kind`, which is described to the user as `wanted`."""
    if not isinstance(value, kind):
        given = f"the class {value.__name__}" if isinstance(value, type) else reprlib.repr(value)
        raise InputError(f"{label} must be {wanted}, not {given}.")
    return value


def instance(default: Any, kind: Any, wanted: str) -> Any:
    return declare(default, lambda label, value: check_instance(label, value, kind, wanted))


def flag(default: bool) -> Any:
    return instance(default, bool, "true or false")


def text(default: Any) -> Any:
    return instance(default, str, "text")


def several(default: Any, kind: Any = str, wanted: str = "names") -> Any:
    """Values of the type `kind` as a tuple; a single one stands for a list of one."""

    def check(label: str, value: Any) -> tuple[Any, ...]:
        is_array = hasattr(value, "__array__") and np.ndim(value) > 0
        values = tuple(value) if is_array or isinstance(value, list | tuple | range) else (value,)
        if not all(isinstance(item, kind) for item in values):
            raise InputError(f"{label} must be a list of {wanted}, not {value!r}.")
        return tuple(x.item() if isinstance(x, np.generic) else x for x in values)

    return declare(default, check)


def check(kind: Callable[..., Any], label: str, value: Any, *options: Any) -> Any:
    """Check a function's argument as if it were a field that `kind` declares."""
    return kind(None, *options).metadata["check"](label, value)


def about(declared: Any, note: str, unit: str | None = None, source: str | None = None) -> Any:
    """A field with its meaning, its unit and the source of its default."""
    told = {"note": note, "unit": unit, "source": source}
    return field(default=declared.default, metadata={**declared.metadata, "about": told})


def field_names(kind: type[Checked]) -> list[str]:
    return [declared.name for declared in fields(kind)]


def check_keys(table: Any, known: Collection[str], where: str) -> None:
    if not isinstance(table, Mapping):
        raise InputError(f"{where} must be a table of settings, not {table!r}.")
    for key in table:
        if key not in known:
            raise unknown(f"key in {where}:", key, known)


def build(kind: type[_Built], table: Any, where: str) -> _Built:
    """Make parameters from a table that a user wrote, refusing unknown and missing keys."""
    check_keys(table, field_names(kind), where)
    for declared in fields(kind):
        if declared.default is REQUIRED and declared.name not in table:
            raise InputError(f"{where} lacks the key {declared.name!r}. Add it.")
    return kind(**table)
