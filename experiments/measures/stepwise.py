"""A circuit against the algorithm one trial at a time, from the circuit's own values.

Learning carries errors on and can magnify them, so two good learners can drift apart. A single step
from the same values shows the circuit's own error alone.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import softmax

from pwrl._protocol import Arrays
from pwrl._streams import Streams
from pwrl.circuit.models.physiological.resolution import Precision
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.simulation import run
from pwrl.learners.parameters import Learner

_RULES = ("pwrl", "confidence-weighted", "winner-takes-all")


class Steps:
    """`algorithm` is the experiment on that engine, and `leader` what it takes from the circuit."""

    def __init__(self, algorithm: Experiment, circuit: xr.Dataset, leader: Arrays) -> None:
        if algorithm.settings.rule == "pwrl-cusum":
            # Its steps are PWRL's. Noise can move a swap by a trial, so the drift judges those.
            algorithm = replace(algorithm, learner=replace(algorithm.learner, rule="pwrl"))  # type: ignore[type-var]
        self._experiment, self.circuit = algorithm, circuit
        self.happened = circuit["reward"].notnull().to_numpy()
        starts = {"q": algorithm.settings.q0, "variance": algorithm.settings.v0}
        self.before = {
            x: _before(circuit[x].to_numpy(), y) for x, y in starts.items() if x in circuit
        }
        self._leader = leader | self.before
        if algorithm.settings.persists:
            self._leader["last"] = _before(circuit["posterior"].to_numpy(), 0)
        self.exact = self._step(algorithm, ("posterior", "q", "variance"))

    def _step(self, experiment: Experiment, keep: tuple[str, ...], **changed: Any) -> xr.Dataset:
        # A circuit that has run away is judged elsewhere, and must not stop the algorithm.
        leader = self._leader | changed
        leader["q"] = np.clip(np.nan_to_num(leader["q"]), -1e100, 1e100)
        return run(replace(experiment, keep=keep), leader=leader)

    def distance(self, one: Any, other: Any) -> float:
        """The mean total variation between two posteriors, as a median over subjects."""
        variation = np.abs(np.asarray(one) - np.asarray(other)).sum(-1) / 2
        return float(np.median(np.mean(variation, 1, where=self.happened)))

    @property
    def error(self) -> float:
        return self.distance(self.circuit["posterior"], self.exact["posterior"])

    def rivals(self) -> dict[str, xr.DataArray]:
        """The weights that the other rules would have given."""
        learner = self._experiment.learner
        assert isinstance(learner, Learner)
        others = [x for x in _RULES if x != learner.rule.removesuffix("-variance")]
        rivals = (replace(learner, rule=rule, parameters=None) for rule in others)
        return {
            x.rule: self._step(replace(self._experiment, learner=x), ("posterior",))["posterior"]
            for x in rivals
        }

    def expected_error(self, precision: Precision) -> float:
        """The step error of an algorithm that is given the circuit's noise, and no other fault."""
        streams, q = Streams(self._experiment.seed), self.before["q"]

        def noise(purpose: str, shape: tuple[int, ...]) -> np.ndarray:
            return streams.normal(purpose, range(shape[0]), range(shape[1]), *shape[2:])

        blurred = q + precision.value * noise("value noise", q.shape)
        posterior = self._step(self._experiment, ("posterior",), q=blurred)["posterior"].to_numpy()
        score = np.log(np.nan_to_num(posterior) + 1e-300)
        lead = np.minimum(score.max(-1, keepdims=True) - score, 10)
        prior = np.log(np.nan_to_num(self.circuit["prior"].to_numpy()) + 1e-300)
        # A weight's error grows with the nats that it carries, of the prior and of the likelihood.
        carried = np.hypot(lead, np.minimum(prior.max(-1, keepdims=True) - prior, 10))
        spread = np.hypot(precision.belief, precision.mismatch * carried)
        noisy = softmax(score + spread * noise("belief noise", score.shape), -1)
        return self.distance(noisy, self.exact["posterior"])

    def learning(self, name: str) -> tuple[float, float] | None:
        """The circuit's updates over the algorithm's, and their bias as a share of those."""
        if name not in self.before or name not in self.exact:
            return None
        is_step = self.happened & np.equal(self.circuit.get("swapped", 0), 0)
        own, due = (
            (x[name].to_numpy() - self.before[name])[np.asarray(is_step)]
            for x in (self.circuit, self.exact)
        )
        if not due.any():
            return None
        return float((own * due).sum() / (due**2).sum()), float((own - due).sum() / abs(due).sum())


def _before(after: np.ndarray, start: Any) -> np.ndarray:
    return np.concatenate([np.broadcast_to(start, after[:, :1].shape), after[:, :-1]], 1)
