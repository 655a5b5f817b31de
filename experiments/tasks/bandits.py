"""Tasks whose trials are independent, and so can be drawn beforehand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pwrl._fields import check_number, number, numbers, one_of
from pwrl._streams import Streams
from pwrl.errors import InputError
from pwrl.experiments.tasks.task import MAX_ACTIONS, MAX_STATES, Arrays, Task
from pwrl.learners.rewards import REWARD_MODELS
from pwrl.learners.theory import confusion


@dataclass(frozen=True, kw_only=True)
class _Drawn(Task):
    """A hidden state on each trial, and a reward around that state's mean."""

    means: Any = numbers((6.0, 2.0), depth=(1, 2))
    sd: float = number(1.0, 1e-100, 1e100)
    reward_model: str = one_of("normal", REWARD_MODELS)
    trials: int = number(2000, 1, whole=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("The number of states", len(self.means), 1, MAX_STATES, whole=True)
        check_number("The number of actions", self._shape[2], 1, MAX_ACTIONS, whole=True)
        model = REWARD_MODELS[self.reward_model]
        if model.quantile is None:
            raise InputError(
                f"To draw {self.reward_model} rewards, add that model with a quantile."
            )
        if not model.admits(self._stages()).all():
            raise InputError(f"The means of {self.reward_model} rewards are {model.describe()}.")

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.trials, len(self.means), np.size(self.means[0])

    def _stages(self) -> np.ndarray:
        """The means in each stage of the task, with axes (stage, state, action)."""
        return np.reshape(self.means, (1, *self._shape[1:]))

    def _means_on(self, trials: range) -> np.ndarray:
        return np.broadcast_to(self._stages(), (len(trials), *self._shape[1:]))

    def _learner_defaults(self, rule: str) -> dict[str, Any]:
        return {"reward_model": self.reward_model, "q0": np.mean(self.means), "v0": self.sd**2}

    def _check_reward_model(self, name: str) -> None:
        assumed, true = REWARD_MODELS[name], REWARD_MODELS[self.reward_model]
        covers = assumed.bounds[0] <= true.bounds[0] and assumed.bounds[1] >= true.bounds[1]
        if not covers or assumed.discrete > true.discrete:
            raise InputError(
                f"A learner that assumes {name} rewards cannot take the task's "
                f"{self.reward_model} ones. Give the task that reward_model too."
            )

    def _outcomes(
        self, streams: Streams, subjects: range, trials: range, state: np.ndarray
    ) -> Arrays:
        quantile = REWARD_MODELS[self.reward_model].quantile
        assert quantile
        means = self._means_on(trials)[np.arange(len(trials)), state]
        luck = streams.uniform("reward", subjects, trials, 1)
        payoff = quantile(luck, means, np.array(self.sd**2))
        if self._chooses:
            return {"true_state": state, "payoff": payoff}
        return {"true_state": state, "reward": payoff[..., 0], "action": np.zeros_like(state)}


@dataclass(frozen=True, kw_only=True)
class Bandit(_Drawn):
    """The task of Larsen et al.: a cue names the true state with probability `rho`.

    `means` has one mean reward per state, or a row per state with one per action.
    """

    rho: float = number(0.8, 0, 1)

    def _draw(self, streams: Streams, subjects: range, trials: range) -> Arrays:
        n_states = len(self.means)
        cue, luck = np.moveaxis(streams.uniform("state", subjects, trials, 2), -1, 0)
        prior = confusion(n_states, self.rho)[(cue * n_states).astype(int)]
        state = (prior.cumsum(-1)[..., :-1] < luck[..., None]).sum(-1, dtype=np.int32)
        return {"prior": prior} | self._outcomes(streams, subjects, trials, state)


@dataclass(frozen=True, kw_only=True)
class Switching(Bandit):
    """A bandit whose means change after each number of trials in `switches`.

    They become the matching entry of `means_after`. By default each state takes over the means
    of the one before it, which swaps two states.
    """

    means: Any = numbers((2.0, 6.0), depth=(1, 2))
    switches: Sequence[int] = numbers((500,), 1, whole=True)
    means_after: Any = numbers(None, depth=(2, 3))

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(np.diff(self.switches) <= 0):
            raise InputError(f"Switching.switches must increase; it is {self.switches}.")

    def _stages(self) -> np.ndarray:
        first = super()._stages()
        if self.means_after is None:
            return np.stack([np.roll(first[0], n, axis=0) for n in range(len(self.switches) + 1)])
        if np.shape(self.means_after) != (len(self.switches), *np.shape(self.means)):
            raise InputError("Switching.means_after needs one entry like `means` for each switch.")
        return np.concatenate([first, np.reshape(self.means_after, (-1, *first.shape[1:]))])

    def _means_on(self, trials: range) -> np.ndarray:
        return self._stages()[np.searchsorted(self.switches, trials, side="right")]


@dataclass(frozen=True, kw_only=True)
class RandomDots(_Drawn):
    """A bandit whose state must be inferred from a stream of noisy samples.

    Every `interval` ms each state's detector gives a sample of unit variance per second; the
    true state's has a drift of `sensitivity` times the trial's coherence. Sampling stops after
    `duration` ms, or when a state's probability reaches `threshold`. The observer weighs every
    sample as if the coherence were `assumed_coherence`, by default the mean of `coherences`.
    """

    coherences: Sequence[float] = numbers((0.128,), 0, 1)
    assumed_coherence: float | None = number(None, high=1, above=0)
    sensitivity: float = number(15.0, above=0)
    duration: float = number(500.0, high=60_000, above=0)
    interval: float = number(10.0, 0.01)
    threshold: float | None = number(None, high=0.999999, above=0.5)

    _tolerances: ClassVar[tuple[float, float]] = (1e-3, 1e-3)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.coherences:
            raise InputError("RandomDots.coherences is empty. Give at least one.")
        if not np.isclose(self._n_samples * self.interval, self.duration):
            raise InputError("RandomDots.duration must be a multiple of RandomDots.interval.")

    @property
    def _n_samples(self) -> int:
        return round(self.duration / self.interval)

    def _draw(self, streams: Streams, subjects: range, trials: range) -> Arrays:
        n_states, seconds = len(self.means), self.interval / 1000
        picks = streams.uniform("state", subjects, trials, 2) * (n_states, len(self.coherences))
        state, level = np.moveaxis(picks.astype(np.int32), -1, 0)
        coherence = np.array(self.coherences)[level]
        drift = self.sensitivity * coherence[..., None] * (np.arange(n_states) == state[..., None])
        noise = streams.normal("samples", subjects, trials, self._n_samples, n_states)
        weight = self.sensitivity * (self.assumed_coherence or np.mean(self.coherences))
        return {
            "prior": np.full(drift.shape, 1 / n_states),
            "coherence": coherence,
            "samples": weight * (drift[..., None, :] * seconds + noise * np.sqrt(seconds)),
        } | self._outcomes(streams, subjects, trials, state)
