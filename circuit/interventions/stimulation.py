"""Interventions that add something from outside: a stimulus, or noise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from pwrl._fields import (
    REQUIRED,
    about,
    number,
    numbers,
    one_of,
    several,
    text,
)
from pwrl._streams import Streams
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.internal import Table, WhiteNoise
from pwrl.circuit.description.parts import (
    Define,
    Input,
    Parameter,
    Part,
    Population,
)
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.interventions.targets import Target, channels_field, territory_field
from pwrl.errors import InputError


@dataclass(frozen=True)
class Stimulate(Intervention):
    """Add to the drive or the rate of a nucleus, steadily or in pulses."""

    population: str = about(text(REQUIRED), "the nucleus or population to stimulate")
    amplitude: float = about(
        number(REQUIRED), "what is added; a negative amount inhibits", "as `unit` says"
    )
    channels: Sequence[int] | None = channels_field()
    phase: str | None = about(
        text(None),
        'the phase through which it lasts, or from whose onset its `window` counts; "response" is '
        "the phase that a response begins. None is the whole trial",
    )
    window: Sequence[float] | None = about(
        numbers(None, 0), "its start and end, from the start of the phase or of the trial", "ms"
    )
    _: KW_ONLY
    territory: str | None = territory_field()
    unit: str = about(
        one_of("drive", ("drive", "Hz")),
        '"Hz" adds to the firing rate, as light does that evokes spikes. "drive" adds to the '
        "drive, in the unit that `pwrl.equations` shows",
    )
    rate: float | None = about(
        number(None, above=0), "the frequency of its pulses. With None it is steady", "Hz"
    )
    width: float | None = about(number(None, above=0), "the length of a pulse", "ms")
    waveform: Sequence[float] | None = about(
        numbers(None), "factors on the amplitude, which are spread evenly over its time"
    )

    def _check(self) -> None:
        is_half_given = (self.rate is None) != (self.width is None)
        if is_half_given or (self.rate and self.width and self.rate * self.width > 1000):
            raise InputError("Pulses need a rate (Hz) and a width (ms) of at most their period.")
        if self.window is not None and (len(self.window) != 2 or self.window[0] >= self.window[1]):
            raise InputError(f"Stimulate.window must be (start, stop), not {self.window}.")
        if self.waveform == ():
            raise InputError("Stimulate.waveform is empty. Give at least one factor.")

    def _change(self, d: Description, name: str) -> Description:
        d = d.add(Parameter(name, self.amplitude), *self._span(d, name))
        middle = f"(time + dt / 2 - {name}_onset)"  # of the step, so that rounding decides nothing
        factors = [name, f"({middle} > 0)", f"({middle} < {name}_length)"]
        if self.phase == "response" and "responded" in d.named:
            factors.append("responded")
        if self.rate and self.width:
            d = d.add(*pulses(name, self.rate, self.width, f"(time - {name}_onset)"))
            factors.append(f"{name}_pulses")
        if self.waveform:
            d = d.add(Table(f"{name}_waveform", np.array(self.waveform)))
            factors.append(
                f"{name}_waveform(floor({middle} / {name}_length * {len(self.waveform)}), 0)"
            )
        target = Target(self.population, self.territory, self.channels)
        for cells in target.populations(d):
            if self.unit == "Hz" and cells.unit != "Hz":
                raise InputError(f"The rate of {cells.name!r} is not in Hz. Leave out `unit`.")
            d, is_reached = target.reach(d, cells, name)
            dose = " * ".join([is_reached, *factors])
            if self.unit == "Hz" and cells.transfer:
                d = d.change(cells.name, transfer=f"rectify({cells.transfer}) + {dose}")
            else:
                d = d.change(cells.name, drive=f"({cells.drive}) + {dose}")
        return d

    def _span(self, d: Description, name: str) -> Iterator[Part]:
        """`NAME_onset` and `NAME_length`, in ms."""
        phase = d.phase(self.phase) if self.phase else None
        if phase and self.window is None:
            yield Define(f"{name}_onset", f"{phase}_onset")
            yield Define(f"{name}_length", f"{phase}_duration")
            return
        start, stop = self.window or (0, d.trial_steps * d.dt)
        remaining = d.phases[d.phases.index(phase) :] if phase else d.phases
        room = sum(d.phase_steps[x] for x in remaining)
        if max(d.steps(x, "Stimulate.window") for x in (start, stop)) > room:
            raise InputError(
                f"Stimulate.window must lie within the trial, which ends at most {room * d.dt:g} "
                f"ms after that start; it is {self.window}."
            )
        yield Parameter(f"{name}_start", start, unit="ms")
        yield Parameter(f"{name}_length", stop - start, unit="ms")
        yield Define(f"{name}_onset", f"{phase}_onset + {name}_start" if phase else f"{name}_start")


@dataclass(frozen=True)
class Noise(Intervention):
    """Add white noise to the drive of each unit of some populations."""

    populations: Sequence[str] = about(several(REQUIRED), "the populations that get the noise")
    sd: float = about(
        number(REQUIRED, 0),
        "the standard deviation that it gives an isolated unit",
        "that of the drive",
    )
    interval: float = about(number(1.0, above=0), "the time between draws", "ms")

    def _change(self, d: Description, name: str) -> Description:
        reached = {x.name: x for own in self.populations for x in Target(own).populations(d)}
        for target, population in reached.items():
            # Sampled once an interval, the rate is an autoregressive process with this memory.
            memory = (1 - d.dt / population.tau) ** d.steps(self.interval, "Noise.interval")
            size = Parameter(
                f"{name}_{target}_size",
                self.sd * math.sqrt((1 + memory) / (1 - memory)),
                note=f"gives an isolated unit an sd of {self.sd:g}",
            )
            samples = self._samples(d, population, f"{name}_{target}")
            drive = f"({population.drive}) + {name}_on * {size.name} * {samples.name}"
            d = d.add(size, samples).change(target, drive=drive)
        return d

    def _samples(self, d: Description, population: Population, name: str) -> WhiteNoise:
        shape = (d.n_values(Input(name, every=self.interval)), *d.shape(population.channels))

        def draw(streams: Streams, subjects: range, trials: range) -> np.ndarray:
            return streams.normal(name, subjects, trials, *shape)

        return WhiteNoise(name, population.channels, every=self.interval, draw=draw)


def pulses(name: str, rate: float, width: float, clock: str) -> Iterator[Part]:
    """`NAME_pulses` is the share of each step that pulses cover, so their charge suits any dt.

    A pulse that is shorter than a step is spread over the length of one. Otherwise the step would
    fold its harmonics into slow rhythms.
    """
    period, pulse = f"{name}_period", f"{name}_spread"
    yield Parameter(period, 1000 / rate, unit="ms")
    yield Parameter(f"{name}_width", width, unit="ms")
    yield Define(pulse, f"minimum(maximum({name}_width, dt), {period})", unit="ms")
    for when, t in (("before", clock), ("after", f"({clock} + dt)")):
        whole = f"floor({t} / {period})"
        yield Define(
            f"{name}_{when}", f"{whole} * {pulse} + minimum({t} - {whole} * {period}, {pulse})"
        )
    yield Define(f"{name}_pulses", f"({name}_after - {name}_before) / dt * {name}_width / {pulse}")


def with_mean_pulses(d: Description) -> Description:
    """Each train of pulses as a steady stimulus with the same charge."""
    trains = [x.removesuffix("_spread") for x in d.all(Define) if x.endswith("_spread")]
    for name in (x for x in trains if f"{x}_pulses" in d.named):
        d = d.change(f"{name}_pulses", expression=f"{name}_width / {name}_period")
    return d
