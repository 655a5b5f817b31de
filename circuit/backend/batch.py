"""Subjects side by side in one program: the values that start a run, and what comes back."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from pwrl._protocol import Arrays
from pwrl._streams import Cohort, Streams
from pwrl.circuit.backend.lowering import Lowering
from pwrl.circuit.backend.programs import Program, Samples
from pwrl.circuit.backend.step_check import find_unstable
from pwrl.circuit.description.expressions import channels

CHUNK_BYTES = 16_000_000
_MOMENTS_BY_VARIABLES = 1600  # a small circuit can afford a closer look


def reserve_tables(lowering: Lowering, most_trials: int) -> int:
    """Size the inputs' tables by the structure alone, and return how many trials fit in them."""
    s = lowering.structure
    per_trial = [*s.logged, *lowering.streams]
    trial_bytes = 8 * sum(s.size(s.scopes[name]) for name in per_trial)
    n_trials = fitting = int(np.clip(CHUNK_BYTES // trial_bytes, 1, most_trials))
    for name, stream in lowering.streams.items():
        rows, columns = n_trials, s.size(s.scopes[name])
        if stream.sampled:
            rows = max(1, CHUNK_BYTES // 16 // columns)
            while rows < stream.per_trial:
                rows *= 2
        s.tables[f"{name}__table"] = (rows, columns)
        fitting = min(fitting, rows // stream.per_trial)
    return fitting


class Batch:
    """The circuits of some cohorts of subjects, and their state between runs.

    `person` says whose parameters a subject has, as one person can have several blocks of trials.
    """

    def __init__(
        self, lowering: Lowering, cohorts: Sequence[Cohort], person: Callable[[int], int] = int
    ) -> None:
        self._lowering, self._structure, self._cohorts = lowering, lowering.structure, cohorts
        rings = {line.ring for line in self._structure.lines.values()}
        self._watched = [name for name in self._structure.state if name not in rings]
        people = [(Streams(x.seed), list(map(person, x.subjects))) for x in cohorts]
        self._state = {
            name: self._side_by_side(np.concatenate([draw(*x) for x in people]))
            for name, draw in lowering.individual.items()
        }

    def run(
        self, program: Program, trials: range, inputs: Arrays, recorded: Collection[str]
    ) -> tuple[Arrays, Arrays]:
        """The logged variables by (subject, trial, ...), and some by (subject, step, ...)."""
        values = self.values(trials, inputs, dict.fromkeys(recorded, 1))
        samples = self._run(program, values)
        logged = {name: self._by_subject(name, x) for name, x in samples.trial.items()}
        return logged, {name: self._by_subject(name, samples.series[name]) for name in recorded}

    def warm_up(self, program: Program, chunk_trials: int) -> None:
        """Repeat the first phase with no input from the task, and keep what the dynamics reach."""
        s, d = self._structure, self._lowering.description
        kept = [
            "pwrl_unstarted",
            *s.slopes,
            *s.rates,
            *s.lines,
            *(line.ring for line in s.lines.values()),
        ]
        first = dict(self._state)
        for start in range(-d.warm_up, 0, chunk_trials):
            trials = range(start, min(start + chunk_trials, 0))
            self._run(program, self.values(trials, None, {}))
        self._state = first | {name: self._state[name] for name in kept if d.warm_up}

    def find_unstable(self, program: Program, inputs: Arrays) -> str | None:
        """Try the first trial, and name a variable that the time step is too long for."""
        s, d = self._structure, self._lowering.description
        most = np.clip(_MOMENTS_BY_VARIABLES // (len(s.slopes) + 1), 24, 400)
        count = np.clip(CHUNK_BYTES // sum(8 * s.size(s.scopes[x]) for x in self._watched), 2, most)
        return find_unstable(s, *self.probe(program, inputs, d.trial_steps // count, d.phases))

    def probe(
        self, program: Program, inputs: Arrays, period: int, phases: Sequence[str]
    ) -> tuple[Arrays, Arrays, int]:
        """Try a trial. Return its values, its state about every `period` steps, and its steps.

        Only the leading `phases` count.
        """
        period |= 1  # odd, to meet both sides of a zigzag
        values = self.values(range(1), inputs, dict.fromkeys(self._watched, period))
        samples = program.run(values)
        n_steps = int(self._steps_taken(samples, phases).flat[0])
        moments = {x: samples.series[x][: math.ceil(n_steps / period)] for x in self._watched}
        return values, moments, n_steps

    def culprit(self) -> str | None:
        """The first part whose state is no longer finite."""
        lost = (name for name, values in self._state.items() if not np.isfinite(values).all())
        return next((x.partition("__")[0] for x in lost if not x.startswith("pwrl_")), None)

    def values(self, trials: range, inputs: Arrays | None, periods: Mapping[str, int]) -> Arrays:
        """All that a run of some trials takes. `periods` are the steps between samples.

        Without `inputs` the trials are those of the warm-up.
        """
        lowering, d = self._lowering, self._lowering.description
        run_steps = len(trials) * (d.warm_up_steps if inputs is None else d.trial_steps)
        steps = {f"{name}__every": periods.get(name, run_steps) for name in self._structure.state}
        steps |= {
            "warming_up": int(inputs is None),
            "pwrl_n_trials": len(trials),
            "pwrl_run_steps": run_steps,
            "pwrl_tick_steps": math.gcd(*lowering.boundaries),
        }
        if inputs is None:
            steps[f"{d.phases[0]}__longest"] = d.warm_up_steps
        tables = {}
        for name, stream in lowering.streams.items():
            if stream.draw:
                parts = [stream.draw(Streams(x.seed), x.subjects, trials) for x in self._cohorts]
                drawn = np.concatenate(parts)
            elif inputs is None:
                continue
            else:
                drawn = inputs[name]
            lead, own = drawn.ndim - len(stream.axes), channels(self._structure.scopes[name])
            drawn = drawn.transpose(*range(lead), *(lead + stream.axes.index(x) for x in own))
            rows = self._side_by_side(drawn).reshape(
                -1, self._structure.size(self._structure.scopes[name])
            )
            # The last tick of a run may look one row ahead.
            room = self._structure.tables[f"{name}__table"][0]
            tables[f"{name}__table"] = np.concatenate([rows, rows[-1:]], dtype=float)[:room]
        return lowering.values | self._state | tables | {k: np.array(n) for k, n in steps.items()}

    def _side_by_side(self, array: np.ndarray) -> np.ndarray:
        """Move the subject axis last. Spare places repeat the last subject."""
        places = np.minimum(np.arange(self._structure.sizes["subject"]), len(array) - 1)
        return np.moveaxis(array[places], 0, -1)

    def _by_subject(self, name: str, samples: np.ndarray) -> np.ndarray:
        """Results have state before action, the reverse of the order in memory."""
        n_subjects = self._cohorts[-1].places.stop
        array = samples if "subject" in self._structure.scopes[name] else samples[..., None]
        array = np.moveaxis(array.T, -1, 1)[:n_subjects]
        return np.broadcast_to(array, (n_subjects, *array.shape[1:]))

    def _steps_taken(self, samples: Samples, phases: Sequence[str] = ()) -> np.ndarray:
        """By each clock, in a whole run."""
        d = self._lowering.description
        total = np.sum([samples.trial[f"{name}_duration"] for name in phases or d.phases], (0, 1))
        return np.rint(total / d.dt).astype(int)

    def _run(self, program: Program, values: Arrays) -> Samples:
        samples, d = program.run(values), self._lowering.description
        self._state |= {name: np.array(samples.last[name][0]) for name in self._structure.state}
        # Each subject has left a ring's head at another place, and the next run starts all at 0.
        n_steps = self._steps_taken(samples, d.phases[:1] if values["warming_up"] else ())
        for line in self._structure.lines.values():
            ring, size = self._state[line.ring], int(values[line.size])
            places = (np.indices(ring[:size].shape, sparse=True)[0] + n_steps) % size
            ring[:size] = np.take_along_axis(ring, places, 0)
        return samples
