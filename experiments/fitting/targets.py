"""The statistics of some trials, to which a circuit is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from pwrl.errors import InputError
from pwrl.experiments.fitting.assumptions import settings_for, spread_of_rewards
from pwrl.experiments.fitting.blocks import learn_all
from pwrl.experiments.fitting.moments import Model, Target
from pwrl.experiments.fitting.table_task import TableExperiment, TableTask
from pwrl.experiments.running.simulation import run
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import Softmax

_QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_LEVELS = 4  # of a lead in value
_PROBING_ALPHAS = (0.0, 0.05, 0.15, 0.35, 0.8)
_FEWEST_PEOPLE = 8  # that can be resampled; with fewer, stretches of their trials are
_STRETCHES = 24
_MOST_LATE = 0.1


@dataclass(frozen=True)
class _Bin:
    """The mean of a `measure` over the trials that are `inside`. `x` stands for them."""

    panel: str
    x: float
    inside: np.ndarray
    measure: np.ndarray | float | None  # what each action scores; a time to beat; or the log time

    def of(self, action: np.ndarray, time: np.ndarray) -> np.ndarray:
        if isinstance(self.measure, np.ndarray):
            return self.measure[np.arange(len(action)), action] * (action >= 0)
        return np.log(time) if self.measure is None else 1.0 * (time < self.measure)


@dataclass(frozen=True)
class TrialsTarget(Target):
    """The circuit learns from each subject's actions, and on each trial makes a choice of its own.

    So it has the subject's experience, and only the response can differ.
    """

    trials: Trials
    bins: list[_Bin]
    unit: np.ndarray  # of each trial
    slowest: float  # s; no response counts as one at this time

    def simulate(self, model: Model, seed: int) -> np.ndarray:
        experiment = self._experiment(model, seed)
        result, task = run(experiment), experiment.task
        action, time = (task.by_row(result[name]) for name in ("choice", "reaction_time"))
        return self.by_unit(action.astype(int), time / 1000)

    def check(self, model: Model) -> None:
        d = self._experiment(model, 0).preparation.description
        if "reaction_time" not in d.named:
            raise InputError(
                "Only a circuit that takes time to choose can be calibrated. Give "
                "pwrl.PhysiologicalCircuit(), or fit the algorithm with pwrl.fit."
            )
        deadline = d.phase_steps.get("choice", np.inf) * d.dt
        if (
            self.trials.rt is not None
            and (late := np.mean(1000 * self.trials.rt > deadline)) > _MOST_LATE
        ):
            raise InputError(
                f"{late:.0%} of the responses took longer than the circuit's deadline of "
                f"{deadline:g} ms. Give the circuit the task's own deadline."
            )

    def by_unit(self, action: np.ndarray, time: np.ndarray) -> np.ndarray:
        means = pd.DataFrame(self.by_trial(action, time)).groupby(self.unit).mean()
        return means.to_numpy()

    def by_trial(self, action: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Terms whose mean is each statistic. Outside its bin, a term is the data's own mean."""
        terms, own_time = [], _times(self.trials)
        time, own_time = np.fmin(time, self.slowest), np.fmin(own_time, self.slowest)
        for x in self.bins:
            usual = x.of(self.trials.action, own_time)[x.inside].mean()
            terms.append(usual + x.inside * (x.of(action, time) - usual) / x.inside.mean())
        return np.transpose(terms)

    def _experiment(self, model: Model, seed: int) -> TableExperiment:
        if not isinstance(model["policy"], Softmax):
            raise InputError("A table's choices are fitted by a softmax. Give pwrl.Softmax(beta).")
        settings = settings_for(model["learner"], self.trials)
        task = TableTask(self.trials, settings, {}, model["policy"].beta)
        own = {name: model[name] for name in ("circuit", "interventions")}
        return TableExperiment(task, seed=seed, **own)


