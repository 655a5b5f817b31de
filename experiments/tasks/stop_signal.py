"""The stop-signal task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pwrl._fields import about, number, numbers
from pwrl._protocol import MAX_DELAY, Arrays, Protocol
from pwrl._streams import Streams
from pwrl.errors import InputError
from pwrl.experiments.tasks.task import WithDelay, refuse_seconds
from pwrl.learners.policies import Policy, Softmax

_USUAL_SSRT = 250.0  # ms
_LONGEST_IN_SECONDS = 3.0  # a shorter delay or step was surely not meant in ms


@dataclass(frozen=True, kw_only=True)
class StopSignal(WithDelay):
    """An arrow asks for one of two actions, and on some trials a signal then says to make neither.

    The subject knows the task, and learns nothing. The physiological circuit can run it.
    """

    trials: int = about(
        number(300, 1, whole=True), "the number of trials; an SSRT needs 50 with a signal"
    )
    stop_share: float = about(number(0.25, 0, 1), "the chance that a trial has a stop signal")
    stop_delays: Sequence[float] | None = about(
        numbers(None, 0, MAX_DELAY),
        "the times from the arrow to the signal, from which each stop trial draws one. With None "
        "a staircase sets them",
        "ms",
    )
    start: float = about(
        number(250.0, 0, MAX_DELAY),
        "the staircase's first delay. Until a stop has failed, it also keeps within 250 ms of the "
        "subject's mean go time",
        "ms",
    )
    step: float = about(
        number(50.0, high=MAX_DELAY, above=0),
        "by how much the staircase rises after a stop, and falls after a failure to stop",
        "ms",
    )

    def _check(self) -> None:
        if self.stop_delays == ():
            raise InputError("StopSignal.stop_delays is empty. Give a delay, or leave it out.")
        refuse_seconds("StopSignal.stop_delays", self.stop_delays or (), _LONGEST_IN_SECONDS)
        for name in ("start", "step"):
            refuse_seconds(f"StopSignal.{name}", getattr(self, name), _LONGEST_IN_SECONDS)
        if self.delay is not None:
            self._delay_range()

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.trials, 2, 2

    def draw(self, random: Streams, subjects: range, trials: range) -> Arrays:
        side, signal, pick = np.moveaxis(random.uniform("stop", subjects, trials, 3), -1, 0)
        arrow, stop = (2 * side).astype(np.int32), signal < self.stop_share
        delays = np.array(self.stop_delays or [self.start])
        return {
            "prior": np.eye(2)[arrow],
            "true_state": arrow,
            "payoff": np.eye(2)[arrow] * ~stop[..., None],
            "feedback": np.zeros_like(stop),
            "stop": stop,
            "stop_delay": np.where(stop, delays[(pick * len(delays)).astype(int)], np.nan),
        } | self._delays(random, subjects, trials)

    def react(self, trial: Arrays, last: Arrays) -> dict[str, Any]:
        staircase: Any = self.start
        tally = np.zeros((len(trial["stop"]), 3))  # go responses, their summed time, failed stops
        if last:
            responded, stop = last["choice"] >= 0, last["stop"].astype(bool)
            time = np.where(responded & ~stop, last["reaction_time"], 0)
            tally = last["tally"] + np.transpose([responded & ~stop, time, responded & stop])
            move = stop * np.where(responded, -self.step, self.step)
            # A slow subject is many steps away, and would spend most stop trials on the way there.
            n_go, total, n_failed = tally.T
            reach = np.where(stop & (n_failed == 0), total / n_go.clip(1) - _USUAL_SSRT, 0)
            staircase = np.maximum(last["staircase"] + move, reach.clip(0))
        delay = np.where(trial["stop"], staircase, np.nan)
        return {"staircase": staircase, "tally": tally, "stop_delay": delay}

    def learner_defaults(self, rule: str) -> dict[str, Any]:
        return {"reward_model": "bernoulli", "q0": np.eye(2)}

    def _default_policy(self) -> Policy:
        return Softmax(4)  # a greedy circuit would respond before any signal could stop it

    def _protocol(self) -> Protocol:
        latest = max(self.stop_delays or [self.start])
        return replace(super()._protocol(), latest_stop=latest, reacts=not self.stop_delays)
