"""Run a circuit: batches of subjects on all cores, a chunk of trials at a time."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

import numpy as np

from pwrl._protocol import Arrays
from pwrl._streams import Cohort, batches, side_by_side
from pwrl._system import require_memory
from pwrl.circuit.backend.batch import CHUNK_BYTES, Batch, reserve_tables
from pwrl.circuit.backend.binding import bind
from pwrl.circuit.backend.compiler import find_compiler
from pwrl.circuit.backend.lowering import NO_FAULT, Lowering
from pwrl.circuit.backend.programs import Program, prepare
from pwrl.circuit.backend.resting import Rest, analyse_rest, require_linearisable
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.expressions import Scope, channels
from pwrl.circuit.description.parts import Check, Population, Projection
from pwrl.circuit.recording import Recording, sampler
from pwrl.errors import InputError

_log = logging.getLogger("pwrl")

_BATCH = 32  # subjects side by side: enough to hide the vector units' latency
_MOST_UNITS = 40  # with more, so many subjects would overflow the processor's nearest cache
_MANY_CHANNELS = 16  # from here on, one subject fills the vector units by itself
_CHUNK_TRIALS, _CHUNK_INTERPRETED = 2048, 16
_LARGEST_PROGRAM = 1_000_000_000  # bytes of variables; a linker allows about twice as many
_NOT_FINITE = (
    "Keep the arguments of sqrt, log and exp in their ranges. If it grew without end, use a "
    "smaller dt or a weaker recurrent drive, or rescale the rewards."
)
_TOO_LONG = "Use a smaller dt, or weaker feedback."

# The inputs of some trials, with the axes (subject, trial, ...)
Feed = Callable[[Cohort, range], Arrays]


@dataclass(frozen=True)
class Chunk:
    """What some subjects did on some trials. Arrays have the axes (subject, trial, ...)."""

    seed: int
    subjects: range
    trials: range
    values: Arrays
    rates: Arrays = field(default_factory=dict)  # with an axis of samples, if they are recorded
    faults: np.ndarray | None = None  # an index into `reasons`, or -1 for a trial that is in range
    reasons: Sequence[tuple[str, str]] = ()  # each a cause and its remedy


def widest_batch(d: Description) -> int:
    """How many subjects gain from running side by side."""
    channels = max((math.prod(d.shape(x.channels)) for x in d.all(Population).values()), default=1)
    delays = sum(x.delay or 0 for x in d.all(Projection).values()) / d.dt
    is_small = max(d.n_states, channels // 4) < _MANY_CHANNELS and delays * channels < 1e5
    units = sum(math.prod(d.shape(x.channels)) for x in d.all(Population).values())
    return 1 if not is_small else _BATCH if units <= _MOST_UNITS else _BATCH // 2


class Runner:
    """One description, prepared for a number of subjects under each of some seeds."""

    def __init__(
        self,
        description: Description,
        n_subjects: int,
        seeds: Sequence[int],
        recording: Recording | None = None,
        layout: str = "fused",
        target: str = "auto",
        checks_step: bool = False,
        precision: str = "double",
    ) -> None:
        self._checks_step = checks_step
        self._unstable: str | None = None
        self.description, self._n_subjects, self._seeds = description, n_subjects, seeds
        self._layout, self._target = layout, target
        self._compiler = None if target == "numpy" else find_compiler()
        self.lowering = Lowering(description, self._width(), precision)
        if layout == "anatomical" or not self._compiler:
            bind(self.lowering, description)
        # In single precision another rounding would soon change a reaction time.
        self.lowering.structure.is_strict = precision == "single" and widest_batch(description) > 1
        if self._bytes() > _LARGEST_PROGRAM:
            raise InputError(
                f"The circuit's variables take {self._bytes() / 1e9:.1f} GB, and the limit is 1. "
                "Use fewer channels, shorter delays or a larger dt."
            )

        recording = recording or Recording((), ())
        self.recorded_trials = sorted(set(recording.trials))
        everything = tuple(description.all(Population)) if recording.trials else ()
        self.asked = {x: description.population(x) for x in recording.populations or everything}
        self.recorded = list(dict.fromkeys(self.asked.values()))
        self.sampler = sampler(recording, description)

    def axes(self, name: str) -> Scope:
        """The channels of a rate or read-out, in the order in which results have them."""
        return channels(self.lowering.structure.scopes[name])[::-1]

    def shape(self, name: str) -> tuple[int, ...]:
        return self.lowering.structure.shape(self.axes(name))

    def rate_shapes(self) -> dict[str, tuple[int, ...]]:
        """For each recorded population: (subject, recorded trial, sample) and any channels."""
        lead = (self._n_subjects, len(self.recorded_trials), len(self.sampler.axis[1]))
        return {name: (*lead, *self.shape(name)) for name in self.recorded}

    def run(
        self,
        feed: Feed,
        n_trials: int,
        sink: Callable[[Chunk], bool],
        workers: int,
        most_at_once: int,
        person: Callable[[int], int],
    ) -> None:
        """Hand each chunk to `sink`, which says whether its subjects have finished early.

        A chunk is fed once the last has been sunk. `person` says whose parameters a subject has.
        """
        s, everyone = self.lowering.structure, range(self._n_subjects)
        all_cohorts = list(batches(self._seeds, everyone, s.sizes["subject"]))
        length = self._reserve_tables()
        tables = 8 * sum(map(math.prod, s.tables.values()))
        workers = min(workers, len(all_cohorts))
        require_memory(
            4 * workers * (self._bytes() + tables + self._recorded_bytes()),
            "Use fewer samples in a trial or a larger dt, or record fewer populations.",
        )
        if not self._compiler and self._target == "auto":
            _log.warning("No C++ compiler found: using Brian2's much slower numpy target.")

        def run_batch(cohorts: list[Cohort]) -> None:
            batch = Batch(self.lowering, cohorts, person)
            batch.warm_up(program, length)
            for trials in self._chunks(n_trials, min(length, most_at_once)):
                inputs = side_by_side(feed(cohort, trials) for cohort in cohorts)
                finished = list(map(sink, self._run_chunk(program, batch, cohorts, trials, inputs)))
                if all(finished):
                    return

        with prepare(s, self._layout, self._compiler) as program:
            if self._checks_step:
                cohort = Cohort(self._seeds[0], everyone[:1], slice(0, 1))
                probe = Batch(self.lowering, [cohort], person)
                self._unstable = probe.find_unstable(program, feed(cohort, range(1)))
            pool = ThreadPoolExecutor(workers)
            try:
                for job in as_completed([pool.submit(run_batch, x) for x in all_cohorts]):
                    job.result()
            finally:
                program.stop()
                pool.shutdown(cancel_futures=True)

    def rest(self, feed: Feed, n_modes: int) -> Rest:
        """The first subject's resting state, after any warm-up, and its leading modes."""
        d, cohort = self.description, Cohort(self._seeds[0], range(1), slice(0, 1))
        require_linearisable(self.lowering)
        length, batch = self._reserve_tables(), Batch(self.lowering, [cohort])
        period = max(d.phase_steps[d.phases[0]] // 64, d.trial_steps // 2000)
        with prepare(self.lowering.structure, self._layout, self._compiler) as program:
            batch.warm_up(program, length)
            values, moments, _ = batch.probe(program, feed(cohort, range(1)), period, d.phases[:1])
        return analyse_rest(self.lowering, values, moments, n_modes)

    def _reserve_tables(self) -> int:
        most = _CHUNK_TRIALS if self._compiler else _CHUNK_INTERPRETED
        return reserve_tables(self.lowering, most)

    def _width(self) -> int:
        """How many subjects one program runs side by side."""
        n_subjects = self._n_subjects * len(self._seeds)
        if not self._compiler:
            return min(n_subjects, 8 * _BATCH)
        if n_subjects <= _BATCH // 4:
            return 1
        return min(
            widest_batch(self.description), _BATCH if 2 * n_subjects > _BATCH else _BATCH // 2
        )

    def _bytes(self) -> int:
        s = self.lowering.structure
        return 8 * sum(map(s.size, s.scopes.values()))

    def _recorded_bytes(self) -> int:
        """Of one trial, which is taken at every step and then thinned."""
        s = self.lowering.structure
        return 8 * self.description.trial_steps * sum(s.size(s.scopes[x]) for x in self.recorded)

    def _chunks(self, n_trials: int, length: int) -> Iterator[range]:
        """Split the trials so that each chunk is recorded throughout or not at all."""
        most_recorded = min(length, 4 * CHUNK_BYTES // max(self._recorded_bytes(), 1))
        start, recorded_trials = 0, set(self.recorded_trials)
        while start < n_trials:
            recorded = start in recorded_trials
            stop, end = start + 1, min(start + (most_recorded if recorded else length), n_trials)
            while stop < end and (stop in recorded_trials) == recorded:
                stop += 1
            yield range(start, stop)
            start = stop

    def _run_chunk(
        self, program: Program, batch: Batch, cohorts: list[Cohort], trials: range, inputs: Arrays
    ) -> Iterator[Chunk]:
        d = self.description
        recorded = self.recorded if trials.start in self.recorded_trials else ()
        ends, courses = batch.run(program, trials, inputs, recorded)
        durations = np.stack([ends[f"{name}_duration"] for name in d.phases], -1)
        stops, steps = durations.cumsum(-1), np.rint(durations / d.dt).astype(int)
        values = inputs | {name: ends[name] for name in self.lowering.reported}
        values |= {"onset": (stops - durations).round(9), "trial_duration": stops[..., -1].round(9)}
        faults, reasons = self._faults(batch, ends, steps.shape[:2])
        for cohort in cohorts:
            own, places = {name: x[cohort.places] for name, x in values.items()}, cohort.places
            rates = {name: self.sampler(x[places], steps[places]) for name, x in courses.items()}
            yield Chunk(cohort.seed, cohort.subjects, trials, own, rates, faults[places], reasons)

    def _faults(
        self, batch: Batch, ends: Arrays, lead: tuple[int, ...]
    ) -> tuple[np.ndarray, list[tuple[str, str]]]:
        lowering, first = self.lowering, np.full(lead, NO_FAULT)
        for name in lowering.faults:
            first = np.fmin(first, ends[name].reshape(*lead, -1).min(-1))
        faults = np.where(first == NO_FAULT, -1, first).astype(int)
        reasons = [(check.cause, check.remedy) for check in self.description.all(Check).values()]
        watched = (*lowering.reported, *lowering.sums)
        lost = {name: ~np.isfinite(ends[name]).reshape(*lead, -1).all(-1) for name in watched}
        if culprits := [name for name in lost if lost[name].any()]:
            faults[np.any(list(lost.values()), 0)] = len(reasons)
            named = culprits[0] if culprits[0] in lowering.reported else "a rate"
            reasons.append((f"{batch.culprit() or named} is not finite", _NOT_FINITE))
        if self._unstable:
            faults[:] = len(reasons)
            name, dt = self._unstable.partition("__")[0], self.description.dt
            reasons.append((f"dt ({dt:g} ms) is too long to follow {name}", _TOO_LONG))
        return faults, reasons