def of_trials(trials: Trials, learner: Learner, learns: bool) -> dict[str, Target]:
    """A target for each group. If the learner is free, the statistics probe how it `learns`."""
    members = trials.members
    if members is None:
        members = pd.DataFrame({"person": trials.subjects, "group": "all"})
    people = pd.factorize(members["person"])[0]
    targets: dict[str, Target] = {}
    for group, own in members.groupby("group", sort=False):
        subjects = own.index.to_numpy()
        its = trials.of(subjects)
        unit, owners = its.subject, people[subjects]
        if len(subjects) < _FEWEST_PEOPLE:
            unit = np.arange(len(unit)) * _STRETCHES // len(unit)
            owners = people.max() + 1 + _STRETCHES * len(targets) + np.unique(unit)
        targets[str(group)] = _target(its, list(_bins(its, learner, learns)), unit, owners)
    return targets


def _target(trials: Trials, bins: list[_Bin], unit: np.ndarray, owners: np.ndarray) -> Target:
    if not bins:
        raise InputError(
            "The table has nothing to fit: no times, and no trial on which one action was better. "
            "Name the times with Columns(rt=...), or give the learner its `q0`."
        )
    statistics, time = pd.DataFrame({"panel": x.panel, "x": x.x} for x in bins), _times(trials)
    sizes, nothing = np.unique(unit, return_counts=True)[1], np.empty(0)
    slowest = float(np.nanmax(time, initial=0)) + 1e-6
    target = TrialsTarget(statistics, nothing, sizes, owners, nothing, trials, bins, unit, slowest)
    # The simulation is as noisy as the data. The ridge allows for statistics that nearly repeat.
    covariance = 2 * np.atleast_2d(np.cov(target.by_trial(trials.action, time).T)) / len(unit)
    # A bin in which the data have no error might well have had a few.
    few = 2 / np.array([x.inside.sum() for x in bins])
    covariance += np.diag(0.05 * np.diag(covariance) + few**2)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return replace(target, observed=target.by_unit(trials.action, time), whitening=whitening)


def _times(trials: Trials) -> np.ndarray:
    return np.full(len(trials.action), np.nan) if trials.rt is None else trials.rt


def _bins(trials: Trials, learner: Learner, learns: bool) -> Iterator[_Bin]:
    """They depend on earlier trials alone, so the right model has the data's mean in each."""
    times = _times(trials)
    is_timed = ~np.isnan(times) | ((trials.action == trials.no_go) & (trials.rt is not None))
    if is_timed.any():
        for time in np.unique(np.nanquantile(times, _QUANTILES)):
            yield _Bin("share of responses | time (s)", time, is_timed, float(time))

    def values_at(alpha: float) -> np.ndarray:
        return learn_all(trials, settings_for(replace(learner, alpha=alpha), trials), {})["value"]

    value = np.where(trials.offered, values_at(learner.alpha), -np.inf)
    runner_up, best = np.sort(value)[:, -2:].T
    lead, is_best = best - runner_up, 1.0 * (value == best[:, None])
    for x, inside in _levels(lead, np.isfinite(lead) & (lead > 0)):
        yield _Bin("share of best choices | lead in value", x, inside, is_best)
    for label, values in (("lead in value", lead), ("best value", best)):
        for x, inside in _levels(values, is_timed & np.isfinite(values)):
            yield _Bin(f"mean log time (s) | {label}", x, inside, None)
    if learns:
        # What a quicker learner values more is chosen more by one.
        probes = {alpha: values_at(alpha) for alpha in _PROBING_ALPHAS}
        for (_, slow), (alpha, quick) in pairwise(probes.items()):
            gain = (quick - slow) / spread_of_rewards(trials)
            gain -= gain.mean(-1, where=trials.offered, keepdims=True)
            yield _Bin(
                "chosen action's gain in value | alpha", alpha, np.ones(len(gain), bool), gain
            )


def _levels(values: np.ndarray, counts: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Equally full bins of the values that count, in which equal values stay together."""
    counted = pd.Series(values.round(9)).where(counts)
    level = counted.to_numpy()
    if counted.nunique() > _LEVELS:
        level = ((counted.rank(method="min") - 1) * _LEVELS // counts.sum()).to_numpy()
    for own in np.unique(level[counts]):
        yield float(values[level == own].mean()), level == own
