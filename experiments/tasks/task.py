"""What every task offers the two engines."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from pwrl._fields import Checked, about, check_number, number, numbers
from pwrl._protocol import MAX_DELAY, Arrays, Protocol
from pwrl._settings import Settings
from pwrl._streams import Streams
from pwrl.errors import InputError
from pwrl.experiments.tables.columns import SLOWEST
from pwrl.learners.parameters import Learner, complete
from pwrl.learners.policies import EpsilonGreedy, Policy


@dataclass(frozen=True)
class Task(Checked):
    """Base of the tasks. One of your own is a frozen dataclass with `shape` and `draw`."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """The largest number of trials, and the numbers of states and actions."""
        raise NotImplementedError

    def draw(self, random: Streams, subjects: range, trials: range) -> Arrays:
        """Some `trials` of some `subjects`, as arrays with the leading axes (subject, trial).

        They are the `prior` of each state and the `payoff` of each action, and optionally which
        actions are `offered`, whether there is `feedback`, the `true_state`, and whether a trial
        begins a `new_block`. A task that has the attribute `longest_delay` also gives each trial's
        `delay` in ms. Take all chance from `random`, as in
        `random.uniform(purpose, subjects, trials, *shape)` or `random.normal`.

        An array under the name of a circuit's `Input` goes to that. After the leading axes it has
        one of time steps, if it changes within a trial, and then the input's channels. An input
        that is the same on every trial can be given by an attribute `inputs`, as in `FreeRun`.
        """
        raise NotImplementedError

    def react(self, trial: Arrays, last: Arrays) -> dict[str, Any]:
        """Entries that replace or join those that `draw` gave for this `trial`.

        Both arguments have arrays whose first axis is the subject. `last` is empty on the first
        trial. After that it is the trial before, with the entries that this method gave it, the
        `choice`, the `reward`, and any `reaction_time`, `decision` and `decision_time`. Results
        keep each new entry that has one number for a subject and is given from the first trial on.
        """
        return {}

    def trial_labels(self, trials: range) -> np.ndarray | None:
        """A text for each of some `trials`, which results carry and interventions can select.

        If subjects differ, it has a row for each sequence, which they take in turn.
        """
        return None

    def learner_defaults(self, rule: str) -> dict[str, Any]:
        """Values for the fields that a `Learner` with this `rule` leaves open."""
        return {}

    def _protocol(self) -> Protocol:
        _, n_states, n_actions = self.shape
        delay = None
        if (longest := getattr(self, "longest_delay", None)) is not None:
            delay = 0.0, check_number(self._label("longest_delay"), longest, 0, MAX_DELAY)
            refuse_seconds(self._label("longest_delay"), longest)
        reacts = type(self).react is not Task.react
        if (no_go := getattr(self, "no_go", None)) is not None and not 0 <= no_go < n_actions > 1:
            raise InputError(
                f"{self._label('no_go')} must be one of several actions, counted from 0. It is "
                f"{no_go}, and the task has {n_actions}."
            )
        return Protocol(n_states, n_actions, n_actions > 1, delay=delay, no_go=no_go, reacts=reacts)

    def _default_policy(self) -> Policy:
        return EpsilonGreedy()

    def _check_reward_model(self, name: str) -> None:
        """Refuse a model under which this task's rewards cannot occur."""

    def _annotations(self, result: xr.Dataset) -> xr.Dataset:
        """What a result should say besides what happened on each trial."""
        return xr.Dataset()


@dataclass(frozen=True, kw_only=True)
class WithDelay(Task):
    delay: Any = about(
        numbers(None, 0, MAX_DELAY, depth=(0, 1)),
        "the time from the response to the outcome: one number, or a range (shortest, longest) "
        "from which each trial draws evenly. None is the circuit's `hold`",
        "ms",
    )

    def _protocol(self) -> Protocol:
        if self.delay is None:
            return super()._protocol()
        return replace(super()._protocol(), delay=self._delay_range())

    def _delay_range(self) -> tuple[float, float]:
        ends = np.atleast_1d(self.delay)
        if len(ends) not in (1, 2) or ends[0] > ends[-1]:
            raise InputError(
                f"{self._label('delay')} must be a number or (shortest, longest), not "
                f"{self.delay}. For a delay on each trial, use a Schedule."
            )
        refuse_seconds(self._label("delay"), ends)
        return ends[0], ends[-1]

    def _delays(self, random: Streams, subjects: range, trials: range) -> Arrays:
        if self.delay is None:
            return {}
        shortest, longest = self._delay_range()
        return {
            "delay": shortest + (longest - shortest) * random.uniform("delay", subjects, trials)
        }


@dataclass(frozen=True, kw_only=True)
class BuiltInTask(WithDelay):
    no_go: int | None = about(
        number(None, 0, whole=True),
        "the action that is taken by withholding any response, and is paid and learned as any "
        "other. With None, a trial without a response has no action",
    )


def refuse_seconds(label: str, times: Any, least: float = SLOWEST) -> None:
    if 0 < (longest := np.max(times, initial=0)) < least:
        raise InputError(
            f"{label} looks like seconds, as it is at most {longest:g}. Give it in ms, as in "
            f"{1000 * longest:g}."
        )


def protocol_of(task: Task) -> Protocol:
    return task._protocol()


def default_policy(task: Task) -> Policy:
    return task._default_policy()


def settings_in(task: Task, learner: Learner) -> Settings:
    """The learner made complete for a task."""
    settings = complete(learner, *task.shape[1:], **task.learner_defaults(learner.rule))
    task._check_reward_model(settings.reward_model)
    return settings


def annotations(task: Task, result: xr.Dataset) -> xr.Dataset:
    return task._annotations(result)


def labels_of(task: Task, subjects: range, trials: range) -> np.ndarray:
    """With the axis of trials, after one of subjects if they differ; "" if there are none."""
    labels = np.asarray("" if (own := task.trial_labels(trials)) is None else own, str)
    return labels[np.mod(subjects, len(labels))] if labels.ndim == 2 else labels


def check_sums(label: str, chances: np.ndarray) -> np.ndarray:
    """Return distributions along the last axis, or refuse the first that does not sum to 1."""
    sums = chances.sum(-1, keepdims=True)
    if not (is_one := np.abs(sums - 1) <= 1e-6).all():
        entry = np.argwhere(~is_one)[0]
        place = "".join(f"[{index}]" for index in entry[:-1])
        raise InputError(f"{label}{place} sums to {sums[*entry]:.7g}. Make it sum to 1.")
    return chances / sums
