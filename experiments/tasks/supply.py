"""A task's trials, checked, for the subjects of one cohort. Both engines get them from here."""

from typing import Any

import numpy as np

from pwrl._protocol import Arrays
from pwrl._streams import Cohort, Streams
from pwrl.errors import InputError, unknown
from pwrl.experiments.tasks.task import Task, check_sums, protocol_of

# What a task can react to, and the names that engines have for it
_CONDUCT = {
    "choice": "action",
    **{name: name for name in ("reward", "reaction_time", "decision", "decision_time")},
}


class _LastTrial(dict):
    def __missing__(self, name: str) -> Any:
        if not self:
            raise InputError(
                "`last` is empty on the first trial. Begin `react` with `if not last`, and return "
                "the first values there."
            )
        raise unknown("entry of the last trial:", name, self)


class Supply:
    """If the task reacts, draw one trial at a time, and `report` each before the next."""

    def __init__(self, task: Task, cohort: Cohort) -> None:
        self._task, self._protocol = task, protocol_of(task)
        self._streams, self._subjects = Streams(cohort.seed), cohort.subjects
        self._last = _LastTrial()
        self._added: set[str] = set()  # the entries that `react` has, and `draw` lacks
        self.own: list[str] = []  # those of them that are one number for each subject

    def draw(self, trials: range) -> Arrays:
        task, protocol, lead = self._task, self._protocol, (len(self._subjects), len(trials))
        draws = task.draw(self._streams, self._subjects, trials)
        if protocol.free_run:
            return draws
        if not protocol.world:
            draws = self._checked("draw", draws, lead)
        if protocol.reacts:
            draws = self._checked("react", self._reaction(draws), lead)
            self._last = _LastTrial({name: values[:, 0] for name, values in draws.items()})
        if protocol.chooses:
            luck = self._streams.uniform("policy", self._subjects, trials, protocol.n_actions + 1)
            return draws | {"policy_draws": luck}
        draws.setdefault("action", np.zeros(lead, np.int32))
        return draws if protocol.world else draws | {"reward": draws["payoff"][..., 0]}

    def report(self, trial: Arrays) -> None:
        """Note what the subjects did on the trial that was drawn last."""
        self._last.update({x: np.array(trial[y]) for x, y in _CONDUCT.items() if y in trial})
        self._last["choice"] = self._last["choice"].astype(int)

    def _reaction(self, draws: Arrays) -> Arrays:
        trial = {name: np.array(values[:, 0]) for name, values in draws.items()}
        given, n_subjects = self._task.react(trial, self._last), len(self._subjects)
        label = f"{type(self._task).__name__}.react"
        if not isinstance(given, dict) or not _CONDUCT.keys().isdisjoint(given):
            raise InputError(
                f"{label} must return a dict, without the names {', '.join(_CONDUCT)}. To change "
                "what is paid, return `payoff`."
            )
        added = given.keys() - draws.keys()
        if self._last and (uneven := added ^ self._added):
            raise InputError(
                f"{label} gave {min(uneven)!r} on some trials only. Return it on every trial, the "
                "first included."
            )
        for name, values in given.items():
            shape = trial[name].shape if name in trial else (n_subjects, *np.shape(values)[1:])
            try:
                trial[name] = np.broadcast_to(values, shape)
            except ValueError as error:
                raise InputError(
                    f"{label} gave {name!r} the shape {np.shape(values)}, not {shape}."
                ) from error
            if trial[name].dtype.kind not in "biuf":
                raise InputError(f"{label} gave {name!r} something that is no number. Give one.")
        self._added, self.own = added, [name for name in added if trial[name].ndim == 1]
        return {name: values[:, None] for name, values in trial.items()}

    def _checked(self, method: str, draws: Arrays, lead: tuple[int, int]) -> Arrays:
        label, protocol = f"{type(self._task).__name__}.{method}", self._protocol
        kinds: dict[str, tuple[tuple[int, ...], type]] = {
            "prior": ((protocol.n_states,), float),
            "payoff": ((protocol.n_actions,), float),
            "offered": ((protocol.n_actions,), bool),
            "feedback": ((), bool),
            "new_block": ((), bool),
            "true_state": ((), np.int32),
        }
        required = ["prior", "payoff"]
        if protocol.delay:
            kinds["delay"] = ((), float)
            required.append("delay")
        if not isinstance(draws, dict) or not draws.keys() >= {*required}:
            raise InputError(f"{label} must return a dict with the arrays {', '.join(required)}.")
        if "delay" in draws and not protocol.delay:
            raise InputError(
                f"{label} gave a delay, but the task has none. Give the task a range of delays, as "
                "in delay=(0, 2000), or the attribute `longest_delay`."
            )
        draws = dict(draws)
        for name in kinds.keys() & draws.keys():
            shape, draws[name] = (*lead, *kinds[name][0]), np.asarray(draws[name], kinds[name][1])
            if draws[name].shape != shape:
                raise InputError(
                    f"{label} gave {name!r} the shape {draws[name].shape}, not {shape}."
                )
        if not (draws["prior"] >= 0).all() or not draws.get("offered", np.ones(1)).any(-1).all():
            raise InputError(f"{label} gave a prior that is no probability, or offered no action.")
        check_sums(f"In {label}, prior", draws["prior"])
        if (
            protocol.delay
            and not (draws["delay"].clip(0, protocol.delay[1]) == draws["delay"]).all()
        ):
            raise InputError(
                f"{label} gave a delay outside 0 to {protocol.delay[1]:g} ms, which is the task's "
                "longest. Correct one or the other."
            )
        return draws
