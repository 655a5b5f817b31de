"""The parts of a circuit. Every quantity is a plain number, and times are in ms.

docs/circuits.md says which names an expression can use.
"""

import logging
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from pwrl._fields import (
    REQUIRED,
    Checked,
    check_number,
    declare,
    flag,
    number,
    numbers,
    one_of,
    text,
)
from pwrl.circuit.description.expressions import Scope, check_expression, check_name
from pwrl.errors import InputError, unknown

UNITS = ("a.u.", "Hz")
PATTERNS = ("matched", "pooled", "others")
MAX_CHANNELS = 1_000_000
NOISE_TAU = 5.0  # ms: the synapse through which a population's Poisson noise passes


def _name(default: Any = REQUIRED) -> Any:
    return declare(default, check_name)


def _expression(default: Any = REQUIRED) -> Any:
    return declare(default, check_expression)


def _amount(default: Any, check_text: Callable[[str, Any], str], **bounds: float) -> Any:
    """A number, which can change without a new build, or text."""

    def check(label: str, value: Any) -> float | str:
        if isinstance(value, str):
            return check_text(label, value)
        return check_number(label, value, **bounds)  # type: ignore[arg-type]

    return declare(default, check)


def _channels(default: Any, known: tuple[str, ...] = ("state", "action")) -> Any:
    def check(label: str, value: Any) -> tuple[str | int, ...]:
        axes = tuple(value) if isinstance(value, list | tuple) else (value,)
        for axis in axes:
            if not isinstance(axis, str):
                check_number(label, axis, 1, MAX_CHANNELS, whole=True)
            elif axis not in known:
                raise unknown(f"{label}:", axis, [*known, "a number"])
        if len(set(axes)) < len(axes):
            raise InputError(f"{label} repeats an axis: {value!r}. Name each once.")
        return tuple(axis for axis in axes if axis != 1)

    return declare(default, check)


def axes_of(channels: tuple[str | int, ...]) -> Scope:
    """Parts with the same number of channels share an axis, which is named after that number."""
    return tuple(axis if isinstance(axis, str) else f"channel_{axis}" for axis in channels)


@dataclass(frozen=True)
class Part(Checked):
    """Base of the parts. A `note` says what one is, or where it is from, in `pwrl.equations`."""

    _: KW_ONLY
    note: str | None = text(None)

    expressions: ClassVar[tuple[str, ...]] = ()  # the fields that can name other parts

    def _label(self, name: str) -> str:
        is_naming = name in ("name", "source", "target")
        return f"{type(self).__name__}.{name}" if is_naming else f"The {name} of {self}"

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} {self.name!r}"  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Named(Part):
    name: str = _name()


@dataclass(frozen=True)
class Parameter(Named):
    """A number, or nested lists with one for each of `channels`, which can include "subject".

    With `sd`, each subject gets a normal deviation of its own in each channel. `unit` and `source`
    are for `pwrl.equations`.
    """

    value: Any = numbers(REQUIRED, depth=(0, 1, 2, 3))
    _: KW_ONLY
    channels: Any = _channels((), ("state", "action", "subject"))
    sd: float | None = number(None, 0)
    unit: str | None = text(None)
    source: str | None = text(None)


@dataclass(frozen=True)
class Define(Named):
    """A name for an expression. Wherever the name is used, the expression stands in its place."""

    expression: str = _expression()
    _: KW_ONLY
    unit: str | None = text(None)

    expressions = ("expression",)


@dataclass(frozen=True)
class Input(Named):
    """A value that the task hands in, under the same name: a number, or one for each time step.

    With `every`, there is a value for each so many ms instead, through the phase `at`.
    """

    channels: Any = _channels(())
    _: KW_ONLY
    at: str = text("start")
    every: float | None = number(None, above=0)


@dataclass(frozen=True)
class Population(Named):
    """Rate units: tau d(rate)/dt = -rate + max(drive, 0).

    With a `transfer`, tau dx/dt = -x + drive, and the rate is max(transfer, 0); both can use `x`.
    With `neurons`, each channel's rate (in Hz) has the Poisson noise of so many cells. `channels`
    is "state", "action", a number, or several of those.
    """

    tau: float = number(REQUIRED, above=0)
    drive: str = _expression("input")
    _: KW_ONLY
    channels: Any = _channels("state")
    transfer: str | None = _expression(None)
    neurons: float | None = number(None, above=0)
    unit: str = one_of("a.u.", UNITS)
    start: float | str = _amount(0.0, check_name)

    expressions = ("drive", "transfer", "start")

    def _check(self) -> None:
        if self.neurons and self.unit != "Hz":
            raise InputError(f"Poisson noise needs a rate in Hz. Give {self} unit='Hz'.")


