"""Run the circuit: batches of subjects on all cores, a chunk of trials at a time."""

import logging
import math
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pwrl.circuit.compiler import find_compiler
from pwrl.circuit.model import Arrays, Feed, Model, Setup
from pwrl.circuit.operating_range import find_faults
from pwrl.circuit.programs import CompiledProgram, InterpretedProgram
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, OperatingRangeError

_log = logging.getLogger("pwrl")

_BATCH = 32  # subjects side by side: enough to fill the vector units, few enough for the L1 cache
_MANY_CHANNELS = 16  # from here on, one subject fills the vector units by itself
_CHUNK_BYTES = 16_000_000
_CHUNK_TRIALS = 2048
_CHUNK_MOVES = 256  # the number of moves is not known ahead, so a chunk may overshoot
_CHUNK_INTERPRETED = 16
_WORLD_OUTPUTS = ("episode", "cell", "next_cell", "cue")


@dataclass(frozen=True)
class Chunk:
    """What some subjects did on some trials. Arrays have the axes (subject, trial, ...)."""

    subjects: range
    trials: range
    values: Arrays
    rates: Arrays  # (subject, trial, time, ...), if these trials are recorded


class Runner:
    """One circuit, prepared for a number of subjects."""

    def __init__(self, setup: Setup, n_subjects: int, recording: Recording | None = None) -> None:
        self._setup, self._n_subjects = setup, n_subjects
        self._compiler = None if setup.circuit.target == "numpy" else find_compiler()
        if not self._compiler:
            width = min(n_subjects, 8 * _BATCH)
        elif n_subjects > _BATCH // 4 and len(setup.plasticity.q0) < _MANY_CHANNELS:
            width = _BATCH
        else:
            width = 1
        self.model = Model(setup, width)
        self._chunk_trials = self._reserve_tables()

        self._recorded_trials = set(recording.trials if recording else ())
        self.recorded: Sequence[str] = ()
        self._sample_steps = self.model.trial_steps
        if recording:
            self.recorded = recording.populations or tuple(self.model.structure.populations)
            for name in self.recorded:
                self.model.population(name)
            self._sample_steps = math.gcd(self._sample_steps, max(1, round(2 / setup.circuit.dt)))
        if recording and recording.interval:
            self._sample_steps = setup.circuit.steps(recording.interval, "Recording.interval")
            if self.model.trial_steps % self._sample_steps:
                raise InputError(
                    f"Recording.interval ({recording.interval:g} ms) must divide the trial's "
                    f"{self.model.trial_steps * setup.circuit.dt:g} ms."
                )
        self.times = np.arange(0, self.model.trial_steps, self._sample_steps) * setup.circuit.dt

    def rate_shapes(self) -> dict[str, tuple[int, ...]]:
        """For each recorded population: (subject, recorded trial, time) and any channel."""
        lead = (self._n_subjects, len(self._recorded_trials), len(self.times))
        scopes = {name: self.model.population(name).scope[:-1] for name in self.recorded}
        return {name: (*lead, *self.model.structure.shape(scope)) for name, scope in scopes.items()}

    def run(self, feed: Feed, n_trials: int, sink: Callable[[Chunk], bool], workers: int) -> None:
        """Hand each chunk to `sink`, which says whether its subjects have finished early."""
        structure, width = self.model.structure, self.model.width
        everyone = range(self._n_subjects)
        batches = [everyone[first : first + width] for first in everyone[::width]]
        cancelled = threading.Event()

        def run_batch(subjects: range) -> None:
            state: Arrays = {}
            for trials in self._chunks(n_trials):
                if cancelled.is_set():
                    return
                chunk, state = self._run_chunk(program, feed, subjects, trials, state)
                if sink(chunk):
                    return

        with tempfile.TemporaryDirectory(prefix="pwrl-") as folder:
            program: CompiledProgram | InterpretedProgram
            if self._compiler:
                layout = self._setup.circuit.layout
                program = CompiledProgram(structure, layout, self._compiler, Path(folder))
            else:
                if self._setup.circuit.target == "auto":
                    _log.warning("No C++ compiler found: using Brian2's much slower numpy target.")
                program = InterpretedProgram(structure, Path(folder))
            with ThreadPoolExecutor(workers) as pool:
                try:
                    list(pool.map(run_batch, batches))
                finally:
                    cancelled.set()

    def _reserve_tables(self) -> int:
        """Size the tables by the structure alone, and return how many trials fit in them."""
        structure, inputs = self.model.structure, self.model.description.inputs
        limit = _CHUNK_MOVES if self._setup.world else _CHUNK_TRIALS
        limit = limit if self._compiler else _CHUNK_INTERPRETED
        n_trials = int(np.clip(_CHUNK_BYTES // self._state_bytes(), 1, limit))
        rows = {}
        for name, wanted in inputs.items():
            rows[name] = n_trials
            if wanted.sampled:
                rows[name] = _CHUNK_BYTES // 64 // structure.size(wanted.scope)
                while rows[name] < wanted.per_trial:
                    rows[name] *= 2
        self.model.reserve(rows)
        return min(n_trials, *(rows[name] // inputs[name].per_trial for name in inputs))

    def _state_bytes(self) -> int:
        structure = self.model.structure
        return 8 * sum(structure.size(structure.variables[x].scope) for x in structure.state)

    def _chunks(self, n_trials: int) -> Iterator[range]:
        """Split the trials so that each chunk is recorded throughout or not at all."""
        most_recorded = 4 * _CHUNK_BYTES // (self._state_bytes() * len(self.times))
        start = 0
        while start < n_trials:
            recorded = start in self._recorded_trials
            length = min(self._chunk_trials, most_recorded) if recorded else self._chunk_trials
            stop, end = start + 1, min(start + length, n_trials)
            while stop < end and (stop in self._recorded_trials) == recorded:
                stop += 1
            yield range(start, stop)
            start = stop

    def _run_chunk(
        self,
        program: CompiledProgram | InterpretedProgram,
        feed: Feed,
        subjects: range,
        trials: range,
        state: Arrays,
    ) -> tuple[Chunk, Arrays]:
        model, recorded = self.model, trials.start in self._recorded_trials
        per_trial = len(self.times) if recorded else 1
        inputs = feed(subjects, trials)
        tables = model.tables(inputs, subjects, trials)
        flat = program.run(model.values(len(trials), per_trial) | state | tables)

        ends, rates, state = {}, {}, {}
        for name, samples in flat.items():
            shape = model.structure.shape(model.structure.variables[name].scope)
            if samples.size != (len(trials) * per_trial + 1) * np.prod(shape):
                raise OSError("The circuit's output is cut short. Is the temporary folder full?")
            samples = samples.reshape(-1, *shape)
            state[name] = samples[-1].ravel().copy()
            # From (sample, ..., subject) to (subject, sample, ...), with state before action.
            samples = np.moveaxis(samples.T, -1, 1)[: len(subjects)]
            ends[name] = samples[:, per_trial::per_trial]
            if recorded and name in self.recorded:
                split = (len(subjects), len(trials), per_trial, *samples.shape[2:])
                rates[name] = samples[:, :-1].reshape(split)
        with np.errstate(all="ignore"):
            outputs = self._outputs(ends) | {"in_range": self._check(ends, subjects, trials)}
        return Chunk(subjects, trials, inputs | outputs, rates), state

    def _outputs(self, ends: Arrays) -> Arrays:
        outputs: dict[str, Any] = {
            name: ends[name] for name in ("prior", "reward", "q", "variance") if name in ends
        }
        outputs["action"] = ends["action"].astype(np.int32)
        outputs["posterior"] = ends["belief"]
        outputs["prediction_error"] = ends["dopamine_burst"] - ends["dopamine_dip"]
        if self._setup.world:
            outputs |= {name: ends[name].astype(np.int32) for name in _WORLD_OUTPUTS}
        if self._setup.evidence:
            outputs["prior"] = ends["held"]
            outputs["decided"] = ends["crossed"].any(-1)
            outputs["decision"] = np.where(
                outputs["decided"], ends["crossed"].argmax(-1), ends["held"].argmax(-1)
            ).astype(np.int32)
            outputs["decision_time"] = np.round(ends["steps_taken"]) * self._setup.circuit.dt
        return outputs

    def _check(self, ends: Arrays, subjects: range, trials: range) -> np.ndarray:
        setup = self._setup
        weighs_reward = setup.plasticity.rule.startswith("pwrl")
        faults = list(find_faults(ends, setup.circuit, bool(setup.evidence), weighs_reward))
        failed = np.any([fault.where for fault in faults], axis=0)
        if failed.any() and setup.circuit.check_range and not setup.interventions:
            trial, subject = np.argwhere(failed.T)[0]
            fault = next(fault for fault in faults if fault.where[subject, trial])
            raise OperatingRangeError(fault.cause, fault.remedy, subjects[subject], trials[trial])
        return ~failed
