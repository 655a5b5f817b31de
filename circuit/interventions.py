"""Small values that change the circuit. They compose, and an amount never needs a new build."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pwrl._fields import REQUIRED, Checked, flag, number, numbers, one_of, several, text
from pwrl.circuit.description import POOL, Description, Moment, Stored, substitute
from pwrl.circuit.protocol import PHASES
from pwrl.errors import InputError

if TYPE_CHECKING:
    from pwrl.circuit.model import Model

_DELAY_LINE = 128  # steps; a longer delay doubles the line, which takes a new build


@dataclass(frozen=True)
class Intervention(Checked):
    """Base of the interventions."""

    def _apply(self, model: "Model", name: str) -> None:
        """Rewrite the model's description, giving new variables the prefix `name`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Scale(Intervention):
    """Multiply a population's rate, or a projection such as "stn->gp". 0 is a lesion."""

    target: str = text(REQUIRED)
    factor: float = number(REQUIRED, 0)

    def _apply(self, model: "Model", name: str) -> None:
        d = model.description
        d.parameters(**{name: self.factor})
        if "->" in self.target:
            source, target = model.projection(self.target)
            _replace_source(d, target, source, f"({name} * {source})")
        else:
            _rewrite(d, self.target, f"{name} * ({model.population(self.target).drive})")


@dataclass(frozen=True)
class Stimulate(Intervention):
    """Add `amplitude` to a population's drive; a negative amplitude inhibits.

    Give a `phase`, or a `window` in ms from the start of the trial; by default it lasts the
    whole trial. `channels` and `trials` count from 0 and default to all.
    """

    population: str = text(REQUIRED)
    amplitude: float = number(REQUIRED)
    channels: Sequence[int] | None = numbers(None, 0, whole=True)
    phase: str | None = one_of(None, PHASES)
    window: Sequence[float] | None = numbers(None, 0)
    trials: Sequence[int] | None = numbers(None, 0, whole=True)

    def _apply(self, model: "Model", name: str) -> None:
        d, population = model.description, model.population(self.population)
        steps = self._steps(model)
        d.gate(f"{name}_on", steps.start, steps.stop)
        d.trial_input(name, population.scope)
        _rewrite(d, self.population, f"{population.drive} + {name}_on * {name}")

        channels = np.arange(
            d.structure.shape(population.scope)[0] if population.scope != POOL else 1
        )
        if self.channels and max(self.channels) >= len(channels):
            raise InputError(
                f"{self.population} has {len(channels)} channel(s), counted from 0; "
                f"Stimulate.channels asks for {max(self.channels)}."
            )

        def amplitudes(subjects: range, trials: range) -> np.ndarray:
            reached = np.outer(_among(trials, self.trials), _among(channels, self.channels))
            return np.broadcast_to(self.amplitude * reached, (len(subjects), *reached.shape))

        model.own_inputs[name] = amplitudes

    def _steps(self, model: "Model") -> range:
        if self.window is None:
            steps = model.timeline[self.phase] if self.phase else range(model.trial_steps)
            if not steps:
                raise InputError(f"Trials of this task have no {self.phase} phase. Name another.")
            return steps
        edges = [model.circuit.steps(ms, "Stimulate.window") for ms in self.window]
        if self.phase or len(edges) != 2 or not edges[0] < edges[1] <= model.trial_steps:
            raise InputError(
                "Stimulate takes either a phase or a window (start, stop) within the trial's "
                f"{model.trial_steps * model.circuit.dt:g} ms; the window is {self.window}."
            )
        return range(*edges)


@dataclass(frozen=True, kw_only=True)
class Dopamine(Intervention):
    """Change the prediction error that dopamine carries.

    `offset` is added to the error; then `positive` and `negative` scale bursts and dips. With
    `shared`, all states get the error of the belief-weighted value.
    """

    positive: float = number(1.0, 0)
    negative: float = number(1.0, 0)
    offset: float = number(0.0)
    shared: bool = flag(False)

    def _apply(self, model: "Model", name: str) -> None:
        d = model.description
        d.parameters(dopamine_offset=d.values["dopamine_offset"].item() + self.offset)
        Scale("dopamine_burst", self.positive)._apply(model, f"{name}_burst")
        Scale("dopamine_dip", self.negative)._apply(model, f"{name}_dip")


@dataclass(frozen=True)
class Delay(Intervention):
    """Delay a projection such as "stn->gp" by `ms`, a multiple of the time step."""

    projection: str = text(REQUIRED)
    ms: float = number(REQUIRED, 0, 1000)

    def _apply(self, model: "Model", name: str) -> None:
        d = model.description
        source, target = model.projection(self.projection)
        steps = model.circuit.steps(self.ms, "Delay.ms")
        length = _DELAY_LINE * 2 ** max(0, math.ceil(math.log2((steps + 1) / _DELAY_LINE)))
        scope = d.structure.variables[source].scope
        width = d.structure.size(scope)

        d.boundaries.add(1)
        d.parameters(**{f"{name}_steps": steps})
        d.structure.sizes[f"{name}_lag"] = length
        d.store(f"{name}_line", Stored((f"{name}_lag", *scope), "kept"))
        d.rules(Moment.TICK, POOL, f"{name}_head = int({name}_head + 1) % {length}")
        past = f"int({name}_head - {name}_steps + {length}) % {length}"
        d.lookup(Moment.TICK, f"{name}_in", scope, f"{name}_line", f"{name}_head * {width} + i")
        d.lookup(Moment.TICK, f"{name}_out", scope, f"{name}_line", f"({past}) * {width} + i")
        d.rules(Moment.TICK, scope, f"{name}_in = {source} \n {name} = {name}_out")
        _replace_source(d, target, source, name)
        model.projections[self.projection] = (name, target)


@dataclass(frozen=True)
class Noise(Intervention):
    """Add white noise to the drive of each unit of some populations.

    `sd` is the standard deviation that it gives the rate of an isolated unit. A new value is
    drawn every `interval` ms.
    """

    populations: Sequence[str] = several(REQUIRED)
    sd: float = number(REQUIRED, 0)
    interval: float = number(1.0, above=0)

    def _apply(self, model: "Model", name: str) -> None:
        for population in self.populations:
            self._apply_to(model, population, f"{name}_{population}")

    def _apply_to(self, model: "Model", target: str, name: str) -> None:
        d, population = model.description, model.population(target)
        interval = model.circuit.steps(self.interval, "Noise.interval")
        n_samples = math.ceil(model.trial_steps / interval)
        d.sampled_input(name, population.scope, 0, interval, n_samples)
        _rewrite(d, target, f"{population.drive} + {name}")
        # Sampled once an interval, the rate is an autoregressive process with this memory.
        memory = (1 - model.circuit.dt / getattr(model.circuit, population.tau)) ** interval
        size = self.sd * math.sqrt((1 + memory) / (1 - memory))
        shape = (n_samples, *d.structure.shape(population.scope)[:-1])
        model.own_inputs[name] = lambda subjects, trials: (
            size * model.streams.normal(name, subjects, trials, *shape)
        )


def _among(values: range | np.ndarray, wanted: Sequence[int] | None) -> np.ndarray:
    return np.ones(len(values), bool) if wanted is None else np.isin(values, wanted)


def _rewrite(d: Description, target: str, drive: str) -> None:
    d.structure.variables[target] = replace(d.structure.dynamic[target], drive=drive)


def _replace_source(d: Description, target: str, source: str, signal: str) -> None:
    _rewrite(d, target, substitute(d.structure.dynamic[target].drive, {source: signal}))
