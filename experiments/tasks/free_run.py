"""Time alone, in which a circuit neither learns nor chooses."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pwrl._fields import REQUIRED, about, check_instance, declare, number, numbers
from pwrl._protocol import MAX_ACTIONS, MAX_STATES, Arrays, Protocol
from pwrl._streams import Streams
from pwrl.experiments.tasks.task import Task


def _check_inputs(label: str, inputs: Any) -> dict[str, Any]:
    check_instance(label, inputs, Mapping, "a mapping of names to numbers or arrays")
    check = numbers(REQUIRED, depth=(0, 1, 2, 3)).metadata["check"]
    plain = {
        x: 1.0 * y if isinstance(y, np.ndarray) and y.dtype == bool else y
        for x, y in inputs.items()
    }
    return {name: check(f"{label}[{name!r}]", value) for name, value in plain.items()}


def _count(kind: str, most: int) -> Any:
    note = f"the number of channels for {kind}. None is 2 in a built-in circuit, and else 1"
    return about(number(None, 1, most, whole=True), note)


@dataclass(frozen=True)
class FreeRun(Task):
    """Run a circuit for `duration` ms, as one trial in which every rate is recorded.

    A built-in circuit rests: it stays in its first phase, with a uniform belief.
    `inputs` has an entry for each of the circuit's `Input` parts: a number, or an array with a
    value for each time step. An input with channels has them as further axes.
    """

    duration: float = about(number(REQUIRED, above=0), "the length of the run", "ms")
    inputs: Mapping[str, Any] | None = about(declare(None, _check_inputs), "the inputs by name")
    _: KW_ONLY
    states: int | None = _count("states", MAX_STATES)
    actions: int | None = _count("actions", MAX_ACTIONS)

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1, self.states or 1, self.actions or 1

    def draw(self, random: Streams, subjects: range, trials: range) -> Arrays:
        return {}

    def _protocol(self) -> Protocol:
        _, n_states, n_actions = self.shape
        return Protocol(n_states, n_actions, n_actions > 1, free_run=self.duration)
