"""The parts that tasks, interventions and the built-in models need, and users do not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pwrl._fields import REQUIRED, text
from pwrl._streams import Streams
from pwrl.circuit.description.parts import Input, Named, Readout

Draw = Callable[[Streams, range, range], np.ndarray]  # with the axes (subject, trial, ...)


@dataclass(frozen=True)
class WhiteNoise(Input):
    """Samples from `draw` that are added to a drive and, like `xi`, are never rectified."""

    draw: Draw | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Switch(Input):
    """1 on the trials that an intervention reaches."""


@dataclass(frozen=True)
class Outcome(Readout):
    """A read-out that is 0 until its moment has come in each trial."""


@dataclass(frozen=True)
class Table(Named):
    """Constants, read as `name(row, column)`."""

    values: Any = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Alias(Named):
    """The values of `source` along a second copy of its axis, so that the two can cross."""

    source: str = text(REQUIRED)

    expressions = ("source",)


@dataclass(frozen=True)
class Shortcut(Named):
    """Shortens the delay of `projection` by the value of `ms`."""

    projection: str = text(REQUIRED)
    ms: str = text(REQUIRED)

    expressions = ("ms",)


INTERNAL_PARTS = (WhiteNoise, Switch, Outcome, Table, Alias, Shortcut)