@dataclass(frozen=True)
class Trace(Named):
    """A signed integral that is no firing rate: d(trace)/dt = drive, per ms.

    It starts each trial at zero, unless it is `lasting`.
    """

    drive: str = _expression("input")
    _: KW_ONLY
    channels: Any = _channels("state")
    lasting: bool = flag(False)

    expressions = ("drive",)


def _pattern(label: str, value: Any) -> Any:
    kind = one_of(REQUIRED, PATTERNS) if isinstance(value, str) else numbers(REQUIRED, depth=(2,))
    return kind.metadata["check"](label, value)


@dataclass(frozen=True)
class Projection(Part):
    """Adds weight * gate * the rate of `source`, `delay` ms ago, to a port of `target`.

    A port is a name in the target's expression. `pattern` is "matched" (channel to channel),
    "pooled" (the sum of all channels), "others" (of all but the matching one), or a matrix with
    a row for each channel of the target. Its `name` is "source->target" unless you give another.
    `excites` and `inhibits` make projections whose `effect` is known.
    """

    source: str = _name()
    target: str = _name()
    weight: float | str = _amount("1", check_expression)
    _: KW_ONLY
    delay: float | None = number(None, 0)
    pattern: Any = declare("matched", _pattern)
    gate: str | None = _expression(None)
    port: str = _name("input")
    name: str = text(None)
    effect: str | None = one_of(None, ("excites", "inhibits"))

    expressions = ("weight", "gate")

    def __post_init__(self) -> None:
        # A copy with other ends must not keep the name that was made of the old ones.
        if self.name is None or (isinstance(self.name, str) and "->" in self.name):
            object.__setattr__(self, "name", f"{self.source}->{self.target}")
        else:
            check_name("Projection.name", self.name)
        super().__post_init__()

    def _check(self) -> None:
        is_signed = isinstance(self.weight, float) and self.weight
        if is_signed and self.effect == ("excites" if float(self.weight) < 0 else "inhibits"):
            logging.getLogger("pwrl").warning(
                f"The {self} no longer {self.effect}, as its weight is {self.weight:g}. A weight "
                "has its sign, unless it is given to `excites` or `inhibits`."
            )
            object.__setattr__(self, "effect", None)


def excites(source: str, target: str, weight: float | str = "1", **options: Any) -> Projection:
    """A projection that adds `weight` times its source's rate. `options` are `Projection`'s."""
    return Projection(source, target, weight, effect="excites", **options)


def inhibits(source: str, target: str, weight: float | str = "1", **options: Any) -> Projection:
    """A projection that subtracts `weight` times its source's rate; its weight is negative."""
    size = Projection(source, target, weight).weight
    if isinstance(size, str):
        size = f"-{size}" if re.fullmatch(r"[\w.*/ ]+", size) else f"-({size})"
    return Projection(
        source, target, size if isinstance(size, str) else -size, effect="inhibits", **options
    )


@dataclass(frozen=True)
class Plasticity(Named):
    """Weights that take the value of `update` as each trial ends. Results hold them.

    A projection uses them by naming them in its weight. In a live network they are a variable
    of the Synapses `synapses`, which join the two populations of `site`, as in "belief->direct".
    """

    update: str = _expression()
    _: KW_ONLY
    start: float | str = _amount(0.0, check_name)
    synapses: str | None = _name(None)
    site: str | None = text(None)

    expressions = ("update", "start")

    def _check(self) -> None:
        if (self.synapses is None) != (self.site is None):
            raise InputError(f"Give {self} both `synapses` and `site`, or neither.")


@dataclass(frozen=True)
class Latch(Named):
    """Takes the value of `expression` at a moment, and holds it.

    `at` is a phase (its start), "start", "end" or "each phase". With `every`, it is taken again
    every so many ms, until that phase has ended. Latches of one moment act in the order written.
    """

    expression: str = _expression()
    at: str = text("start")
    _: KW_ONLY
    every: float | None = number(None, above=0)
    start: float | str = _amount(0.0, check_name)

    expressions = ("expression", "start")


@dataclass(frozen=True)
class Readout(Latch):
    """A latch whose value on each trial is in the result, by default as the trial ends."""

    at: str = text("end")


@dataclass(frozen=True)
class Phase(Named):
    """The next stretch of a trial. Expressions can use `NAME_on` and `NAME_duration`.

    The first phase runs `warm_up` times by itself before the first trial.
    """

    duration: float = number(REQUIRED, 0)
    _: KW_ONLY
    warm_up: int = number(0, 0, 100_000, whole=True)


@dataclass(frozen=True)
class Check(Named):
    """A trial is out of range if `fault` is true in any channel at the moment `at`."""

    fault: str = _expression()
    cause: str = text(REQUIRED)
    remedy: str = text(REQUIRED)
    _: KW_ONLY
    at: str = text("end")

    expressions = ("fault",)


PUBLIC_PARTS = (
    *(Parameter, Define, Input, Population, Trace, Projection),
    *(Plasticity, Latch, Readout, Phase, Check),
)
