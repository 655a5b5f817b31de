"""The numbers of a script: its table of parameters, and the inputs of its trials."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from pwrl.circuit.brian.in_numpy import InNumpy
from pwrl.circuit.brian.model import Model
from pwrl.circuit.brian.spelling import PLAIN, named
from pwrl.circuit.brian.text import assignment, comment, number, shape_of, wrapped
from pwrl.circuit.description.expressions import channels, join
from pwrl.circuit.description.internal import Table, WhiteNoise
from pwrl.circuit.description.parts import (
    NOISE_TAU,
    Define,
    Input,
    Parameter,
    Population,
    Projection,
    axes_of,
)

_CENTRED = """\
# In a loop with a delay, half a step more on each time constant and half a step less on each delay
# make Euler's method accurate to second order."""


class Numbers:
    """Of those that the model's equations need, or that the rules have `used`."""

    def __init__(
        self,
        model: Model,
        used: set[str],
        drawn: Mapping[str, np.ndarray],
        inputs: Mapping[str, np.ndarray],
    ) -> None:
        self._q, self._d, self._given = model.q, model.q.d, model.given
        self._drawn, self._inputs = drawn, inputs
        starts = (str(x.start) for x in self._d.all(Population).values())
        self._needed = {*used, *(x.expression for x in self._given.values()), *starts}
        axes = join(axis for scope in self._q.scopes.of.values() for axis in channels(scope))
        axes = tuple(sorted(axes, key=lambda axis: (axis != "state", axis != "action")))
        self.sizes = {axis: self._q.scopes.sizes[axis] for axis in axes or ("state",)}

    def parameters(self) -> Iterator[str]:
        q, d = self._q, self._d
        derived: dict[str, list[str]] = {}
        for name in [x for x in d.named if x in self._needed]:
            self._derive(name, derived)
        lengths = ", ".join(
            f"{x!r}: {number(round(n * d.dt, 9))} * ms" for x, n in d.phase_steps.items()
        )
        yield from (*wrapped(f"PHASES = {{{lengths}}}"), *self._fields())
        for part in (x for x in d.all(Parameter).values() if x.name in self._needed):
            yield from self._parameter(part)
        for table in (x for x in d.all(Table).values() if x.name in self._needed):
            yield from assignment(
                q.name(table.name), f"np.array({np.ravel(table.values).tolist()})"
            )
        yield from (line for lines in derived.values() for line in lines)

    def trials(self) -> Iterator[str]:
        yield "TRIALS = {"
        for part in self._d.all(Input).values():
            if part.name in self._needed and not isinstance(part, WhiteNoise):
                text = self._array(
                    self._inputs[part.name], axes_of(part.channels), 2 if part.every else 1
                )
                yield from wrapped(f"{part.name!r}: {text},", 1)
        yield "}"

    def _derive(self, name: str, derived: dict[str, list[str]]) -> None:
        """A constant that is defined by others comes after those."""
        q, part = self._q, self._d.named.get(name)
        if isinstance(part, Define) and name in q.constants and name not in derived:
            numpy = InNumpy(q)
            text = numpy.term(part.expression).text(q.unit(name)).replace("duration['", "PHASES['")
            for other in sorted(numpy.used):
                self._derive(other, derived)
            self._needed |= numpy.used
            derived[name] = assignment(q.name(name), text, note=comment(part.note))

    def _fields(self) -> Iterator[str]:
        """The time constants, the numbers of cells, and the weights that are plain numbers."""
        q, d = self._q, self._d
        yield from [_CENTRED] if q.centred else ()
        for kind in ("tau", "neurons"):
            for name, part in (
                (x, d.named[y.target]) for x, y in self._given.items() if y.kind == kind
            ):
                is_centred = any(x.name in q.centred for x in d.afferents(part.name))
                unit = " * ms" + " + dt / 2" * is_centred if kind == "tau" else ""
                note = comment(part.note if kind == "tau" else None)
                yield from assignment(name, number(getattr(part, kind)) + unit, note=note)
        if any(x.neurons for x in d.all(Population).values()):
            yield f"tau_synapse = {number(NOISE_TAU)} * ms  # through which Poisson noise passes"
        for projection in d.all(Projection).values():
            if not isinstance(projection.weight, str):
                yield f"{q.of(projection, '_weight')} = {number(projection.weight)}"

    def _parameter(self, part: Parameter) -> list[str]:
        q, unit, axes = self._q, self._q.unit(part.name), self._q.channels(part.name)
        value = self._drawn[part.name]
        text = named(self._array(value, axes) if axes else number(value)).text(unit)
        unspelt = part.unit if unit == PLAIN and part.unit != "1" else None
        note = comment(
            unspelt, part.note, part.sd and f"drawn with an sd of {part.sd:g}", part.source
        )
        return assignment(q.name(part.name), text, note=note)

    def _array(self, values: Any, axes: Iterable[str], lead: int = 0) -> str:
        """Numbers whose last axes are `axes`, with a place for each axis of the script."""
        axes, array = list(axes), np.asarray(values, float)
        order = [axes.index(x) for x in self.sizes if x in axes]
        array = array.transpose(*range(lead), *(lead + n for n in order))
        size = shape_of(axes[n] for n in order)
        size = f"({', '.join(map(str, array.shape[:lead]))}, *{size})" if lead else size
        if (array == array.flat[0]).all():
            return f"np.full({size}, {number(array.flat[0])}, float)"
        return f"np.reshape([{', '.join(map(number, array.ravel()))}], {size})" + " * 1.0" * bool(
            (array % 1 == 0).all()
        )
